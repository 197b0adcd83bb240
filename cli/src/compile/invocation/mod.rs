//! A clang command line, taken apart.

mod parsing;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use scabbard_api::Vendor;

const C_AND_CPP_EXTENSIONS: &str = "c cc cp cpp cxx c++ C CPP i ii";
/// In capitals, they ask for the preprocessor.
const FORTRAN_EXTENSIONS: &str = "f for ftn fpp f90 f95 f03 f08";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Goal {
    #[default]
    Link,
    /// nvcc's separate link of device code.
    DeviceLink,
    /// Stops with this flag, after generating code.
    Generate(&'static str),
    /// Stops with this flag, before.
    Read(&'static str),
}

#[derive(Clone)]
pub(super) struct SourceFile {
    pub(super) path: PathBuf,
    /// As for `-x`. `None` leaves it to the compiler.
    pub(super) language: Option<String>,
}

impl SourceFile {
    pub(super) fn failure(&self) -> String {
        format!("{} did not compile", self.path.display())
    }

    /// Adds the file and its language to a compiler's arguments.
    pub(super) fn add_to(&self, command: &mut Command) {
        if let Some(language) = &self.language {
            command.args(["-x", language]);
        }
        command.arg(&self.path);
    }

    /// False for a pipe, since these sources may have to be read more than once.
    pub(super) fn is_c_or_cpp(&self) -> bool {
        let extension = self
            .path
            .extension()
            .and_then(OsStr::to_str)
            .unwrap_or_default();
        let is_named_so = match &self.language {
            Some(language) => listed("c c++ cpp-output c++-cpp-output", language),
            None => listed(C_AND_CPP_EXTENSIONS, extension),
        };
        is_named_so && self.path.is_file()
    }

    pub(super) fn is_fortran(&self) -> bool {
        let extension = self.path.extension().unwrap_or_default();
        match &self.language {
            Some(language) => listed("f77 f95 f77-cpp-input f95-cpp-input", language),
            None => listed(
                FORTRAN_EXTENSIONS,
                &extension.to_string_lossy().to_lowercase(),
            ),
        }
    }

    pub(super) fn vendor(&self) -> Option<Vendor> {
        [Vendor::Cuda, Vendor::Hip]
            .into_iter()
            .find(|vendor| self.language.as_deref() == Some(vendor.prefix()))
    }
}

#[derive(Clone)]
pub(super) enum CommandWord {
    Source(SourceFile),
    LinkerInput(OsString),
    Flag(OsString),
    /// Only the host's compile may write the dependency file.
    DependencyFlag(OsString),
}

#[derive(Clone, Default)]
pub(crate) struct CompilerInvocation {
    pub(super) words: Vec<CommandWord>,
    pub(super) goal: Goal,
    pub(super) output: Option<PathBuf>,
    pub(super) relocatable: bool,
    pub(super) for_real_gpus: Vec<String>,
    pub(super) for_offload_to_gpus: Vec<OsString>,
    pub(super) architectures: Vec<String>,
    pub(super) is_from_a_gpu_driver: bool,
    /// The value of nvcc's `-ccbin`.
    pub(super) host_compiler: Option<PathBuf>,
}

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|each| each == word)
}

impl CompilerInvocation {
    /// clang++ would compile a `.c` file as C++.
    fn take_c_for_c(&mut self) {
        for word in &mut self.words {
            if let CommandWord::Source(source) = word
                && source.language.is_none()
                && source.path.extension() == Some("c".as_ref())
            {
                source.language = Some("c".into());
            }
        }
    }

    /// Makes this the command for `scabbard run`, which builds a program in `folder`, and returns
    /// its path.
    pub(crate) fn prepare_to_run(&mut self, folder: &Path) -> Result<PathBuf> {
        ensure!(
            self.goal == Goal::Link && self.output.is_none(),
            "`run` takes no `-c` or `-o`: to keep files, use `instr`"
        );
        // HIP warns of each status that is ignored, which would bury the report.
        let quiet = ["-Wno-unused-value", "-Wno-unused-result"];
        if !self.has_fortran() {
            self.words
                .splice(..0, quiet.map(|flag| CommandWord::Flag(flag.into())));
        }
        self.choose_languages()?;
        let name = self.sources().find_map(|source| source.path.file_stem());
        let name = name.context("no source was given: name a .cu, .hip, .cpp, .c or .f90 file")?;
        let program = folder.join(name).with_added_extension("out");
        self.output = Some(program.clone());
        Ok(program)
    }

