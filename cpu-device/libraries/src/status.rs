//! Why a call fails, and what each library calls that.

use std::ffi::CStr;

use scabbard_api::gpu::libraries::Library;
use scabbard_routines::Refusal;

use crate::device::DeviceError;

pub(crate) type Result<Value = ()> = std::result::Result<Value, Failure>;

pub(crate) enum Failure {
    NoSuchHandle,
    InvalidValue,
    /// The device has refused the work.
    Execution,
    /// A status that only one library has.
    Own(u64),
    /// A GPU would have done this, so the run ends.
    Unsupported(String),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid => Self::InvalidValue,
            Refusal::Unsupported(what) => Self::Unsupported(what),
        }
    }
}

impl From<DeviceError> for Failure {
    fn from(_: DeviceError) -> Self {
        Self::Execution
    }
}

/// A library's numbers for the failures that all have.
pub(crate) struct Codes {
    pub(crate) no_such_handle: u64,
    pub(crate) invalid_value: u64,
    pub(crate) execution: u64,
}

impl Codes {
    pub(crate) fn of(library: Library) -> Self {
        let [no_such_handle, invalid_value, execution] = match library {
            Library::Cublas | Library::CublasLt => [1, 7, 13],
            Library::Hipblas => [1, 3, 5],
            Library::Rocblas => [1, 4, 6],
            Library::Fft => [1, 4, 6],
            Library::Rand => [101, 104, 201],
            _ => [1, 3, 6],
        };
        Self {
            no_such_handle,
            invalid_value,
            execution,
        }
    }

    /// Not in the vendors' own words.
    pub(crate) fn text(&self, status: u64) -> &'static CStr {
        match status {
            0 => c"success",
            _ if status == self.no_such_handle => c"the handle is not initialised",
            _ if status == self.invalid_value => c"an argument is not valid",
            _ if status == self.execution => c"the device refused the work",
            _ => c"unknown status",
        }
    }
}
