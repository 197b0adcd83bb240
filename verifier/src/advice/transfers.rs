//! Copies, fills and messages that change nothing, or whose results nothing reads.
//!
//! A transfer that changes nothing counts as a read of its target, since it can go only if what put
//! the bytes there stays.

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_footprint::ByteSet;
use scabbard_trace::{
    Access, AccessKind, AllocationId, Span, ThreadId, TransferHint, TransferSource, WorkId,
};

use super::contents::{Content, Contents, bytes_of, overlaps};
use super::dependences::Touch;
use super::outline::TransferId;
use super::subjects::{Change, Redundancy, SubjectId, SubjectKind, Subjects};

/// A library may read so much of the host's memory with no record, as a launch does its arguments.
const LARGEST_UNRECORDED_READ: u64 = 4096;

/// A smaller transfer that is read only the last time is mostly a flag that ends its own loop, so
/// the program cannot know beforehand which time is the last.
const LEAST_BYTES_TO_PUT_OFF: u64 = 1024;

struct Execution {
    subject: SubjectId,
    bytes: u64,
    /// Its target held the same bytes already.
    was_held: bool,
}

/// A copy or a fill that has not ended.
struct UnderWay {
    to: Span,
    content: Content,
    has_begun: bool,
    /// Its source in ordinary memory has been written since the call took it.
    source_has_changed: bool,
}

#[derive(Default)]
pub(super) struct Transfers {
    executions: Vec<Execution>,
    contents: Contents,
    under_way: FxHashMap<TransferId, UnderWay>,
    /// Those of them that have a source in ordinary memory.
    uploads: FxHashMap<TransferId, Span>,
    by_thread: FxHashMap<ThreadId, TransferId>,
    by_work: FxHashMap<WorkId, TransferId>,
    pub(super) device_memory: FxHashSet<AllocationId>,
    pub(super) may_map_memory: bool,
    /// The trace does not show every access, or not in the order in which they were made.
    pub(super) is_in_doubt: bool,
}

impl Transfers {
    fn add_execution(&mut self, subject: SubjectId, to: Span) -> TransferId {
        self.executions.push(Execution {
            subject,
            bytes: to.size,
            was_held: false,
        });
        TransferId(self.executions.len() as u32 - 1)
    }

    pub(super) fn begin_call(&mut self, subject: SubjectId, hint: &TransferHint) -> TransferId {
        let id = self.add_execution(subject, hint.to);
        let mut host_side = hint.to;
        let content = match hint.source {
            TransferSource::Copy(from) => {
                if from.is_ordinary() {
                    host_side = from;
                }
                Content::SameAs(from)
            }
            TransferSource::Fill { value, width } => Content::Pattern { value, width },
        };
        if !hint.is_unchanged {
            self.change(host_side.allocation, &bytes_of(host_side), false);
        }
        if host_side != hint.to {
            self.uploads.insert(id, host_side);
        }
        let transfer = UnderWay {
            to: hint.to,
            content,
            has_begun: false,
            source_has_changed: false,
        };
        self.under_way.insert(id, transfer);
        self.by_thread.insert(hint.thread, id);
        id
    }

    /// The transfer whose call the thread is in.
    pub(super) fn of_thread(&self, thread: ThreadId) -> Option<TransferId> {
        self.by_thread.get(&thread).copied()
    }

    pub(super) fn of_work(&self, work: WorkId) -> Option<TransferId> {
        self.by_work.get(&work).copied()
    }

    pub(super) fn subject_of(&self, id: TransferId) -> SubjectId {
        self.executions[id.0 as usize].subject
    }

    pub(super) fn enqueue(&mut self, work: WorkId, id: TransferId) {
        self.by_work.insert(work, id);
    }

    /// To be called before the accesses of its work are.
    pub(super) fn begin_work(&mut self, id: TransferId) {
        let Some(transfer) = self.under_way.get_mut(&id).filter(|it| !it.has_begun) else {
            return;
        };
        transfer.has_begun = true;
        if !transfer.source_has_changed && self.contents.holds(transfer.to, transfer.content) {
            self.executions[id.0 as usize].was_held = true;
            self.contents
                .read(transfer.to.allocation, &bytes_of(transfer.to));
        }
    }

    pub(super) fn end_work(&mut self, work: WorkId) {
        let Some(id) = self.by_work.remove(&work) else {
            return;
        };
        if self
            .under_way
            .get(&id)
            .is_some_and(|it| !it.to.is_ordinary())
        {
            self.complete(id);
        }
    }

    /// A target in ordinary memory is written by the call itself.
    pub(super) fn end_call(&mut self, thread: ThreadId) -> Option<TransferId> {
        let id = self.by_thread.remove(&thread)?;
        if self
            .under_way
            .get(&id)
            .is_some_and(|it| it.to.is_ordinary())
        {
            self.complete(id);
        }
        Some(id)
    }

