use std::ops::Range;

use crate::ADDRESS_LIMIT;

/// One bit for each byte. Words are aligned to absolute positions, so two bitmaps compare word by word.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bitmap {
    first_word: u64,
    /// Never empty, and neither the first word nor the last is zero.
    words: Vec<u64>,
}

/// The words that hold `bytes` in a one-bit-a-byte map, each with its share of the bits.
#[inline]
pub fn word_masks(bytes: Range<u64>) -> impl Iterator<Item = (u64, u64)> {
    let words = if bytes.is_empty() { 0..0 } else { bytes.start / 64..bytes.end.div_ceil(64) };
    words.map(move |word| {
        let below = bytes.start.saturating_sub(word * 64);
        let above = (word * 64 + 64).saturating_sub(bytes.end);
        (word, (u64::MAX << below) & (u64::MAX >> above))
    })
}

/// The first stretch of set bits at or after bit `from`.
pub(crate) fn next_ones(words: &[u64], from: u64) -> Option<Range<u64>> {
    let find = |from: u64, flip: u64| {
        let first = usize::try_from(from / 64).ok()?;
        let mut wanted = u64::MAX << (from % 64);
        words.iter().enumerate().skip(first).find_map(|(index, word)| {
            let bits = (word ^ flip) & std::mem::replace(&mut wanted, u64::MAX);
            (bits != 0).then(|| index as u64 * 64 + u64::from(bits.trailing_zeros()))
        })
    };
    let start = find(from, 0)?;
    Some(start..find(start, u64::MAX).unwrap_or(words.len() as u64 * 64))
}

impl Bitmap {
    /// `None` if either end word is zero, or the map reaches past [`ADDRESS_LIMIT`].
    pub fn new(first_word: u64, words: Vec<u64>) -> Option<Self> {
        let tight = *words.first()? != 0 && *words.last()? != 0;
        (tight && first_word.checked_add(words.len() as u64)? <= ADDRESS_LIMIT / 64)
            .then_some(Self { first_word, words })
    }

    pub(crate) fn starting_with(bytes: Range<u64>) -> Self {
        let mut bitmap = Self { first_word: bytes.start / 64, words: Vec::new() };
        bitmap.append(bytes);
        bitmap
    }

    pub fn first_word(&self) -> u64 {
        self.first_word
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    pub(crate) fn span(&self) -> Range<u64> {
        let (first, last) = (self.words[0], self.words[self.words.len() - 1]);
        let end_word = self.first_word + self.words.len() as u64;
        self.first_word * 64 + u64::from(first.trailing_zeros())..end_word * 64 - u64::from(last.leading_zeros())
    }

    /// `bytes` must lie after everything that the map holds.
    pub(crate) fn append(&mut self, bytes: Range<u64>) {
        self.words.resize((bytes.end.div_ceil(64) - self.first_word) as usize, 0);
        for (word, mask) in word_masks(bytes) {
            self.words[(word - self.first_word) as usize] |= mask;
        }
    }

    pub(crate) fn next_range(&self, from: u64) -> Option<Range<u64>> {
        let base = self.first_word * 64;
        next_ones(&self.words, from.saturating_sub(base)).map(|ones| base + ones.start..base + ones.end)
    }

    pub(crate) fn first_common(&self, other: &Self) -> Option<u64> {
        let first = self.first_word.max(other.first_word);
        let mine = self.words.iter().skip((first - self.first_word) as usize);
        let theirs = other.words.iter().skip((first - other.first_word) as usize);
        (first..).zip(mine.zip(theirs)).find_map(|(word, (mine, theirs))| {
            (mine & theirs != 0).then(|| word * 64 + u64::from((mine & theirs).trailing_zeros()))
        })
    }
}
