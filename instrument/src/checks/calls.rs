//! The placeholder calls that a check is made of.

use scabbard_abi::check::Check;
use scabbard_ir::Comparison::LLVMIntEQ;
use scabbard_ir::Opcode::{LLVMICmp, LLVMPtrToInt};
use scabbard_ir::{AttributeSite, IrBuilder, Module, Value};

const PREFIX: &str = "scabbard.check.";
const CONFINE: &str = "scabbard.check.confine";
const BOUNDS: &str = "scabbard.check.bounds";
const WRITTEN: &str = "scabbard.check.written";
pub(crate) const AFRESH: &str = "scabbard.check.afresh";
/// The runtime's. It gives the first address at which an access may start, and in its upper half
/// how many aligned places there are from that on.
pub(crate) const EXTENT: &str = "__scabbard_extent";
/// The CPU device's. It says whether the block has written all of a shared variable.
pub(crate) const IS_WRITTEN: &str = "__scabbard_cpu_is_written";

fn name_of(call: Value) -> Option<String> {
    Some(call.callee()?.name())
}

pub(crate) fn is_a_placeholder(instruction: Value) -> bool {
    name_of(instruction).is_some_and(|name| name.starts_with(PREFIX))
}

/// Lets the optimiser merge and drop calls of it, and repeat them after a pause.
fn declare_pure(function: Value) {
    for attribute in ["memory", "willreturn", "nounwind", "nosync"] {
        function.add_attribute(AttributeSite::Whole, attribute);
    }
    function.set_text_attribute("scabbard-repeatable", "");
}

/// The same value, but the optimiser cannot reuse what it has worked out from it.
pub(super) fn afresh(value: Value, builder: &IrBuilder) -> Value {
    let call = builder.call_named(AFRESH, value.ty(), &[value]);
    call.called().make_an_observer();
    call
}

/// An access, and the object that it should stay in.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    pub(crate) address: Value,
    /// An integer: the object's start if its length is known, or else some address in it.
    pub(crate) base: Value,
    pub(crate) length: Value,
    pub(crate) size: Value,
    pub(crate) check: Check,
}

impl Subject {
    /// In the order in which the runtime takes them.
    pub(crate) fn arguments(self, builder: &IrBuilder) -> [Value; 5] {
        let code = builder.module.u32(self.check.code());
        [self.address, self.base, self.length, self.size, code]
    }

    /// They are the first arguments of each placeholder.
    fn of(call: Value) -> Self {
        let code = call.operand(4).as_integer();
        Self {
            address: call.operand(0),
            base: call.operand(1),
            length: call.operand(2),
            size: call.operand(3),
            check: Check::from_code(code.expect("checks are never merged") as u32),
        }
    }
}

/// Gives the address at which an access is really made: its own, or one in scratch memory.
#[derive(Clone, Copy)]
pub(crate) struct Confinement {
    pub(crate) subject: Subject,
    /// The first address at which the access may start, as an integer.
    pub(crate) first: Value,
    /// How many aligned addresses it may start at. Of any other, the runtime is asked.
    pub(crate) places: Value,
}

impl Confinement {
    pub(super) fn new(subject: Subject, has_known_bounds: bool, builder: &IrBuilder) -> Self {
        let module = builder.module;
        let word = module.int(64);
        let mut first = subject.base;
        let places = if subject.size.as_integer().is_none() {
            module.u64(0)
        } else if has_known_bounds {
            let room = builder.subtract(subject.length, subject.size);
            let last = builder.shift_down(room, subject.check.alignment_bits.into());
            let is_too_short = builder.is_below(subject.length, subject.size);
            builder.select(
                is_too_short,
                module.u64(0),
                builder.add(last, module.u64(1)),
            )
        } else {
            let extent =
                builder.call_named(EXTENT, module.int(128), &subject.arguments(builder)[1..]);
            extent.add_attribute(AttributeSite::Whole, "nomerge");
            declare_pure(extent.called());
            extent
                .called()
                .add_attribute(AttributeSite::Whole, "speculatable");
            first = builder.convert(extent, word);
            builder.convert(builder.shift_down(extent, 64), word)
        };
        Self {
            subject,
            first,
            places,
        }
    }

    /// The optimiser cannot move it out of a loop in which `anchor`, a 32-bit number, changes.
    pub(super) fn insert(self, anchor: Value, builder: &IrBuilder) -> Value {
        let mut arguments = self.subject.arguments(builder).to_vec();
        arguments.extend([self.first, self.places, anchor]);
        let call = builder.call_named(CONFINE, builder.module.pointer(), &arguments);
        call.add_attribute(AttributeSite::Whole, "nomerge");
        declare_pure(call.called());
        call
    }

