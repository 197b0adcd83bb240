//! Calls to functions whose code is not in the program.
//!
//! Those that the `api` crate describes do what it says. Any other is guessed at: it returns the
//! same on ranks that give it the same, and writes one such value through each pointer. So a
//! difference between ranks that comes from outside, as from a file of each rank's own, is missed.

use scabbard_api::spmd::{KernelLauncher, Kind, Model, Role, SpmdCall, is_of_a_known_family};
use scabbard_api::{Arg, Effect, Extent, Touch};
use scabbard_summary::{Definition, Operator};

use crate::accesses::{INT_BYTES, POINTER_BYTES, size_of};
use crate::arithmetic::{compute, of_library};
use crate::machine::Machine;
use crate::memory::{Place, UNKNOWN_SIZE};
use crate::program::Global;
use crate::state::State;
use crate::value::{Scalar, Value, hash};

const ENDS_THE_PROCESS: &str = "exit _exit _Exit quick_exit abort __assert_fail __cxa_throw \
    __cxa_rethrow _ZSt9terminatev llvm.trap";
/// Their answers differ from one process to the next.
const VARYING: &str = "time clock clock_gettime gettimeofday getpid gethostname getrusage \
    omp_get_wtime sched_getcpu getrandom _ZNSt6chrono3_V212steady_clock3nowEv \
    _ZNSt6chrono3_V212system_clock3nowEv _ZNSt13random_device9_M_getvalEv";
const ONLY_READ: &str = "printf fprintf puts fputs putchar fflush perror fopen fclose getenv \
    strcmp strncmp strcasecmp strstr strchr strspn vprintf vfprintf MPI_Type_commit \
    MPI_Comm_set_name MPI_Comm_set_errhandler MPI_Win_set_errhandler";

pub(crate) fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

pub(crate) fn argument(arguments: &[Value], position: Arg) -> Value {
    arguments.get(position.0).cloned().unwrap_or_default()
}

/// `None` if what is touched is not at the pointer, or if the pointer is null.
fn size_at_pointer(touch: &Touch, arguments: &[Value]) -> Option<u64> {
    let is_null = argument(arguments, touch.pointer)
        .same()
        .is_some_and(|pointer| pointer.as_number().is_some());
    if touch.is_indirect || is_null {
        return None;
    }
    let count = match touch.extent {
        Extent::Fixed(count) => count,
        Extent::Count(count) => argument(arguments, count)
            .same()
            .map_or(UNKNOWN_SIZE, size_of),
        Extent::Vectors(_) | Extent::Message | Extent::Messages(_) => return None,
        Extent::WholeString | Extent::Substring(..) => return None,
        _ => UNKNOWN_SIZE,
    };
    Some(count.saturating_mul(touch.unit).min(UNKNOWN_SIZE))
}

