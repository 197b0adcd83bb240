//! What the calls of MPI, SHMEM and NCCL do to the ranks that make them.
//!
//! Nothing here knows a call by its name. The `api` crate gives each a kind, a timing, and a role
//! for each argument, and the runtime reads the same rows.

mod buffers;
mod collectives;
mod communicators;
mod one_sided;
mod requests;
mod steps;
mod synchronisation;
mod vectors;

use scabbard_api::spmd::{Kind, Model, MpiAbi, Role, SpmdCall, Timing};
use scabbard_summary::Definition;

use self::buffers::{RECEIVED, SENT};
use crate::accesses::{INT_BYTES, POINTER_BYTES};
use crate::machine::Machine;
use crate::pending::Owner;
use crate::remote::{HandoffSide, Means};
use crate::state::State;
use crate::value::{Scalar, Value};

/// The smallest `MPI_Status` of any implementation.
const STATUS_BYTES: u64 = 20;

/// One call, with its description.
#[derive(Clone, Copy)]
struct Communication<'a> {
    name: &'a str,
    row: SpmdCall,
    arguments: &'a [Value],
}

impl Communication<'_> {
    fn has(&self, role: Role) -> bool {
        self.row.has(role)
    }

    fn is_mpi(&self) -> bool {
        self.row.model == Model::Mpi
    }

    fn value(&self, role: Role) -> Option<&Value> {
        self.arguments.get(self.row.position(role)?)
    }

    fn get(&self, role: Role, rank: usize) -> Option<Scalar> {
        Some(self.value(role)?.on(rank))
    }

    fn number(&self, role: Role, rank: usize) -> Option<i64> {
        self.get(role, rank)?.as_number()
    }
}

