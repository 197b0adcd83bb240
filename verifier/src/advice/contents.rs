//! What memory is known to hold, and which transfers' results nothing has read yet.
//!
//! No values are in a trace. So two ranges are known to be equal only if one was copied to the
//! other, whole, and nothing has written to either since.

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_footprint::ByteSet;
use scabbard_trace::{AllocationId, Span};

use super::outline::TransferId;
use super::subjects::SubjectId;

/// For each allocation. The oldest claim is dropped, and the oldest result counts as read.
const MOST_ENTRIES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    SameAs(Span),
    Pattern {
        value: u32,
        width: u64,
    },
    /// The last message that this line received.
    Message(SubjectId),
}

#[derive(Default)]
pub(super) struct Contents {
    /// A copy makes a claim at each of its ends, and both must still be there.
    claims: FxHashMap<AllocationId, Vec<(Span, Content)>>,
    /// What is left of each result.
    unread: FxHashMap<AllocationId, Vec<(TransferId, ByteSet)>>,
    /// The transfers whose results are gone without having been read.
    pub(super) never_read: FxHashSet<TransferId>,
}

pub(super) fn bytes_of(span: Span) -> ByteSet {
    std::iter::once(span.offsets()).collect()
}

pub(super) fn overlaps(span: Span, bytes: &ByteSet) -> bool {
    let may_overlap = bytes
        .span()
        .is_some_and(|all| all.start < span.start + span.size && span.start < all.end);
    may_overlap && bytes.first_common(&bytes_of(span)).is_some()
}

fn push_bounded<Entry>(entries: &mut Vec<Entry>, entry: Entry) {
    if entries.len() == MOST_ENTRIES {
        entries.remove(0);
    }
    entries.push(entry);
}

impl Contents {
    pub(super) fn holds(&self, span: Span, content: Content) -> bool {
        match content {
            Content::SameAs(other) => {
                self.has_claim(span, content) && self.has_claim(other, Content::SameAs(span))
            }
            _ => self.has_claim(span, content),
        }
    }

    fn has_claim(&self, span: Span, content: Content) -> bool {
        let claims = self.claims.get(&span.allocation);
        claims.is_some_and(|it| it.contains(&(span, content)))
    }

    pub(super) fn claim(&mut self, span: Span, content: Content) {
        self.add_claim(span, content);
        if let Content::SameAs(other) = content {
            self.add_claim(other, Content::SameAs(span));
        }
    }

    fn add_claim(&mut self, span: Span, content: Content) {
        if !self.has_claim(span, content) {
            push_bounded(
                self.claims.entry(span.allocation).or_default(),
                (span, content),
            );
        }
    }

    pub(super) fn await_a_read(&mut self, transfer: TransferId, result: Span) {
        let unread = self.unread.entry(result.allocation).or_default();
        push_bounded(unread, (transfer, bytes_of(result)));
    }

    pub(super) fn read(&mut self, allocation: AllocationId, bytes: &ByteSet) {
        if let Some(unread) = self.unread.get_mut(&allocation) {
            unread.retain(|(_, result)| result.first_common(bytes).is_none());
        }
    }

    /// Any of the bytes may have changed. Whether a message changes them is told by their hash.
    pub(super) fn change(&mut self, allocation: AllocationId, bytes: &ByteSet, by_a_call: bool) {
        if let Some(claims) = self.claims.get_mut(&allocation) {
            claims.retain(|(span, content)| {
                (by_a_call && matches!(content, Content::Message(_))) || !overlaps(*span, bytes)
            });
        }
    }

    /// All of the bytes have been written.
    pub(super) fn overwrite(&mut self, allocation: AllocationId, bytes: &ByteSet) {
        let Some(unread) = self.unread.get_mut(&allocation) else {
            return;
        };
        for (_, result) in unread.iter_mut() {
            if result.first_common(bytes).is_some() {
                *result = result.without(bytes);
            }
        }
        let gone = unread.extract_if(.., |(_, result)| result.is_empty());
        self.never_read.extend(gone.map(|(transfer, _)| transfer));
    }

    pub(super) fn free(&mut self, allocation: AllocationId) {
        self.claims.remove(&allocation);
        let gone = self.unread.remove(&allocation).unwrap_or_default();
        self.never_read
            .extend(gone.iter().map(|(transfer, _)| transfer));
    }

    /// Code that is not recorded may have read or written all allocations but those that are safe.
    pub(super) fn lose_track(&mut self, is_safe: impl Fn(AllocationId) -> bool) {
        self.claims.retain(|allocation, _| is_safe(*allocation));
        self.unread.retain(|allocation, _| is_safe(*allocation));
    }

    pub(super) fn end_the_program(&mut self) {
        let allocations: Vec<_> = self.unread.keys().copied().collect();
        for allocation in allocations {
            self.free(allocation);
        }
    }
}
