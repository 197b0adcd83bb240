//! Sorts the words of a clang command line into sources, linker inputs and flags.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use scabbard_api::Vendor;

use super::{
    C_AND_CPP_EXTENSIONS, CommandWord, CompilerInvocation, FORTRAN_EXTENSIONS, Goal, SourceFile,
    listed,
};
use crate::compile::drivers::{DEVICE_LINK, FROM_A_GPU_DRIVER, HOST_COMPILER};
use crate::compile::response::expand_response_files;
use crate::compile::vendor_libraries::link_name;

/// Flags whose value is the next word.
const TAKE_A_VALUE: &str = "-D -U -I -L -B -T -e -u -z -include -imacros -isystem -iquote \
    -idirafter -iprefix -isysroot -iwithprefix -include-pch -target -mllvm -Xclang -Xlinker \
    -Xassembler -Xpreprocessor -Xarch_host -Xarch_device -Xcuda-ptxas -Xcuda-fatbinary \
    -Xoffload-linker -rpath --param --sysroot --config -specs -wrapper -aux-info -dumpbase \
    -dumpdir -imultilib -iwithprefixbefore -J -fintrinsic-modules-path";
/// These concern only the vendors' own code generation and libraries, for which the CPU device
/// stands in.
const FOR_REAL_GPUS: &str = "-lcudart -lcudart_static -lcudadevrt -lcuda -lnvidia-ml -lamdhip64 \
    -lhiprtc --hip-link --offload-link --offload-new-driver --no-offload-new-driver -foffload-lto \
    -foffload-lto=full -foffload-lto=thin";
const NAME_ARCHITECTURES: [&str; 3] = ["--offload-arch=", "--cuda-gpu-arch=", "-arch="];

struct WordSorter {
    rest: std::vec::IntoIter<OsString>,
    parsed: CompilerInvocation,
    /// What the latest `-x` says of the files that follow it.
    language: Option<String>,
}

impl CompilerInvocation {
    pub(crate) fn parse(words: &[OsString]) -> Result<Self> {
        let mut sorter = WordSorter {
            rest: expand_response_files(words.to_vec(), 0)?.into_iter(),
            parsed: Self::default(),
            language: None,
        };
        while let Some(word) = sorter.rest.next() {
            if !sorter.take_gpu_word(&word)? {
                sorter.take_ordinary_word(word)?;
            }
        }
        let mut parsed = sorter.parsed;
        // A header is precompiled, and not linked, even without `-c`.
        if parsed.goal == Goal::Link && parsed.sources().any(is_a_header) {
            parsed.goal = Goal::Generate("-c");
        }
        Ok(parsed)
    }
}

