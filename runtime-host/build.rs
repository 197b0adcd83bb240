use std::path::Path;

fn main() {
    let names: Vec<_> = scabbard_api::interposed().collect();
    let out = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&out).join("interposed.rs"), format!("interpose!({});", names.join(" ")))
        .expect("OUT_DIR is writable");
}
