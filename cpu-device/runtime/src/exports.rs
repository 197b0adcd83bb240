//! The API's entry points. Their pointers are as good as the vendors' documentation demands of the program.

use std::ffi::{CStr, c_char, c_int, c_void};

use scabbard_api::{Memory, Vendor};

use crate::device::{self, Caller};
use crate::error::{self, Error, Result, give};
use crate::launch::{CONFIGURATIONS, Configuration, Dim3, launch};
use crate::registry::{self, Module, Wrapper};
use crate::stream::{Point, Task};
use crate::transfer::{self, INFERRED_DIRECTION, Issue, Rows, Shape};
use crate::{events, memory};

type Out<'a, Value> = Option<&'a mut Value>;

/// Defines one symbol, in whose body `$caller` says which.
macro_rules! symbol {
    ($name:expr, $vendor:ident, $per_thread:literal, |$caller:pat_param| ($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn entry($($argument: $type),*) -> $result {
                let $caller = Caller { vendor: Vendor::$vendor, per_thread: $per_thread };
                $body
            }
        };
    };
}

/// `both` is for both vendors, `streamed` also has the names for a per-thread default stream, and `hidden` is one of
/// the calls that only the compiler makes.
macro_rules! spelled {
    (cuda $name:ident $($rest:tt)*) => { symbol!(concat!("cuda", stringify!($name)), Cuda, false, $($rest)*); };
    (hip $name:ident $($rest:tt)*) => { symbol!(concat!("hip", stringify!($name)), Hip, false, $($rest)*); };
    (both $name:ident $($rest:tt)*) => { spelled!(cuda $name $($rest)*); spelled!(hip $name $($rest)*); };
    (streamed $name:ident $($rest:tt)*) => {
        spelled!(both $name $($rest)*);
        symbol!(concat!("cuda", stringify!($name), "_ptsz"), Cuda, true, $($rest)*);
        symbol!(concat!("cuda", stringify!($name), "_ptds"), Cuda, true, $($rest)*);
        symbol!(concat!("hip", stringify!($name), "_spt"), Hip, true, $($rest)*);
    };
    (hidden $name:ident $($rest:tt)*) => {
        symbol!(concat!("__cuda", stringify!($name)), Cuda, false, $($rest)*);
        symbol!(concat!("__hip", stringify!($name)), Hip, false, $($rest)*);
    };
}

/// Calls that return a status, and keep a failure for `GetLastError`.
macro_rules! calls {
    ($($spelling:ident $name:ident $parameters:tt |$caller:pat_param| $body:expr;)*) => {$(
        spelled!($spelling $name |$caller| $parameters -> c_int {
            error::status(|| $body)
        });
    )*};
}