    pub(super) fn release_anchor(call: Value) {
        let last = call.arguments().len() - 1;
        call.set_operand(last, call.operand(last).ty().zero());
    }

    pub(crate) fn of(call: Value) -> Option<Self> {
        if name_of(call)? != CONFINE {
            return None;
        }
        Some(Self {
            subject: Subject::of(call),
            first: call.operand(5),
            places: call.operand(6),
        })
    }

    /// Whether the access would be good at `address`. The rotation makes a misaligned offset huge,
    /// so one comparison does for both ends and the alignment.
    pub(crate) fn fits_at(self, address: Value, builder: &IrBuilder) -> Value {
        let offset = builder.subtract(builder.convert(address, self.first.ty()), self.first);
        let bits = builder.module.u64(self.subject.check.alignment_bits.into());
        let place = builder.call_named("llvm.fshr.i64", offset.ty(), &[offset, offset, bits]);
        builder.is_below(place, self.places)
    }

    /// The same, with only those of its places that have another `bytes` further on.
    pub(crate) fn with_room_for(self, bytes: u64, builder: &IrBuilder) -> Self {
        let spread = builder
            .module
            .u64(bytes >> self.subject.check.alignment_bits);
        Self {
            places: builder.call_named("llvm.usub.sat.i64", spread.ty(), &[self.places, spread]),
            ..self
        }
    }

    pub(super) fn surely_fits(self, module: Module) -> bool {
        if self.first.opcode() != Some(LLVMPtrToInt) {
            return false;
        }
        let (object, start) = self.first.operand(0).base_and_offset(module);
        let (root, offset) = self.subject.address.base_and_offset(module);
        let place =
            (offset.wrapping_sub(start) as u64).rotate_right(self.subject.check.alignment_bits);
        root == object
            && self
                .places
                .as_integer()
                .is_some_and(|places| place < places)
    }
}

/// Where a block notes which bytes of its shared memory it has written.
#[derive(Clone, Copy)]
pub(crate) struct Shadow {
    pub(crate) distance: Value,
    pub(crate) mark: Value,
}

/// Tells the runtime of an access, unless it is fine.
pub(crate) struct Report {
    pub(crate) is_fine: Value,
    pub(crate) subject: Subject,
    /// A `scabbard_abi::check::Label`, or null.
    pub(crate) label: Value,
    /// The block's three, and the thread's.
    pub(crate) indices: Vec<Value>,
    /// Only for the check that shared memory has been written.
    pub(crate) shadow: Option<Shadow>,
}

impl Report {
    /// In the order in which the runtime takes them.
    pub(crate) fn arguments(&self, builder: &IrBuilder) -> Vec<Value> {
        let mut arguments = self.subject.arguments(builder).to_vec();
        arguments.push(self.label);
        arguments.extend(&self.indices);
        if let Some(shadow) = self.shadow {
            arguments.extend([shadow.distance, shadow.mark]);
        }
        arguments
    }

    pub(super) fn insert(&self, builder: &IrBuilder) {
        let name = if self.shadow.is_some() {
            WRITTEN
        } else {
            BOUNDS
        };
        let mut arguments = self.arguments(builder);
        arguments.push(self.is_fine);
        let call = builder.call_named(name, builder.module.void(), &arguments);
        call.add_attribute(AttributeSite::Whole, "nomerge");
        call.called().make_an_observer();
    }

    pub(crate) fn of(call: Value) -> Option<Self> {
        let name = name_of(call)?;
        if name != BOUNDS && name != WRITTEN {
            return None;
        }
        let mut arguments = call.arguments();
        let is_fine = arguments.pop()?;
        let shadow = match arguments[12..] {
            [distance, mark] => Some(Shadow { distance, mark }),
            _ => None,
        };
        Some(Self {
            is_fine,
            subject: Subject::of(call),
            label: arguments[5],
            indices: arguments[6..12].to_vec(),
            shadow,
        })
    }

    /// The two values whose equality makes it fine, unless the optimiser has reshaped that.
    pub(crate) fn compared(&self) -> Option<[Value; 2]> {
        let test = self.is_fine;
        if test.is_instruction()
            && test.opcode() == Some(LLVMICmp)
            && test.comparison() == LLVMIntEQ
        {
            Some([test.operand(0), test.operand(1)])
        } else {
            None
        }
    }

    pub(crate) fn surely_passes(&self) -> bool {
        self.is_fine.as_integer() == Some(1)
            || self.compared().is_some_and(|[left, right]| left == right)
    }
}
