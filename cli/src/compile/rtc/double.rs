//! Builds the source that a program has given to NVRTC or hipRTC for a GPU.
//!
//! The result is an ordinary shared library with kernels, which the runtime uses in the place of
//! the module that the vendor's compiler has made. So clang reads the source for the host too.

use std::ffi::OsString;

use anyhow::Result;
use scabbard_abi::rtc::Request;

use super::cached::{self, Compiled};
use super::{names, options, read_request, sources, vendor_of};
use crate::arguments::{BuildOptions, KernelDevice};
use crate::compile::{self, Compiler, CompilerInvocation};
use crate::{CLEAN, cache};

/// Carries out [`scabbard_abi::rtc::DOUBLE_COMMAND`]. Returns the exit status.
pub(crate) fn compile_double() -> Result<u8> {
    let request = read_request()?;
    let compiler = Compiler::find()?;
    // With no architecture among its options it is built for this machine's GPU, and machines may
    // share a cache.
    let machine = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
    let key = ("double", &request, machine);
    let entry = cached::Entry::for_key(key, &compiler, vendor_of(&request))?;
    let compiled = match entry.read() {
        Some(compiled) => compiled,
        None => entry.keep(build(&request, &compiler)?)?,
    };
    println!("{}", compiled.library.display());
    Ok(CLEAN)
}

fn build(request: &Request, compiler: &Compiler) -> Result<Compiled> {
    let scratch = crate::temporary_folder()?;
    let scratch = scratch.path();
    let options = options::translate(request)?;
    // The cache's files count as a library's, so no finding names these lines.
    let table = cache::lasting_file("double.h", include_bytes!("double.h"))?;
    let ending = format!(
        "{}#include \"{}\"\n",
        names::instantiations(&request.name_expressions),
        table.display()
    );
    let mut words = options.flags;
    words.extend(sources::write(
        request,
        options.defaults_to_the_device,
        &ending,
        scratch,
    )?);

    let library = scratch.join("double.so");
    let dependencies = scratch.join("double.d");
    // Two modules may have kernels of one name, and each must register its own.
    let flags = [
        "-O2",
        "-w",
        "-fPIC",
        "-shared",
        "-Wl,-Bsymbolic",
        "-MD",
        "-MF",
    ];
    words.extend(flags.map(OsString::from));
    words.extend([
        dependencies.clone().into(),
        "-o".into(),
        library.clone().into(),
    ]);
    let for_a_gpu = BuildOptions {
        device: KernelDevice::Gpu,
        ..Default::default()
    };
    compile::build(&for_a_gpu, compiler, &CompilerInvocation::parse(&words)?)?;
    Ok(Compiled {
        library: cache::lasting_file("double.so", &std::fs::read(library)?)?,
        lowered_names: Vec::new(),
        inputs: cached::inputs_listed_in(&dependencies, scratch)?,
    })
}
