//! The parts of the CPU device that are compiled against the program's own headers, when a link
//! needs them.

use std::collections::BTreeSet;
use std::ffi::OsString;

use anyhow::Result;
use scabbard_api::Vendor;

use super::source::joined;
use super::{Build, Toolkit, compiler};

/// A C file that the command carries inside itself.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Supplement {
    name: &'static str,
    text: &'static str,
}

impl Supplement {
    fn defines_any(self, calls: &[&str]) -> bool {
        for definition in self.text.split("DEFINE(").skip(1) {
            // A call's name may end with a version.
            if let Some((name, _)) = definition.split_once(')')
                && calls.iter().any(|call| call.starts_with(name))
            {
                return true;
            }
        }
        false
    }
}

macro_rules! file {
    ($folder:literal, $name:literal) => {
        Supplement {
            name: $name,
            text: include_str!(concat!("../../../cpu-device/", $folder, "/", $name)),
        }
    };
}

const HEADERS: [Supplement; 2] = [
    file!("runtime/api", "internals.h"),
    file!("retarget/builtins", "texture.h"),
];
const PROPERTIES: Supplement = file!("runtime/api", "properties.c");
const QUERIES: Supplement = file!("runtime/api", "queries.c");
const DRIVER: Supplement = file!("runtime/api", "driver.c");
const TEXTURES: Supplement = file!("runtime/api", "textures.c");

/// The driver's calls share no prefix, so that file gives each one's whole name for both vendors.
fn needs_the_driver(vendor: Vendor, missing: &BTreeSet<String>) -> bool {
    for definition in DRIVER.text.split(" NAMED(").skip(1) {
        let names = definition.split_once(')').map_or("", |(names, _)| names);
        let (cuda, hip) = names.split_once(", ").unwrap_or_default();
        let name = if vendor == Vendor::Cuda { cuda } else { hip };
        if missing.contains(name) || missing.contains(&format!("{name}_v2")) {
            return true;
        }
    }
    false
}

impl Build<'_> {
    /// The objects that define any of `all_missing`. `missing` has those of its names that start
    /// with the vendor's prefix, without that.
    pub(super) fn supplements(
        &self,
        vendor: Vendor,
        missing: &[&str],
        all_missing: &BTreeSet<String>,
    ) -> Result<Vec<OsString>> {
        let needs_driver = needs_the_driver(vendor, all_missing);
        let needs_queries = needs_driver || QUERIES.defines_any(missing);
        let mut objects = Vec::new();
        if needs_driver {
            objects.push(self.compile_supplement(vendor, DRIVER)?);
        }
        if needs_queries {
            objects.push(self.compile_supplement(vendor, QUERIES)?);
        }
        if TEXTURES.defines_any(missing) {
            objects.push(self.compile_supplement(vendor, TEXTURES)?);
        }
        // The queries read the properties.
        if needs_queries || PROPERTIES.defines_any(missing) {
            objects.push(self.compile_supplement(vendor, PROPERTIES)?);
        }
        // Beside objects of CUDA 12, where this call has another name and layout.
        if vendor == Vendor::Cuda
            && missing.contains(&"GetDeviceProperties")
            && !self.toolkit(vendor)?.is_cuda_13()
            && let Ok(newer) = Toolkit::find(vendor, None)
            && newer.is_cuda_13()
        {
            objects.push(self.compile_with_headers_of(&newer, vendor, PROPERTIES)?);
        }
        Ok(objects)
    }

    fn compile_supplement(&self, vendor: Vendor, file: Supplement) -> Result<OsString> {
        self.compile_with_headers_of(&self.toolkit(vendor)?, vendor, file)
    }

    fn compile_with_headers_of(
        &self,
        toolkit: &Toolkit,
        vendor: Vendor,
        file: Supplement,
    ) -> Result<OsString> {
        for Supplement { name, text } in HEADERS.into_iter().chain([file]) {
            std::fs::write(self.scratch.join(name), text)?;
        }
        let release = if toolkit.is_cuda_13() { "13" } else { "" };
        let object = self
            .scratch
            .join(format!("{}{release}_{}.o", vendor.prefix(), file.name));
        let mut command = self.compiler.command();
        command
            .args(["-x", "c", "-fPIC", "-w", "-c"])
            .arg(self.scratch.join(file.name))
            .arg(joined("-o", &object));
        command.arg(joined("-I", &toolkit.include()));
        if vendor == Vendor::Hip {
            command.args(["-DSCABBARD_HIP", "-D__HIP_PLATFORM_AMD__"]);
        }
        if file == TEXTURES {
            command.arg(joined("-fpass-plugin=", &self.compiler.plugin));
        }
        compiler::run(
            &mut command,
            &format!(
                "the CPU device's {} does not compile with this toolkit's headers",
                file.name
            ),
        )?;
        Ok(object.into())
    }
}
