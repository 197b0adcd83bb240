//! Reads each event's inline chain from an object's debugging information.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use anyhow::Result;
use object::{
    File, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, Symbol, SymbolKind,
};
use scabbard_abi::gpu::FrameText;
use scabbard_sources::{Libraries, resolved};

use super::assembly::LABEL;

pub(super) struct Positions {
    /// By the label's number, innermost first.
    chains: HashMap<usize, Vec<FrameText>>,
    /// The functions that the object defines for itself alone, and for other files too.
    pub(super) local_functions: BTreeSet<String>,
    pub(super) global_functions: BTreeSet<String>,
}

impl Positions {
    pub(super) fn read(object: &[u8], mut libraries: Libraries) -> Result<Self> {
        let file = File::parse(object)?;
        let sections =
            addr2line::gimli::DwarfSections::load(|id| relocated_section(&file, id.name()))?;
        let dwarf: Dwarf<_> = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let context = addr2line::Context::from_dwarf(dwarf)?;

        let mut positions = Self {
            chains: HashMap::new(),
            local_functions: BTreeSet::new(),
            global_functions: BTreeSet::new(),
        };
        let mut files = HashMap::new();
        for symbol in file
            .symbols()
            .filter(ObjectSymbol::is_definition)
            .chain(labels(&file))
        {
            let name = symbol.name()?;
            let Some(number) = name.strip_prefix(LABEL) else {
                if symbol.kind() == SymbolKind::Text && symbol.is_global() {
                    positions.global_functions.insert(name.to_owned());
                } else if symbol.kind() == SymbolKind::Text {
                    positions.local_functions.insert(name.to_owned());
                }
                continue;
            };
            let mut chain = Vec::new();
            let mut frames = context
                .find_frames(address_of(&file, &symbol))
                .skip_all_loads()?;
            while let Some(frame) = frames.next()? {
                let Some(location) = frame.location else {
                    continue;
                };
                let (path, is_a_library) = files
                    .entry(location.file.unwrap_or_default())
                    .or_insert_with_key(|name| {
                        let path = resolved(Path::new(name));
                        (path.to_string_lossy().into_owned(), libraries.holds(&path))
                    });
                let symbol = frame
                    .function
                    .as_ref()
                    .and_then(|function| function.raw_name().ok());
                let line = location.line.unwrap_or(0);
                chain.push(FrameText {
                    file: path.clone(),
                    function: unqualified(&symbol.unwrap_or_default()),
                    line,
                    column: location.column.unwrap_or(0),
                    library: *is_a_library || line == 0,
                });
            }
            positions.chains.insert(number.parse()?, chain);
        }
        Ok(positions)
    }

    pub(super) fn chain(&self, event: usize) -> &[FrameText] {
        self.chains.get(&event).map_or(&[], Vec::as_slice)
    }
}

/// They have no type and no size, so they do not count as definitions.
fn labels<'data, 'file>(file: &'file File<'data>) -> impl Iterator<Item = Symbol<'data, 'file>> {
    file.symbols().filter(|symbol| {
        !symbol.is_definition() && symbol.name().is_ok_and(|name| name.starts_with(LABEL))
    })
}

/// In an object, every section starts at zero. This gives each section of code an address of its
/// own.
fn address_of(file: &File, symbol: &Symbol) -> u64 {
    if let Some(index) = symbol.section_index()
        && let Ok(section) = file.section_by_index(index)
        && section.kind() == SectionKind::Text
    {
        return ((index.0 as u64) << 32) + symbol.address();
    }
    symbol.address()
}

fn relocated_section(file: &File, name: &str) -> Result<Vec<u8>> {
    let Some(section) = file.section_by_name(name) else {
        return Ok(Vec::new());
    };
    let mut bytes = section.data()?.to_vec();
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(index) = relocation.target() else {
            continue;
        };
        let value = address_of(file, &file.symbol_by_index(index)?)
            .wrapping_add_signed(relocation.addend());
        let size = usize::from(relocation.size() / 8);
        if let Some(place) = bytes.get_mut(offset as usize..offset as usize + size) {
            place.copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
    Ok(bytes)
}

/// As the plugin names a function: with its template arguments, but no scope or parameters.
fn unqualified(symbol: &str) -> String {
    // gfortran's name for a module's procedure.
    if let Some((_module, procedure)) = symbol.split_once("_MOD_")
        && symbol.starts_with("__")
    {
        return procedure.to_owned();
    }
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let parsed = cpp_demangle::Symbol::new(symbol)
        .ok()
        .filter(|_| symbol.starts_with("_Z"));
    let Some(name) = parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()) else {
        return symbol.to_owned();
    };
    let mut depth = 0;
    let mut start = 0;
    for (at, character) in name.char_indices() {
        match character {
            '<' => depth += 1,
            '>' => depth -= 1,
            ':' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    name[start..].to_owned()
}
