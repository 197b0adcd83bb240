//! Inlines small device functions from the bottom up, before all the rest are inlined at once.
//!
//! Template libraries such as CuTe compute an index through thousands of tiny calls. Unoptimised,
//! each has variables of its own, and LLVM takes minutes to move them to registers once they all lie
//! in one kernel. Here each function is tidied once, before it is copied, and most shrink to a few
//! instructions. Large ones are left for later, since they would be tidied again at each level.

use std::collections::HashMap;

use scabbard_ir::{AttributeSite, Module, Value};

use crate::target::DEVICE_PREFIX;
use crate::{entries, promises};

/// Of a function that has been tidied.
const MOST_INSTRUCTIONS: usize = 200;
/// It moves and merges no access.
const TIDYING: &str = "sroa<preserve-cfg>,dce";

/// `prune` frees a function's variables of their marks, and returns whether it found any.
pub(crate) fn inline(device: Module, prune: &dyn Fn(Value) -> bool) {
    let mut inliner = Inliner {
        prune,
        is_small: HashMap::new(),
    };
    for function in device.definitions() {
        inliner.visit(function);
    }
}

struct Inliner<'a> {
    prune: &'a dyn Fn(Value) -> bool,
    /// False for one that is still being visited, so a recursive call stays.
    is_small: HashMap<Value, bool>,
}

impl Inliner<'_> {
    /// Returns whether calls of it are to be inlined now.
    fn visit(&mut self, function: Value) -> bool {
        if let Some(is_small) = self.is_small.get(&function) {
            return *is_small;
        }
        self.is_small.insert(function, false);
        if function.is_declaration()
            || !function.name().starts_with(DEVICE_PREFIX)
            || !function.has_attribute(AttributeSite::Whole, "alwaysinline")
        {
            return false;
        }
        let mut calls = function.instructions();
        calls.retain(|it| it.callee().is_some());
        for call in calls {
            if self.visit(call.called()) {
                call.inline();
            }
        }
        function.run_passes(TIDYING);
        while (self.prune)(function) {
            function.run_passes(TIDYING);
        }
        promises::drop_before_inlining(function);

        let instructions = function.instructions();
        let is_small = instructions.len() <= MOST_INSTRUCTIONS
            && !function.value_type().is_variadic()
            && !instructions.into_iter().any(entries::leaves_kernel);
        self.is_small.insert(function, is_small);
        is_small
    }
}
