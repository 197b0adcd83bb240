//! CUDA's and HIP's calls. Each rank's is decoded by `api/`, as a run's is, from what is known of its
//! arguments.

use scabbard_api::gpu::{
    Allocate, AllocationSize, Awaited, Blocking, GpuCall, GpuFunction, LaunchKind, Movement,
    Placement, StreamKind, Transfer,
};
use scabbard_api::{Arguments, Memory, Strides, Vendor, Word};
use scabbard_summary::Operator;

use crate::accesses::size_of;
use crate::arithmetic::compute;
use crate::machine::Machine;
use crate::memory::Place;
use crate::pending::Use;
use crate::streams::is_on_a_stream;
use crate::value::{Scalar, Value, only};

impl Word for Scalar {
    fn of(number: u64) -> Self {
        Self::number(number as i64)
    }

    fn number(self) -> Option<u64> {
        Some(self.as_number()? as u64)
    }

    fn plus(self, bytes: u64) -> Self {
        Self::plus(self, bytes as i64)
    }

    fn times(self, factor: u64) -> Self {
        if factor == 1 {
            return self;
        }
        compute(
            Operator::Multiply,
            64,
            [self, Self::of(factor), Self::default()],
        )
    }

    /// A summary's values have their own widths.
    fn low_half(self) -> Self {
        self
    }
}

struct RanksArguments<'a, 'b> {
    machine: &'a Machine<'b>,
    values: &'a [Value],
    rank: usize,
}

impl Arguments for RanksArguments<'_, '_> {
    type Word = Scalar;

    fn count(&self) -> usize {
        self.values.len()
    }

    fn word(&self, position: usize) -> Scalar {
        self.values
            .get(position)
            .map_or(Scalar::of(0), |value| value.on(self.rank))
    }

    fn load(&self, address: Scalar, bytes: u64) -> Scalar {
        self.machine.load(&address.into(), bytes).on(self.rank)
    }
}

/// One call, as each running rank makes it.
struct CallByRank(Vec<(usize, GpuCall<Scalar>)>);

impl CallByRank {
    /// One of its fields. `pick` is given only calls of the first one's kind.
    fn gather(
        &self,
        machine: &Machine,
        pick: impl Fn(&GpuCall<Scalar>) -> Option<Scalar>,
    ) -> Value {
        Value::by_rank(machine.state.ranks, |rank| {
            let own = self.0.iter().find(|(caller, _)| *caller == rank);
            own.and_then(|(_, call)| pick(call))
                .expect("every rank calls the same function")
        })
    }
}

fn out_of(call: &GpuCall<Scalar>) -> Option<Scalar> {
    match *call {
        GpuCall::Allocate(Allocate { out, .. })
        | GpuCall::CreateStream { out, .. }
        | GpuCall::CreateEvent { out, .. } => Some(out),
        _ => None,
    }
}

