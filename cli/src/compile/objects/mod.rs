//! Tells which of a link's inputs were instrumented, and which of the rest could hide a race.
//!
//! A run must not be called clean if code that we could not see may have raced. Code that is only
//! given pointers by instrumented callers is watched at those calls. But plain code that holds
//! `main`, calls the GPU or MPI, or calls instrumented functions can reach memory by itself. Its
//! symbols show that, so this reads them before the link.
//!
//! It does not see libraries that are opened at run time, those in the system's and the toolkits'
//! folders, or calls through pointers.

mod inputs;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSymbol};
use scabbard_api::{Effect, Vendor};

use self::inputs::{Input, drop_unused_members};
use super::invocation::CommandWord;
use super::unsupported::is_a_vendors_function;
use super::{CompilerInvocation, Toolkit, cuda_12};

/// Each instrumented function has a symbol of this name, with its own name after.
pub(super) const MARKER: &str = "__scabbard_instrumented.";
/// A shared library has this symbol if the user's build linked it with nothing instrumented.
pub(super) const USERS_LIBRARY: &str = "__scabbard_users_library";

#[derive(Default)]
pub(super) struct Survey {
    pub(super) has_instrumented_code: bool,
    /// Some device code is still to be linked, which only clang can do.
    pub(super) needs_a_device_link: bool,
    /// gcc calls a nested function through code that it writes on the stack.
    pub(super) needs_an_executable_stack: bool,
    pub(super) uses_openmp: bool,
    /// A file that has been compiled with the CUDA 12 in the user's cache.
    pub(super) built_with_cuda_12: Option<PathBuf>,
    /// One that calls CUDA's runtime, and has not.
    pub(super) built_with_another_cuda: Option<PathBuf>,
    /// The user's own objects, archives and sources that hold other code, and the vendors whose API
    /// that calls.
    pub(super) plain: Vec<PlainCode>,
    pub(super) called_by_plain_code: Vec<Vendor>,
}

pub(super) struct PlainCode {
    pub(super) name: String,
    /// How it can come by memory that work uses, other than from an instrumented caller.
    pub(super) danger: Option<String>,
}

/// `compiled` pairs each source that this command has compiled with its object. Code under
/// `libraries` is not the user's.
pub(super) fn survey(
    invocation: &CompilerInvocation,
    compiled: &[(&Path, PathBuf)],
    libraries: &[PathBuf],
) -> Survey {
    let mut system_folders = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"]
        .map(PathBuf::from)
        .to_vec();
    for toolkit in Toolkit::installed().chain(Toolkit::cached_cuda_12()) {
        if toolkit.root != Path::new("/usr") {
            system_folders.push(toolkit.root);
        }
    }

    let mut survey = Survey::default();
    let mut inputs: Vec<_> = compiled
        .iter()
        .map(|(source, object)| Input::read(source, object))
        .collect();
    for path in linker_inputs(invocation) {
        if system_folders.iter().any(|folder| path.starts_with(folder)) {
            continue;
        }
        inputs.push(Input::read(&path, &path));
    }
    drop_unused_members(&mut inputs, invocation);

    let parts = || inputs.iter().flat_map(|input| &input.parts);
    survey.has_instrumented_code = parts().any(|part| part.is_instrumented);
    survey.needs_a_device_link = parts().any(|part| part.needs_a_device_link);
    survey.needs_an_executable_stack = parts().any(|part| part.needs_an_executable_stack);
    let is_of_openmp = |name: &String| name.starts_with("__kmpc_") || name.starts_with("GOMP_");
    survey.uses_openmp = parts().flat_map(|part| &part.undefined).any(is_of_openmp);
    let instrumented = parts()
        .flat_map(|part| &part.defined)
        .filter_map(|name| name.strip_prefix(MARKER))
        .collect();
    for input in &inputs {
        let real_path = scabbard_sources::resolved(&input.path);
        let is_a_library = libraries.iter().any(|folder| real_path.starts_with(folder));
        survey.add_plain_parts(input, &instrumented, is_a_library);
        survey.note_cuda_releases(input);
    }
    survey
}

