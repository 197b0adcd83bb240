use std::path::Path;

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libscabbard_runtime.so");
    let names: Vec<_> = scabbard_api::interposed().collect();
    let out = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&out).join("interposed.rs"), format!("interpose!({});", names.join(" ")))
        .expect("OUT_DIR is writable");
}
