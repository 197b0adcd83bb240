//! Source positions: finds the user's own line in a chain of inlined calls, and emits positions as
//! constants for the runtime to read.

mod libraries;

use std::collections::HashMap;
use std::path::PathBuf;

use scabbard_abi::Frame;
use scabbard_abi::gpu::FrameText;
use scabbard_ir::{DebugLocation, Module, Value, constant_struct};

use self::libraries::{LibraryFolders, resolved};

struct ResolvedFile {
    path: PathBuf,
    library: bool,
}

pub(crate) struct FrameTable {
    module: Module,
    libraries: LibraryFolders,
    files: HashMap<PathBuf, ResolvedFile>,
    texts: HashMap<String, Value>,
    frames: HashMap<DebugLocation, Value>,
}

impl FrameTable {
    pub(crate) fn new(module: Module) -> Self {
        let libraries = LibraryFolders::new(module.source_name().as_ref());
        Self {
            module,
            libraries,
            files: HashMap::new(),
            texts: HashMap::new(),
            frames: HashMap::new(),
        }
    }

    fn file(&mut self, location: DebugLocation) -> &ResolvedFile {
        self.files
            .entry(location.path())
            .or_insert_with_key(|path| {
                let path = resolved(path);
                ResolvedFile {
                    library: self.libraries.holds(&path),
                    path,
                }
            })
    }

    /// Line 0 is code that the compiler made up.
    pub(crate) fn is_library(&mut self, location: DebugLocation) -> bool {
        location.line() == 0 || self.file(location).library
    }

    pub(crate) fn innermost_user_position(
        &mut self,
        location: Option<DebugLocation>,
    ) -> Option<DebugLocation> {
        location?
            .chain()
            .find(|position| !self.is_library(*position))
    }

    pub(crate) fn describe(&mut self, location: DebugLocation) -> FrameText {
        FrameText {
            file: self.file(location).path.to_string_lossy().into_owned(),
            function: location.function(),
            line: location.line(),
            column: location.column(),
            library: self.is_library(location),
        }
    }

    /// The whole inline chain.
    pub(crate) fn texts(&mut self, location: Option<DebugLocation>) -> Vec<FrameText> {
        location
            .into_iter()
            .flat_map(DebugLocation::chain)
            .map(|position| self.describe(position))
            .collect()
    }

    /// A pointer to the frame, or null.
    pub(crate) fn frame(&mut self, location: Option<DebugLocation>) -> Value {
        let module = self.module;
        let Some(location) = location else {
            return module.null();
        };
        if let Some(known) = self.frames.get(&location) {
            return *known;
        }
        let FrameText {
            file,
            function,
            line,
            column,
            library,
        } = self.describe(location);
        let frame = constant_struct!(
            module,
            Frame {
                file: self.text(file),
                function: self.text(function),
                inlined_at: self.frame(location.inlined_at()),
                line: module.u32(line),
                column: module.u32(column),
                library: module.u32(library.into()),
            }
        );
        let frame = module.add_constant("scabbard.frame", frame);
        self.frames.insert(location, frame);
        frame
    }

    fn text(&mut self, text: String) -> Value {
        if let Some(known) = self.texts.get(&text) {
            return *known;
        }
        let constant = self.module.add_text(&text);
        self.texts.insert(text, constant);
        constant
    }
}