    /// For a command that names no compiler.
    pub(super) fn choose_languages(&mut self) -> Result<()> {
        self.take_c_for_c();
        for word in &mut self.words {
            let CommandWord::Source(SourceFile { path, language }) = word else {
                continue;
            };
            let text = crate::read_text(path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            let is_ir = path
                .extension()
                .is_some_and(|extension| extension == "ll" || extension == "bc");
            if language.is_none() && !is_ir && text.contains("hip/hip_runtime.h") {
                // Most HIP sources are named `.cpp`.
                *language = Some(Vendor::Hip.prefix().into());
            }
        }
        Ok(())
    }

    pub(super) fn links_with(&self, vendor: Vendor) -> bool {
        let runtime = match vendor {
            Vendor::Cuda => "-lcudart",
            Vendor::Hip => "-lamdhip64",
        };
        self.for_real_gpus
            .iter()
            .any(|flag| flag.starts_with(runtime))
    }

    pub(super) fn has_flag(&self, wanted: &str) -> bool {
        self.flags().any(|flag| flag == wanted)
    }

    pub(super) fn has_flag_starting_with(&self, prefix: &str) -> bool {
        self.flags()
            .any(|flag| flag.as_bytes().starts_with(prefix.as_bytes()))
    }

    pub(crate) fn has_fortran(&self) -> bool {
        self.sources().any(SourceFile::is_fortran)
    }

    pub(super) fn has_sources(&self) -> bool {
        self.sources().next().is_some()
    }

    /// Without its other sources.
    pub(super) fn with_only(&self, source: &SourceFile) -> Self {
        let mut narrowed = self.clone();
        narrowed
            .words
            .retain(|word| !matches!(word, CommandWord::Source(_)));
        narrowed.words.push(CommandWord::Source(source.clone()));
        narrowed
    }

    /// False if a source is a pipe.
    pub(super) fn can_be_read_again(&self) -> bool {
        self.sources().all(|source| source.path.is_file())
    }

    pub(super) fn makes_objects(&self) -> bool {
        matches!(self.goal, Goal::Link | Goal::Generate("-c"))
    }

    pub(super) fn asks_for_debug_information(&self) -> bool {
        let levels = [
            "-g", "-g0", "-g1", "-g2", "-g3", "-ggdb", "-ggdb0", "-ggdb3",
        ];
        let level = self
            .flags()
            .filter_map(OsStr::to_str)
            .filter(|flag| levels.contains(flag))
            .last();
        level.is_some_and(|level| !level.ends_with('0'))
    }

    pub(super) fn has_inputs(&self) -> bool {
        self.words
            .iter()
            .any(|word| matches!(word, CommandWord::Source(_) | CommandWord::LinkerInput(_)))
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &SourceFile> {
        self.words.iter().filter_map(|word| match word {
            CommandWord::Source(source) => Some(source),
            _ => None,
        })
    }

    pub(super) fn flags(&self) -> impl Iterator<Item = &OsStr> {
        self.words.iter().filter_map(|word| match word {
            CommandWord::Flag(flag) => Some(&**flag),
            _ => None,
        })
    }

    pub(super) fn dependency_flags(&self) -> impl Iterator<Item = &OsStr> {
        self.words.iter().filter_map(|word| match word {
            CommandWord::DependencyFlag(flag) => Some(&**flag),
            _ => None,
        })
    }

    /// The values of a flag, whether joined to it or in the next word.
    pub(super) fn values(&self, flag: &str) -> Vec<&Path> {
        let mut values = Vec::new();
        let mut flags = self.flags();
        while let Some(word) = flags.next() {
            match word.as_bytes().strip_prefix(flag.as_bytes()) {
                Some([]) => values.extend(flags.next().map(Path::new)),
                Some(joined) => values.push(Path::new(OsStr::from_bytes(joined))),
                None => {}
            }
        }
        values
    }

    /// Those that the command names for this vendor, each once.
    pub(super) fn architectures(&self, vendor: Vendor) -> Vec<&str> {
        let prefix = if vendor == Vendor::Cuda { "sm_" } else { "gfx" };
        let mut seen = HashSet::new();
        self.architectures
            .iter()
            .map(String::as_str)
            .filter(|name| name.starts_with(prefix) && seen.insert(*name))
            .collect()
    }

    pub(crate) fn vendors(&self) -> impl Iterator<Item = Vendor> {
        self.sources().filter_map(SourceFile::vendor)
    }
}
