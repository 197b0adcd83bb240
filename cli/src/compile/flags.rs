//! The flags for a build that runs clang itself.

use std::ffi::{OsStr, OsString};
use std::process::Command;

use anyhow::Result;
use scabbard_api::Vendor;

use super::link::search_at_run_time;
use super::source::joined;
use super::{Build, Compiler, CompilerInvocation, dialect};
use crate::arguments::{BuildOptions, KernelDevice};
use crate::home;

/// Those of the compile steps, and those of the link. `words` may name architectures and toolkits.
pub(crate) fn for_a_gpu(
    compiler: &Compiler,
    vendor: Vendor,
    words: &[OsString],
) -> Result<[Vec<OsString>; 2]> {
    let home = home::complete()?;
    let invocation = CompilerInvocation::parse(words)?;
    let options = BuildOptions::default();
    let build = Build {
        device: KernelDevice::Gpu,
        compiler,
        invocation: &invocation,
        options: &options,
        scratch: &home,
    };
    // These commands are never run. They only gather the flags.
    let mut compile = Command::new("");
    compile
        .args(["-g", "-Qunused-arguments", "-D__SCABBARD__"])
        .args([
            joined("-fpass-plugin=", &home.join("libinstr.so")),
            joined("-idirafter", &home),
        ]);
    if vendor == Vendor::Cuda {
        dialect::add_flags(&mut compile)?;
    }
    build.add_gpu_flags(&mut compile, vendor)?;
    build.add_code_for_gpus(&mut compile, vendor)?;
    let mut link = Command::new("");
    link.args(["-fuse-ld=lld", "-Qunused-arguments", "-Wl,-z,nodelete"])
        .arg(joined("-L", &home))
        .arg("-ltrace")
        .args(search_at_run_time(&home));
    build.prepare_gpu_link(&mut link);
    link.args(build.vendor_libraries(vendor, false)?);
    Ok([compile, link].map(|command| command.get_args().map(OsStr::to_owned).collect()))
}
