//! What the libraries ask of the CPU device. It takes CUDA's names and HIP's alike.

use std::ffi::{CString, c_char, c_int};

use scabbard_api::Vendor;

type Task = Box<dyn FnOnce() + Send>;

// The device checks each handle that it is given.
unsafe extern "C" {
    fn cudaLaunchHostFunc(stream: u64, run: unsafe extern "C" fn(u64), task: u64) -> c_int;
    safe fn cudaStreamSynchronize(stream: u64) -> c_int;
    safe fn cudaStreamWaitEvent(stream: u64, event: u64, flags: u32) -> c_int;
    safe fn cudaDeviceSynchronize() -> c_int;
    safe fn hipDeviceSynchronize() -> c_int;
    safe fn cudaEventCreateWithFlags(event: &mut u64, flags: u32) -> c_int;
    safe fn cudaEventRecord(event: u64, stream: u64) -> c_int;
    safe fn cudaEventDestroy(event: u64) -> c_int;
    safe fn cudaGetDevice(device: &mut c_int) -> c_int;
    safe fn cudaGetDeviceCount(count: &mut c_int) -> c_int;
    safe fn cudaSetDevice(device: c_int) -> c_int;
    fn cudaMalloc(out: u64, size: u64) -> c_int;
    safe fn cudaFree(pointer: u64) -> c_int;
    fn cudaMemcpy2D(_: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64) -> c_int;
    fn cudaMemcpy2DAsync(_: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64) -> c_int;
    fn hipMemcpy2D(_: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64) -> c_int;
    fn hipMemcpy2DAsync(_: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64) -> c_int;
    /// The tracer's. It prints the reason, puts it in the report, and ends the process.
    fn __scabbard_give_up(why: *const c_char) -> !;
}

/// The device has refused a call, as it does for a bad stream or after a kernel's fault.
pub(crate) struct DeviceError;

fn outcome(status: c_int) -> Result<(), DeviceError> {
    if status == 0 {
        Ok(())
    } else {
        Err(DeviceError)
    }
}

pub(crate) fn enqueue(
    stream: u64,
    task: impl FnOnce() + Send + 'static,
) -> Result<(), DeviceError> {
    unsafe extern "C" fn run(task: u64) {
        // SAFETY: `enqueue` boxed it, and the stream calls this once.
        let task = unsafe { Box::from_raw(task as *mut Task) };
        task();
    }
    let task: Task = Box::new(task);
    // SAFETY: `run` takes what it is given here. If the call fails, the task leaks.
    outcome(unsafe { cudaLaunchHostFunc(stream, run, Box::into_raw(Box::new(task)) as u64) })
}

pub(crate) fn wait_for_stream(stream: u64) -> Result<(), DeviceError> {
    outcome(cudaStreamSynchronize(stream))
}

/// The tracer sees this as the program's own wait, and it keeps the vendors' devices apart.
pub(crate) fn wait_for_device(vendor: Vendor) -> Result<(), DeviceError> {
    outcome(match vendor {
        Vendor::Cuda => cudaDeviceSynchronize(),
        Vendor::Hip => hipDeviceSynchronize(),
    })
}

/// Makes `later` wait for what is on `earlier` now.
pub(crate) fn order(earlier: u64, later: u64) -> Result<(), DeviceError> {
    let mut event = 0;
    outcome(cudaEventCreateWithFlags(&mut event, 0))?;
    outcome(cudaEventRecord(event, earlier))?;
    outcome(cudaStreamWaitEvent(later, event, 0))?;
    outcome(cudaEventDestroy(event))
}

pub(crate) fn current() -> c_int {
    let mut device = 0;
    cudaGetDevice(&mut device);
    device
}

pub(crate) fn count() -> c_int {
    let mut count = 0;
    cudaGetDeviceCount(&mut count);
    count
}

pub(crate) fn with_current<Output>(device: c_int, act: impl FnOnce() -> Output) -> Output {
    let earlier = current();
    cudaSetDevice(device);
    let output = act();
    cudaSetDevice(earlier);
    output
}

/// `out` is the program's own argument.
pub(crate) fn allocate(out: u64, size: u64) -> Result<(), DeviceError> {
    // SAFETY: the program's promise to the library.
    outcome(unsafe { cudaMalloc(out, size) })
}

pub(crate) fn free(pointer: u64) -> Result<(), DeviceError> {
    outcome(cudaFree(pointer))
}

/// `words` describe a copy that the program has asked for.
pub(crate) fn copy(vendor: Vendor, is_async: bool, words: [u64; 8]) -> Result<(), DeviceError> {
    let [to, to_pitch, from, pitch, width, rows, kind, stream] = words;
    // SAFETY: the program's promise to the library.
    outcome(unsafe {
        match (vendor, is_async) {
            (Vendor::Cuda, false) => cudaMemcpy2D(to, to_pitch, from, pitch, width, rows, kind),
            (Vendor::Hip, false) => hipMemcpy2D(to, to_pitch, from, pitch, width, rows, kind),
            (Vendor::Cuda, true) => {
                cudaMemcpy2DAsync(to, to_pitch, from, pitch, width, rows, kind, stream)
            }
            (Vendor::Hip, true) => {
                hipMemcpy2DAsync(to, to_pitch, from, pitch, width, rows, kind, stream)
            }
        }
    })
}

pub(crate) fn refuse(what: &str) -> ! {
    stop(&format!("the CPU device does not support {what}"))
}

/// Ends the run with status 2.
pub(crate) fn stop(why: &str) -> ! {
    let why = CString::new(why).unwrap_or_default();
    // SAFETY: the text is terminated.
    unsafe { __scabbard_give_up(why.as_ptr()) }
}
