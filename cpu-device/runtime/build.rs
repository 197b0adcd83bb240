fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libscabbard_cpu_device.so");
}
