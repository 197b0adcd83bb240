//! Compares one access with the earlier ones to its bytes, and then adds it to them.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use scabbard_abi::watch::Hazard;

use crate::access::{Access, Accessor, Conflict, LaunchShape};
use crate::agents::{Agent, Queue};
use crate::history::History;
use crate::order::{BlockOrder, Distance, Stamp};
use crate::rules::{Clash, Pair};
use crate::shadow::{Record, RecordId, Shadow, WORD_BYTES, WordId};

#[derive(Default)]
pub(crate) struct Conflicts {
    /// By the hazard and the two sites, the lower first.
    pub(crate) all: FxHashMap<(Hazard, u32, u32), Conflict>,
    pub(crate) has_news: bool,
}

impl Conflicts {
    #[cold]
    pub(crate) fn add(&mut self, conflict: Conflict) {
        let sites = [conflict.earlier.site, conflict.later.site];
        let key = (
            conflict.hazard,
            sites[0].min(sites[1]),
            sites[0].max(sites[1]),
        );
        match self.all.entry(key) {
            Entry::Occupied(known) => known.into_mut().count += 1,
            Entry::Vacant(entry) => {
                self.has_news = true;
                entry.insert(conflict);
            }
        }
    }
}

/// One access, on its way through the records of its bytes.
pub(crate) struct Comparison<'a> {
    pub(crate) shape: LaunchShape,
    pub(crate) order: &'a BlockOrder,
    pub(crate) shadow: &'a mut Shadow,
    pub(crate) conflicts: &'a mut Conflicts,
    pub(crate) access: Access<'a>,
    pub(crate) stamp: Stamp,
    pub(crate) is_in_the_async_proxy: bool,
}

impl Comparison<'_> {
    #[inline]
    pub(crate) fn go_through_the_words(&mut self) {
        let access = self.access;
        let mut address = access.address;
        let mut contents = access.contents;
        while !contents.is_empty() {
            let start = (address % WORD_BYTES) as usize;
            let length = contents.len().min(WORD_BYTES as usize - start);
            let (part, rest) = contents.split_at(length);
            let mut new = Record {
                stamp: self.stamp,
                site: access.site,
                operation: access.operation,
                bytes: (u8::MAX >> (WORD_BYTES as usize - length)) << start,
                ..Record::default()
            };
            if !access.operation.reads() {
                new.value = (number_in(part) << (8 * start)).to_le_bytes();
            }
            self.go_through_the_sites(address / WORD_BYTES, new);
            address += length as u64;
            contents = rest;
        }
    }

    #[inline]
    fn go_through_the_sites(&mut self, word: u64, new: Record) {
        let word = self.shadow.word(word);
        if !self.shadow.add_first_touch(word, &new) {
            self.go_through_the_list(word, new);
        }
    }

    #[inline]
    fn go_through_the_list(&mut self, word: WordId, new: Record) {
        let mut own = None;
        let mut next = self.shadow.first_site(word);
        while let Some(latest) = next {
            let old = &self.shadow[latest];
            next = old.next_site;
            if old.bytes & new.bytes == 0 {
                continue;
            }
            let pair = Pair {
                operations: [old.operation, new.operation],
                have_the_same_bytes: old.bytes == new.bytes,
                are_lanes_in_step: self.shape.are_lanes_in_step,
            };
            if old.site == new.site && old.bytes == new.bytes && old.operation == new.operation {
                own = Some(latest);
            }
            if let Some(clash) = pair.clash() {
                self.look_for_the_worst(latest, &new, pair, clash);
            }
        }
        let Some(latest) = own else {
            self.shadow.add_site(word, new);
            return;
        };
        let mut history = History {
            shadow: self.shadow,
            order: self.order,
            has_handoffs: self.shape.has_handoffs,
        };
        history.add(latest, self.access.thread, new);
    }

    /// Among the accesses of one site.
    #[inline]
    fn look_for_the_worst(&mut self, latest: RecordId, new: &Record, pair: Pair, clash: Clash) {
        let thread = self.access.thread;
        let mut worst: Option<(Hazard, Accessor)> = None;
        let mut next = Some(latest);
        while let Some(id) = next {
            let old = &self.shadow[id];
            next = old.older;
            let distance = self.order.distance(thread, old.stamp);
            if !clash.applies_at(distance) {
                continue;
            }
            let unordered = self.order.unordered(thread, old.stamp);
            let threads = match unordered.in_practice {
                0 if unordered.by_the_model == 0 => {
                    if self.is_in_the_async_proxy && worst.is_none() {
                        worst = self.missing_proxy_fence(old);
                    }
                    continue;
                }
                0 => unordered.by_the_model,
                threads => threads,
            };
            let hazard = if pair.are_both_stores() && leave_the_same(old, new, distance) {
                Hazard::SameValue
            } else if old.stamp.agent != Agent::THE_THREAD && unordered.in_practice != 0 {
                Hazard::UnfinishedWork
            } else {
                pair.hazard(distance, unordered.in_practice == 0)
            };
            if worst.is_none_or(|(known, _)| hazard > known) {
                worst = Some((hazard, accessor_of(old, threads)));
            }
            // A whole grid may raise one flag. Had any of those stored another value, they would have
            // raced with each other.
            if hazard >= Hazard::Race || (hazard == Hazard::SameValue && distance == Distance::Grid)
            {
                break;
            }
        }
        if let Some((hazard, earlier)) = worst {
            self.count(hazard, earlier);
        }
    }

    /// For an earlier access that this one is bound to come after.
    fn missing_proxy_fence(&self, old: &Record) -> Option<(Hazard, Accessor)> {
        let hazard = match old.stamp.agent {
            _ if !old.operation.writes() => return None,
            Agent::THE_THREAD => Hazard::NoProxyFence,
            agent if agent == Agent::of(Queue::Copies) => Hazard::NoProxyFenceAfterACopy,
            _ => return None,
        };
        match self.order.not_proxied(self.access.thread, old.stamp) {
            0 => None,
            threads => Some((hazard, accessor_of(old, threads))),
        }
    }

    #[cold]
    fn count(&mut self, hazard: Hazard, earlier: Accessor) {
        let access = self.access;
        self.conflicts.add(Conflict {
            hazard,
            earlier,
            later: Accessor {
                site: access.site,
                block: self.order.number(),
                thread: access.thread,
            },
            address: access.address,
            size: access.contents.len() as u64,
            is_shared: access.is_shared,
            variable_start: access.variable_start,
            count: 1,
        });
    }
}

/// The first of these threads of the record's.
fn accessor_of(record: &Record, threads: u32) -> Accessor {
    Accessor {
        site: record.site,
        block: record.stamp.block,
        thread: record.stamp.thread(threads.trailing_zeros()),
    }
}

/// Of up to a word. A copy of a varying length would be a call, and slow for the usual sizes.
#[inline]
fn number_in(bytes: &[u8]) -> u64 {
    if let Ok(four) = bytes.try_into() {
        u32::from_le_bytes(four).into()
    } else if let Ok(eight) = bytes.try_into() {
        u64::from_le_bytes(eight)
    } else {
        bytes
            .iter()
            .rfold(0, |number, byte| number << 8 | u64::from(*byte))
    }
}

/// Whether two stores agree on the bytes that they share.
fn leave_the_same(old: &Record, new: &Record, distance: Distance) -> bool {
    let common = old.bytes & new.bytes;
    let agrees = |byte: usize| common >> byte & 1 == 0 || old.value[byte] == new.value[byte];
    old.other_values_from
        .is_none_or(|nearest| distance < nearest)
        && (0..old.value.len()).all(agrees)
}
