//! Error codes, which CUDA and HIP number alike.

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use scabbard_api::Vendor;

pub(crate) type Result<Value = ()> = std::result::Result<Value, Error>;

macro_rules! errors {
    ($($name:ident = $code:literal, $cuda:literal, $hip:literal, $text:literal;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Error {
            $($name = $code,)*
        }

        pub(crate) fn name(vendor: Vendor, code: c_int) -> &'static CStr {
            match (code, vendor) {
                (0, Vendor::Cuda) => c"cudaSuccess",
                (0, Vendor::Hip) => c"hipSuccess",
                $(($code, Vendor::Cuda) => $cuda, ($code, Vendor::Hip) => $hip,)*
                _ => c"unrecognized error code",
            }
        }

        pub(crate) fn text(code: c_int) -> &'static CStr {
            match code {
                0 => c"no error",
                $($code => $text,)*
                _ => c"unrecognized error code",
            }
        }
    };
}

errors! {
    InvalidValue = 1, c"cudaErrorInvalidValue", c"hipErrorInvalidValue", c"invalid argument";
    OutOfMemory = 2, c"cudaErrorMemoryAllocation", c"hipErrorOutOfMemory", c"out of memory";
    InvalidConfiguration = 9, c"cudaErrorInvalidConfiguration", c"hipErrorInvalidConfiguration", c"invalid configuration argument";
    InvalidPitch = 12, c"cudaErrorInvalidPitchValue", c"hipErrorInvalidPitchValue", c"invalid pitch argument";
    InvalidSymbol = 13, c"cudaErrorInvalidSymbol", c"hipErrorInvalidSymbol", c"invalid device symbol";
    InvalidDirection = 21, c"cudaErrorInvalidMemcpyDirection", c"hipErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy";
    InvalidFunction = 98, c"cudaErrorInvalidDeviceFunction", c"hipErrorInvalidDeviceFunction", c"invalid device function";
    InvalidDevice = 101, c"cudaErrorInvalidDevice", c"hipErrorInvalidDevice", c"invalid device ordinal";
    InvalidImage = 200, c"cudaErrorInvalidKernelImage", c"hipErrorInvalidImage", c"device kernel image is invalid";
    InvalidContext = 201, c"cudaErrorDeviceUninitialized", c"hipErrorInvalidContext", c"invalid device context";
    MapFailed = 205, c"cudaErrorMapBufferObjectFailed", c"hipErrorMapFailed", c"mapping of buffer object failed";
    FileNotFound = 301, c"cudaErrorFileNotFound", c"hipErrorFileNotFound", c"file not found";
    InvalidHandle = 400, c"cudaErrorInvalidResourceHandle", c"hipErrorInvalidHandle", c"invalid resource handle";
    NotFound = 500, c"cudaErrorSymbolNotFound", c"hipErrorNotFound", c"named symbol not found";
    NotReady = 600, c"cudaErrorNotReady", c"hipErrorNotReady", c"device not ready";
    Assertion = 710, c"cudaErrorAssert", c"hipErrorAssert", c"device-side assert triggered";
    AlreadyRegistered = 712, c"cudaErrorHostMemoryAlreadyRegistered", c"hipErrorHostMemoryAlreadyRegistered", c"the memory is already registered";
    LaunchFailure = 719, c"cudaErrorLaunchFailure", c"hipErrorLaunchFailure", c"unspecified launch failure";
    GridTooLarge = 720, c"cudaErrorCooperativeLaunchTooLarge", c"hipErrorCooperativeLaunchTooLarge", c"too many blocks in cooperative launch";
    InvalidClusterSize = 912, c"cudaErrorInvalidClusterSize", c"hipErrorInvalidClusterSize", c"a kernel launch error has occurred due to cluster misconfiguration";
}

static FAULT: OnceLock<Error> = OnceLock::new();

pub(crate) fn fault(error: Error) {
    FAULT.get_or_init(|| error);
}

pub(crate) fn has_faulted() -> bool {
    FAULT.get().is_some()
}

thread_local! {
    pub(crate) static LAST: Cell<c_int> = const { Cell::new(0) };
}

/// What a call's body may give: a result, or nothing if it cannot fail.
pub(crate) trait Outcome {
    fn result(self) -> Result;
}

impl Outcome for () {
    fn result(self) -> Result {
        Ok(())
    }
}

impl Outcome for Result {
    fn result(self) -> Result {
        self
    }
}

pub(crate) fn status<Given: Outcome>(call: impl FnOnce() -> Given) -> c_int {
    let result = call().result();
    match FAULT.get().map_or(result, |fault| Err(*fault)) {
        Ok(()) => 0,
        Err(error) => {
            if error != Error::NotReady {
                LAST.set(error as c_int);
            }
            error as c_int
        }
    }
}

/// Stores a call's result where the caller asked.
pub(crate) fn give<Value>(
    out: Option<&mut Value>,
    value: impl FnOnce() -> Result<Value>,
) -> Result {
    let out = out.ok_or(Error::InvalidValue)?;
    *out = value()?;
    Ok(())
}
