//! Follows a kernel's code, to learn which buffers its launch holds and what it does to other ranks.
//!
//! A kernel is run for any thread, which gives its buffers and its effect on memory. It is run
//! again for its first thread, whose places are known. That thread's calls and accesses stand for
//! the kernel's, as if it ran when it is launched. So a race that only another thread has is missed.

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{KernelLauncher, Kind};

use crate::accesses::POINTER_BYTES;
use crate::externals::argument;
use crate::machine::Machine;
use crate::pending::{Owner, Use};
use crate::program::UserSite;
use crate::remote::{HandoffSide, Means};
use crate::state::State;
use crate::value::{Ranks, Scalar, Value, each, includes};

const INDEX_FUNCTIONS: [&str; 7] = [
    "sreg.tid",
    "sreg.ctaid",
    "workitem.id",
    "workgroup.id",
    "get_local_id",
    "get_group_id",
    "get_global_id",
];

#[derive(Clone, Copy, PartialEq)]
enum KernelPass {
    AnyThread,
    FirstThread,
    /// The same, with its operations and its accesses to symmetric memory checked.
    Checked,
}

pub(crate) struct RunningKernel {
    pass: KernelPass,
    /// Later objects are its own variables.
    launched: u64,
    uses: FxHashMap<Use, Ranks>,
    calls: FxHashMap<UserSite, Kind>,
}

/// Whether the call may complete or order what other threads do.
fn synchronises(kind: Kind) -> bool {
    match kind {
        Kind::Remote {
            reads, is_atomic, ..
        } => reads && is_atomic,
        Kind::Rank | Kind::Size | Kind::Abort => false,
        _ => true,
    }
}

impl RunningKernel {
    pub(crate) fn is_first_thread(&self) -> bool {
        self.pass != KernelPass::AnyThread
    }

    pub(crate) fn note_call(&mut self, site: UserSite, kind: Kind) {
        self.calls.insert(site, kind);
    }

    pub(crate) fn note(&mut self, ranks: Ranks, new: Use) {
        let object = new.place.start.object;
        // An object that stands for an unknown pointer is a hash, with its top bit set.
        if object < self.launched || object >> 63 != 0 {
            *self.uses.entry(new).or_default() |= ranks;
        }
    }
}