    fn complete(&mut self, id: TransferId) {
        self.uploads.remove(&id);
        let Some(transfer) = self.under_way.remove(&id).filter(|it| it.has_begun) else {
            return;
        };
        if !transfer.source_has_changed {
            self.contents.claim(transfer.to, transfer.content);
        }
        self.await_a_read(id, transfer.to);
    }

    fn await_a_read(&mut self, id: TransferId, result: Span) {
        let is_on_a_device = self.device_memory.contains(&result.allocation);
        if is_on_a_device || (result.size > LARGEST_UNRECORDED_READ && !self.may_map_memory) {
            self.contents.await_a_read(id, result);
        }
    }

    pub(super) fn receive(&mut self, subject: SubjectId, to: Span, is_unchanged: bool) {
        let id = self.add_execution(subject, to);
        let content = Content::Message(subject);
        let bytes = bytes_of(to);
        if is_unchanged && self.contents.holds(to, content) {
            self.executions[id.0 as usize].was_held = true;
            self.contents.read(to.allocation, &bytes);
        }
        self.change(to.allocation, &bytes, false);
        self.contents.claim(to, content);
        self.await_a_read(id, to);
    }

    /// The order of one stretch's accesses is not known, so its reads count as coming first.
    pub(super) fn add_accesses(&mut self, accesses: &[(Touch, Access)], by_a_call: bool) {
        for (touch, access) in accesses {
            if access.reads() || access.kind == AccessKind::Unseen {
                self.contents.read(touch.allocation, touch.bytes);
            }
        }
        for (touch, access) in accesses {
            if touch.writes {
                self.change(touch.allocation, touch.bytes, by_a_call);
            }
            // A message may be shorter than its buffer.
            if matches!(access.kind, AccessKind::Write | AccessKind::Free) && !by_a_call {
                self.contents.overwrite(touch.allocation, touch.bytes);
            }
        }
    }

    fn change(&mut self, allocation: AllocationId, bytes: &ByteSet, by_a_call: bool) {
        self.contents.change(allocation, bytes, by_a_call);
        if allocation != AllocationId::HOST {
            return;
        }
        for (id, source) in &self.uploads {
            if overlaps(*source, bytes)
                && let Some(transfer) = self.under_way.get_mut(id)
            {
                transfer.source_has_changed = true;
            }
        }
    }

    pub(super) fn free(&mut self, allocation: AllocationId) {
        self.contents.free(allocation);
        self.device_memory.remove(&allocation);
    }

    /// Code that is not recorded may have used any memory that the host can reach.
    pub(super) fn lose_track_of_the_host(&mut self) {
        let device_memory = &self.device_memory;
        self.contents.lose_track(|it| device_memory.contains(&it));
    }

    /// Gives each line its advice. Returns, for each transfer, its line if it is redundant.
    pub(super) fn judge(
        &mut self,
        subjects: &mut Subjects,
        has_ended: bool,
    ) -> Vec<Option<SubjectId>> {
        let mut redundant = vec![None; self.executions.len()];
        if has_ended {
            self.contents.end_the_program();
        }
        let mut by_line = FxHashMap::<SubjectId, Vec<TransferId>>::default();
        for (index, execution) in self.executions.iter().enumerate() {
            let id = TransferId(index as u32);
            by_line.entry(execution.subject).or_default().push(id);
        }
        for (id, all) in by_line {
            let subject = &mut subjects[id];
            // The order that a message gives could be all that protects memory that ranks share.
            let may_give_order = subject.kind == SubjectKind::Message && self.may_map_memory;
            let are_all_known = subject.executions == all.len() as u64;
            if self.is_in_doubt || subject.must_stay || may_give_order || !are_all_known {
                continue;
            }
            let Some((redundancy, needless)) = self.redundancy_of(&all) else {
                continue;
            };
            subject.change = Some(Change::Skip(redundancy));
            for transfer in needless {
                subject.cost += self.executions[transfer.0 as usize].bytes;
                redundant[transfer.0 as usize] = Some(id);
            }
        }
        redundant
    }

    /// For all the executions of a line. Also gives those that could go.
    fn redundancy_of<'a>(&self, all: &'a [TransferId]) -> Option<(Redundancy, &'a [TransferId])> {
        let is_held = |id: &TransferId| self.executions[id.0 as usize].was_held;
        let is_unread = |id: &TransferId| self.contents.never_read.contains(id);
        let (_, all_but_the_first) = all.split_first()?;
        let (last, all_but_the_last) = all.split_last()?;
        let is_large = self.executions[last.0 as usize].bytes >= LEAST_BYTES_TO_PUT_OFF;
        if all.iter().all(is_unread) {
            Some((Redundancy::NoneIsRead, all))
        } else if all.iter().all(is_held) {
            Some((Redundancy::AllAreHeld, all))
        } else if all.len() == 1 {
            None
        } else if all_but_the_first.iter().all(is_held) {
            Some((Redundancy::OnlyTheFirstIsNew, all_but_the_first))
        } else if is_large && all_but_the_last.iter().all(is_unread) {
            Some((Redundancy::OnlyTheLastIsRead, all_but_the_last))
        } else {
            None
        }
    }
}
