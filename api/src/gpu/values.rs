//! Stream memory operations: a stream writes a word, or waits until a word has some value.

use super::signature::Parameter::*;
use super::signature::Reader;
use crate::{Arguments, Word};

/// `CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER`
const NO_BARRIER: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueOperation<W = u64> {
    pub address: W,
    /// Four or eight.
    pub bytes: u64,
    pub value: u64,
    pub action: ValueAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueAction {
    /// If it releases, the stream's earlier work is visible to whoever sees the value.
    Write { releases: bool },
    /// Only the bits of the mask are read.
    Wait { test: ValueTest, mask: u64 },
}

/// Numbered as both vendors' flags are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueTest {
    AtLeast,
    Equal,
    And,
    Nor,
}

impl ValueAction {
    fn write(flags: u32) -> Self {
        Self::Write {
            releases: flags & NO_BARRIER == 0,
        }
    }

    fn wait(flags: u32, mask: u64) -> Self {
        let test = match flags & 3 {
            0 => ValueTest::AtLeast,
            1 => ValueTest::Equal,
            2 => ValueTest::And,
            _ => ValueTest::Nor,
        };
        Self::Wait { test, mask }
    }

    /// As a call takes them.
    pub fn flags(self) -> u32 {
        match self {
            Self::Write { releases: true } => 0,
            Self::Write { releases: false } => NO_BARRIER,
            Self::Wait { test, .. } => test as u32,
        }
    }
}

impl ValueOperation {
    /// For a wait, whether it ends once its word holds `found`.
    pub fn is_met_by(self, found: u64) -> bool {
        let ValueAction::Wait { test, mask } = self.action else {
            return true;
        };
        // At the top of 64 bits, both widths wrap and have their sign alike.
        let spare_bits = 64 - 8 * self.bytes;
        let found = (found & mask) << spare_bits;
        let value = self.value << spare_bits;
        match test {
            ValueTest::AtLeast => found.wrapping_sub(value) as i64 >= 0,
            ValueTest::Equal => found == value,
            ValueTest::And => found & value != 0,
            ValueTest::Nor => !(found | value) >> spare_bits != 0,
        }
    }
}

pub(super) fn single<A: Arguments>(
    reader: &Reader<A>,
    bytes: u64,
    waits: bool,
) -> ValueOperation<A::Word> {
    let flags = reader.int(Flags);
    let mask = reader.find(Mask).and_then(Word::number);
    ValueOperation {
        address: reader.get(Pointer),
        bytes,
        value: reader.get(Value).number().unwrap_or(0),
        action: if waits {
            ValueAction::wait(flags, mask.unwrap_or(u64::MAX))
        } else {
            ValueAction::write(flags)
        },
    }
}

/// From an array of `CUstreamBatchMemOpParams`. `None` if any is of an unknown kind.
pub(super) fn batch<A: Arguments>(
    reader: &Reader<A>,
    array: A::Word,
    count: u32,
) -> Option<Vec<ValueOperation<A::Word>>> {
    const ITEM_BYTES: u64 = 48;
    let mut operations = Vec::new();
    // A barrier does for the writes after it what their own would.
    let mut follows_a_barrier = false;
    for index in 0..u64::from(count) {
        let start = index * ITEM_BYTES;
        let flags = reader.int_field(array, start + 24);
        let write = ValueAction::write(if follows_a_barrier { 0 } else { flags });
        let (bytes, action) = match reader.int_field(array, start) {
            1 => (4, ValueAction::wait(flags, u64::MAX)),
            2 => (4, write),
            4 => (8, ValueAction::wait(flags, u64::MAX)),
            5 => (8, write),
            // It flushes what other machines have written.
            3 => continue,
            6 => {
                follows_a_barrier = true;
                continue;
            }
            _ => return None,
        };
        operations.push(ValueOperation {
            address: reader.field(array, start + 8),
            bytes,
            value: reader.load(array, start + 16, bytes).number().unwrap_or(0),
            action,
        });
    }
    Some(operations)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_compares_only_its_own_width_and_wraps() {
        let is_met = |flags, bytes, value, found| {
            let wait = ValueOperation {
                address: 0,
                bytes,
                value,
                action: ValueAction::wait(flags, u64::MAX),
            };
            wait.is_met_by(found)
        };
        assert!(is_met(0, 4, 0xffff_fffe, 3) && !is_met(0, 8, 0xffff_fffe, 3));
        assert!(is_met(1, 4, 0xdead_0000_0007, 7) && !is_met(1, 4, 7, 8));
        assert!(is_met(2, 4, 6, 2) && !is_met(2, 4, 6, 9));
        assert!(is_met(3, 4, 0xffff_fffc, 1) && !is_met(3, 4, 0xffff_fffc, 3));
    }
}
