//! Stands in for LLVM's OpenMP runtime, whose `__kmpc_` calls clang turns each construct into.

use scabbard_api::Arg;

use crate::accesses::{INT_BYTES, POINTER_BYTES};
use crate::externals::argument;
use crate::machine::Machine;
use crate::threads::ThreadTeam;
use crate::value::{Scalar, Value};

/// A made-up object that says whether a dynamic loop's chunk is still to be taken. Being memory,
/// it is joined where ways meet.
const HAS_A_CHUNK: u64 = u64::MAX - 1;
/// So far that a thread's next chunk of a static loop lies past the end.
const STRIDE_PAST_THE_END: i64 = 1 << 30;
/// A task starts with the address of its shared variables, and then that of its code.
const TASK_ENTRY_OFFSET: i64 = POINTER_BYTES as i64;

/// The call's first `COUNT` arguments after the source location, which each call begins with.
fn parameters<const COUNT: usize>(arguments: &[Value]) -> [Value; COUNT] {
    std::array::from_fn(|index| argument(arguments, Arg(index + 1)))
}

impl Machine<'_> {
    pub(crate) fn call_openmp(&mut self, name: &str, arguments: &[Value]) -> Value {
        // A loop's calls end with its counter's size, and `u` if that is unsigned.
        let counter_bytes = if name.trim_end_matches('u').ends_with('8') {
            8
        } else {
            4
        };
        let name = name
            .trim_start_matches("__kmpc_")
            .trim_end_matches(['_', '4', '8', 'u']);
        match name {
            "fork_call" | "fork_teams" => {
                let [_count, body] = parameters(arguments);
                let shared = arguments.get(3..).unwrap_or_default();
                self.fork(&body, shared);
            }
            "push_num_threads" => {
                let [_thread, count] = parameters(arguments);
                self.handles.wanted_threads = count.same().and_then(Scalar::as_number);
            }
            "for_static_init" => {
                let [_thread, _schedule, is_last, lower, upper, stride] = parameters(arguments);
                let [first, last] = self.share(
                    self.load(&lower, counter_bytes),
                    self.load(&upper, counter_bytes),
                );
                self.store(&lower, counter_bytes, &first);
                self.store(&upper, counter_bytes, &last);
                self.store(&is_last, INT_BYTES, &Value::number(1));
                self.store(&stride, counter_bytes, &Value::number(STRIDE_PAST_THE_END));
            }
            "dispatch_init" => {
                let [_thread, _schedule, lower, upper] = parameters(arguments);
                self.handles.chunk = self.share(lower, upper);
                self.store(
                    &Scalar::address(HAS_A_CHUNK).into(),
                    POINTER_BYTES,
                    &Value::number(1),
                );
            }
            "dispatch_next" => {
                let [_thread, _is_last, lower, upper] = parameters(arguments);
                let flag = Scalar::address(HAS_A_CHUNK).into();
                let has_a_chunk = self.load(&flag, POINTER_BYTES);
                let [first, last] = self.handles.chunk.clone();
                self.store(&lower, counter_bytes, &first);
                self.store(&upper, counter_bytes, &last);
                self.store(&flag, POINTER_BYTES, &Value::number(0));
                return has_a_chunk;
            }
            "omp_task_alloc" => {
                let [_thread, _flags, _size, _shared_size, entry] = parameters(arguments);
                let task = Scalar::address(self.next_serial());
                let shared = Scalar::address(self.next_serial());
                self.store(&task.into(), POINTER_BYTES, &shared.into());
                self.store(&task.plus(TASK_ENTRY_OFFSET).into(), POINTER_BYTES, &entry);
                return task.into();
            }
            "omp_task" => {
                let [_thread, task] = parameters(arguments);
                self.run_deferred_task(&task);
            }
            // Its dependences are taken to order it.
            "omp_task_with_deps" | "taskloop" => {
                let [_thread, task] = parameters(arguments);
                self.run_task(&task);
            }
            other => return self.pass_construct(other),
        }
        Value::number(0)
    }

    fn fork(&mut self, body: &Value, shared: &[Value]) {
        let thread_number: Value = Scalar::address(self.next_serial()).into();
        let arguments = [&[thread_number.clone(), thread_number], shared].concat();
        let function = body
            .same()
            .and_then(|body| self.program.global(body.object));
        let wanted_threads = self.handles.wanted_threads.take();
        if !function.is_some_and(|function| function.communicates) {
            // With no team, the one thread stands for any, and gets all the work.
            let outer = self.team.take();
            self.call(body, &arguments);
            self.team = outer;
        } else if wanted_threads == Some(1) || self.team.is_some() {
            self.call(body, &arguments);
        } else {
            self.run_two_threads(body, &arguments, wanted_threads);
        }
    }

    fn run_two_threads(&mut self, body: &Value, arguments: &[Value], size: Option<i64>) {
        let ranks = self.state.ranks;
        self.team = Some(ThreadTeam::of_size(size));
        self.begin_region();
        self.call(body, arguments);
        let after_the_first = self.state.clone();
        let second_began = self.next_serial();
        let mut first_has_waited = false;
        if let Some(team) = &mut self.team {
            first_has_waited = team.has_waited;
            team.switch_to_the_second_thread();
        }
        if self.state.ranks != 0 {
            self.call(body, arguments);
        }
        // The second thread may wait for ever for what, in truth, the first would do meanwhile.
        if self.state.ranks != after_the_first.ranks {
            self.state = after_the_first;
        }
        // The first thread's waits may have been for the second one's operations.
        if first_has_waited {
            let pending = &mut self.state.pending;
            for operation in pending.remove(|operation| operation.serial > second_began) {
                self.exposure.take_as_completed_at_once(operation.serial);
            }
        }
        if let Some(team) = self.team.take() {
            self.compare_threads(&team, ranks);
            self.end_region(team.order);
        }
    }

    /// The first thread gets the first half of a loop, and the second the rest.
    fn share(&self, lower: Value, upper: Value) -> [Value; 2] {
        let Some(team) = &self.team else {
            return [lower, upper];
        };
        let ranks = self.state.ranks;
        let middle = Value::from_inputs(ranks, [&lower, &upper], |rank| {
            midpoint(lower.on(rank), upper.on(rank))
        });
        if team.is_on_the_main_thread() {
            [lower, middle]
        } else {
            [middle.map(ranks, |middle| middle.plus(1)), upper]
        }
    }

    fn run_task(&mut self, task: &Value) {
        let slot = task.map(self.state.ranks, |task| task.plus(TASK_ENTRY_OFFSET));
        let entry = self.load(&slot, POINTER_BYTES);
        self.call(&entry, &[Value::number(0), task.clone()]);
    }

    /// Runs it at once, but notes what it does as concurrent with its creator.
    fn run_deferred_task(&mut self, task: &Value) {
        let Some(team) = &mut self.team else {
            self.run_task(task);
            return;
        };
        let creator = team.begin_task();
        self.run_task(task);
        if let Some(team) = &mut self.team {
            team.end_task(creator);
        }
    }

    fn pass_construct(&mut self, name: &str) -> Value {
        let serial = self.next_serial();
        match &mut self.team {
            Some(team) => Value::number(team.pass_construct(name)),
            None if name.contains("thread_num") => Scalar::unknown(serial, 0).into(),
            None => Value::number(1),
        }
    }
}

fn midpoint(lower: Scalar, upper: Scalar) -> Scalar {
    match (lower.as_number(), upper.as_number()) {
        (Some(lower), Some(upper)) => Scalar::number(lower.midpoint(upper)),
        _ => Scalar::unknown((lower, upper), upper.likeness()),
    }
}