impl Machine<'_> {
    /// False while a kernel is run only to learn about it.
    pub(crate) fn follows_operations(&self) -> bool {
        let kernel = self.kernel.as_ref();
        kernel.is_none_or(|kernel| kernel.pass == KernelPass::Checked)
    }

    /// For a library's own call that launches the program's kernel.
    pub(crate) fn launch_through(
        &mut self,
        launcher: KernelLauncher,
        arguments: &[Value],
    ) -> Value {
        let positions = launcher.positions(arguments.len());
        let list = argument(arguments, positions.arguments);
        let mut stream = argument(arguments, positions.stream);
        if let Some(offset) = positions.stream_offset {
            let field = stream.map(self.state.ranks, |settings| settings.plus(offset));
            stream = self.load(&field, POINTER_BYTES);
        }
        self.for_each_group(&argument(arguments, positions.kernel), |machine, kernel| {
            machine.launch(kernel, &list, &stream);
            Value::number(0)
        })
    }

    pub(crate) fn thread_index(&mut self, name: &str) -> Option<Value> {
        let is_an_index = INDEX_FUNCTIONS.iter().any(|part| name.contains(part));
        let is_first = self
            .kernel
            .as_ref()
            .is_some_and(RunningKernel::is_first_thread);
        if is_an_index && is_first {
            Some(Value::number(0))
        } else {
            None
        }
    }

    /// `<<<...>>>` leaves its stream for the kernel's stub, as the last argument of two calls.
    pub(crate) fn pass_configuration(&mut self, name: &str, arguments: &[Value]) -> Value {
        let slot = Scalar::address(u64::MAX).into();
        let last = arguments.last().cloned().unwrap_or_default();
        if name.contains("Push") {
            self.store(&slot, 8, &last);
        } else {
            self.store(&last, 8, &self.load(&slot, 8));
        }
        Value::number(0)
    }

    /// `list` points to a pointer to each argument.
    pub(crate) fn launch(&mut self, handle: Scalar, list: &Value, stream: &Value) {
        let id = self
            .program
            .global(handle.object)
            .and_then(|stub| stub.kernel);
        let global = id.and_then(|id| self.program.global(id));
        let (Some(id), Some(global), Some((function, _))) =
            (id, global, global.and_then(|global| global.body()))
        else {
            self.findings.note(
                "what a kernel whose code is not known does".into(),
                self.site,
            );
            return;
        };
        let ranks = self.state.ranks;
        let launched = self.next_serial();

        // The launch copies these, so the kernel's uses of them hold nothing.
        let mut argument_objects = Vec::new();
        let mut parameters = Vec::new();
        for (index, size) in (0..).zip(&function.parameters) {
            let address = self.load(&list.map(ranks, |list| list.plus(8 * index)), 8);
            argument_objects.push(address.on(ranks.trailing_zeros() as usize).object);
            parameters.push(if *size == 0 {
                address
            } else {
                self.load(&address, (*size).into())
            });
        }

        let outer = self.stream_work.replace(launched);
        let mut uses = self.run_kernel(id, &parameters, global.communicates);
        uses.retain(|(used, _)| !argument_objects.contains(&used.place.start.object));
        uses.sort_by_key(|(used, _)| used.site);
        for rank in each(ranks) {
            let own = uses.iter().filter(|(_, users)| includes(*users, rank));
            let own: Vec<_> = own.map(|(used, _)| *used).collect();
            self.occupy_stream(rank, global.name, stream.on(rank), &own);
        }
        self.stream_work = outer;
    }

    /// Leaves the state as it was, and returns the one at the kernel's end.
    fn run_pass(
        &mut self,
        pass: KernelPass,
        id: u64,
        parameters: &[Value],
    ) -> (RunningKernel, State) {
        let before = self.state.clone();
        let kernel = RunningKernel {
            pass,
            launched: self.next_serial(),
            uses: FxHashMap::default(),
            calls: FxHashMap::default(),
        };
        let outer = self.kernel.replace(kernel);
        self.call(&Scalar::address(id).into(), parameters);
        let kernel = std::mem::replace(&mut self.kernel, outer);
        let end = std::mem::replace(&mut self.state, before);
        (kernel.expect("it was set above"), end)
    }

    fn run_kernel(
        &mut self,
        id: u64,
        parameters: &[Value],
        communicates: bool,
    ) -> Vec<(Use, Ranks)> {
        let (any, of_any_thread) = self.run_pass(KernelPass::AnyThread, id, parameters);
        let pass = if communicates {
            KernelPass::FirstThread
        } else {
            KernelPass::Checked
        };
        let (first, of_first_thread) = self.run_pass(pass, id, parameters);
        if communicates {
            let mut calls_of_others = any.calls;
            calls_of_others.retain(|site, _| !first.calls.contains_key(site));
            if calls_of_others.values().any(|kind| synchronises(*kind)) {
                self.lose_track_of_remote_memory();
            } else {
                self.check_first_thread(id, parameters, !calls_of_others.is_empty());
            }
            self.state.histories = of_first_thread.histories;
        }
        if of_any_thread.ranks == self.state.ranks {
            self.state.memory = of_any_thread.memory;
        }
        let mut uses = any.uses;
        for (used, ranks) in first.uses {
            *uses.entry(used).or_default() |= ranks;
        }
        Vec::from_iter(uses)
    }

    fn check_first_thread(&mut self, id: u64, parameters: &[Value], others_may_signal: bool) {
        let (_, end) = self.run_pass(KernelPass::Checked, id, parameters);
        if end.ranks != self.state.ranks {
            self.lose_track_of_remote_memory();
            return;
        }
        self.state.pending = end.pending;
        self.state.phase = end.phase;
        if others_may_signal {
            self.hand_off_to_any(HandoffSide::Release, Means::Flag);
        }
    }

    /// Nothing that the running ranks have done so far is compared with what they do next.
    fn lose_track_of_remote_memory(&mut self) {
        let what = "the remote accesses of a kernel whose first thread does not do all its waiting";
        self.findings.note(what.into(), self.site);
        for rank in self.running() {
            self.complete(rank, Owner::is_a_flush);
        }
        self.hand_off_to_any(HandoffSide::Release, Means::Flag);
        self.state.phase = Scalar::unknown(self.next_serial(), 0).into();
    }
}
