//! Links a program with the runtime, and with the CPU device or the vendors' libraries.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Output;

use anyhow::{Result, bail};
use scabbard_api::Vendor;

use super::source::joined;
use super::{Build, own_library};
use crate::arguments::Device;

pub(super) fn search_at_run_time(folder: &Path) -> [OsString; 2] {
    ["-Xlinker".into(), joined("-rpath=", folder)]
}

impl Build<'_> {
    pub(super) fn link(&self, inputs: &[OsString]) -> Result<()> {
        let mut inputs = inputs.to_vec();
        let mut outcome = self.try_link(&inputs)?;
        let missing = undefined_api_calls(&outcome);
        // Objects do not say whose API they use, but the linker does.
        for vendor in [Vendor::Cuda, Vendor::Hip] {
            let names = missing.iter().filter_map(|name| name.trim_start_matches('_').strip_prefix(vendor.prefix()));
            let (names, count) = (names.collect::<Vec<_>>(), inputs.len());
            match self.device {
                Device::Gpu if names.is_empty() => {}
                Device::Gpu => inputs.extend(self.vendor_libraries(vendor)?),
                Device::Cpu => inputs.extend(self.supplements(vendor, &names)?),
            }
            if inputs.len() == count {
                continue;
            }
            outcome = self.try_link(&inputs)?;
        }
        std::io::stdout().write_all(&outcome.stdout)?;
        std::io::stderr().write_all(&outcome.stderr)?;
        let missing: Vec<_> = undefined_api_calls(&outcome).into_iter().map(|name| format!("`{name}`")).collect();
        match (outcome.status.success(), missing.is_empty() || self.device == Device::Gpu) {
            (true, _) => Ok(()),
            (false, true) => bail!("the program did not link"),
            (false, false) => bail!("the CPU device does not support {}", missing.join(", ")),
        }
    }

    fn try_link(&self, inputs: &[OsString]) -> Result<Output> {
        let runtime = own_library("runtime")?;
        let mut command = self.compiler.command();
        // The runtime comes before the libraries whose calls it interposes.
        command.args(["-fuse-ld=lld", "-Wl,--error-limit=0,--push-state,--no-as-needed"]).arg(&runtime);
        match self.device {
            Device::Cpu => _ = command.arg(own_library("cpu_device")?),
            Device::Gpu => self.prepare_gpu_link(&mut command),
        }
        command.arg("-Wl,--pop-state").args(inputs).args(search_at_run_time(runtime.parent().expect("it is a file")));
        // The trace names a library's sites long after it might be closed.
        command.args(["-Wl,-z,nodelete", "-Wl,--as-needed", "-lstdc++", "-lm", "-latomic"]);
        command.args(self.invocation.output.iter().map(|output| joined("-o", output)));
        Ok(command.output()?)
    }
}

fn undefined_api_calls(link: &Output) -> BTreeSet<String> {
    let is_api = |name: &&str| {
        let rest =
            ["cuda", "hip", "cu", "nvml"].iter().find_map(|prefix| name.trim_start_matches('_').strip_prefix(prefix));
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase) && !rest.contains('('))
    };
    let messages = String::from_utf8_lossy(&link.stderr);
    let names = messages.lines().filter_map(|line| Some(line.split_once("undefined symbol: ")?.1));
    names.filter(is_api).map(String::from).collect()
}
