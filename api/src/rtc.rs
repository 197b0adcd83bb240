//! NVRTC's and hipRTC's calls, and those that load what they compile.
//!
//! None of them orders anything. On a GPU the runtime follows them to learn a module's source.

use crate::{Effect, Vendor};

/// Each comment gives the parameters that matter, which come first and in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RtcCall {
    /// Out, source, name, the number of headers, their texts, their names.
    CreateProgram,
    /// Program, expression.
    AddNameExpression,
    /// Program, the number of options, the options.
    Compile,
    /// Program, out.
    MeasureCode(CodeKind),
    /// Program, buffer.
    CopyCode(CodeKind),
    /// Out, and the code or the path of a file with it. A library counts as a module.
    LoadModule { from_a_file: bool },
    /// Out, library.
    FindModuleOfLibrary,
    /// Module.
    UnloadModule,
    /// Out, module, name. A library's kernel serves in any context, and a module's in only one.
    FindKernel { is_for_any_context: bool },
    /// Out, count, module.
    ListKernels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CodeKind {
    Ptx,
    Machine,
}

#[rustfmt::skip]
const ROWS: &[(&str, RtcCall)] = &[
    ("nvrtcCreateProgram hiprtcCreateProgram", RtcCall::CreateProgram),
    ("nvrtcAddNameExpression hiprtcAddNameExpression", RtcCall::AddNameExpression),
    ("nvrtcCompileProgram hiprtcCompileProgram", RtcCall::Compile),
    ("nvrtcGetPTXSize", RtcCall::MeasureCode(CodeKind::Ptx)),
    ("nvrtcGetPTX", RtcCall::CopyCode(CodeKind::Ptx)),
    ("nvrtcGetCUBINSize hiprtcGetCodeSize", RtcCall::MeasureCode(CodeKind::Machine)),
    ("nvrtcGetCUBIN hiprtcGetCode", RtcCall::CopyCode(CodeKind::Machine)),
    ("cuModuleLoadData cuModuleLoadDataEx cuLibraryLoadData cudaLibraryLoadData hipModuleLoadData \
      hipModuleLoadDataEx", RtcCall::LoadModule { from_a_file: false }),
    ("cuModuleLoad cuLibraryLoadFromFile cudaLibraryLoadFromFile hipModuleLoad",
        RtcCall::LoadModule { from_a_file: true }),
    ("cuLibraryGetModule", RtcCall::FindModuleOfLibrary),
    ("cuModuleUnload cuLibraryUnload cudaLibraryUnload hipModuleUnload", RtcCall::UnloadModule),
    ("cuModuleGetFunction hipModuleGetFunction", RtcCall::FindKernel { is_for_any_context: false }),
    ("cuLibraryGetKernel cudaLibraryGetKernel", RtcCall::FindKernel { is_for_any_context: true }),
    ("cuModuleEnumerateFunctions cuLibraryEnumerateKernels cudaLibraryEnumerateKernels",
        RtcCall::ListKernels),
];

pub(crate) fn all() -> Vec<(String, Effect)> {
    let mut all = Vec::new();
    for &(names, call) in ROWS {
        for name in names.split_whitespace() {
            let vendor = if name.starts_with("hip") {
                Vendor::Hip
            } else {
                Vendor::Cuda
            };
            all.push((name.into(), Effect::Rtc(vendor, call)));
        }
    }
    all
}
