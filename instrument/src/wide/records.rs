//! Records an access for all of a gang's lanes with one call, unless the kernel's plan has.

use std::mem::offset_of;

use scabbard_abi::cpu::Block;
use scabbard_abi::{Mark, MarkKind};
use scabbard_ir::{AttributeSite, Value};

use super::writer::Writer;
use crate::checks::PLANNED_TAG;
use crate::host::lower::add_site;
use crate::host::thread_slot;
use crate::marks::{self, MarkedAccess};

/// The read of a whole struct. Each field that is used has a mark too, but that is only there to
/// see whether the field is written.
#[derive(Clone, Copy)]
pub(super) struct StructRead {
    mark: Value,
    /// If this holds, the fields' marks have nothing to add.
    is_all_written: Value,
}

/// It does no harm to note a read twice.
pub(super) fn only_notes_a_read(instruction: Value) -> bool {
    marks::is_mark(instruction) && MarkedAccess::of_mark(instruction).only_reads()
}

impl Writer<'_> {
    /// Whether the launch's plan has recorded the instruction, if that is a mark.
    pub(super) fn is_planned(&self, instruction: Value) -> Value {
        if !instruction.has_tag(PLANNED_TAG) {
            return self.module.bool(false);
        }
        let builder = self.builder();
        let field = self.module.u64(offset_of!(Block, is_planned) as u64);
        builder.is_not_zero(builder.load(field.ty(), builder.offset(self.block_state, field)))
    }

    pub(super) fn write_mark(&mut self, mark: Value) {
        let is_needless = match self
            .latest_struct
            .filter(|it| self.is_a_field_of(it.mark, mark))
        {
            Some(whole) => whole.is_all_written,
            None => self.is_planned(mark),
        };
        let is_all_written = self.choose(
            is_needless,
            |writer| Some(writer.module.bool(true)),
            |writer| Some(writer.record(mark).unwrap_or(writer.module.bool(false))),
        );
        if MarkedAccess::of_mark(mark).mark.kind == MarkKind::LoadValue {
            self.latest_struct = is_all_written.map(|is_all_written| StructRead {
                mark,
                is_all_written,
            });
        }
    }

    fn is_a_field_of(&self, whole_mark: Value, mark: Value) -> bool {
        let [whole, field] = [whole_mark, mark].map(MarkedAccess::of_mark);
        let (root, start) = whole.address.base_and_offset(self.module);
        let (field_root, offset) = field.address.base_and_offset(self.module);
        let end = start + i64::from(whole.fixed_size());
        mark.location() == whole_mark.location()
            && mark.has_tag(PLANNED_TAG) == whole_mark.has_tag(PLANNED_TAG)
            && field.mark == Mark::plain(MarkKind::Load)
            && field_root == root
            && (start..end).contains(&offset)
            && (1..=end - offset).contains(&field.fixed_size().into())
    }

    /// For a read, it may give whether all the bytes are surely written.
    fn record(&mut self, mark: Value) -> Option<Value> {
        let access = MarkedAccess::of_mark(mark);
        let arguments = mark.arguments();
        if arguments
            .iter()
            .all(|it| self.shapes.get(*it).is_one_number())
        {
            self.for_the_first_lane(mark);
            return None;
        }
        if access.source.is_some() || access.fixed_size() == 0 || access.mark.may_set_a_flag() {
            return self.alone_lane_by_lane(mark);
        }
        let site = add_site(mark, access, &mut self.frames);
        let evenly = |writer: &mut Self, first: Value, stride: i64| {
            let stride = writer.module.u64(stride as u64);
            writer.call_the_recorder("__scabbard_access_evenly", site, &[first, stride])
        };
        let each = |writer: &mut Self| {
            let buffer = writer.buffer(0);
            writer
                .builder()
                .store_unaligned(writer.pointers(access.address), buffer);
            writer.call_the_recorder("__scabbard_access_each", site, &[buffer])
        };
        match self
            .shapes
            .get(access.address)
            .pattern
            .map(|it| it.stride())
        {
            Some(Some(stride)) => evenly(self, self.first(access.address), stride),
            Some(None) => each(self),
            None => {
                let spacing = self.spacing(access.address, access.fixed_size().into(), 1);
                self.choose(
                    spacing.holds,
                    |it| evenly(it, spacing.first, spacing.stride),
                    each,
                )
            }
        }
    }

    fn call_the_recorder(&self, hook: &str, site: Value, addresses: &[Value]) -> Option<Value> {
        let builder = self.builder();
        let lanes = builder.convert(self.mask, self.module.int(64));
        let arguments = [&[thread_slot(&builder), site], addresses, &[lanes]].concat();
        let call = builder.call_named(hook, self.module.int(32), &arguments);
        call.called()
            .add_attribute(AttributeSite::Whole, "nounwind");
        Some(builder.is_not_zero(call))
    }
}