impl<'a> Machine<'a> {
    pub(crate) fn call_outside(
        &mut self,
        global: Option<&'a Global<'a>>,
        arguments: &[Value],
    ) -> Value {
        let name = global.map_or("", |global| global.name);
        if let Some(launcher) = KernelLauncher::named(name) {
            return self.launch_through(launcher, arguments);
        }
        let get = |position| argument(arguments, position);
        match (
            global.and_then(|global| global.call),
            scabbard_api::describe(name),
        ) {
            (Some(call), _) if matches!(call.kind, Kind::Local { .. }) => {
                self.call_locally(name, call, arguments)
            }
            (Some(call), _) => self.communicate(name, call, arguments),
            _ if is_among(ENDS_THE_PROCESS, name) => {
                self.state = State::default();
                Value::default()
            }
            _ if name.starts_with("__kmpc_") || name.starts_with("omp_get_thread") => {
                self.call_openmp(name, arguments)
            }
            (_, Some(Effect::Gpu(call))) => self.call_gpu(name, call, arguments),
            (_, Some(Effect::AllocateHeap(factors))) => {
                let bytes = Value::by_rank(self.state.ranks, |rank| {
                    let mut product = Scalar::number(1);
                    for factor in factors.iter() {
                        let operands = [product, get(*factor).on(rank), Scalar::default()];
                        product = compute(Operator::Multiply, 64, operands);
                    }
                    product
                });
                let block = self.allocate(bytes.clone()).into();
                if name == "calloc" {
                    self.fill_visibly(&block, &Value::number(0), &bytes);
                }
                block
            }
            _ if name == "posix_memalign" => {
                let block = self.allocate(get(Arg(2))).into();
                self.store(&get(Arg(0)), POINTER_BYTES, &block);
                Value::number(0)
            }
            (_, Some(Effect::FreeHeap { pointer, .. })) => {
                self.touch_whole(&get(*pointer));
                get(*pointer)
            }
            (_, Some(Effect::Copy { to, from, bytes })) => {
                self.copy_visibly(&get(*to), &get(*from), &get(*bytes));
                get(*to)
            }
            _ if name == "memset" => {
                self.fill_visibly(&get(Arg(0)), &get(Arg(1)), &get(Arg(2)));
                get(Arg(0))
            }
            (_, Some(effect)) if effect.only_uses_buffers() => {
                self.use_library_buffers(name, effect, arguments)
            }
            _ if is_among("srand srandom srand48", name) => {
                self.seed = get(Arg(0));
                Value::default()
            }
            _ if is_among("rand random drand48 lrand48", name) => {
                let seed = self.seed.clone();
                self.result_of(name, &[seed], false)
            }
            _ if name.ends_with("CallConfiguration") => self.pass_configuration(name, arguments),
            _ => {
                self.note_unseen_communication(global);
                match self.thread_index(name) {
                    Some(index) => index,
                    None => self.guess(name, arguments, is_among(VARYING, name)),
                }
            }
        }
    }

    /// A call of MPI or the like that involves no other process.
    fn call_locally(&mut self, name: &str, call: SpmdCall, arguments: &[Value]) -> Value {
        self.check_thread_level(name, &call, None);
        self.guess(name, arguments, call.kind == Kind::Local { varies: true });
        if call.model == Model::Shmem
            && let Some(position) = call.position(Role::Out)
        {
            // A new context is none of the others.
            let context = Scalar::address(self.next_serial()).into();
            self.store(&argument(arguments, Arg(position)), POINTER_BYTES, &context);
        }
        // The rest return only an error code.
        let returns_its_answer = name.contains("Wti") || name.contains("translate");
        if returns_its_answer {
            self.guess(name, arguments, name.contains("Wtime"))
        } else {
            Value::number(0)
        }
    }

    fn note_unseen_communication(&mut self, callee: Option<&Global>) {
        let what = match callee {
            Some(Global { name, .. }) if is_of_a_known_family(name) => {
                format!("`{name}`, which has no description")
            }
            Some(Global {
                name,
                communicates: true,
                ..
            }) => format!("`{name}`, which communicates, and is deep in a recursion"),
            None if self.program.communicates_indirectly => {
                "a call through a pointer that is not known, which may communicate".into()
            }
            _ => return,
        };
        self.findings.note(what, self.site);
        self.add_unknown_step(callee.map_or("", |callee| callee.name));
    }

    /// A call of the C or C++ library that reads or writes the program's memory.
    fn use_library_buffers(&mut self, name: &str, effect: &Effect, arguments: &[Value]) -> Value {
        let varies = is_among(VARYING, name);
        let (touches, is_all_described) = match *effect {
            Effect::Touch(touches) | Effect::Extract(touches) => (touches, true),
            Effect::Several(&[Effect::Touch(touches), ..]) => (touches, false),
            _ => (&[][..], false),
        };
        let mut written = Vec::new();
        for touch in touches {
            let pointer = argument(arguments, touch.pointer);
            let Some(size) = size_at_pointer(touch, arguments) else {
                continue;
            };
            self.touch(&pointer, size, touch.writes);
            if touch.writes {
                written.push((pointer, size));
            }
        }
        if !is_all_described {
            return self.guess(name, arguments, varies);
        }
        let result = self.result_of(name, arguments, varies);
        for (pointer, size) in written {
            self.store(&pointer, size, &result);
        }
        result
    }

