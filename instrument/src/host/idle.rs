//! Lets host code run at full speed while nothing could race with it.
//!
//! While nothing is pending, and no other thread may make a call, the runtime is *idle*: it would
//! ignore every access. Only a call of the thread's own, such as a launch, can end that.
//! So a function or a loop that makes no such call, which we call *steady*, asks once on entry, and
//! if the runtime is idle runs a copy of itself that has no marks.

use std::collections::{HashMap, HashSet};

use scabbard_ir::{AttributeSite, Module, Value};

use super::callees;
use crate::{loops, marks, stage};

/// With fewer marks, and no loop, asking would cost as much as they do.
const FEWEST_MARKS: usize = 8;

struct IdleCopies {
    steady: HashSet<Value>,
    /// The copy of each function that has one.
    made: HashMap<Value, Value>,
}

/// A file with kernels mostly runs while they are pending, and takes long enough to compile.
pub(super) fn is_seldom_quiet(module: Module) -> bool {
    let registers_kernels = |function: Value| function.name().ends_with("RegisterFatBinary");
    module.functions().into_iter().any(registers_kernels)
}

fn is_steady(instruction: Value, steady: &HashSet<Value>) -> bool {
    let is_harmless = |callee: Value| {
        steady.contains(&callee)
            || callees::never_returns(callee)
            || callee.name() == "__scabbard_handoff"
    };
    loops::is_quiet(instruction) || instruction.callee().is_some_and(is_harmless)
}

pub(crate) fn add_copies(module: Module) {
    if is_seldom_quiet(module) {
        return;
    }
    let is_optimised = |function: &Value| {
        !function.has_attribute(AttributeSite::Whole, "optnone") && !stage::is_lowered(*function)
    };
    let functions: Vec<_> = module
        .definitions()
        .into_iter()
        .filter(is_optimised)
        .collect();
    let mut copies = IdleCopies {
        steady: callees::closed_set(&functions, is_steady),
        made: HashMap::new(),
    };

    let test = module.declare("__scabbard_is_idle", module.int(32).function(&[]));
    test.add_attribute(AttributeSite::Whole, "nounwind");
    let marks_in = |instructions: &[Value]| marks::among(instructions).len();
    let mut whole = Vec::new();
    for function in functions {
        let count = marks_in(&function.instructions());
        if count == 0 {
            continue;
        }
        if !copies.steady.contains(&function) {
            let copied =
                function.copy_loops(test, &|body| marks_in(body) > 0 && copies.is_steady(body));
            copies.strip(copied);
        } else if count >= FEWEST_MARKS || !function.blocks_in_loops().is_empty() {
            whole.push((function, copies.of(function)));
        }
    }
    for (function, copy) in whole {
        function.call_instead_if(test, copy);
    }
}

impl IdleCopies {
    fn is_steady(&self, instructions: &[Value]) -> bool {
        instructions.iter().all(|it| is_steady(*it, &self.steady))
    }

    fn of(&mut self, function: Value) -> Value {
        if let Some(copy) = self.made.get(&function) {
            return *copy;
        }
        let copy = function.private_copy();
        stage::set_lowered(copy);
        self.made.insert(function, copy);
        self.strip(copy.instructions());
        copy
    }

    fn strip(&mut self, instructions: Vec<Value>) {
        for instruction in instructions {
            if marks::is_mark(instruction) {
                instruction.erase();
            } else if let Some(callee) = instruction
                .callee()
                .filter(|callee| self.steady.contains(callee))
            {
                instruction.replace_operand(callee, self.of(callee));
            }
        }
    }
}