impl WordSorter {
    /// Returns whether the word concerns GPUs. Such words are kept apart from the other flags,
    /// since the CPU device needs them changed or left out.
    fn take_gpu_word(&mut self, word: &OsStr) -> Result<bool> {
        let text = &*word.to_string_lossy();
        if let Some(names) = NAME_ARCHITECTURES
            .iter()
            .find_map(|flag| text.strip_prefix(flag))
        {
            self.parsed
                .architectures
                .extend(names.split(',').map(String::from));
        } else if listed(FOR_REAL_GPUS, text) {
            self.parsed.for_real_gpus.push(text.to_owned());
        } else if let Some(flag) = as_a_vendors_library(word) {
            self.parsed.for_real_gpus.push(flag);
        } else if text.starts_with("-fopenmp-targets=")
            && (text.contains("nvptx") || text.contains("amdgcn"))
        {
            self.parsed.for_offload_to_gpus.push(word.to_owned());
        } else if text.starts_with("-Xopenmp-target") {
            let both = self.with_next_word(word)?;
            self.parsed.for_offload_to_gpus.extend(both);
        } else {
            match text {
                "-fgpu-rdc" | "-fcuda-rdc" => self.parsed.relocatable = true,
                "-fno-gpu-rdc" | "-fno-cuda-rdc" => self.parsed.relocatable = false,
                FROM_A_GPU_DRIVER => {
                    self.parsed.is_from_a_gpu_driver = true;
                    self.parsed.take_c_for_c();
                }
                HOST_COMPILER => self.parsed.host_compiler = Some(self.next_word(word)?.into()),
                DEVICE_LINK => self.parsed.goal = Goal::DeviceLink,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn take_ordinary_word(&mut self, word: OsString) -> Result<()> {
        let text = word.to_string_lossy().into_owned();
        match text.as_str() {
            _ if listed(TAKE_A_VALUE, &text) => {
                self.keep_with_next_word(&word, CommandWord::Flag)?
            }
            "-c" if self.parsed.goal == Goal::Link => self.parsed.goal = Goal::Generate("-c"),
            "-c" => {}
            "-S" => self.parsed.goal = Goal::Generate("-S"),
            "-E" => self.parsed.goal = Goal::Read("-E"),
            "-M" => self.parsed.goal = Goal::Read("-M"),
            "-MM" => self.parsed.goal = Goal::Read("-MM"),
            "-fsyntax-only" => self.parsed.goal = Goal::Read("-fsyntax-only"),
            "-MF" | "-MT" | "-MQ" | "-MJ" => {
                self.keep_with_next_word(&word, CommandWord::DependencyFlag)?
            }
            _ if text.starts_with("-M") => {
                self.parsed.words.push(CommandWord::DependencyFlag(word))
            }
            _ if text.starts_with("-o") => self.parsed.output = Some(self.value_of(&word)?.into()),
            _ if text.starts_with("-x") => {
                let language = self.value_of(&word)?.to_string_lossy().into_owned();
                self.language = (language != "none").then_some(language);
            }
            "-l" => {
                let joined: OsString = self
                    .with_next_word(&word)?
                    .iter()
                    .map(OsString::as_os_str)
                    .collect();
                if !self.take_gpu_word(&joined)? {
                    self.parsed.words.push(CommandWord::LinkerInput(joined));
                }
            }
            _ if text.starts_with("-l") => self.parsed.words.push(CommandWord::LinkerInput(word)),
            _ if text.starts_with('-') && text != "-" => {
                self.parsed.words.push(CommandWord::Flag(word))
            }
            _ => {
                let input = classify_input(word.into(), self.language.clone());
                self.parsed.words.push(input);
            }
        }
        Ok(())
    }

    fn next_word(&mut self, flag: &OsStr) -> Result<OsString> {
        self.rest
            .next()
            .with_context(|| format!("`{}` needs a value", flag.display()))
    }

    fn with_next_word(&mut self, flag: &OsStr) -> Result<[OsString; 2]> {
        Ok([flag.to_owned(), self.next_word(flag)?])
    }

    fn keep_with_next_word(
        &mut self,
        flag: &OsStr,
        kind: fn(OsString) -> CommandWord,
    ) -> Result<()> {
        let both = self.with_next_word(flag)?;
        self.parsed.words.extend(both.map(kind));
        Ok(())
    }

    /// Of a one-letter flag, whether joined to it or in the next word.
    fn value_of(&mut self, flag: &OsStr) -> Result<OsString> {
        match &flag.as_bytes()[2..] {
            [] => self.next_word(flag),
            joined => Ok(OsStr::from_bytes(joined).to_owned()),
        }
    }
}

fn is_a_header(source: &SourceFile) -> bool {
    source
        .language
        .as_ref()
        .is_some_and(|language| language.ends_with("-header"))
}

/// CMake names libraries by their paths. This gives the `-l` flag that such a path stands for.
fn as_a_vendors_library(word: &OsStr) -> Option<String> {
    let flag = format!("-l{}", link_name(word)?);
    listed(FOR_REAL_GPUS, &flag).then_some(flag)
}

fn classify_input(path: PathBuf, language: Option<String>) -> CommandWord {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    let language = match extension {
        _ if language.is_some() => language,
        "cu" => Some(Vendor::Cuda.prefix().into()),
        "hip" => Some(Vendor::Hip.prefix().into()),
        _ if listed(C_AND_CPP_EXTENSIONS, extension) || listed("s S ll bc cl", extension) => None,
        _ if listed(FORTRAN_EXTENSIONS, &extension.to_lowercase()) => None,
        _ => return CommandWord::LinkerInput(path.into()),
    };
    CommandWord::Source(SourceFile { path, language })
}
