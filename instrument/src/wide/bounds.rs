//! Checks the bounds of an access for all of a gang's lanes at once.

use scabbard_ir::Comparison::LLVMIntEQ;
use scabbard_ir::Opcode::{LLVMAnd, LLVMLShr, LLVMPtrToInt, LLVMShl, LLVMUDiv};
use scabbard_ir::Value;

use super::addresses::Indexed;
use super::patterns::Pattern;
use super::writer::Writer;
use crate::checks::Confinement;

impl Writer<'_> {
    /// Whether the access is good in every running lane. It may be false of one that is.
    pub(super) fn is_in_bounds(&mut self, original: Confinement) -> Value {
        let address = original.subject.address;
        let is_one_number = |it| self.shapes.get(it).is_one_number();
        if !is_one_number(original.first) || !is_one_number(original.places) {
            return self.each_is_in_bounds(original);
        }
        let bounds = Confinement {
            first: self.first(original.first),
            places: self.first(original.places),
            ..original
        };
        let alignment = original.subject.check.alignment();
        let is_aligned = |distance: &i64| distance.unsigned_abs().is_multiple_of(alignment);
        if let Some(pattern) = self.shapes.get(address).pattern
            && pattern.distances().iter().all(is_aligned)
            && pattern
                .distances()
                .iter()
                .all(|it| it.unsigned_abs() < 1 << 32)
        {
            return self.ends_are_in_bounds(bounds, self.first(address), &pattern);
        }
        let indexed = self.as_indexed(address);
        let Some(indexed) = indexed.filter(|it| it.scale > 0 && it.scale.is_multiple_of(alignment))
        else {
            return self.each_is_in_bounds(original);
        };
        let builder = self.builder();
        let row = self.spacing(address, indexed.scale, 1);
        let roomy = bounds.with_room_for(indexed.scale * u64::from(self.lanes - 1), &builder);
        let is_a_good_row = builder.both(row.holds, roomy.fits_at(row.first, &builder));
        self.holds_or_else(is_a_good_row, |writer| {
            let quick = writer.indices_are_in_bounds(bounds, &indexed);
            Some(writer.holds_or_else(quick, |writer| Some(writer.each_is_in_bounds(original))))
        })
    }

    fn ends_are_in_bounds(
        &mut self,
        bounds: Confinement,
        first: Value,
        pattern: &Pattern,
    ) -> Value {
        let builder = self.builder();
        let distances = pattern.distances();
        let least = distances.iter().copied().fold(0, i64::min);
        let greatest = distances.iter().copied().fold(0, i64::max);
        let lowest = builder.offset(first, self.module.u64(least as u64));
        let roomy = bounds.with_room_for(greatest.abs_diff(least), &builder);
        let all_fit = roomy.fits_at(lowest, &builder);
        let Some(stride) = pattern
            .stride()
            .filter(|it| *it != 0 && !self.all_lanes_surely_run())
        else {
            return all_fit;
        };
        // A guard may be there to keep the other lanes out.
        let running_lanes_fit = |writer: &mut Self| {
            let builder = writer.builder();
            let ends = [
                writer.lowest_lane(writer.mask),
                writer.highest_lane(writer.mask),
            ];
            let [lowest, highest] = ends.map(|lane| {
                let distance = builder.multiply(lane, writer.module.u64(stride as u64));
                bounds.fits_at(builder.offset(first, distance), &builder)
            });
            Some(builder.both(lowest, highest))
        };
        self.holds_or_else(all_fit, running_lanes_fit)
    }

    fn holds_or_else(
        &mut self,
        quick: Value,
        thorough: impl FnOnce(&mut Self) -> Option<Value>,
    ) -> Value {
        let holds = self.choose(quick, |writer| Some(writer.module.bool(true)), thorough);
        holds.expect("both ways give one")
    }

    /// This knows only arrays that start inside their objects, and indices that are not negative.
    fn indices_are_in_bounds(&self, bounds: Confinement, indexed: &Indexed) -> Value {
        let builder = self.builder();
        let module = self.module;
        let long = module.int(64);
        let alignment_bits = module.u64(bounds.subject.check.alignment_bits.into());
        let last_place = builder.subtract(bounds.places, module.u64(1));
        let last = builder.add(
            bounds.first,
            builder.binary(LLVMShl, last_place, alignment_bits),
        );
        let room = builder.subtract(last, builder.convert(indexed.array, long));
        let last_index = builder.binary(LLVMUDiv, room, module.u64(indexed.scale));
        let capped = [last_index, module.u64(i32::MAX as u64)];
        let last_index = builder.call_named("llvm.umin.i64", long, &capped);
        let count = builder.convert(builder.add(last_index, module.u64(1)), module.int(32));
        let all_fit =
            self.holds_in_running_lanes(builder.is_below(indexed.indices, self.splat(count)));
        builder.both(bounds.fits_at(indexed.array, &builder), all_fit)
    }

    fn each_is_in_bounds(&self, original: Confinement) -> Value {
        let builder = self.builder();
        let check = original.subject.check;
        let all = |number: u64| self.splat(self.module.u64(number));
        let ty = self.module.int(64).vector(self.lanes);
        let addresses = builder.cast(LLVMPtrToInt, self.pointers(original.subject.address), ty);
        let offsets = builder.subtract(addresses, self.vector(original.first));
        let skews = builder.binary(LLVMAnd, offsets, all(check.alignment() - 1));
        let places = builder.binary(LLVMLShr, offsets, all(check.alignment_bits.into()));
        let are_aligned = builder.compare(LLVMIntEQ, skews, ty.zero());
        let are_inside = builder.is_below(places, self.vector(original.places));
        self.holds_in_running_lanes(builder.binary(LLVMAnd, are_aligned, are_inside))
    }
}