calls! {
    both GetDeviceCount(out: Out<c_int>) |_| give(out, || Ok(device::DEVICE_COUNT as c_int));
    both GetDevice(out: Out<c_int>) |_| give(out, || Ok(device::current() as c_int));
    both SetDevice(number: c_int) |_| device::select(number);
    both DeviceSynchronize() |_| device::wait_for_device(device::current());
    cuda ThreadSynchronize() |_| device::wait_for_device(device::current());
    both DeviceReset() |_| memory::free_all_of(device::current());
    both DeviceGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) |_|
        least.into_iter().chain(greatest).for_each(|out| *out = 0);

    both Malloc(out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Device, size));
    both MallocManaged(out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Managed, size));
    both MallocHost(out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Pinned, size));
    both HostAlloc(out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Pinned, size));
    hip HostMalloc(out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Pinned, size));
    both MallocPitch(out: Out<u64>, pitch: Out<u64>, width: u64, rows: u64) |_| {
        give(pitch, || memory::pitch_for(width))?;
        give(out, || memory::allocate(Memory::Device, memory::pitch_for(width)?.saturating_mul(rows)))
    };
    both Free(address: u64) |caller| memory::free(address, |kind| kind != Memory::Pinned || caller.vendor == Vendor::Hip);
    both FreeHost(address: u64) |_| memory::free(address, |kind| kind == Memory::Pinned);
    hip HostFree(address: u64) |_| memory::free(address, |kind| kind == Memory::Pinned);
    both HostRegister(address: u64, size: u64) |_| memory::register(address, size);
    both HostGetDevicePointer(out: Out<u64>, address: u64) |_|
        give(out, || (memory::classify(address, 1)? == Memory::Pinned).then_some(address).ok_or(Error::InvalidValue));
    both MemGetInfo(available: Out<u64>, total: Out<u64>) |_|
        give(available, || Ok(memory::available())).and(give(total, || Ok(memory::total())));
    both GetSymbolAddress(out: Out<u64>, symbol: u64) |_| give(out, || Ok(registry::variable(symbol)?.0));
    both GetSymbolSize(out: Out<u64>, symbol: u64) |_| give(out, || Ok(registry::variable(symbol)?.1));

    streamed Memcpy(to: u64, from: u64, size: u64, kind: c_int) |caller| copy(to, from, size, kind, blocking(caller, 0));
    streamed MemcpyAsync(to: u64, from: u64, size: u64, kind: c_int, stream: u64) |caller|
        copy(to, from, size, kind, queued(caller, stream));
    hip MemcpyWithStream(to: u64, from: u64, size: u64, kind: c_int, stream: u64) |caller|
        copy(to, from, size, kind, blocking(caller, stream));
    streamed MemcpyToSymbol(symbol: u64, from: u64, size: u64, offset: u64, kind: c_int) |caller|
        copy(within(symbol, offset)?, from, size, kind, blocking(caller, 0));
    streamed MemcpyToSymbolAsync(symbol: u64, from: u64, size: u64, offset: u64, kind: c_int, stream: u64) |caller|
        copy(within(symbol, offset)?, from, size, kind, queued(caller, stream));
    streamed MemcpyFromSymbol(to: u64, symbol: u64, size: u64, offset: u64, kind: c_int) |caller|
        copy(to, within(symbol, offset)?, size, kind, blocking(caller, 0));
    streamed MemcpyFromSymbolAsync(to: u64, symbol: u64, size: u64, offset: u64, kind: c_int, stream: u64) |caller|
        copy(to, within(symbol, offset)?, size, kind, queued(caller, stream));
    streamed Memcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: c_int) |caller|
        copy_rows([to, to_pitch, from, from_pitch, width, rows], kind, blocking(caller, 0));
    streamed Memcpy2DAsync(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: c_int, stream: u64)
        |caller| copy_rows([to, to_pitch, from, from_pitch, width, rows], kind, queued(caller, stream));
    streamed Memset(to: u64, value: c_int, size: u64) |caller| fill([to, size, size, 1], value, blocking(caller, 0));
    streamed MemsetAsync(to: u64, value: c_int, size: u64, stream: u64) |caller|
        fill([to, size, size, 1], value, queued(caller, stream));
    streamed Memset2D(to: u64, pitch: u64, value: c_int, width: u64, rows: u64) |caller|
        fill([to, pitch, width, rows], value, blocking(caller, 0));
    streamed Memset2DAsync(to: u64, pitch: u64, value: c_int, width: u64, rows: u64, stream: u64) |caller|
        fill([to, pitch, width, rows], value, queued(caller, stream));

    both StreamCreate(out: Out<u64>) |_| give(out, || device::create_stream(0));
    both StreamCreateWithFlags(out: Out<u64>, flags: u32) |_| give(out, || device::create_stream(flags));
    both StreamCreateWithPriority(out: Out<u64>, flags: u32) |_| give(out, || device::create_stream(flags));
    both StreamDestroy(stream: u64) |_| device::destroy_stream(stream);
    streamed StreamSynchronize(stream: u64) |caller|
        device::stream(caller, stream).map(|stream| device::ends_of(&stream).iter().for_each(Point::wait));
    streamed StreamQuery(stream: u64) |caller| query(device::ends_of(&device::stream(caller, stream)?));
    streamed StreamWaitEvent(stream: u64, event: u64) |caller| {
        device::enqueue_marker(&device::stream(caller, stream)?, events::point(event)?, Task::Host(Box::new(|| {})));
        Ok(())
    };
    streamed LaunchHostFunc(stream: u64, function: extern "C" fn(u64), data: u64) |caller|
        call_back(caller, stream, move || function(data));
    streamed StreamAddCallback(stream: u64, function: extern "C" fn(u64, c_int, u64), data: u64) |caller|
        call_back(caller, stream, move || function(stream, 0, data));

    both EventCreate(out: Out<u64>) |_| give(out, || events::create(0));
    both EventCreateWithFlags(out: Out<u64>, flags: u32) |_| give(out, || events::create(flags));
    both EventDestroy(event: u64) |_| events::destroy(event);
    streamed EventRecord(event: u64, stream: u64) |caller| events::record(event, &device::stream(caller, stream)?);
    streamed EventRecordWithFlags(event: u64, stream: u64) |caller| events::record(event, &device::stream(caller, stream)?);
    both EventSynchronize(event: u64) |_| events::point(event).map(|point| point.iter().for_each(Point::wait));
    both EventQuery(event: u64) |_| query(events::point(event)?);
    both EventElapsedTime(out: Out<f32>, start: u64, end: u64) |_| give(out, || events::milliseconds_between(start, end));

    streamed LaunchKernel(kernel: u64, grid: Dim3, block: Dim3, arguments: *const *const u8, shared_bytes: u64, stream: u64)
        |caller| launch_packed(caller, kernel, Configuration { grid, block, shared_bytes, stream }, arguments);
    hidden PushCallConfiguration(grid: Dim3, block: Dim3, shared_bytes: u64, stream: u64) |_|
        CONFIGURATIONS.with(|stack| stack.borrow_mut().push(Configuration { grid, block, shared_bytes, stream }));
    hidden PopCallConfiguration(grid: &mut Dim3, block: &mut Dim3, shared_bytes: &mut u64, stream: &mut u64) |_| {
        let popped = CONFIGURATIONS.with(|stack| stack.borrow_mut().pop()).ok_or(Error::InvalidConfiguration)?;
        (*grid, *block, *shared_bytes, *stream) = (popped.grid, popped.block, popped.shared_bytes, popped.stream);
        Ok(())
    };
}

