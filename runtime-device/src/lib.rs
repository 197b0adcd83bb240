//! The device-side recorder in `c/`, as bitcode for the plugin to link into kernels.

pub const NVPTX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/nvptx.bc"));
pub const AMDGPU: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/amdgpu.bc"));
pub const SPIRV: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/spirv.bc"));
