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

/// A word whose low `width` bits of each `period` are set.
const fn comb(width: u32, period: u32) -> u64 {
    (u64::MAX >> (64 - width)) * (u64::MAX / (u64::MAX >> (64 - period)))
}

const fn element_starts(shift: u32) -> u64 {
    comb(1, 1 << shift)
}

/// For each shift, where the bits are as they move in groups of 1, 2, 4 and so on.
const GROUPS: [[u64; 7]; 7] = {
    let (mut table, mut index) = ([[0; 7]; 7], 0);
    while index < 49 {
        let (shift, level) = (index / 7, index % 7);
        if shift + level <= 6 {
            table[shift][level] = comb(1 << level, 1 << (level + shift));
        }
        index += 1;
    }
    table
};

/// Repeats each of the low `64 >> shift` bits `1 << shift` times.
#[inline]
pub(crate) fn spread(bits: u64, shift: u32) -> u64 {
    let groups = &GROUPS[shift as usize];
    let apart =
        |bits: u64, level: u32| (bits | bits << ((1 << (level + shift)) - (1 << level))) & groups[level as usize];
    (0..6 - shift).rev().fold(bits & groups[6 - shift as usize], apart) * (u64::MAX >> (64 - (1 << shift)))
}

#[inline]
fn squeeze(bits: u64, shift: u32) -> u64 {
    let groups = &GROUPS[shift as usize];
    let together =
        |bits: u64, level: u32| (bits | bits >> ((1 << (level + shift)) - (1 << level))) & groups[level as usize + 1];
    (0..6 - shift).fold(bits & groups[0], together)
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

    /// They must start after the map's last word, and not end in zero.
    pub(crate) fn append_words(&mut self, first_word: u64, words: &[u64]) {
        self.words.resize((first_word - self.first_word) as usize, 0);
        self.words.extend_from_slice(words);
    }

    /// The largest `shift` for which the bytes come in aligned elements of `1 << shift`, and a bit for each element.
    pub fn to_elements(&self) -> (u32, Vec<u64>) {
        let edges = self.words.iter().fold(0, |edges, word| edges | (word ^ (word << 1)));
        let shift = (0..6).find(|shift| edges & !element_starts(shift + 1) != 0).unwrap_or(6);
        let pack =
            |words: &[u64]| (0..).zip(words).map(|(part, word)| squeeze(*word, shift) << (part * (64 >> shift))).sum();
        (shift, self.words.chunks(1 << shift).map(pack).collect())
    }

    /// The reverse, which gives `count` words. `None` as for [`Self::new`], or if `shift` is over 6.
    pub fn from_elements(first_word: u64, shift: u32, elements: &[u64], count: usize) -> Option<Self> {
        let unpack = |word: &u64| {
            let word = *word;
            (0..1 << shift).map(move |part| spread(word >> (part * (64 >> shift)), shift))
        };
        (shift <= 6).then(|| Self::new(first_word, elements.iter().flat_map(unpack).take(count).collect()))?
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
