//! Links a program with the runtime and the CPU device.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::process::Output;

use anyhow::{Result, bail};
use scabbard_api::Vendor;

use super::source::joined;
use super::{Build, compiler, own_library};

const PROPERTIES_SOURCE: &str = include_str!("../../../cpu-device/runtime/properties.c");
/// What `properties.c` defines, less the vendor's prefix and any version suffix.
const PROPERTY_CALLS: [&str; 4] =
    ["GetDeviceProperties", "DeviceGetAttribute", "RuntimeGetVersion", "DriverGetVersion"];

impl Build<'_> {
    pub(super) fn link(&self, inputs: &[OsString]) -> Result<()> {
        let mut inputs = inputs.to_vec();
        let mut outcome = self.try_link(&inputs)?;
        let missing = undefined_api_calls(&outcome);
        let asks_about = |vendor: &Vendor| {
            let names = missing.iter().filter_map(|name| name.strip_prefix(vendor.prefix()));
            names.into_iter().any(|name| PROPERTY_CALLS.iter().any(|call| name.starts_with(call)))
        };
        for vendor in [Vendor::Cuda, Vendor::Hip].into_iter().filter(asks_about) {
            inputs.push(self.compile_properties(vendor)?);
            outcome = self.try_link(&inputs)?;
        }
        std::io::stdout().write_all(&outcome.stdout)?;
        std::io::stderr().write_all(&outcome.stderr)?;
        let missing: Vec<_> = undefined_api_calls(&outcome).into_iter().map(|name| format!("`{name}`")).collect();
        match (outcome.status.success(), missing.is_empty()) {
            (true, _) => Ok(()),
            (false, true) => bail!("the program did not link"),
            (false, false) => bail!("the CPU device does not support {}", missing.join(", ")),
        }
    }

    fn try_link(&self, inputs: &[OsString]) -> Result<Output> {
        let (runtime, device) = (own_library("runtime")?, own_library("cpu_device")?);
        let mut command = self.compiler.command();
        // The runtime comes before the C library, whose pthreads it interposes.
        command.args(["-fuse-ld=lld", "-Wl,--error-limit=0,--push-state,--no-as-needed"]).args([&runtime, &device]);
        command.arg("-Wl,--pop-state").args(inputs);
        // The trace names a library's sites long after it might be closed.
        command.args(["-Wl,-z,nodelete", "-lstdc++", "-lm", "-latomic"]);
        command.args(self.invocation.output.iter().map(|output| joined("-o", output)));
        Ok(command.output()?)
    }

    fn compile_properties(&self, vendor: Vendor) -> Result<OsString> {
        let source = self.scratch.join(format!("{}_properties.c", vendor.prefix()));
        let object = source.with_extension("o");
        std::fs::write(&source, PROPERTIES_SOURCE)?;
        let mut command = self.compiler.command();
        command.args(["-x", "c", "-fPIC", "-w", "-c"]).arg(&source).arg(joined("-o", &object));
        command.arg(joined("-I", &self.toolkit(vendor)?.include()));
        if vendor == Vendor::Hip {
            command.args(["-DSCABBARD_HIP", "-D__HIP_PLATFORM_AMD__"]);
        }
        compiler::run(&mut command, "the CPU device's properties do not compile with this toolkit's headers")?;
        Ok(object.into())
    }
}

fn undefined_api_calls(link: &Output) -> BTreeSet<String> {
    let is_api = |name: &&str| {
        let rest = ["cuda", "hip", "cu"].iter().find_map(|prefix| name.trim_start_matches('_').strip_prefix(prefix));
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase) && !rest.contains('('))
    };
    let messages = String::from_utf8_lossy(&link.stderr);
    let names = messages.lines().filter_map(|line| Some(line.split_once("undefined symbol: ")?.1));
    names.filter(is_api).map(String::from).collect()
}
