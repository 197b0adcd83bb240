//! CUDA's and HIP's streams, as owners of buffers. Races between two streams are left to a run.

use rustc_hash::FxHashMap;
use scabbard_api::{Arg, Awaited, Buffer, Configuration, GpuCall, Issue, Memory, Operation};

use crate::accesses::size_of;
use crate::externals::argument;
use crate::machine::Machine;
use crate::memory::Place;
use crate::pending::{self, Owner, Use};
use crate::value::{Ranks, Scalar, Value, each};

/// A kernel is run for its first thread, whose places are known, and then for any.
pub(crate) struct Kernel {
    is_first: bool,
    /// Later objects are its own variables.
    launched: u64,
    uses: FxHashMap<Use, Ranks>,
}

impl Kernel {
    pub(crate) fn is_first_thread(&self) -> bool {
        self.is_first
    }

    pub(crate) fn note(&mut self, ranks: Ranks, new: Use) {
        if new.place.start.object < self.launched || new.place.start.object >> 63 != 0 {
            *self.uses.entry(new).or_default() |= ranks;
        }
    }
}

fn is_on_a_stream(operation: &pending::Operation) -> bool {
    matches!(operation.owners.first(), Some(Owner::Stream(_)))
}

/// The default stream waits for the others, and they for it. One that is not known may be any.
fn may_cover(waited: Scalar, owner: &Owner) -> bool {
    matches!(owner, Owner::Stream(it) if *it == waited || it.object == 0 || waited.object == 0)
}

