//! A mark is a call that stands for one access until optimisation is over.
//!
//! It carries the address, the size, the kind of access and the source line. It is declared to
//! touch no memory that the optimiser can see, so real accesses move freely around it, but it is
//! never dropped, merged with another or run where the source would not run it. So what is recorded
//! is the same at `-O0` and at `-O3`.

mod privacy;
mod sweep;

use scabbard_abi::{Mark, MarkKind};
use scabbard_ir::{AttributeSite, IrBuilder, Value};

pub(crate) use self::privacy::{Privacy, is_on_the_stack};
pub(crate) use self::sweep::{SweepMark, is_sweep};
use crate::side::CodeSide;

const NAME: &str = "scabbard.mark";
/// Constant memory, on SPIR-V.
pub(crate) const SPIRV_CONSTANT_SPACE: u32 = 2;

#[derive(Clone, Copy)]
pub(crate) struct MarkedAccess {
    pub(crate) mark: Mark,
    /// Null at run time for a masked-off lane.
    pub(crate) address: Value,
    /// Only for a copy.
    pub(crate) source: Option<Value>,
    pub(crate) size: Value,
    /// If it stands for all of a loop's rounds.
    pub(crate) repeat: Option<Repeat>,
}

/// An access that is made `count` times, each `stride` bytes after the one before.
#[derive(Clone, Copy)]
pub(crate) struct Repeat {
    pub(crate) stride: Value,
    pub(crate) count: Value,
}

impl MarkedAccess {
    pub(crate) fn new(mark: Mark, address: Value, size: Value) -> Self {
        Self {
            mark,
            address,
            source: None,
            size,
            repeat: None,
        }
    }

    pub(crate) fn of_mark(call: Value) -> Self {
        let mark = Mark::from_code(
            call.operand(3)
                .as_integer()
                .expect("marks are never merged") as u32,
        );
        let source = mark.kind.source().map(|_| call.operand(1));
        let repeat = Repeat {
            stride: call.operand(4),
            count: call.operand(5),
        };
        let repeat = (repeat.count.as_integer() != Some(1)).then_some(repeat);
        Self {
            mark,
            address: call.operand(0),
            source,
            size: call.operand(2),
            repeat,
        }
    }

    pub(crate) fn only_writes(self) -> bool {
        self.mark.kind == MarkKind::Store
    }

    pub(crate) fn only_reads(self) -> bool {
        matches!(
            self.mark.kind,
            MarkKind::Load | MarkKind::LoadValue | MarkKind::LoadToMove
        )
    }

    /// Zero if it is not a constant.
    pub(crate) fn fixed_size(self) -> u32 {
        self.size
            .as_integer()
            .and_then(|size| u32::try_from(size).ok())
            .unwrap_or(0)
    }

    /// A copy's source and then its target. Any other access has one side.
    pub(crate) fn sides(self) -> Vec<Self> {
        match self.source.zip(self.mark.kind.source()) {
            Some((source, kind)) => vec![
                Self::new(Mark::plain(kind), source, self.size),
                Self::new(Mark::plain(MarkKind::Store), self.address, self.size),
            ],
            None => vec![self],
        }
    }

    /// What is left once private memory is taken out.
    fn shared_part(self, privacy: &mut Privacy) -> Option<Self> {
        let mut sides = self.sides();
        let count = sides.len();
        sides.retain(|side| !privacy.is_private(side.address));
        if sides.len() == count {
            Some(self)
        } else {
            sides.pop()
        }
    }

    pub(crate) fn insert_unless_private(self, builder: &IrBuilder, privacy: &mut Privacy) {
        if let Some(access) = self.shared_part(privacy) {
            access.insert(builder);
        }
    }

    pub(crate) fn insert(self, builder: &IrBuilder) {
        let module = builder.module;
        let pointer = |value| as_any_pointer(value, builder);
        let source = self.source.map_or(module.any_pointer().zero(), pointer);
        let size = builder.convert(self.size, module.int(64));
        let once = Repeat {
            stride: module.u64(0),
            count: module.u64(1),
        };
        let Repeat { stride, count } = self.repeat.unwrap_or(once);
        let arguments = [
            pointer(self.address),
            source,
            size,
            module.u32(self.mark.code()),
            stride,
            count,
        ];
        let call = builder.call_named(NAME, module.void(), &arguments);
        call.add_attribute(AttributeSite::Whole, "nomerge");
        call.called().make_an_observer();
        // What is inlined should not depend on the marks. Inlining also shows many of them to be
        // needless.
        call.called().set_text_attribute("call-inline-cost", "0");
    }
}

fn as_any_pointer(mut pointer: Value, builder: &IrBuilder) -> Value {
    let module = builder.module;
    // SPIR-V has no cast from constant memory.
    if module.is_spirv() && pointer.ty().address_space() == Some(SPIRV_CONSTANT_SPACE) {
        pointer = builder.convert(pointer, module.int(64));
    }
    builder.convert(pointer, module.any_pointer())
}

pub(crate) fn among(instructions: &[Value]) -> Vec<Value> {
    instructions
        .iter()
        .copied()
        .filter(|it| is_mark(*it))
        .collect()
}

pub(crate) fn is_mark(instruction: Value) -> bool {
    instruction
        .callee()
        .is_some_and(|callee| Some(callee) == callee.module().function(NAME))
}

/// Inlining shows more memory to be private. Its marks must go, or they would keep it out of
/// registers.
pub(crate) fn prune(function: Value, side: CodeSide) -> bool {
    let mut privacy = Privacy::new(side);
    let mut changed = false;
    for call in among(&function.instructions()) {
        let mut access = MarkedAccess::of_mark(call);
        let marked = access.mark;
        if marked.kind == MarkKind::Update && is_only_a_store(call) {
            access.mark.kind = MarkKind::Store;
        }
        if access
            .shared_part(&mut privacy)
            .is_none_or(|part| part.mark != marked)
        {
            access.insert_unless_private(&IrBuilder::before(call), &mut privacy);
            call.erase();
            changed = true;
        }
    }
    changed
}

/// For a recorder that cannot carry unwritten bytes along.
pub(crate) fn split_copies(function: Value) {
    for call in among(&function.instructions()) {
        let copy = MarkedAccess::of_mark(call);
        if copy.source.is_some() {
            for side in copy.sides() {
                side.insert(&IrBuilder::before(call));
            }
            call.erase();
        }
    }
}

/// `atomicExch` with its result dropped is how much device code spells an atomic store.
fn is_only_a_store(mark: Value) -> bool {
    let mut following = std::iter::successors(mark.next(), |each| each.next());
    let atomic = following.find(|each| is_mark(*each) || each.ordering().is_some());
    atomic.is_some_and(|it| {
        it.is_exchange() && it.users().is_empty() && it.operand(0) == mark.operand(0)
    })
}
