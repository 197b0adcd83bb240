//! Writes a wrapper: a function that shows a call's arguments to the runtime as an array of words,
//! makes the call, and shows the runtime its result.

use scabbard_abi::Callee;
use scabbard_api::Effect;
use scabbard_ir::{AttributeSite, IrBuilder, Type, Value, constant_struct};

use super::foreign;
use crate::host::thread_slot;

pub(super) struct CallWrapper {
    pub(super) own: Value,
    real: Value,
}

/// The word at which each argument starts, and lastly how many words there are.
///
/// A `dim3` fills two, whether the machine passes it as one parameter or as two. Each of a variadic
/// call's further values fills one, so that a format can count them.
pub(super) fn word_starts(function: Value, types: &[Type]) -> Vec<usize> {
    let fixed = function.parameters().len();
    let mut starts = vec![0];
    for (index, ty) in types.iter().enumerate() {
        let words = if index < fixed {
            function.module().allocated_size(*ty).div_ceil(8) as usize
        } else {
            1
        };
        starts.push(starts[index] + words);
    }
    starts
}

fn is_word(value: Value) -> bool {
    value.ty().integer_bits().is_some_and(|bits| bits <= 64) || value.ty().is_pointer()
}

impl CallWrapper {
    pub(super) fn declare(real: Value, types: &[Type]) -> Self {
        let signature = real.value_type().result().function(types);
        let own = real
            .module()
            .add_function(&format!("scabbard.wrap.{}", real.name()), signature);
        // Later passes tell its call through a pointer from the program's by the function that it
        // is in.
        own.add_attribute(AttributeSite::Whole, "noinline");
        Self { own, real }
    }

    pub(super) fn take_over(&self, user: Value) {
        user.replace_operand(self.real, self.own);
        if user.is_call() {
            // What the caller knows of the real function, such as that it only reads, is not true
            // of the wrapper.
            user.remove_attribute(AttributeSite::Whole, "memory");
        }
    }

    /// `model` is a function or a call, whose attributes say how the arguments are passed.
    pub(super) fn define(&self, effect: &Effect, model: Value) {
        let module = self.own.module();
        let long = module.int(64);
        let parameters = self.own.parameters();
        let starts = word_starts(self.real, &super::types_of(&parameters));
        let count = starts[parameters.len()];
        self.copy_passing_attributes(model, self.own);

        let mut builder = IrBuilder::at_end(self.own.append_block());
        let words = builder.stack_slot(long.array(count as u64 + 1));
        if effect.only_uses_buffers() {
            let is_idle = builder.call_named("__scabbard_is_idle", module.int(32), &[]);
            builder = self.call_directly_unless_zero(builder, is_idle, model);
        }
        // Only its name is like a library's, so it may be the program's own, from another file.
        if matches!(effect, Effect::Spmd(None)) {
            let is_instrumented = builder.convert(foreign::marker(self.real), long);
            builder = self.call_directly_unless_zero(builder, is_instrumented, model);
        }
        let word = |index: usize| builder.offset(words, module.u64(8 * starts[index] as u64));
        for (index, &parameter) in parameters.iter().enumerate() {
            if is_word(parameter) {
                builder.store(builder.convert(parameter, long), word(index));
            } else if index < self.real.parameters().len() {
                builder.store(parameter, word(index));
            } else {
                builder.store(long.zero(), word(index));
            }
        }
        // The word after the arguments is the function to call.
        builder.store(self.real, word(parameters.len()));

        let name = module.add_text(&self.real.name());
        let callee = constant_struct!(
            module,
            Callee {
                name: name,
                description: module.null()
            }
        );
        let callee = module.add_variable("scabbard.callee", callee);
        let description = [
            thread_slot(&builder),
            callee,
            words,
            module.u64(count as u64),
        ];
        let pending = builder.call_named("__scabbard_before_call", module.pointer(), &description);

        // The runtime may have changed an argument, or the function.
        let mut arguments = parameters.clone();
        for (index, argument) in arguments.iter_mut().enumerate() {
            if is_word(*argument) {
                *argument = builder.convert(builder.load(long, word(index)), argument.ty());
            }
        }
        let target = builder.load(module.pointer(), word(parameters.len()));
        let call = builder.call_pointer(self.real.value_type(), target, &arguments);
        self.copy_passing_attributes(model, call);

        let result = match call.ty() {
            ty if ty.is_integer() => builder.sign_extend(call, long),
            ty if ty.is_pointer() => builder.convert(call, long),
            _ => long.zero(),
        };
        builder.call_named("__scabbard_after_call", module.void(), &[pending, result]);
        return_result_of(call, builder);
    }

    /// Returns a builder for the other case.
    fn call_directly_unless_zero(&self, entry: IrBuilder, test: Value, model: Value) -> IrBuilder {
        let direct = self.own.append_block();
        let watching = self.own.append_block();
        entry.switch(test, &[(test.ty().zero(), watching)], direct);

        let builder = IrBuilder::at_end(direct);
        let call = builder.call(self.real, &self.own.parameters());
        self.copy_passing_attributes(model, call);
        return_result_of(call, builder);
        IrBuilder::at_end(watching)
    }

    fn copy_passing_attributes(&self, from: Value, to: Value) {
        let parameters = (0..self.own.parameters().len()).map(AttributeSite::Parameter);
        for site in parameters.chain([AttributeSite::Result]) {
            for attribute in ["byval", "sret", "align", "zeroext", "signext"] {
                to.copy_attribute(from, site, attribute);
            }
        }
    }
}

fn return_result_of(call: Value, builder: IrBuilder) {
    builder.finish(if call.ty().is_void() {
        None
    } else {
        Some(call)
    });
}