impl Survey {
    /// For a source that the linking compiler is given as it is, so that its symbols are not known.
    pub(super) fn add_plain_source(&mut self, path: &Path) {
        let danger = Some("may hold `main` or call the GPU".into());
        self.plain.push(PlainCode {
            name: format!("`{}`", path.display()),
            danger,
        });
        self.called_by_plain_code.push(Vendor::Cuda);
    }

    /// A shared library has been linked with a runtime of its own.
    fn note_cuda_releases(&mut self, input: &Input) {
        let is_of_the_runtime = |name: &String| {
            name.trim_start_matches('_').starts_with("cuda") && is_a_vendors_function(name)
        };
        for part in input.parts.iter().filter(|part| !part.is_shared) {
            if part.defined.contains(cuda_12::MARKER) {
                self.built_with_cuda_12 = Some(input.path.clone());
            } else if part.undefined.iter().any(is_of_the_runtime) {
                self.built_with_another_cuda = Some(input.path.clone());
            }
        }
    }

    fn add_plain_parts(&mut self, input: &Input, instrumented: &HashSet<&str>, is_a_library: bool) {
        let plain: Vec<_> = input
            .parts
            .iter()
            .filter(|part| part.has_code && !part.is_instrumented)
            .collect();
        let danger = if is_a_library {
            None
        } else {
            plain.iter().find_map(|part| part.danger(instrumented))
        };
        if danger.is_none() && plain.iter().any(|part| part.is_shared) {
            return;
        }
        for name in plain.iter().flat_map(|part| &part.undefined) {
            if let Some(Effect::Gpu(call)) = scabbard_api::describe(name) {
                self.called_by_plain_code.push(call.vendor);
            }
        }
        let name = match plain.len() {
            0 => return,
            count if input.is_an_archive => {
                format!("{count} of the objects in `{}`", input.path.display())
            }
            _ => format!("`{}`", input.path.display()),
        };
        self.plain.push(PlainCode { name, danger });
    }
}

/// GPU, MPI or the like, including MPI's Fortran names.
pub(super) fn is_of_a_parallel_api(name: &str) -> bool {
    let effect = scabbard_api::describe(name);
    matches!(
        effect,
        Some(Effect::Gpu(_) | Effect::Spmd(_) | Effect::OpenCl(_) | Effect::Offload { .. })
    ) || scabbard_api::is_unmodelled(name)
        || (name.starts_with("mpi_") && name.ends_with('_'))
}

/// Whether a program calls a library's function whose name begins with one of these.
pub(super) fn imports(program: &Path, names: &[&str]) -> anyhow::Result<bool> {
    let bytes = std::fs::read(program)?;
    let file = object::File::parse(&*bytes)?;
    Ok(file
        .dynamic_symbols()
        .flat_map(|symbol| symbol.name())
        .any(|symbol| names.iter().any(|name| symbol.starts_with(name))))
}

fn linker_inputs(invocation: &CompilerInvocation) -> Vec<PathBuf> {
    let folders = invocation.values("-L");
    let mut paths = Vec::new();
    for word in &invocation.words {
        let CommandWord::LinkerInput(word) = word else {
            continue;
        };
        match word.to_str().and_then(|text| text.strip_prefix("-l")) {
            Some(name) => paths.extend(find_library(name, &folders)),
            None => paths.push(word.into()),
        }
    }
    paths
}

/// `name` is what follows `-l`.
fn find_library(name: &str, folders: &[&Path]) -> Option<PathBuf> {
    let files = match name.strip_prefix(':') {
        Some(file) => vec![file.to_owned()],
        None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
    };
    for folder in folders {
        for file in &files {
            let path = folder.join(file);
            if path.exists() {
                return Some(path);
            }
        }
    }
    None
}
