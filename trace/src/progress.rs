//! What a rank has begun and what it has waited for, from which deadlocks and messages that do not
//! match are found.
//!
//! Operations are numbered in the order of their beginnings. A later event names one by its *age*,
//! which is how many have begun since, so that a time loop's events repeat and compress well.

use serde::{Deserialize, Serialize};

use crate::{NameId, SiteId};

#[derive(Clone, Debug, PartialEq)]
pub enum ProgressEvent {
    /// Signatures are numbered in the order of these events.
    Signature(Signature),
    Begin {
        operation: Operation,
        call: CallSite,
    },
    /// Whose message a receive with a wildcard has got, or that a cancel came too late.
    Matched {
        age: u64,
        from: u32,
        tag: u64,
    },
    /// The program has asked for it to be cancelled. It was, unless it is `Matched` later.
    Cancel {
        age: u64,
    },
    /// A message that a probe has taken is given a buffer.
    Accept {
        age: u64,
        amount: Amount,
        call: CallSite,
    },
    /// The call has returned.
    Waited(Wait),
    /// These calls have not returned for some time, and no other thread can make one. It holds
    /// until the next event.
    Stalled(Vec<Wait>),
    /// Several threads may be in calls at once, so the order of the waits means nothing.
    Concurrent,
    /// The rank has communicated in a way that is not in the trace.
    Unseen,
    /// The library has ended the job, since a message was longer than its buffer.
    Truncated(CallSite),
    Exited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallSite {
    pub name: NameId,
    pub site: SiteId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub call: CallSite,
    pub ages: Vec<u64>,
    /// It needs all of them. Otherwise one is enough, or it is a test and needs none.
    pub needs_all: bool,
}

/// `MPI_PROC_NULL`, as a destination or a source.
pub const NO_RANK: u32 = u32::MAX;

/// Ranks are those of the world. The upper half of a tag tells partitioned messages apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Send {
        group: u64,
        to: u32,
        tag: u64,
        mode: SendMode,
        amount: Option<Amount>,
    },
    /// `None` for the source or the tag is a wildcard.
    Receive {
        group: u64,
        from: Option<u32>,
        tag: Option<u64>,
        /// False for a probe that leaves the message to a later receive.
        takes: bool,
        amount: Option<Amount>,
    },
    /// A group's collectives are matched by count.
    Collective {
        group: u64,
        members: u32,
        balance: Option<Balance>,
    },
    /// The rank will communicate no more.
    Finish,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SendMode {
    /// It may or may not wait for its receive to begin.
    Standard,
    Synchronous,
    Buffered,
    /// No message of the program's, but the opening or closing of an epoch on a window.
    Epoch,
}

/// So many of a datatype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Amount {
    pub signature: u32,
    pub count: u64,
}

/// The sequence of predefined types in a datatype.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    pub bytes: u64,
    /// Empty if it matches any type.
    pub runs: Vec<TypeRun>,
    /// How many times the runs follow each other.
    pub repeats: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeRun {
    pub name: String,
    /// Of one.
    pub bytes: u64,
    pub count: u64,
}

/// Checksums of what a member of a collective sends, less those of what it receives. They add up to
/// zero over all members if each block is described alike at both its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Balance {
    pub bytes: u64,
    /// `None` if some block matches any type.
    pub types: Option<u64>,
}

/// Where two sequences of types first differ.
pub struct TypeDifference<'a> {
    pub index: u64,
    pub sent: &'a TypeRun,
    pub expected: &'a TypeRun,
}

impl Signature {
    fn period(&self) -> u64 {
        let counts = self.runs.iter().map(|run| run.count);
        counts.fold(0, u64::saturating_add)
    }

    /// Compares `count` of it with `their_count` of `theirs`, as far as both go.
    pub fn first_difference<'a>(
        &'a self,
        count: u64,
        theirs: &'a Self,
        their_count: u64,
    ) -> Option<TypeDifference<'a>> {
        let length =
            |it: &Self, count: u64| it.period().saturating_mul(it.repeats).saturating_mul(count);
        // Two periodic sequences that agree for the sum of their periods agree for ever.
        let end = length(self, count)
            .min(length(theirs, their_count))
            .min(self.period().saturating_add(theirs.period()));
        if end == 0 {
            return None;
        }
        let mut own_runs = self.runs.iter().cycle();
        let mut their_runs = theirs.runs.iter().cycle();
        let mut sent = own_runs.next()?;
        let mut expected = their_runs.next()?;
        // A lone run goes on for ever, and need not be taken one element at a time.
        let length_of = |it: &Self, run: &TypeRun| {
            if it.runs.len() == 1 {
                u64::MAX
            } else {
                run.count
            }
        };
        let mut own_end = length_of(self, sent);
        let mut their_end = length_of(theirs, expected);
        let mut index = 0;
        while index < end {
            if sent.name != expected.name {
                return Some(TypeDifference {
                    index,
                    sent,
                    expected,
                });
            }
            index = own_end.min(their_end);
            if own_end == index {
                sent = own_runs.next()?;
                own_end = own_end.saturating_add(sent.count.max(1));
            }
            if their_end == index {
                expected = their_runs.next()?;
                their_end = their_end.saturating_add(expected.count.max(1));
            }
        }
        None
    }

    /// As in "4 × `MPI_INT`".
    pub fn describe(&self, count: u64) -> String {
        match &self.runs[..] {
            [run] => {
                let total = run.count.saturating_mul(self.repeats).saturating_mul(count);
                format!("{total} × `{}`", run.name)
            }
            _ => format!("{} bytes", self.bytes.saturating_mul(count)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signature(runs: &[(&str, u64)]) -> Signature {
        let run = |(name, count): &(&str, u64)| TypeRun {
            name: name.to_string(),
            bytes: 4,
            count: *count,
        };
        Signature {
            bytes: 0,
            runs: runs.iter().map(run).collect(),
            repeats: 1,
        }
    }

    #[test]
    fn sequences_are_compared_element_by_element_however_they_are_grouped() {
        let pair = signature(&[("int", 1), ("float", 1)]);
        let three = signature(&[("int", 1), ("float", 1), ("int", 1)]);
        let two_pairs = signature(&[("int", 1), ("float", 1), ("int", 1), ("float", 1)]);
        let index = |theirs, count| {
            pair.first_difference(1 << 40, theirs, count)
                .map(|it| it.index)
        };
        assert_eq!(index(&two_pairs, 1 << 39), None);
        assert_eq!(index(&three, 1), None);
        assert_eq!(index(&three, 2), Some(3));
        let any = signature(&[]);
        assert_eq!(index(&any, 2), None);
    }
}
