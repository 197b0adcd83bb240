//! Defines the vendors' functions that a program refers to and the CPU device lacks.
//!
//! Frameworks refer to far more than any one run calls. So each such function is given a body that
//! ends the check with its name. A name that is not a vendor's is left for the linker to report,
//! even if it looks like one, since it is more likely a function that the user's build has lost.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::Result;
use scabbard_api::gpu::class_of_undescribed;
use scabbard_api::{Effect, describe};

use super::Build;
use super::vendor_libraries::VENDOR_LIBRARIES;

/// These libraries are part of the drivers or the runtimes, and too many of their functions come
/// and go to list them.
const OTHER_FAMILIES: [&str; 4] = ["nvml", "hiprtc", "nvPTXCompiler", "nvFatbin"];

/// The plugin puts this before each name of device code, to keep it apart from the host's.
const DEVICE_PREFIX: &str = "device.";
/// What the names of the functions that only kernels call start with.
const ON_THE_DEVICE: [&str; 9] = [
    "__cuda",
    "__nv_",
    "__ockl_",
    "__ocml_",
    "cudaCDP",
    "cudaCG",
    "cudaGetParameterBuffer",
    "cudaGraph",
    "cudaLaunchDevice",
];

pub(super) fn is_a_vendors_function(name: &str) -> bool {
    let is_of_family = |start: &&str| {
        let rest = name.strip_prefix(start).unwrap_or_default();
        rest.starts_with(char::is_uppercase)
    };
    // The linker shows a C++ function with its parameters.
    let is_plain_c = name
        .chars()
        .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    is_plain_c
        && (is_of_a_runtime(name)
            || OTHER_FAMILIES.iter().any(is_of_family)
            || VENDOR_LIBRARIES
                .iter()
                .any(|library| library.has_function(name)))
}

/// The name of the vendor's function that relocatable device code refers to by this symbol.
pub(super) fn function_of_kernels(symbol: &str) -> Option<&str> {
    let name = symbol.strip_prefix(DEVICE_PREFIX)?;
    let is_of_the_runtime = ON_THE_DEVICE.iter().any(|start| name.starts_with(start));
    (is_of_the_runtime || is_a_vendors_function(name)).then_some(name)
}

/// Headers turn a name into that of its latest version, such as `cuCtxCreate_v4`.
fn is_of_a_runtime(name: &str) -> bool {
    let unversioned = name.split_once("_v").map_or(name, |(start, _)| start);
    [name, unversioned].into_iter().any(|name| {
        class_of_undescribed(name).is_some() || matches!(describe(name), Some(Effect::Gpu(_)))
    })
}

impl Build<'_> {
    /// The definitions are weak, so that any real one wins.
    pub(super) fn refusals_of(&self, missing: &BTreeSet<String>) -> Result<Option<OsString>> {
        let mut definitions = String::new();
        for (index, symbol) in missing.iter().enumerate() {
            let what = match function_of_kernels(symbol) {
                Some(name) => format!("`{name}` in a kernel"),
                None if is_a_vendors_function(symbol) => format!("`{symbol}`"),
                None => continue,
            };
            definitions += &format!(
                "__attribute__((weak)) void f{index}(void) __asm__(\"{symbol}\");\n\
                 void f{index}(void) {{ __scabbard_missing_function(\"{what}\"); }}\n"
            );
        }
        if definitions.is_empty() {
            return Ok(None);
        }
        let text =
            format!("_Noreturn void __scabbard_missing_function(const char*);\n{definitions}");
        self.object_from_c("unsupported", &text).map(Some)
    }
}
