//! Links a program with the runtime, and with the CPU device or the vendors' libraries.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, bail};
use scabbard_api::Vendor;

use super::objects::{self, Survey};
use super::source::joined;
use super::{Build, Driver, compiler};
use crate::arguments::Device;
use crate::home;

pub(super) fn search_at_run_time(folder: &Path) -> [OsString; 4] {
    // Clang's linker wrapper, which OpenMP offload needs, misreads `-rpath=`.
    ["-Xlinker".into(), "-R".into(), "-Xlinker".into(), folder.into()]
}

impl Build<'_> {
    /// `linker` is the command's own compiler, if that cannot be instrumented.
    pub(super) fn link(&self, inputs: &[OsString], mut linker: Option<&Path>) -> Result<()> {
        let (mut inputs, mut survey) = (inputs.to_vec(), objects::survey(self.invocation));
        if linker.is_some() {
            survey.plain.extend(self.invocation.sources().map(|source| format!("`{}`", source.path.display())));
            survey.called_by_plain_code.extend(self.invocation.sources().next().map(|_| Vendor::Cuda));
        }
        if let Some(replaced) = linker.take_if(|_| survey.needs_a_device_link) {
            inputs.extend((Driver::of(replaced) == Some(Driver::Fortran)).then(|| "-lgfortran".into()));
        }
        inputs.extend(self.name_plain_code(&survey)?);
        // A shared library may leave calls undefined, and then the linker would not say which.
        let is_shared = self.invocation.flags().any(|flag| flag == "-shared");
        let first = self.try_link(linker, &[&inputs[..], &["-Wl,-z,defs".into()][..is_shared.into()]].concat())?;
        let (missing, count) = (undefined_api_calls(&first), inputs.len());
        if String::from_utf8_lossy(&first.stderr).contains("__tgt_") {
            inputs.extend(self.offload_flags());
        }
        // Objects do not say whose API they use, but the linker does.
        for vendor in [Vendor::Cuda, Vendor::Hip] {
            let names: Vec<_> =
                missing.iter().filter_map(|name| name.trim_start_matches('_').strip_prefix(vendor.prefix())).collect();
            let is_called_plainly = survey.called_by_plain_code.contains(&vendor);
            match self.device {
                Device::Gpu if names.is_empty() && !self.invocation.links_with(vendor) => {}
                Device::Gpu => inputs.extend(self.vendor_libraries(vendor, is_called_plainly || is_shared)?),
                Device::Cpu => inputs.extend(self.supplements(vendor, &names)?),
            }
        }
        let outcome = if inputs.len() == count && (!is_shared || first.status.success()) {
            first
        } else {
            self.try_link(linker, &inputs)?
        };
        std::io::stdout().write_all(&outcome.stdout)?;
        std::io::stderr().write_all(&outcome.stderr)?;
        let missing: Vec<_> = undefined_api_calls(&outcome).into_iter().map(|name| format!("`{name}`")).collect();
        match (outcome.status.success(), missing.is_empty() || self.device == Device::Gpu) {
            (true, _) => Ok(()),
            (false, true) => bail!("the program did not link"),
            (false, false) => bail!("the CPU device does not support {}", missing.join(", ")),
        }
    }

    /// An object that tells each run's report what was not instrumented.
    fn name_plain_code(&self, survey: &Survey) -> Result<Option<OsString>> {
        if survey.plain.is_empty() {
            return Ok(None);
        }
        let call = |what: &String| {
            let text = format!("the accesses in {what}, which another compiler built");
            format!(
                "__scabbard_unchecked(\"{}\");\n",
                text.bytes().map(|byte| format!("\\{byte:03o}")).collect::<String>()
            )
        };
        let calls: String = survey.plain.iter().map(call).collect();
        let (source, object) = (self.scratch.join("unchecked.c"), self.scratch.join("unchecked.o"));
        std::fs::write(
            &source,
            format!(
                "void __scabbard_unchecked(const char*);\n__attribute__((constructor)) static void say(void) {{ {calls} }}"
            ),
        )?;
        compiler::run(
            self.compiler.command().args(["-x", "c", "-fPIC", "-c"]).arg(source).arg(joined("-o", &object)),
            "the compiler failed",
        )?;
        Ok(Some(object.into()))
    }

    fn try_link(&self, linker: Option<&Path>, inputs: &[OsString]) -> Result<Output> {
        let (home, mut command) = (home::folder()?, linker.map_or_else(|| self.compiler.command(), Command::new));
        if linker.is_none() {
            let has_its_own = self.invocation.flags().any(|flag| flag.to_string_lossy().starts_with("-fuse-ld="));
            command.args(&["-fuse-ld=lld", "-Wl,--error-limit=0"][..if has_its_own { 0 } else { 2 }]);
        }
        // The runtime comes before the libraries whose calls it interposes.
        command.arg("-Wl,--push-state,--no-as-needed").arg(joined("-L", &home)).arg(format!("-l:{}", home::RUNTIME));
        match self.device {
            Device::Cpu => _ = command.arg(home.join(home::CPU_DEVICE)),
            Device::Gpu if linker.is_none() => self.prepare_gpu_link(&mut command),
            Device::Gpu => {}
        }
        command.arg("-Wl,--pop-state").args(inputs).args(search_at_run_time(&home));
        // The trace names a library's sites long after it might be closed.
        command.args(["-Wl,-z,nodelete", "-Wl,--as-needed", "-lstdc++", "-lm", "-latomic"]);
        command.args(self.invocation.output.iter().map(|output| joined("-o", output))).env("LC_ALL", "C");
        command.output().with_context(|| format!("cannot run {}", command.get_program().display()))
    }
}

fn undefined_api_calls(link: &Output) -> BTreeSet<String> {
    let is_api = |name: &&str| {
        let rest =
            ["cuda", "hip", "cu", "nvml"].iter().find_map(|prefix| name.trim_start_matches('_').strip_prefix(prefix));
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase) && !rest.contains('('))
    };
    // In the words of lld and mold, and then of GNU's linkers.
    let messages = String::from_utf8_lossy(&link.stderr);
    let names = messages
        .lines()
        .filter_map(|line| line.split_once("undefined symbol: ").or(line.split_once("undefined reference to ")));
    names.map(|(_, name)| name.trim_matches(['`', '\''])).filter(is_api).map(String::from).collect()
}
