//! Tells which of a link's inputs were instrumented.

use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind};
use scabbard_abi::REGISTER_MODULE;
use scabbard_api::{Effect, Vendor};

use super::invocation::Word;
use super::{Invocation, Toolkit};

#[derive(Default)]
pub(super) struct Survey {
    pub(super) has_instrumented_code: bool,
    /// Some device code is still to be linked, which only clang can do.
    pub(super) needs_a_device_link: bool,
    /// The user's own objects, archives and sources that hold other code, and the vendors whose API that calls.
    pub(super) plain: Vec<String>,
    pub(super) called_by_plain_code: Vec<Vendor>,
}

pub(super) fn survey(invocation: &Invocation) -> Survey {
    let mut theirs: Vec<PathBuf> = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"].map(PathBuf::from).into();
    theirs.extend(
        [Vendor::Cuda, Vendor::Hip]
            .into_iter()
            .flat_map(|it| Toolkit::find(it, None))
            .map(|it| it.root)
            .filter(|it| it != "/usr"),
    );
    let mut survey = Survey::default();
    for path in inputs(invocation).filter(|path| !theirs.iter().any(|root| path.starts_with(root))) {
        // The linker will say what is wrong with a file that cannot be read.
        let Ok(bytes) = std::fs::read(&path) else { continue };
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_fortran = ["f", "for", "f77", "f90", "f95", "f03", "f08"].contains(&&*extension);
        let what = match ArchiveFile::parse(&*bytes) {
            Ok(archive) => {
                let members = archive.members().flatten().map(|member| match member.is_thin() {
                    true => survey.is_plain(
                        &std::fs::read(path.with_file_name(&*String::from_utf8_lossy(member.name())))
                            .unwrap_or_default(),
                    ),
                    false => survey.is_plain(member.data(&*bytes).unwrap_or_default()),
                });
                let count = members.filter(|is_plain| *is_plain).count();
                (count > 0).then(|| format!("{count} of the objects in `{}`", path.display()))
            }
            Err(_) => (is_fortran || survey.is_plain(&bytes)).then(|| format!("`{}`", path.display())),
        };
        survey.plain.extend(what);
    }
    survey
}

/// Whether a program calls a library's function whose name begins with one of these.
pub(super) fn imports(program: &Path, names: &[&str]) -> anyhow::Result<bool> {
    let bytes = std::fs::read(program)?;
    let file = object::File::parse(&*bytes)?;
    Ok(file.dynamic_symbols().flat_map(|it| it.name()).any(|symbol| names.iter().any(|name| symbol.starts_with(name))))
}

fn inputs(invocation: &Invocation) -> impl Iterator<Item = PathBuf> {
    let folders = invocation.values("-L");
    let words = invocation
        .words
        .iter()
        .filter_map(|word| if let Word::LinkerInput(it) = word { Some(Path::new(it)) } else { None });
    words.filter_map(move |word| {
        let Some(name) = word.to_str().and_then(|it| it.strip_prefix("-l")) else { return Some(word.to_owned()) };
        let names = name
            .strip_prefix(':')
            .map_or([format!("lib{name}.so"), format!("lib{name}.a")], |file| [file.into(), file.into()]);
        folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|path| path.exists())
    })
}

impl Survey {
    /// Whether it is an object with code that was not instrumented.
    fn is_plain(&mut self, bytes: &[u8]) -> bool {
        let holds = |text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        if holds(REGISTER_MODULE) {
            self.has_instrumented_code = true;
            self.needs_a_device_link |= holds(".llvm.offloading");
            return false;
        }
        let Ok(file) = object::File::parse(bytes) else { return bytes.starts_with(b"BC\xc0\xde") };
        for symbol in file.symbols().filter(|it| it.is_undefined() && file.kind() == ObjectKind::Relocatable) {
            if let Some(Effect::Gpu(call)) = symbol.name().ok().and_then(scabbard_api::describe) {
                self.called_by_plain_code.push(call.vendor);
            }
        }
        let has_code = file.sections().any(|it| it.kind() == SectionKind::Text && it.size() > 0) || holds(".gnu.lto_");
        has_code && file.kind() == ObjectKind::Relocatable
    }
}
