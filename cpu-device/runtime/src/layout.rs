//! Chooses the addresses of allocations, so that a bad pointer leads to none.
//!
//! Each allocation goes far above the one before, in an area that nothing else uses. So a pointer
//! that has been moved outside its allocation is not taken for one into another, and a freed
//! address comes back only once the whole area has been gone through. The gaps are not mapped, and
//! so cost nothing under `ulimit -v`.
//!
//! A gap costs page tables, and one of the mappings that Linux allows a process. So they shrink
//! when there are many live allocations. With very many, the system chooses the addresses.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use scabbard_abi::cpu::ALLOCATION_AREA;

use crate::lock;

const GAP: u64 = 256 << 20;
const MOST_WITH_GAPS: usize = 2048;
/// Under half of Linux's usual `vm.max_map_count`.
const MOST_IN_THE_AREA: usize = 30_000;
/// A longer bad access of the host's crashes, after it has been reported.
const LARGEST_FILL: u64 = 256 << 20;

struct Area {
    /// The start and the end of each mapping in it.
    live: BTreeMap<u64, u64>,
    /// The end of the latest.
    cursor: u64,
}

static AREA: Mutex<Area> = Mutex::new(Area {
    live: BTreeMap::new(),
    cursor: ALLOCATION_AREA.start,
});

impl Area {
    fn place(&mut self, size: u64) -> Option<u64> {
        let gap = match self.live.len() {
            ..MOST_WITH_GAPS => GAP,
            MOST_WITH_GAPS..MOST_IN_THE_AREA => 0,
            _ => return None,
        };
        let mut has_wrapped = false;
        loop {
            let start = self.cursor + gap;
            let end = start + size;
            if end + GAP > ALLOCATION_AREA.end {
                if has_wrapped {
                    return None;
                }
                has_wrapped = true;
                self.cursor = ALLOCATION_AREA.start;
                continue;
            }
            match self.live.range(..end + gap).next_back() {
                Some((_, &taken_end)) if taken_end > self.cursor => self.cursor = taken_end,
                _ => {
                    self.cursor = end;
                    return Some(start);
                }
            }
        }
    }
}

fn page_bytes() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// Maps zeros at `wish` if that is free, or else anywhere. `flags` must not hold `MAP_FIXED`.
fn map(wish: u64, size: u64, flags: libc::c_int) -> Option<u64> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new mapping, which replaces none.
    let start = unsafe { libc::mmap(wish as *mut _, size as usize, protection, flags, -1, 0) };
    (start != libc::MAP_FAILED).then_some(start as u64)
}

/// Zeros, at the start of a page.
pub(crate) struct Mapping {
    start: u64,
    size: u64,
}

impl Mapping {
    pub(crate) fn new(bytes: u64) -> Option<Self> {
        Self::with_flags(bytes, 0)
    }

    /// For addresses of which few may ever be used. They hold zeros, so that a bad access of the
    /// host's does not crash.
    pub(crate) fn reserve(bytes: u64) -> Option<Self> {
        Self::with_flags(bytes, libc::MAP_NORESERVE)
    }

    fn with_flags(bytes: u64, flags: libc::c_int) -> Option<Self> {
        // Even with no gap, a pointer to the end must not look like one to the next's start.
        let size = (bytes + 1).next_multiple_of(page_bytes());
        let mut area = lock(&AREA);
        let start = map(area.place(size).unwrap_or(0), size, flags)?;
        if ALLOCATION_AREA.contains(&start) {
            area.live.insert(start, start + size);
        }
        Some(Self { start, size })
    }

    pub(crate) fn start(&self) -> u64 {
        self.start
    }

    /// With its padding.
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Puts the start of `file` at these of its addresses, or with `None`, zeros again. No work may
    /// be using them. Returns whether that succeeded.
    pub(crate) fn overlay(&self, start: u64, size: u64, file: Option<&File>) -> bool {
        assert!(start >= self.start && start + size <= self.start + self.size);
        let (flags, descriptor) = match file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd()),
            None => (
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
                -1,
            ),
        };
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = flags | libc::MAP_FIXED;
        // SAFETY: it replaces only a part of our own mapping.
        let mapped = unsafe {
            libc::mmap(
                start as *mut _,
                size as usize,
                protection,
                flags,
                descriptor,
                0,
            )
        };
        mapped != libc::MAP_FAILED
    }

    /// Keeps its bytes and its addresses. No work may be using it.
    pub(crate) fn move_into(&self, file: &File) -> bool {
        // SAFETY: our own mapping, which nothing is writing.
        let bytes =
            unsafe { std::slice::from_raw_parts(self.start as *const u8, self.size as usize) };
        file.write_all_at(bytes, 0).is_ok() && self.overlay(self.start, self.size, Some(file))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: our own mapping, which no work is using.
        unsafe { libc::munmap(self.start as *mut _, self.size as usize) };
        lock(&AREA).live.remove(&self.start);
    }
}

pub(crate) extern "C" fn fill_vacancy(start: u64, end: u64) {
    if !ALLOCATION_AREA.contains(&start) {
        return;
    }
    let page = page_bytes();
    let end = end.min(start + LARGEST_FILL).min(ALLOCATION_AREA.end);
    let mut area = lock(&AREA);
    for address in (start - start % page..end).step_by(page as usize) {
        let below = area.live.range(..=address).next_back();
        let is_mapped = below.is_some_and(|(_, end)| *end > address);
        if !is_mapped && map(address, page, libc::MAP_FIXED_NOREPLACE) == Some(address) {
            area.live.insert(address, address + page);
        }
    }
}
