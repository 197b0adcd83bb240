//! How programs find the driver API's functions, and name its errors.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use super::Out;
use super::texts::Text;
use crate::error::{self, Error, Result, give};
use crate::observer;

const PER_THREAD_DEFAULT_STREAM: u64 = 2;

/// The functions whose parameters have changed since CUDA 11, with the first release of each form.
/// For all others, the plain name here has today's parameters.
const LATER_FORMS: [(&str, c_int, &str); 16] = [
    ("cuCtxCreate", 0, "_v2"),
    ("cuCtxCreate", 11040, "_v3"),
    ("cuCtxCreate", 12050, "_v4"),
    ("cuCtxGetDevice", 13000, "_v2"),
    ("cuCtxSynchronize", 13000, "_v2"),
    ("cuGetProcAddress", 12000, "_v2"),
    ("cuGraphAddDependencies", 12030, "_v2"),
    ("cuGraphAddNode", 12030, "_v2"),
    ("cuGraphExecUpdate", 12000, "_v2"),
    ("cuGraphGetEdges", 12030, "_v2"),
    ("cuGraphNodeGetDependencies", 12030, "_v2"),
    ("cuGraphNodeGetDependentNodes", 12030, "_v2"),
    ("cuGraphRemoveDependencies", 12030, "_v2"),
    ("cuStreamGetCaptureInfo", 11030, "_v2"),
    ("cuStreamGetCaptureInfo", 12030, "_v3"),
    ("cuStreamUpdateCaptureDependencies", 12030, "_v2"),
];

// Only the second form has the last parameter.
symbol!("cuGetProcAddress", Cuda, false, |_| (name: Text, out: Out<*mut c_void>, release: c_int, flags: u64) -> c_int {
    error::status(|| {
        let found = find(&name, release, flags)?;
        give(out, || Ok(found))?;
        if found.is_null() { Err(Error::NotFound) } else { Ok(()) }
    })
});
symbol!("cuGetProcAddress_v2", Cuda, false, |_| (name: Text, out: Out<*mut c_void>, release: c_int, flags: u64, is_missing: Out<c_int>) -> c_int {
    error::status(|| {
        let found = find(&name, release, flags)?;
        if let Some(is_missing) = is_missing {
            *is_missing = found.is_null().into();
        }
        give(out, || Ok(found))
    })
});

/// Null if the CPU device lacks it.
fn find(name: &Text, release: c_int, flags: u64) -> Result<*mut c_void> {
    let name = name.read().ok_or(Error::InvalidValue)?.to_string_lossy();
    let mut forms = LATER_FORMS.iter();
    let form = forms.rfind(|(changed, since, _)| *changed == name && release >= *since);
    let version = form.map_or("", |(.., suffix)| suffix);
    let endings: &[&str] = if flags & PER_THREAD_DEFAULT_STREAM != 0 {
        &["_ptsz", "_ptds", ""]
    } else {
        &[""]
    };
    for ending in endings {
        let symbol = CString::new(format!("{name}{version}{ending}"));
        let found = look_up(&symbol.expect("the name was a C string"));
        if !found.is_null() {
            return Ok(found);
        }
    }
    Ok(std::ptr::null_mut())
}

/// The tracer answers some calls itself, and its definitions come first. The questions that depend
/// on the toolkit's headers are in the library that it opens for the driver's name.
fn look_up(symbol: &CStr) -> *mut c_void {
    // SAFETY: the names are terminated.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr());
        if !found.is_null() {
            return found;
        }
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        if driver.is_null() {
            return driver;
        }
        libc::dlsym(driver, symbol.as_ptr())
    }
}

symbol!("cuGetExportTable", Cuda, false, |_| () -> c_int {
    let why = "the program uses one of NVIDIA's prebuilt libraries, such as its CUDA runtime, and \
        those need the real driver: build its source with `scabbard build --device cpu`, or use \
        only the driver API, or check it on a GPU";
    observer::abort(None, why)
});

// These two work even once a kernel has failed.
spelled!(driver GetErrorName |_| (code: c_int, out: Out<*const c_char>) -> c_int {
    give_text(out, name_of(code))
});
spelled!(driver GetErrorString |_| (code: c_int, out: Out<*const c_char>) -> c_int {
    give_text(out, name_of(code).map(|_| error::text(code)))
});

fn give_text(out: Out<*const c_char>, text: Option<&'static CStr>) -> c_int {
    let Some(out) = out else {
        return Error::InvalidValue as c_int;
    };
    *out = text.map_or(std::ptr::null(), CStr::as_ptr);
    match text {
        Some(_) => 0,
        None => Error::InvalidValue as c_int,
    }
}

fn name_of(code: c_int) -> Option<&'static CStr> {
    Some(match code {
        0 => c"CUDA_SUCCESS",
        1 => c"CUDA_ERROR_INVALID_VALUE",
        2 => c"CUDA_ERROR_OUT_OF_MEMORY",
        101 => c"CUDA_ERROR_INVALID_DEVICE",
        200 => c"CUDA_ERROR_INVALID_IMAGE",
        201 => c"CUDA_ERROR_INVALID_CONTEXT",
        205 => c"CUDA_ERROR_MAP_FAILED",
        301 => c"CUDA_ERROR_FILE_NOT_FOUND",
        400 => c"CUDA_ERROR_INVALID_HANDLE",
        500 => c"CUDA_ERROR_NOT_FOUND",
        600 => c"CUDA_ERROR_NOT_READY",
        710 => c"CUDA_ERROR_ASSERT",
        712 => c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED",
        719 => c"CUDA_ERROR_LAUNCH_FAILED",
        720 => c"CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE",
        _ => return None,
    })
}
