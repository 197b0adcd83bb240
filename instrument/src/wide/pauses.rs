//! Barriers, and warp operations. A kernel with the latter has a whole warp for its gang, so those
//! need not wait for anything.

use scabbard_abi::cpu::Pause;
use scabbard_ir::Opcode::{LLVMAnd, LLVMLShr, LLVMOr, LLVMShl, LLVMTrunc, LLVMZExt};
use scabbard_ir::Value;
use scabbard_retarget::{GIVEN_BY, PAUSE};

use super::segments::Settled;
use super::writer::Writer;

/// The arguments of `__scabbard_cpu_pause`, as `builtins/scheduler.h` declares it.
const WHY: usize = 0;
const THREAD: usize = 2;
const MASK: usize = 3;
const VALUE: usize = 4;
const PLACE: usize = 5;

/// `None` unless it is a pause, and always for the same reason.
pub(super) fn reason_for(instruction: Value) -> Option<Pause> {
    instruction.callee().filter(|it| it.name() == PAUSE)?;
    Pause::numbered(instruction.operand(WHY).as_integer()?)
}

pub(super) fn reads_a_lane(instruction: Value) -> bool {
    (instruction.callee()).is_some_and(|it| it.name().starts_with(GIVEN_BY))
}

pub(super) fn is_among_lanes(why: Pause) -> bool {
    why.has_a_mask() || why.is_in_lockstep()
}

/// That can matter only in a launch that has a race.
pub(super) fn only_keeps_lanes_in_step(instruction: Value) -> bool {
    matches!(
        reason_for(instruction),
        Some(Pause::Converge | Pause::WavefrontFence)
    ) && instruction.users().is_empty()
}

/// Its number would keep the kernel's other indices in use.
pub(super) fn forget_the_thread(pause: Value) {
    pause.set_operand(THREAD, pause.operand(THREAD).ty().zero());
}

pub(super) fn is_supported(pause: Value) -> bool {
    let is_constant = |index: usize| !pause.operand(index).is_instruction();
    match reason_for(pause) {
        Some(Pause::Barrier) => is_constant(PLACE),
        Some(why) if why.has_a_mask() => pause.operand(MASK).as_integer() == Some(u32::MAX.into()),
        Some(why) if why.fails_the_kernel() => is_constant(VALUE),
        Some(why) => why.is_in_lockstep(),
        None => false,
    }
}

impl Writer<'_> {
    pub(super) fn write_pause(&mut self, call: Value, settled: &Settled) {
        let long = self.module.int(64);
        let result = match reason_for(call) {
            None if self.shapes.get(call).is_uniform => {
                self.read_lanes(settled.first(call.operand(0), self))
            }
            None => self.read_lanes(settled.vector(call.operand(0), self)),
            Some(Pause::Barrier) => {
                let builder = self.builder();
                let votes =
                    self.mask_where(builder.is_not_zero(settled.vector(call.operand(VALUE), self)));
                let count =
                    builder.call_named("llvm.ctpop.i64", long, &[builder.convert(votes, long)]);
                self.pause(call, self.lowest_lane(self.mask), count)
            }
            Some(why) if why.fails_the_kernel() => {
                self.pause(call, long.zero(), call.operand(VALUE))
            }
            Some(why) => {
                if matches!(why, Pause::MaskedExchange | Pause::LockstepExchange) {
                    self.give(settled.vector(call.operand(VALUE), self));
                }
                self.builder().convert(self.mask, long)
            }
        };
        self.define(call, result);
    }

    fn pause(&self, call: Value, detail: Value, value: Value) -> Value {
        let zero = self.module.u32(0);
        let arguments = [
            call.operand(WHY),
            zero,
            zero,
            detail,
            value,
            call.operand(PLACE),
        ];
        self.builder().call(call.called(), &arguments)
    }

    /// Most operations pass only 32 bits, and the optimiser then drops the high half.
    fn given_halves(&mut self) -> [Value; 2] {
        let ty = self.module.int(32).vector(self.lanes);
        let halves = self
            .given
            .unwrap_or_else(|| [(); 2].map(|()| self.add_variable(ty)));
        self.given = Some(halves);
        halves
    }

    fn give(&mut self, values: Value) {
        let [low, high] = self.given_halves();
        let builder = self.builder();
        let ty = low.allocated_type();
        let upper = builder.binary(LLVMLShr, values, self.splat(self.module.u64(32)));
        builder.store(builder.cast(LLVMTrunc, values, ty), low);
        builder.store(builder.cast(LLVMTrunc, upper, ty), high);
    }

    /// `givers` is a lane's number, or a vector of them.
    fn read_lanes(&mut self, givers: Value) -> Value {
        let halves = self.given_halves();
        let builder = self.builder();
        let is_one_lane = givers.ty().lanes().is_none();
        let like_givers = |number: Value| {
            if is_one_lane {
                number
            } else {
                self.splat(number)
            }
        };
        let givers = builder.binary(
            LLVMAnd,
            givers,
            like_givers(self.module.u32(self.lanes - 1)),
        );
        let shift = like_givers(self.module.u64(32));
        let [low, high] = halves.map(|variable| {
            let given = builder.load(variable.allocated_type(), variable);
            let taken = if is_one_lane {
                builder.lane_at(given, givers)
            } else {
                self.permute(given, givers)
            };
            builder.cast(LLVMZExt, taken, shift.ty())
        });
        builder.binary(LLVMOr, low, builder.binary(LLVMShl, high, shift))
    }

    /// Each lane gets that lane of `values` which `picks` names for it.
    fn permute(&mut self, values: Value, picks: Value) -> Value {
        let builder = self.builder();
        if picks.is_instruction() {
            let buffer = self.buffer(0);
            builder.store_unaligned(values, buffer);
            let places = builder.element(self.module.int(32), buffer, picks);
            let all = self.module.int(1).vector(self.lanes).all_ones();
            return builder.load_lanes(values.ty(), places, all);
        }
        let mut taken = values;
        for lane in 0..self.lanes {
            taken = builder.with_lane(
                taken,
                lane,
                builder.lane_at(values, builder.lane(picks, lane)),
            );
        }
        taken
    }
}