macro_rules! hip_directed_copies {
    ($($blocking:ident $queued:ident),*) => {calls! {$(
        hip $blocking(to: u64, from: u64, size: u64) |caller| copy(to, from, size, INFERRED_DIRECTION, blocking(caller, 0));
        hip $queued(to: u64, from: u64, size: u64, stream: u64) |caller|
            copy(to, from, size, INFERRED_DIRECTION, queued(caller, stream));
    )*}};
}
hip_directed_copies!(MemcpyHtoD MemcpyHtoDAsync, MemcpyDtoH MemcpyDtoHAsync, MemcpyDtoD MemcpyDtoDAsync);

/// These only tune or measure speed, which the CPU device does not model.
macro_rules! hints {
    ($($name:ident)*) => { calls! { $(streamed $name() |_| ();)* } };
}
hints!(MemAdvise MemPrefetchAsync FuncSetAttribute FuncSetCacheConfig DeviceSetCacheConfig DeviceSetLimit);
hints!(SetDeviceFlags ProfilerStart ProfilerStop);

spelled!(both GetLastError |_| () -> c_int { error::LAST.take() });
spelled!(both PeekAtLastError |_| () -> c_int { error::LAST.get() });
spelled!(both GetErrorName |caller| (code: c_int) -> *const c_char { error::name(caller.vendor, code).as_ptr() });
spelled!(both GetErrorString |_| (code: c_int) -> *const c_char { error::text(code).as_ptr() });

spelled!(hidden RegisterFatBinary |_| (wrapper: &Wrapper) -> Module { Module::of(wrapper) });
spelled!(hidden RegisterFatBinaryEnd |_| () -> () {});
spelled!(hidden UnregisterFatBinary |_| () -> () {});
spelled!(hidden RegisterFunction |_| (module: Module, handle: u64, _same: *const c_void, name: Name) -> c_int {
    module.add_kernel(handle, name.text());
    0
});
spelled!(hidden RegisterVar |_| (module: Module, symbol: u64, _same: *const c_void, name: Name) -> () {
    module.add_variable(symbol, name.text());
});
spelled!(hidden RegisterManagedVar |_| (module: Module, pointer: &mut u64, _initial: *const c_void, name: Name) -> () {
    module.add_managed_variable(pointer, name.text());
});

/// For `properties.c`. Zero if the program has no kernels.
#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_warp_size() -> u32 {
    registry::warp_size().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_unsupported_attribute(attribute: c_int) {
    crate::observer::abort(None, &format!("the CPU device does not support device attribute {attribute}"));
}

/// A symbol's name, from the compiler.
#[repr(transparent)]
struct Name(*const c_char);

impl Name {
    fn text(&self) -> &CStr {
        // SAFETY: a string constant.
        unsafe { CStr::from_ptr(self.0) }
    }
}

fn blocking(caller: Caller, stream: u64) -> Issue {
    Issue { caller, stream, asynchronous: false }
}

fn queued(caller: Caller, stream: u64) -> Issue {
    Issue { caller, stream, asynchronous: true }
}

fn within(symbol: u64, offset: u64) -> Result<u64> {
    let (address, size) = registry::variable(symbol)?;
    (offset < size).then(|| address + offset).ok_or(Error::InvalidValue)
}

fn copy(to: u64, from: u64, size: u64, kind: c_int, issue: Issue) -> Result {
    copy_rows([to, size, from, size, size, 1], kind, issue)
}

fn copy_rows([to, to_pitch, from, from_pitch, width, rows]: [u64; 6], kind: c_int, issue: Issue) -> Result {
    let (to, from) = (Rows { address: to, pitch: to_pitch }, Rows { address: from, pitch: from_pitch });
    // SAFETY: the program's promise to the API.
    unsafe { transfer::copy(to, from, Shape { width, rows }, kind, issue) }
}

fn fill([address, pitch, width, rows]: [u64; 4], value: c_int, issue: Issue) -> Result {
    // SAFETY: the program's promise to the API.
    unsafe { transfer::fill(Rows { address, pitch }, value, Shape { width, rows }, issue) }
}

fn launch_packed(caller: Caller, kernel: u64, configuration: Configuration, arguments: *const *const u8) -> Result {
    // SAFETY: the program's promise to the API.
    unsafe { launch(caller, kernel, configuration, arguments) }
}

fn call_back(caller: Caller, stream: u64, function: impl FnOnce() + Send + 'static) -> Result {
    device::enqueue(&device::stream(caller, stream)?, Task::Host(Box::new(function)));
    Ok(())
}

fn query(points: impl IntoIterator<Item = Point>) -> Result {
    if points.into_iter().all(|point| point.is_reached()) {
        return Ok(());
    }
    // A program that polls must not starve the work that it is waiting for.
    std::thread::yield_now();
    Err(Error::NotReady)
}
