#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| scabbard_fuzz::metadata(bytes));