    /// Unless it `varies`, it is the same on ranks that give the same arguments, with the same
    /// first bytes behind them.
    fn result_of(&mut self, name: &str, arguments: &[Value], varies: bool) -> Value {
        let serial = self.next_serial();
        let ranks = self.state.ranks;
        let mut inputs = arguments.to_vec();
        for argument in arguments {
            let may_be_a_pointer = argument.same().is_none_or(|scalar| scalar.object != 0);
            if may_be_a_pointer {
                inputs.push(self.load(argument, 1));
            }
        }
        let result_on = |rank: usize| {
            let numbers: Option<Vec<_>> = arguments
                .iter()
                .map(|argument| argument.on(rank).as_number())
                .collect();
            if let Some(numbers) = numbers
                && let Some(exact) = of_library(name, &numbers)
            {
                return exact;
            }
            let mut lineage = 0;
            for input in &inputs {
                lineage = hash((lineage, input.on(rank).likeness()));
            }
            let own = (lineage, varies.then_some(rank));
            Scalar::unknown((serial, own), (name, own))
        };
        if varies {
            Value::by_rank(ranks, result_on)
        } else {
            Value::from_inputs(ranks, &inputs, result_on)
        }
    }

    /// Stands in for a function of which only the name is known.
    pub(crate) fn guess(&mut self, name: &str, arguments: &[Value], varies: bool) -> Value {
        // LLVM's intrinsics, `std::ostream`'s members, and the functions of `std`.
        let only_reads = is_among(ONLY_READ, name)
            || name.starts_with("llvm.")
            || name.starts_with("_ZNSo")
            || name.starts_with("_ZSt");
        let scans = name.contains("scanf");
        // What is behind a pointer is no input if it is just a place for an output.
        let has_outputs =
            !only_reads && (is_of_a_known_family(name) || scans || name.contains("printf"));
        let mut inputs = arguments.to_vec();
        if has_outputs {
            for input in &mut inputs {
                *input = input.map(self.state.ranks, without_its_object);
            }
        }
        if name.contains("sscanf")
            && let Some(text) = arguments.first()
        {
            inputs.push(self.load(text, 1));
        }
        let result = self.result_of(name, &inputs, varies);
        if !only_reads {
            // What is scanned is not written.
            for (index, pointer) in arguments.iter().enumerate().skip(scans.into()) {
                self.guess_output(name, index, pointer, &result);
            }
        }
        result
    }

    /// Writes one value through the argument at `index`, as wide as the one that was there.
    fn guess_output(&mut self, name: &str, index: usize, pointer: &Value, result: &Value) {
        for (pointer, ranks) in pointer.groups(self.state.ranks) {
            let is_anywhere_in_its_object = pointer.term != 0 && pointer.array.1 == 0;
            let is_too_vague = is_anywhere_in_its_object && name.is_empty();
            if pointer.object == 0 || is_too_vague || !self.is_writable(pointer.object) {
                continue;
            }
            let cells = self.state.memory.cells(Place::new(pointer, 1), ranks);
            let mut size = cells.last().map_or(INT_BYTES, |(_, size, _)| *size);
            // `MPI_Dims_create` and `MPI_Cart_coords` fill whole arrays.
            let is_an_array = pointer.array.1 != 0 && pointer.number == pointer.array.0.into();
            if is_an_array && (name.contains("_Dims_") || name.contains("_Cart_")) {
                size = (pointer.array.1 - pointer.array.0).into();
            }
            let value = result.map(ranks, |result| {
                Scalar::unknown((result, index), result.likeness())
            });
            self.store_for(ranks, &pointer.into(), size, &value);
        }
    }

    /// Handles, functions and other libraries' variables are not.
    fn is_writable(&self, object: u64) -> bool {
        let is_a_variable = |global: &Global| {
            matches!(
                global.definition,
                Definition::Variable { is_whole: true, .. }
            )
        };
        self.program.global(object).is_none_or(is_a_variable) && !self.handles.knows(object)
    }
}

/// Turns a pointer into an unknown number, so that nothing is loaded through it.
fn without_its_object(scalar: Scalar) -> Scalar {
    Scalar {
        object: 0,
        term: scalar.term | scalar.object,
        ..scalar
    }
}
