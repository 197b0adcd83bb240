//! The program and the shared libraries that are loaded now.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use object::elf::{DT_STRSZ, DT_STRTAB};

/// Takes the place of the flags that a segment must have.
pub(crate) const ANY_SEGMENT: u32 = 0;

pub(crate) struct LoadedFile<'a> {
    /// Empty for the program itself.
    pub(crate) path: &'a CStr,
    pub(super) base: u64,
    headers: &'a [libc::Elf64_Phdr],
}

impl LoadedFile<'_> {
    /// The addresses of its segments that have all of `flags`, such as `PF_X`.
    pub(crate) fn segments(&self, flags: u32) -> impl Iterator<Item = Range<u64>> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == libc::PT_LOAD && header.p_flags & flags == flags)
            .map(|header| {
                let start = self.base + header.p_vaddr;
                start..start + header.p_memsz
            })
    }

    /// What the loader has made read-only after relocating it.
    pub(super) fn protected_after_loading(&self) -> Option<Range<u64>> {
        let mut headers = self.headers.iter();
        let header = headers.find(|header| header.p_type == libc::PT_GNU_RELRO)?;
        let start = self.base + header.p_vaddr;
        Some(start..start + header.p_memsz)
    }

    /// Whether it may define or use a symbol of this name. False is certain.
    pub(super) fn mentions(&self, symbol: &CStr) -> bool {
        let Some(start) = self.dynamic_entry(DT_STRTAB) else {
            return false;
        };
        let size = self.dynamic_entry(DT_STRSZ).unwrap_or(0) as usize;
        // The loader relocates the entry only if it can write to it.
        let is_relocated = self.span_of(ANY_SEGMENT).contains(&start);
        let start = if is_relocated {
            start
        } else {
            self.base + start
        };
        // SAFETY: the file's table of names is loaded, and has that size.
        let names = unsafe { std::slice::from_raw_parts(start as *const u8, size) };
        memchr::memmem::find(names, symbol.to_bytes_with_nul()).is_some()
    }

    fn dynamic_entry(&self, tag: u32) -> Option<u64> {
        let mut headers = self.headers.iter();
        let header = headers.find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let start = (self.base + header.p_vaddr) as *const [u64; 2];
        let count = header.p_memsz as usize / size_of::<[u64; 2]>();
        // SAFETY: the segment is loaded, and holds pairs of a tag and a value.
        let entries = unsafe { std::slice::from_raw_parts(start, count) };
        let [_, value] = entries.iter().find(|[found, _]| *found == u64::from(tag))?;
        Some(*value)
    }

    /// From the start of the first such segment to the end of the last.
    pub(crate) fn span_of(&self, flags: u32) -> Range<u64> {
        let start = self.segments(flags).map(|segment| segment.start).min();
        let end = self.segments(flags).map(|segment| segment.end).max();
        start.unwrap_or(0)..end.unwrap_or(0)
    }
}

/// Visits each, the program first. The loader's lock is held meanwhile, so `visit` must not load or
/// look up anything.
pub(crate) fn for_each(mut visit: impl FnMut(&LoadedFile)) {
    type Visitor<'a> = &'a mut dyn FnMut(&LoadedFile);

    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        const GO_ON: c_int = 0;
        // SAFETY: the loader's own description, with that many headers and a terminated name.
        let file = unsafe {
            let info = &*info;
            LoadedFile {
                path: CStr::from_ptr(info.dlpi_name),
                base: info.dlpi_addr,
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            }
        };
        // SAFETY: it is the visitor that is passed below.
        let visit = unsafe { &mut *visit.cast::<Visitor>() };
        visit(&file);
        GO_ON
    }

    let mut visit: Visitor = &mut visit;
    // SAFETY: `visit` outlives the call, and only `step` uses it meanwhile.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}

/// The first answer that `ask` gives.
pub(crate) fn find<Found>(mut ask: impl FnMut(&LoadedFile) -> Option<Found>) -> Option<Found> {
    let mut found = None;
    for_each(|file| {
        if found.is_none() {
            found = ask(file);
        }
    });
    found
}

pub(crate) struct LibraryCode {
    pub(crate) path: String,
    pub(crate) code: Range<u64>,
}

/// The executable segments of the shared libraries.
pub(crate) fn library_code() -> Vec<LibraryCode> {
    let mut all = Vec::new();
    for_each(|file| {
        if file.path.is_empty() {
            return;
        }
        for code in file.segments(libc::PF_X) {
            let path = file.path.to_string_lossy().into_owned();
            all.push(LibraryCode { path, code });
        }
    });
    all
}
