use std::path::PathBuf;

fn main() {
    let sources = [
        "src/shim.cpp",
        "src/copies.cpp",
        "src/handles.cpp",
        "src/inspect.cpp",
        "src/loops.cpp",
        "src/resumable.cpp",
        "src/signs.cpp",
        "src/vectors.cpp",
    ];
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
    }
    println!("cargo::rerun-if-changed=src/versions.h");
    println!("cargo::rerun-if-env-changed=SCABBARD_LLVM");
    let llvm =
        PathBuf::from(std::env::var_os("SCABBARD_LLVM").unwrap_or("/usr/lib/llvm-22".into()));
    println!("cargo::metadata=clang={}", llvm.join("bin/clang").display());
    let headers = llvm.join("include/llvm");
    assert!(
        headers.join("Pass.h").exists(),
        "LLVM's headers are missing: set SCABBARD_LLVM to its prefix"
    );
    // The interface changed while 22 was being written, so snapshots of that have either.
    let interface = ["Plugins/PassPlugin.h", "Passes/PassPlugin.h"]
        .iter()
        .find_map(|name| std::fs::read_to_string(headers.join(name)).ok());
    println!("cargo::rustc-check-cfg=cfg(first_plugin_interface)");
    if interface.is_some_and(|text| text.contains("#define LLVM_PLUGIN_API_VERSION 1")) {
        println!("cargo::rustc-cfg=first_plugin_interface");
    }
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(1)
        .flags(["-fno-rtti", "-fno-exceptions", "-isystem"])
        .flag(llvm.join("include"))
        .files(sources)
        .compile("scabbard_ir_shim");
}
