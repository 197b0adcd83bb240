//! Translates NVRTC's and hipRTC's options into clang's.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use scabbard_abi::rtc::Request;

use crate::compile::{CompilerInvocation, drivers};

const DEFAULT_DEVICE: [&str; 2] = ["--device-as-default-execution-space", "-default-device"];

/// NVRTC's options that only tune its code, its messages or its own speed, or that ask for what
/// clang does anyway. Each stands for its forms with one dash and with two, and with a value.
///
/// Relocatable code is among them: a module is whole here, and a call of a function that it lacks
/// is reported if a thread reaches it.
const WITHOUT_EFFECT: &str = "brief-diag brief-diagnostics builtin-initializer-list \
    builtin-move-forward create-pch dc device-c device-debug device-float128 device-int128 \
    device-stack-protector device-w diag-error diag-suppress diag-warn display-error-number \
    dlink-time-opt dlto dopt dQ dw err-no ewp extensible-whole-program extra-device-vectorization \
    fdevice-time-trace fgpu-rdc frandom-seed G gen-opt-lto instantiate-templates-in-pch jtd \
    jump-table-density maxrregcount minimal modify-stack-limit no-cache no-display-error-number \
    no-err-no no-source-include Ofast-compile Ofc opt-info optimization-info pch pch-dir \
    pch-messages pch-verbose rdc relocatable-device-code restrict split-compile time use-pch \
    version-ident warning-as-error Werror";

pub(super) struct Options {
    pub(super) flags: Vec<OsString>,
    /// Functions with no annotation are the device's.
    pub(super) defaults_to_the_device: bool,
}

fn has_no_effect(option: &str) -> bool {
    let name = option.split(['=', ' ']).next().unwrap_or_default();
    let name = name.trim_start_matches('-');
    option.starts_with('-') && WITHOUT_EFFECT.split_whitespace().any(|it| it == name)
}

pub(super) fn translate(request: &Request) -> Result<Options> {
    let mut words: Vec<OsString> = Vec::new();
    let mut defaults_to_the_device = false;
    for option in &request.options {
        let option = option.to_string_lossy();
        let option = option.trim();
        if DEFAULT_DEVICE.contains(&option) {
            defaults_to_the_device = true;
        } else if !option.is_empty() && !has_no_effect(option) {
            // One string may hold both an option and its value, as in `-I include`.
            match option.split_once(' ') {
                Some((name, value)) if name.len() == 2 || is_a_long_name(name) => {
                    words.extend([name.into(), value.trim_start().into()]);
                }
                _ => words.push(option.into()),
            }
        }
    }
    // Both default to C++17, and a later flag overrides this one.
    let mut flags = vec!["-std=c++17".into()];
    if request.is_hip {
        flags.extend(words.into_iter().map(from_hiprtc));
    } else {
        flags.extend(drivers::from_nvcc_line(&words)?);
    }
    let has_inputs = CompilerInvocation::parse(&flags)?.has_inputs();
    ensure!(!has_inputs, "an option does not start with a dash");
    Ok(Options {
        flags,
        defaults_to_the_device,
    })
}

fn is_a_long_name(word: &str) -> bool {
    (word.starts_with("--") && !word.contains('='))
        || ["-arch", "-include", "-isystem", "-std"].contains(&word)
}

/// All its other options are clang's.
fn from_hiprtc(word: OsString) -> OsString {
    match word.to_string_lossy().strip_prefix("--gpu-architecture=") {
        Some(name) => format!("--offload-arch={name}").into(),
        None => word,
    }
}
