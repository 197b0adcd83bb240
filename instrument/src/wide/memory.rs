//! A gang's loads and stores. A lane that is not running touches no memory.

use scabbard_ir::Opcode::LLVMLoad;
use scabbard_ir::{Type, Value};

use super::patterns::Pattern;
use super::writer::Writer;

/// A block's threads come back to a row of memory too seldom for the processor to see a stream
/// there. But later gangs and blocks mostly go on along it, so it is fetched this far ahead.
const BYTES_AHEAD: u64 = 256;
const CACHE_LINE: u64 = 64;

impl Writer<'_> {
    /// For an access by all lanes to a row of elements that starts at `first`.
    fn fetch_ahead(&self, address: Value, first: Value, ty: Type) {
        if !self.may_be_global(address) {
            return;
        }
        let builder = self.builder();
        let module = self.module;
        let length = module.stored_size(ty) * u64::from(self.lanes);
        for offset in (0..length).step_by(CACHE_LINE as usize) {
            let place = builder.offset(first, module.u64(BYTES_AHEAD + offset));
            // It is for reading, into every cache, and is data.
            let arguments = [place, module.u32(0), module.u32(3), module.u32(1)];
            builder.call_named("llvm.prefetch.p0", module.void(), &arguments);
        }
    }

    /// Shared memory and its shadow are found through the block's state.
    fn may_be_global(&self, mut address: Value) -> bool {
        while address.is_instruction() && self.shapes.is_derived(address) {
            address = address.operand(0);
        }
        let is_loaded = address.is_instruction() && address.opcode() == Some(LLVMLoad);
        !is_loaded || !self.shapes.is_of_the_block(address.operand(0))
    }

    /// Whether the processor can leave out some lanes of an access of this type.
    fn can_be_masked(&self, ty: Type) -> bool {
        self.stored_type(ty) == ty && matches!(self.module.stored_size(ty), 4 | 8)
    }

    fn is_a_row(&self, ty: Type, distances: &[i64]) -> bool {
        let size = self.module.stored_size(ty);
        self.stored_type(ty) == ty && distances == self.steps_of(size as i64)
    }

    fn plain_pointer(&self, pointer: Value) -> Value {
        self.builder().convert(pointer, self.module.pointer())
    }

    pub(super) fn load(&mut self, load: Value) -> Value {
        let address = load.operand(0);
        if let Some(pattern) = self.shapes.get(address).pattern {
            return self.load_from(load, self.first(address), &pattern.distances());
        }
        let size = self.module.stored_size(load.ty());
        let spaced = |elements: i64,
                      otherwise: &dyn Fn(&mut Self) -> Option<Value>,
                      writer: &mut Self| {
            let spacing = writer.spacing(address, size, elements);
            let distances = writer.steps_of(spacing.stride);
            let then = |writer: &mut Self| Some(writer.load_from(load, spacing.first, &distances));
            writer.choose(spacing.holds, then, otherwise)
        };
        let all_the_same = |writer: &mut Self| spaced(0, &|writer| writer.gather(load), writer);
        spaced(1, &all_the_same, self).expect("a load has a value")
    }

    fn load_from(&mut self, load: Value, first: Value, distances: &[i64]) -> Value {
        let ty = load.ty();
        let vector = ty.vector(self.lanes);
        let first = self.plain_pointer(first);
        let builder = self.builder();
        if distances.iter().all(|it| *it == 0) {
            return self.splat(builder.load_unaligned(ty, first));
        }
        let is_a_row = self.is_a_row(ty, distances);
        if is_a_row {
            self.fetch_ahead(load.operand(0), first, ty);
        }
        if is_a_row && self.can_be_masked(ty) && !self.all_lanes_surely_run() {
            return builder.load_lanes(vector, first, self.lanes_in(self.mask));
        }
        let for_all = |writer: &mut Self| {
            let builder = writer.builder();
            if is_a_row {
                return Some(builder.load_unaligned(vector, first));
            }
            let mut values = vector.zero();
            for (lane, distance) in (0..).zip(distances) {
                let place = builder.offset(first, builder.module.u64(*distance as u64));
                values = builder.with_lane(values, lane, builder.load_unaligned(ty, place));
            }
            Some(values)
        };
        let loaded = self.choose(self.all_lanes_run(), for_all, |writer| writer.gather(load));
        loaded.expect("a load has a value")
    }

    fn gather(&mut self, load: Value) -> Option<Value> {
        if !self.can_be_masked(load.ty()) {
            return self.alone_lane_by_lane(load);
        }
        let pointers = self.pointers(load.operand(0));
        let ty = load.ty().vector(self.lanes);
        Some(
            self.builder()
                .load_lanes(ty, pointers, self.lanes_in(self.mask)),
        )
    }

    pub(super) fn store(&mut self, store: Value) -> Option<Value> {
        let [value, address] = [0, 1].map(|index| store.operand(index));
        let is_one_number = |it| self.shapes.get(it).is_one_number();
        if is_one_number(value) && is_one_number(address) {
            self.for_the_first_lane(store);
            return None;
        }
        if value.ty().is_aggregate() || value.ty().lanes().is_some() {
            return self.alone_lane_by_lane(store);
        }
        if let Some(pattern) = self.shapes.get(address).pattern {
            return self.store_to(store, self.first(address), &pattern.distances());
        }
        let spacing = self.spacing(address, self.module.stored_size(value.ty()), 1);
        let distances = self.steps_of(spacing.stride);
        self.choose(
            spacing.holds,
            |writer| writer.store_to(store, spacing.first, &distances),
            |writer| writer.alone_lane_by_lane(store),
        )
    }

    fn store_to(&mut self, store: Value, first: Value, distances: &[i64]) -> Option<Value> {
        let ty = store.operand(0).ty();
        let values = self.vector(store.operand(0));
        let first = self.plain_pointer(first);
        let is_a_row = self.is_a_row(ty, distances);
        if is_a_row {
            self.fetch_ahead(store.operand(1), first, ty);
        }
        let for_all = |writer: &mut Self| {
            let builder = writer.builder();
            if is_a_row {
                builder.store_unaligned(values, first);
                return None;
            }
            for (lane, distance) in (0..).zip(distances) {
                let place = builder.offset(first, builder.module.u64(*distance as u64));
                builder.store_unaligned(builder.lane(values, lane), place);
            }
            None
        };
        // Some processors take far longer over a masked store, even if no lane is left out.
        let for_some = |writer: &mut Self| {
            if !is_a_row || !writer.can_be_masked(ty) {
                return writer.alone_lane_by_lane(store);
            }
            writer
                .builder()
                .store_lanes(values, first, writer.lanes_in(writer.mask));
            None
        };
        self.choose(self.all_lanes_run(), for_all, for_some)
    }

    /// For `memcpy` and `memset`. If each lane's bytes follow the last one's, one call does for all.
    pub(super) fn copy_or_fill(&mut self, call: Value) -> Option<Value> {
        let size = call.operand(2).as_signed();
        let stride_of = |it: Value| {
            self.shapes
                .get(it)
                .pattern
                .as_ref()
                .and_then(Pattern::stride)
        };
        let source = call.operand(1);
        let source_stride = if source.ty().is_pointer() {
            size
        } else {
            Some(0)
        };
        let is_one_run = stride_of(call.operand(0)) == size && stride_of(source) == source_stride;
        let (Some(size), true) = (size, is_one_run) else {
            return self.alone_lane_by_lane(call);
        };
        let for_all = |writer: &mut Self| {
            let whole = call
                .operand(2)
                .ty()
                .constant(size as u64 * u64::from(writer.lanes));
            writer.for_the_first_lane(call).set_operand(2, whole);
            None
        };
        self.choose(self.all_lanes_run(), for_all, |writer| {
            writer.alone_lane_by_lane(call)
        })
    }
}