impl Machine<'_> {
    pub(crate) fn enqueue(&mut self, rank: usize, name: &str, stream: Scalar, uses: &[Use]) {
        uses.iter().for_each(|new| self.meet_pending(1 << rank, *new, Some(name), |it| !is_on_a_stream(it)));
        self.begin(rank, name, vec![Owner::Stream(stream)], uses);
    }

    fn wait_for(&mut self, waited: &Value) {
        self.running().for_each(|rank| _ = self.complete(rank, |owner| may_cover(waited.on(rank), owner)));
    }

    /// What a wait for `first` would cover, one for `second` now does.
    fn follow(&mut self, first: &Value, second: &Value) {
        for operation in self
            .state
            .pending
            .edit()
            .iter_mut()
            .filter(|it| it.owners.iter().any(|owner| may_cover(first.on(it.rank), owner)))
        {
            let owner = Owner::Stream(second.on(operation.rank));
            if !operation.owners.contains(&owner) {
                std::rc::Rc::make_mut(operation).owners.push(owner);
            }
        }
    }

    pub(crate) fn call_gpu(&mut self, name: &str, call: &GpuCall, arguments: &[Value]) -> Value {
        let (get, everything) = (|position| argument(arguments, position), Value::number(0));
        match call.operation {
            Operation::Allocate { out, size, .. } | Operation::AllocateOnStream { out, size, .. } => {
                let block = self.allocate(get(size));
                let is_on_the_device =
                    !matches!(call.operation, Operation::Allocate { memory: Memory::Pinned | Memory::Managed, .. });
                self.handles.device_memory.extend(is_on_the_device.then_some(block.object));
                self.store(&get(out), 8, &block.into());
            }
            Operation::CreateStream { out, .. } => {
                let stream = Scalar::address(self.next_serial());
                self.store(&get(out), 8, &stream.into());
            }
            Operation::Wait(Awaited::Stream(waited) | Awaited::Event(waited) | Awaited::Claim(waited)) => {
                self.wait_for(&get(waited));
                return if name.contains("Query") { self.guess(name, &[], true) } else { everything };
            }
            Operation::Wait(Awaited::Device) | Operation::Free { .. } | Operation::ResetDevice => {
                self.wait_for(&everything)
            }
            Operation::RecordEvent { event, stream } => self.follow(&get(stream), &get(event)),
            Operation::StreamWaitsForEvent { stream, event } => self.follow(&get(event), &get(stream)),
            // Whatever the callback tells the host is not followed.
            Operation::Callback { stream, .. } => self.wait_for(&get(stream)),
            Operation::Copy { to: Buffer::Pointer(to), from: Buffer::Pointer(from), width, issue, .. } => {
                self.transfer(name, &[(get(to), true), (get(from), false)], &get(width), issue, arguments);
                for rank in self.running() {
                    self.copy(
                        1 << rank,
                        get(to).on(rank),
                        Place::new(get(from).on(rank), size_of(get(width).on(rank))),
                        None,
                    );
                }
            }
            Operation::Fill { to: Buffer::Pointer(to), width, issue, .. } => {
                self.transfer(name, &[(get(to), true)], &get(width), issue, arguments)
            }
            Operation::Copy { issue, .. } | Operation::CopyBox { issue, .. } if !issue.asynchronous => {
                self.wait_for(&everything)
            }
            Operation::Launch { kernel, arguments: list, configuration } => {
                let stream = match configuration {
                    Configuration::Arguments { .. } => arguments.last().cloned().unwrap_or_default(),
                    Configuration::Struct(at) => {
                        self.load(&get(at).map(self.state.ranks, |it| it.plus(Configuration::STREAM_OFFSET as i64)), 8)
                    }
                };
                let list = if matches!(configuration, Configuration::Struct(_)) {
                    get(list)
                } else {
                    get(Arg(arguments.len().saturating_sub(3)))
                };
                self.for_each_group(&get(kernel), |machine, kernel| {
                    (machine.launch(kernel, &list, &stream), Value::default()).1
                });
            }
            _ => {}
        }
        everything
    }

    fn transfer(&mut self, name: &str, sides: &[(Value, bool)], bytes: &Value, issue: Issue, arguments: &[Value]) {
        let stream = issue.stream.map_or(Value::number(0), |it| argument(arguments, it));
        for rank in self.running() {
            let is_on_the_device = |pointer: &Value| self.handles.device_memory.contains(&pointer.on(rank).object);
            let has_ended = !issue.asynchronous && !sides.iter().all(|(pointer, _)| is_on_the_device(pointer));
            let uses = sides.iter().map(|(pointer, writes)| {
                let (place, size) = (
                    Place::new(pointer.on(rank), size_of(bytes.on(rank))),
                    self.size_of_object(pointer.on(rank).object, rank),
                );
                Use { place, writes: *writes, is_whole: size == Some(bytes.on(rank)), site: self.site }
            });
            self.enqueue(rank, name, stream.on(rank), &uses.collect::<Vec<_>>());
            has_ended.then(|| self.complete(rank, |owner| may_cover(stream.on(rank), owner)));
        }
    }

    /// `<<<...>>>` leaves its stream for the kernel's stub, as the last argument of two calls.
    pub(crate) fn pass_configuration(&mut self, name: &str, arguments: &[Value]) -> Value {
        let (slot, last) = (Scalar::address(u64::MAX).into(), arguments.last().cloned().unwrap_or_default());
        if name.contains("Push") {
            self.store(&slot, 8, &last)
        } else {
            self.store(&last, 8, &self.load(&slot, 8))
        }
        Value::number(0)
    }

    pub(crate) fn thread_index(&mut self, name: &str) -> Option<Value> {
        let is_an_index =
            ["sreg.tid", "sreg.ctaid", "workitem.id", "workgroup.id", "get_local_id", "get_group_id", "get_global_id"]
                .iter()
                .any(|it| name.contains(it));
        self.kernel.as_ref().filter(|kernel| is_an_index && kernel.is_first).map(|_| Value::number(0))
    }

    fn launch(&mut self, handle: Scalar, list: &Value, stream: &Value) {
        let id = self.program.global(handle.object).and_then(|it| it.kernel);
        let Some((id, global, (function, _))) =
            id.and_then(|id| Some((id, self.program.global(id)?))).and_then(|(id, it)| Some((id, it, it.body()?)))
        else {
            return self.findings.note("what a kernel whose code is not known does".into(), self.site);
        };
        let (ranks, launched) = (self.state.ranks, self.next_serial());
        let mut by_address = Vec::new();
        let parameters = (0..).zip(&function.parameters).map(|(index, size)| {
            let address = self.load(&list.map(ranks, |it| it.plus(8 * index)), 8);
            by_address.push(address.on(ranks.trailing_zeros() as usize).object);
            if *size == 0 { address } else { self.load(&address, (*size).into()) }
        });
        let (parameters, before) = (parameters.collect::<Vec<_>>(), self.state.clone());
        self.kernel = Some(Kernel { is_first: true, launched, uses: FxHashMap::default() });
        self.call(&Scalar::address(id).into(), &parameters);
        let histories = std::mem::replace(&mut self.state, before.clone()).histories;
        self.kernel.iter_mut().for_each(|kernel| kernel.is_first = false);
        self.call(&Scalar::address(id).into(), &parameters);
        let memory = Some(std::mem::take(&mut self.state))
            .filter(|it| it.ranks == ranks)
            .map_or(before.memory.clone(), |it| it.memory);
        self.state = crate::state::State {
            memory,
            histories: if global.communicates { histories } else { before.histories.clone() },
            ..before
        };
        let mut uses: Vec<_> = self
            .kernel
            .take()
            .into_iter()
            .flat_map(|it| it.uses)
            .filter(|(it, _)| !by_address.contains(&it.place.start.object))
            .collect();
        uses.sort_by_key(|(it, _)| it.site);
        for rank in each(ranks) {
            let own: Vec<_> = uses.iter().filter(|(_, ranks)| ranks >> rank & 1 != 0).map(|(it, _)| *it).collect();
            self.enqueue(rank, global.name, stream.on(rank), &own);
        }
    }
}
