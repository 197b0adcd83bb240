//! Keeps a list of records for each word of memory that has been touched.
//!
//! A word has a list of the sites that have touched it, and each of those a list of its accesses,
//! from the latest back. Memory is taken only for the pages and the words that are touched.
//!
//! A kernel that stores through an index mostly touches each byte once, and then following lists
//! is nothing but cache misses. So until some byte is touched again, a word has only a bit for each
//! of its bytes, and the records wait in the order of their arrival.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::order::{Distance, Stamp};
use crate::rules::Operation;

pub(crate) const WORD_BYTES: u64 = 8;
const PAGE_WORDS: u64 = 256;
const CACHED_PAGES: usize = 64;
const NO_PAGE: (u64, usize) = (u64::MAX, 0);

/// Accesses by one site to the same bytes of one word, at one time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    pub(crate) stamp: Stamp,
    pub(crate) site: u32,
    pub(crate) operation: Operation,
    /// A bit for each byte of the word.
    pub(crate) bytes: u8,
    /// For a store, what it left in those bytes.
    pub(crate) value: [u8; WORD_BYTES as usize],
    /// It also stands for stores of other values, which threads this far away may not know of.
    pub(crate) other_values_from: Option<Distance>,
    /// Only in the latest record of a site.
    pub(crate) next_site: Option<RecordId>,
    pub(crate) older: Option<RecordId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RecordId(std::num::NonZeroU32);

impl RecordId {
    #[inline]
    fn at(index: usize) -> Self {
        let count = u32::try_from(index + 1)
            .ok()
            .and_then(std::num::NonZeroU32::new);
        Self(count.expect("the detector limits a shadow's size"))
    }
}

/// Where a word's list starts.
#[derive(Clone, Copy)]
pub(crate) struct WordId(usize);

pub(crate) struct Shadow {
    /// Where each page's words start in `touched` and `lists`.
    pages: FxHashMap<u64, usize>,
    cached_pages: [(u64, usize); CACHED_PAGES],
    /// A bit for each byte. It is kept up only while there are no lists.
    touched: Vec<u8>,
    /// The word of each record, while there are no lists.
    waiting: Vec<WordId>,
    /// Empty until a byte is touched again.
    lists: Vec<Option<RecordId>>,
    records: Vec<Record>,
    /// They are linked as a site's are.
    spare: Option<RecordId>,
}

impl Default for Shadow {
    fn default() -> Self {
        Self {
            pages: FxHashMap::default(),
            cached_pages: [NO_PAGE; _],
            touched: Vec::new(),
            waiting: Vec::new(),
            lists: Vec::new(),
            records: Vec::new(),
            spare: None,
        }
    }
}

impl Shadow {
    pub(crate) fn bytes(&self) -> usize {
        let of_words = size_of_val(&self.lists[..]) + self.touched.len();
        size_of_val(&self.records[..]) + size_of_val(&self.waiting[..]) + of_words
    }

    /// Its pages stay, since they are likely to be used again.
    pub(crate) fn forget_accesses(&mut self) {
        if !self.records.is_empty() {
            self.touched.fill(0);
            self.waiting.clear();
            self.lists.clear();
            self.records.clear();
            self.spare = None;
        }
    }

    /// Becomes as new, but keeps its memory, since fresh memory costs more than the accesses do.
    pub(crate) fn clear(&mut self) {
        self.pages.clear();
        self.cached_pages = [NO_PAGE; _];
        self.touched.clear();
        self.forget_accesses();
        self.lists.clear();
    }

    /// `number` is its address, divided by its size.
    #[inline]
    pub(crate) fn word(&mut self, number: u64) -> WordId {
        let page = number / PAGE_WORDS;
        // Arrays often start a power of two apart, so the low bits alone would collide.
        let place = (page.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % CACHED_PAGES;
        if self.cached_pages[place].0 != page {
            self.cached_pages[place] = (page, self.start_of(page));
        }
        WordId(self.cached_pages[place].1 + (number % PAGE_WORDS) as usize)
    }

    fn start_of(&mut self, page: u64) -> usize {
        let end = self.touched.len();
        let start = *self.pages.entry(page).or_insert(end);
        if start == end {
            self.touched.resize(end + PAGE_WORDS as usize, 0);
            if !self.lists.is_empty() {
                self.lists.resize(self.touched.len(), None);
            }
        }
        start
    }

    /// If this is false, the record must be compared with the word's list, and added to that.
    #[inline]
    pub(crate) fn add_first_touch(&mut self, word: WordId, record: &Record) -> bool {
        if !self.lists.is_empty() {
            return false;
        }
        if self.touched[word.0] & record.bytes != 0 {
            self.make_lists();
            return false;
        }
        self.touched[word.0] |= record.bytes;
        self.waiting.push(word);
        self.records.push(*record);
        true
    }

    /// No two of the waiting records share a byte, so each is a site of its own.
    #[cold]
    fn make_lists(&mut self) {
        self.lists.resize(self.touched.len(), None);
        for (index, word) in self.waiting.drain(..).enumerate() {
            self.records[index].next_site = self.lists[word.0];
            self.lists[word.0] = Some(RecordId::at(index));
        }
    }

    #[inline]
    pub(crate) fn first_site(&self, word: WordId) -> Option<RecordId> {
        self.lists[word.0]
    }

    #[inline]
    pub(crate) fn add_site(&mut self, word: WordId, mut record: Record) {
        record.next_site = self.lists[word.0];
        self.lists[word.0] = Some(self.add(record));
    }

    #[inline]
    pub(crate) fn add(&mut self, record: Record) -> RecordId {
        if let Some(id) = self.spare {
            self.spare = self[id].older;
            self[id] = record;
            return id;
        }
        self.records.push(record);
        RecordId::at(self.records.len() - 1)
    }

    /// Nothing may lead to it any more.
    #[inline]
    pub(crate) fn remove(&mut self, id: RecordId) {
        self[id].older = self.spare;
        self.spare = Some(id);
    }
}

impl Index<RecordId> for Shadow {
    type Output = Record;

    #[inline]
    fn index(&self, id: RecordId) -> &Record {
        &self.records[id.0.get() as usize - 1]
    }
}

impl IndexMut<RecordId> for Shadow {
    #[inline]
    fn index_mut(&mut self, id: RecordId) -> &mut Record {
        &mut self.records[id.0.get() as usize - 1]
    }
}
