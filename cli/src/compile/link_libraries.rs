//! What becomes of the vendors' libraries that a link names.
//!
//! The CPU device stands in for all of them, so there they are left out. For a GPU they are looked
//! for in the toolkit, as nvcc does, and fetched if that is the one in the user's cache.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;
use scabbard_api::Vendor;

use super::link::search_at_run_time;
use super::source::joined;
use super::vendor_libraries::{EMPTY_LIBRARIES, VendorLibrary, link_name, without_static};
use super::{Build, Toolkit};
use crate::arguments::KernelDevice;
use crate::install;

impl Build<'_> {
    /// The words of a link, with each such library replaced by what serves for it.
    pub(super) fn with_libraries_resolved(&self, inputs: &[OsString]) -> Result<Vec<OsString>> {
        let mut resolved = Vec::new();
        for word in inputs {
            match self.stand_in_for(word)? {
                Some(words) => resolved.extend(words),
                None => resolved.push(word.clone()),
            }
        }
        if self.invocation.is_from_a_gpu_driver
            && let Ok(cuda) = self.toolkit(Vendor::Cuda)
        {
            resolved.push(joined("-L", &cuda.root.join("lib64")));
            if !cuda.is_in_the_cache() {
                resolved.push(joined("-L", &cuda.root.join("lib64/stubs")));
            }
        }
        Ok(resolved)
    }

    /// `None` if the word stays as it is.
    fn stand_in_for(&self, word: &OsStr) -> Result<Option<Vec<OsString>>> {
        let Some(name) = link_name(word) else {
            return Ok(None);
        };
        let is_a_path = !word.as_encoded_bytes().starts_with(b"-");
        let is_a_real_file = is_a_path && !Toolkit::cache_holds(Path::new(word));
        if EMPTY_LIBRARIES.contains(&without_static(name)) {
            // An older toolkit's headers do need them, and they need no GPU.
            let has_it = |cuda: Toolkit| cuda.has_library(name);
            let is_real = is_a_real_file || self.toolkit(Vendor::Cuda).is_ok_and(has_it);
            return Ok(if is_real { None } else { Some(Vec::new()) });
        }
        if self.device == KernelDevice::Cpu && without_static(name) == "nccl" {
            return Ok(Some(Vec::new()));
        }
        let Some((library, name)) = VendorLibrary::linked_as(name) else {
            return Ok(None);
        };
        if self.device == KernelDevice::Cpu {
            return Ok(Some(Vec::new()));
        }
        if is_a_real_file || library.vendor() == Vendor::Hip {
            return Ok(None);
        }
        self.real_library(library, name)
    }

    fn real_library(&self, library: &VendorLibrary, name: &str) -> Result<Option<Vec<OsString>>> {
        let folders = self.invocation.values("-L");
        let has_its_own = folders.iter().any(|folder| {
            !Toolkit::cache_holds(folder) && folder.join(format!("lib{name}.so")).exists()
        });
        let toolkit = self.toolkit(Vendor::Cuda).ok();
        let Some(toolkit) = toolkit.filter(|it| it.is_in_the_cache() && !has_its_own) else {
            return Ok(None);
        };
        install::library(&toolkit, library)?;
        // The wheels have only shared libraries, each under the name of its version.
        let folder = toolkit.root.join("lib");
        let start = format!("lib{name}.so.");
        let is_it = |path: &Path| {
            let file = path.file_name().unwrap_or_default();
            file.as_encoded_bytes().starts_with(start.as_bytes())
        };
        let Some(path) = crate::paths_in(&folder)
            .into_iter()
            .find(|path| is_it(path))
        else {
            return Ok(None);
        };
        let mut words = vec![path.into_os_string()];
        words.extend(search_at_run_time(&folder));
        Ok(Some(words))
    }
}