impl Machine<'_> {
    pub(crate) fn call_gpu(
        &mut self,
        name: &str,
        function: &GpuFunction,
        values: &[Value],
    ) -> Value {
        let decode = |rank| {
            (
                rank,
                function.decode(&RanksArguments {
                    machine: self,
                    values,
                    rank,
                }),
            )
        };
        let calls = CallByRank(self.running().map(decode).collect());
        let Some((_, first)) = calls.0.first() else {
            return Value::default();
        };
        // What makes an object or runs code is done for all ranks at once, so that they agree on it.
        match *first {
            GpuCall::Allocate(Allocate {
                memory,
                size: AllocationSize::Bytes(_),
                ..
            }) => self.allocate_on_the_gpu(&calls, memory),
            GpuCall::CreateStream { flags, .. } => {
                self.create_handle(&calls, StreamKind::of_flags(flags))
            }
            GpuCall::CreateEvent { .. } => self.create_handle(&calls, StreamKind::NonBlocking),
            GpuCall::Launch(launch) if launch.kind != LaunchKind::Prebuilt => {
                self.launch_on_each_rank(&calls)
            }
            _ => {
                for (rank, call) in &calls.0 {
                    self.call_gpu_on(*rank, name, function.vendor, call);
                }
            }
        }
        if matches!(first, GpuCall::Wait { polls: true, .. }) {
            self.guess(name, &[], true)
        } else {
            Value::number(0)
        }
    }

    fn allocate_on_the_gpu(&mut self, calls: &CallByRank, memory: Memory) {
        let size = calls.gather(self, |call| match call {
            GpuCall::Allocate(Allocate {
                size: AllocationSize::Bytes(size),
                ..
            }) => Some(*size),
            _ => None,
        });
        let block = self.allocate(size);
        self.handles.gpu_memory.insert(block.object, memory);
        self.store(&calls.gather(self, out_of), 8, &block.into());
    }

    fn create_handle(&mut self, calls: &CallByRank, kind: StreamKind) {
        let handle = Scalar::address(self.next_serial());
        if kind == StreamKind::NonBlocking {
            self.handles.apart_from_legacy.insert(handle.object);
        }
        self.store(&calls.gather(self, out_of), 8, &handle.into());
    }

    fn launch_on_each_rank(&mut self, calls: &CallByRank) {
        let launch_of = |call: &GpuCall<Scalar>| match call {
            GpuCall::Launch(launch) => Some(*launch),
            _ => None,
        };
        let kernel = calls.gather(self, |call| Some(launch_of(call)?.kernel));
        let arguments = calls.gather(self, |call| Some(launch_of(call)?.arguments));
        let stream = calls.gather(self, |call| Some(call.stream()?.handle()));
        self.for_each_group(&kernel, |machine, kernel| {
            machine.launch(kernel, &arguments, &stream);
            Value::default()
        });
    }

    fn call_gpu_on(&mut self, rank: usize, name: &str, vendor: Vendor, call: &GpuCall<Scalar>) {
        match *call {
            GpuCall::Register { pointer, .. } => {
                self.handles
                    .gpu_memory
                    .insert(pointer.object, Memory::Pinned);
            }
            GpuCall::Wait {
                awaited: Awaited::Stream(stream),
                ..
            }
            | GpuCall::ClaimWait { stream } => {
                self.wait_for(rank, stream.handle());
            }
            GpuCall::Wait {
                awaited: Awaited::Event(event),
                ..
            } => self.wait_for(rank, event),
            GpuCall::Wait { .. }
            | GpuCall::Free { .. }
            | GpuCall::ResetDevice { .. }
            | GpuCall::Unregister { waits: true, .. } => {
                self.wait_for_the_device(rank);
            }
            GpuCall::RecordEvent { event, stream, .. } => {
                self.forget_earlier_record(rank, event);
                self.prepare_stream(rank, stream.handle());
                self.order_streams(rank, stream.handle(), event);
            }
            GpuCall::StreamWaitsForEvent { stream, event } => {
                self.prepare_stream(rank, stream.handle());
                self.order_streams(rank, event, stream.handle());
            }
            // Whatever the callback tells the host is not followed.
            GpuCall::Callback(callback) => self.wait_on(rank, callback.stream.handle()),
            GpuCall::Transfer(transfer) => self.transfer(rank, name, vendor, transfer),
            _ => {}
        }
    }

    /// `None` if the pointer is not known.
    fn placement_of(&self, side: Strides<Scalar>) -> Option<Placement> {
        let object = side.address.object;
        let memory = self
            .handles
            .gpu_memory
            .get(&object)
            .copied()
            .unwrap_or(Memory::Pageable);
        if object == 0 {
            None
        } else {
            Some(Placement { memory, device: 0 })
        }
    }

    /// `None` if either side's memory is not known.
    fn blocking(
        &self,
        vendor: Vendor,
        transfer: Transfer<Scalar>,
        movement: Movement<Strides<Scalar>, Scalar>,
    ) -> Option<Blocking> {
        let to = self.placement_of(movement.to)?;
        let from = match movement.source() {
            Some(from) => Some(self.placement_of(from)?),
            None => None,
        };
        let bytes = Word::number(movement.shape.width).unwrap_or(u64::MAX);
        Some(transfer.rules(vendor, bytes, to, from).blocking)
    }

    fn transfer(&mut self, rank: usize, name: &str, vendor: Vendor, transfer: Transfer<Scalar>) {
        let stream = transfer.stream.handle();
        // Rows and device variables are not followed.
        let located = transfer
            .movement
            .ok()
            .and_then(|movement| movement.locate(|_, _| Err(())).ok());
        let Some(movement) = located.filter(|_| !transfer.is_pitched) else {
            if transfer.is_a_copy && !transfer.issue.is_asynchronous {
                self.wait_on(rank, stream);
            }
            return;
        };
        let bytes = movement.shape.width;
        if bytes.as_number() == Some(0) {
            return;
        }
        let use_of = |side: Strides<Scalar>, writes| Use {
            place: Place::new(side.address, size_of(bytes)),
            writes,
            is_whole: self.size_of_object(side.address.object, rank) == Some(bytes),
            site: self.site,
        };
        let mut uses = vec![use_of(movement.to, true)];
        let source = movement.source().map(|from| use_of(from, false));

        let by_its_name = if transfer.issue.is_asynchronous {
            Blocking::No
        } else {
            Blocking::UntilDone
        };
        let blocking = self
            .blocking(vendor, transfer, movement)
            .unwrap_or(by_its_name);
        if blocking == Blocking::UntilStaged {
            self.wait_on(rank, stream);
        }
        match source {
            Some(source) if matches!(blocking, Blocking::UntilRead | Blocking::UntilStaged) => {
                self.meet_pending(only(rank), source, Some(name), |operation| {
                    !is_on_a_stream(operation)
                });
            }
            _ => uses.extend(source),
        }
        self.enqueue(rank, name, stream, &uses);
        if blocking == Blocking::UntilDone {
            self.wait_for(rank, stream);
        }
        if let Some(source) = source {
            self.copy(only(rank), movement.to.address, source.place, None);
        }
    }
}
