//! Finds the vendors' headers.

use std::env::var_os;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use scabbard_api::Vendor;

use super::source::joined;
use super::{CompilerInvocation, VendorLibrary};

pub(crate) struct Toolkit {
    pub(crate) root: PathBuf,
}

struct ToolkitSearch {
    title: &'static str,
    header: &'static str,
    variables: [&'static str; 2],
    driver: &'static str,
    usual_root: &'static str,
}

fn search(vendor: Vendor) -> ToolkitSearch {
    match vendor {
        Vendor::Cuda => ToolkitSearch {
            title: "CUDA toolkit",
            header: "include/cuda_runtime.h",
            variables: ["CUDA_PATH", "CUDA_HOME"],
            driver: "nvcc",
            usual_root: "/usr/local/cuda",
        },
        Vendor::Hip => ToolkitSearch {
            title: "ROCm",
            header: "include/hip/hip_runtime.h",
            variables: ["ROCM_PATH", "HIP_PATH"],
            driver: "hipcc",
            usual_root: "/opt/rocm",
        },
    }
}

fn root_of_driver(name: &str) -> Option<PathBuf> {
    let driver = std::env::split_paths(&var_os("PATH")?)
        .find_map(|folder| folder.join(name).canonicalize().ok())?;
    Some(driver.parent()?.parent()?.to_owned())
}

impl Toolkit {
    pub(super) fn flag(vendor: Vendor) -> &'static str {
        if vendor == Vendor::Cuda {
            "--cuda-path="
        } else {
            "--rocm-path="
        }
    }

    pub(super) fn is_at(vendor: Vendor, root: &Path) -> bool {
        root.join(search(vendor).header).exists()
            && (vendor == Vendor::Hip || root.join("nvvm").exists())
    }

    /// Those that this machine has, with no hint from a command line.
    pub(super) fn installed() -> impl Iterator<Item = Self> {
        [Vendor::Cuda, Vendor::Hip]
            .into_iter()
            .filter_map(|vendor| Self::find(vendor, None).ok())
    }

    pub(super) fn for_command(vendor: Vendor, invocation: &CompilerInvocation) -> Result<Self> {
        Self::find(vendor, invocation.values(Self::flag(vendor)).pop())
    }

    pub(crate) fn cached_cuda_12() -> Option<Self> {
        let root = crate::cache::folder().ok()?.join("cuda12");
        Self::is_at(Vendor::Cuda, &root).then_some(Self { root })
    }

    /// Whether a file or folder is part of a toolkit that `scabbard setup` has unpacked.
    pub(super) fn cache_holds(path: &Path) -> bool {
        let (Ok(cache), Ok(path)) = (crate::cache::folder(), path.canonicalize()) else {
            return false;
        };
        ["cuda", "cuda12", "hip"].into_iter().any(|name| {
            let root = cache.join(name).canonicalize();
            root.is_ok_and(|root| path.starts_with(root))
        })
    }

    /// Only such a one is ever added to.
    pub(crate) fn is_in_the_cache(&self) -> bool {
        Self::cache_holds(&self.root)
    }

    /// Or later. No earlier one has this folder.
    pub(crate) fn is_cuda_13(&self) -> bool {
        self.include().join("cccl").exists()
    }

    /// The one that this part came from, if it has been added since the toolkit was unpacked.
    pub(crate) fn package_of_part(&self, part: &str) -> Option<String> {
        let record = std::fs::read_to_string(self.root.join("added").join(part)).ok()?;
        Some(record.trim_end().to_owned())
    }

    pub(crate) fn has_headers_of(&self, library: &VendorLibrary) -> bool {
        let is_of_the_library = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            library.has_header(&format!("{name}/"))
        };
        crate::paths_in(&self.include())
            .iter()
            .any(is_of_the_library)
    }

    /// Its major and minor numbers.
    pub(crate) fn version(&self, vendor: Vendor) -> Option<(u32, u32)> {
        let number = |file, name| -> Option<u32> {
            let header = std::fs::read_to_string(self.include().join(file)).ok()?;
            let (_, rest) = header.split_once(&format!("#define {name} "))?;
            rest.split_whitespace().next()?.parse().ok()
        };
        match vendor {
            Vendor::Cuda => {
                let whole = number("cuda.h", "CUDA_VERSION")?;
                Some((whole / 1000, whole % 1000 / 10))
            }
            Vendor::Hip => {
                let major = number("hip/hip_version.h", "HIP_VERSION_MAJOR")?;
                Some((major, number("hip/hip_version.h", "HIP_VERSION_MINOR")?))
            }
        }
    }

    pub(super) fn has_library(&self, name: &str) -> bool {
        let files = [format!("lib{name}.so"), format!("lib{name}.a")];
        files.iter().any(|file| self.folder_with(file).is_ok())
    }

    /// `given` is the root that the compiler's command line names.
    pub(crate) fn find(vendor: Vendor, given: Option<&Path>) -> Result<Self> {
        let ToolkitSearch {
            title,
            header,
            variables,
            driver,
            usual_root,
        } = search(vendor);
        if let Some(root) = given {
            ensure!(
                root.join(header).exists(),
                "{} is no {title}: it lacks {header}",
                root.display()
            );
            return Ok(Self {
                root: root.to_owned(),
            });
        }
        let mut roots: Vec<_> = variables
            .iter()
            .filter_map(var_os)
            .map(PathBuf::from)
            .collect();
        roots.extend(root_of_driver(driver));
        roots.push(usual_root.into());
        if let Ok(cache) = crate::cache::folder() {
            roots.push(cache.join(vendor.prefix()));
        }
        // Debian's HIP is under /usr. Its CUDA is too, but scattered, so that clang cannot take it
        // as a root.
        roots.push("/usr".into());
        match roots.into_iter().find(|root| Self::is_at(vendor, root)) {
            Some(root) => Ok(Self { root }),
            None => bail!(
                "no {title} was found: set {}, or run `scabbard setup {}`",
                variables[0],
                vendor.prefix()
            ),
        }
    }

    /// The folder that holds this library or bitcode file, among those that the vendors and Debian
    /// use.
    pub(super) fn folder_with(&self, file: &str) -> Result<PathBuf> {
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let mut folders = vec![
            "lib64".to_owned(),
            "lib".to_owned(),
            multiarch.clone(),
            "amdgcn/bitcode".to_owned(),
            format!("{multiarch}/amdgcn/bitcode"),
        ];
        for version in (17..=22).rev() {
            folders.push(format!(
                "lib/llvm-{version}/lib/clang/{version}/amdgcn/bitcode"
            ));
        }
        for folder in folders {
            let folder = self.root.join(folder);
            if folder.join(file).exists() {
                return Ok(folder);
            }
        }
        bail!(
            "{} lacks {file}, which a build for a GPU needs",
            self.root.display()
        )
    }

    /// They put its headers after all others. Older code includes NVTX's without their folder.
    pub(super) fn host_header_flags(&self) -> Vec<OsString> {
        let include = self.include();
        let folders = [include.clone(), include.join("cccl"), include.join("nvtx3")];
        let existing = folders.iter().filter(|folder| folder.is_dir());
        existing
            .map(|folder| joined("-idirafter", folder))
            .collect()
    }

    pub(super) fn include(&self) -> PathBuf {
        self.root.join("include")
    }
}
