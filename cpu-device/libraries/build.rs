//! Names the library, so that a program finds it by its search path as it does the CPU device.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libscabbard_cpu_libraries.so");
}