impl Machine<'_> {
    pub(crate) fn communicate(&mut self, name: &str, row: SpmdCall, arguments: &[Value]) -> Value {
        let call = Communication {
            name,
            row,
            arguments,
        };
        self.observe_call(name, row, arguments);
        if let Some(kernel) = &mut self.kernel {
            kernel.note_call(self.site, row.kind);
        }
        if row.timing == Timing::Stream {
            self.as_stream_work(|machine| machine.carry_out(call))
        } else {
            self.carry_out(call)
        }
    }

    fn carry_out(&mut self, call: Communication) -> Value {
        let Communication {
            name,
            row,
            arguments,
        } = call;
        let communicator = match (row.kind, self.running().next()) {
            (Kind::Collective(_), Some(rank)) => call.get(Role::Comm, rank),
            _ => None,
        };
        self.check_thread_level(name, &row, communicator);
        match row.kind {
            Kind::Init => self.initialise(call),
            Kind::Finalize => self.finalise(call),
            Kind::Abort => self.abort(),
            Kind::Rank | Kind::Size => return self.ask_of_communicator(call),
            Kind::Message => self.pass_message(call),
            Kind::Partitioned | Kind::Partition | Kind::OnFile => {
                self.add_unknown_step(name);
                self.guess(name, arguments, true);
            }
            Kind::Probe { takes } => {
                self.hand_off_with(call, Role::From, HandoffSide::Acquire);
                if takes {
                    self.add_unknown_step(name);
                }
                self.guess(name, arguments, true);
            }
            Kind::Collective(pattern) => self.take_part(call, pattern),
            Kind::Complete | Kind::Inspect | Kind::FreeRequest => self.complete_requests(call),
            Kind::Buffers => self.use_buffers(call),
            Kind::Start => self.start_requests(call),
            Kind::NewCommunicator { is_whole } => {
                let request = self.new_request(call);
                self.make_communicator(call, is_whole, request);
            }
            Kind::GroupOf | Kind::Subgroup { .. } => self.make_group(call),
            Kind::NewType => self.make_type(call),
            Kind::FreeCommunicator => {
                let null = self.handles.value_of(self.handles.abi.no_communicator());
                self.give_handle(call, Role::Out, &null.into());
            }
            Kind::Cancel => self.add_unknown_step(name),
            Kind::FreeType | Kind::Attach | Kind::Local { .. } => {}
            Kind::Allocate => {
                self.give_memory(call);
            }
            Kind::AllocateSymmetric => return self.allocate_symmetric(call),
            Kind::NewWindow => self.make_window(call),
            Kind::Remote {
                reads,
                writes,
                is_atomic,
            } => return self.reach_out(call, reads, writes, is_atomic),
            _ => return self.synchronise(call),
        }
        Value::number(0)
    }

    fn initialise(&mut self, call: Communication) {
        let asked = call.value(Role::Level).cloned().unwrap_or(Value::number(0));
        self.give(call, Role::Out, INT_BYTES, &asked);
        if call.is_mpi() {
            let level = asked.same().and_then(Scalar::as_number);
            self.handles.thread_level = level.map(MpiAbi::thread_level);
        } else if call.row.model == Model::Shmem {
            // OpenSHMEM makes every global variable symmetric.
            for (id, global) in self.program.globals() {
                if let Definition::Variable { is_whole: true, .. } = global.definition {
                    self.exposure.expose(id);
                }
            }
            self.pass_a_barrier();
        }
    }

    fn finalise(&mut self, call: Communication) {
        for rank in self.running() {
            self.complete(rank, Owner::is_a_flush);
        }
        self.pass_a_barrier();
        // A program may end NVSHMEM and go on with MPI.
        if call.is_mpi() || self.program.on_the_host("MPI_Finalize").is_none() {
            self.report_missing_waits();
            let serial = self.next_serial();
            let end = State {
                memory: Default::default(),
                ..self.state.clone()
            };
            self.finished.join(end, serial);
        }
    }

    /// An unknown value that a call delivers. Ranks for which `group` gives the same number get
    /// the same value, and any other rank gets one of its own.
    fn arrival(&mut self, call: Communication, group: impl Fn(usize) -> Option<u64>) -> Value {
        let serial = self.next_serial();
        Value::by_rank(self.state.ranks, |rank| {
            let whose = group(rank).ok_or(rank);
            Scalar::unknown((serial, whose), (call.name, whose))
        })
    }

    /// An unknown value that differs from rank to rank.
    fn own_arrival(&mut self, call: Communication) -> Value {
        self.arrival(call, |_| None)
    }

    /// Stores a result through the argument with this role, if the call has one.
    fn give(&mut self, call: Communication, role: Role, size: u64, result: &Value) {
        if let Some(out) = call.value(role) {
            self.store(out, size, result);
        }
    }

    fn give_handle(&mut self, call: Communication, role: Role, handle: &Value) {
        let size = match call.row.model {
            Model::Mpi => self.handles.abi.handle_bytes(),
            Model::Nvshmem => INT_BYTES,
            Model::Shmem | Model::Nccl => POINTER_BYTES,
        };
        self.give(call, role, size, handle);
    }

    fn new_request(&mut self, call: Communication) -> u64 {
        let request = self.next_serial();
        self.give_handle(call, Role::Request, &Scalar::address(request).into());
        request
    }

    fn give_memory(&mut self, call: Communication) -> Value {
        let bytes = call.value(Role::Bytes).cloned().unwrap_or_default();
        let block = self.allocate(bytes).into();
        self.give(call, Role::BaseOut, POINTER_BYTES, &block);
        block
    }

    fn use_buffers(&mut self, mut call: Communication) {
        let request = self.new_request(call);
        // A file's split operations have no request, so only their beginning is followed.
        if !call.has(Role::Request) {
            call.row.timing = Timing::Blocking;
        }
        for rank in self.running() {
            let uses = self.buffers(call, rank, &[(SENT, 1), (RECEIVED, 1)]);
            self.own(call, rank, uses, request, Vec::new());
        }
        // What it writes is guessed, as for any function with no source.
        let written = if call.has(Role::Recv) {
            Role::Recv
        } else {
            Role::Packed
        };
        let mut outputs = Vec::new();
        for role in [written, Role::Position, Role::Status] {
            outputs.extend(call.value(role).cloned());
        }
        self.guess(call.name, &outputs, false);
    }

    /// Whether the argument with this role is `MPI_PROC_NULL`.
    fn names_no_process(&self, call: Communication, role: Role, rank: usize) -> bool {
        call.is_mpi() && call.number(role, rank) == Some(self.handles.abi.no_process())
    }

    /// With the other end of a message, which the argument with this role names.
    fn hand_off_with(&mut self, call: Communication, role: Role, side: HandoffSide) {
        for rank in self.running() {
            let peers = self.peers(call, role, rank);
            self.hand_off(rank, side, Means::Message, peers);
        }
    }

    fn pass_message(&mut self, call: Communication) {
        let request = self.new_request(call);
        let data = self.own_arrival(call);
        if call.has(Role::To) {
            self.hand_off_with(call, Role::To, HandoffSide::Release);
        }
        if call.has(Role::From) {
            // Its sender may be waiting for it to begin.
            if self.handles.has_synchronous_sends {
                self.hand_off_with(call, Role::From, HandoffSide::Release);
            }
            self.hand_off_with(call, Role::From, HandoffSide::Acquire);
        } else if call.row.is_synchronous {
            self.hand_off_with(call, Role::To, HandoffSide::Acquire);
        }
        let was_probed = !call.has(Role::To) && !call.has(Role::From);
        for rank in self.running() {
            let has_a_peer = |role| call.has(role) && !self.names_no_process(call, role, rank);
            let sent = u64::from(has_a_peer(Role::To));
            let received = u64::from(has_a_peer(Role::From) || was_probed);
            let uses = self.buffers(call, rank, &[(SENT, sent), (RECEIVED, received)]);
            self.own(call, rank, uses, request, Vec::new());
            if call.is_mpi() {
                self.add_message_steps(call, rank, request);
            }
            self.deliver(call, rank, received, &data);
        }
        self.give(call, Role::Status, STATUS_BYTES, &data);
    }
}
