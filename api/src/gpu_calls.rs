//! The CUDA and HIP runtime APIs. In a name, `*` stands for either vendor's prefix.

use crate::Operation::*;
use crate::{Arg, Awaited, Buffer, Effect, Extent, GpuCall, Issue, Memory, Operation, Touch, Vendor};

const BLOCKING: Issue = Issue { stream: None, asynchronous: false };
const ASYNC: Issue = Issue { stream: Some(Arg(-1)), asynchronous: true };
const FIRST: Buffer = Buffer::Pointer(Arg(0));
const SECOND: Buffer = Buffer::Pointer(Arg(1));
const FIRST_ROWS: Buffer = Buffer::Pitched { pointer: Arg(0), pitch: Arg(1) };

const fn allocate(memory: Memory) -> Operation {
    Allocate { memory, out: Arg(0), size: Arg(1) }
}

const fn copy(to: Buffer, from: Buffer, issue: Issue) -> Operation {
    Copy { to, from, width: Arg(2), rows: None, issue }
}

const fn copy_rows(issue: Issue) -> Operation {
    let from = Buffer::Pitched { pointer: Arg(2), pitch: Arg(3) };
    Copy { to: FIRST_ROWS, from, width: Arg(4), rows: Some(Arg(5)), issue }
}

const fn symbol(position: i8) -> Buffer {
    Buffer::Symbol { symbol: Arg(position), offset: Arg(3) }
}

const OPERATIONS: &[(&str, Operation)] = &[
    ("__*RegisterFunction", RegisterKernel { handle: Arg(1), name: Arg(3) }),
    ("__*RegisterVar", RegisterVariable { symbol: Arg(1), name: Arg(3), size: Arg(5) }),
    ("__hipRegisterManagedVar", RegisterManagedVariable { out: Arg(1), name: Arg(3), size: Arg(4) }),
    ("*SetDevice", SetDevice { device: Arg(0) }),
    ("*DeviceReset", ResetDevice),
    ("*Malloc", allocate(Memory::Device)),
    ("*MallocManaged", allocate(Memory::Managed)),
    ("*MallocHost *HostAlloc hipHostMalloc", allocate(Memory::Pinned)),
    ("*MallocPitch", AllocateRows { out: Arg(0), pitch_out: Arg(1), rows: Arg(3) }),
    ("*Free *FreeHost hipHostFree", Free { pointer: Arg(0) }),
    ("*StreamCreate", CreateStream { out: Arg(0), flags: None }),
    ("*StreamCreateWithFlags *StreamCreateWithPriority", CreateStream { out: Arg(0), flags: Some(Arg(1)) }),
    ("*StreamDestroy", DestroyStream { stream: Arg(0) }),
    ("*EventDestroy", DestroyEvent { event: Arg(0) }),
    ("*LaunchKernel", Launch { kernel: Arg(0), stream: Arg(-1) }),
    ("*LaunchHostFunc *StreamAddCallback", Callback { stream: Arg(0) }),
    ("*Memcpy hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD", copy(FIRST, SECOND, BLOCKING)),
    ("*MemcpyAsync hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync", copy(FIRST, SECOND, ASYNC)),
    ("hipMemcpyWithStream", copy(FIRST, SECOND, Issue { asynchronous: false, ..ASYNC })),
    ("*MemcpyToSymbol", copy(symbol(0), SECOND, BLOCKING)),
    ("*MemcpyToSymbolAsync", copy(symbol(0), SECOND, ASYNC)),
    ("*MemcpyFromSymbol", copy(FIRST, symbol(1), BLOCKING)),
    ("*MemcpyFromSymbolAsync", copy(FIRST, symbol(1), ASYNC)),
    ("*Memcpy2D", copy_rows(BLOCKING)),
    ("*Memcpy2DAsync", copy_rows(ASYNC)),
    ("*Memset", Fill { to: FIRST, width: Arg(2), rows: None, issue: BLOCKING }),
    ("*MemsetAsync", Fill { to: FIRST, width: Arg(2), rows: None, issue: ASYNC }),
    ("*Memset2D", Fill { to: FIRST_ROWS, width: Arg(3), rows: Some(Arg(4)), issue: BLOCKING }),
    ("*Memset2DAsync", Fill { to: FIRST_ROWS, width: Arg(3), rows: Some(Arg(4)), issue: ASYNC }),
    ("*EventRecord *EventRecordWithFlags", RecordEvent { event: Arg(0), stream: Arg(1) }),
    ("*StreamWaitEvent", StreamWaitsForEvent { stream: Arg(0), event: Arg(1) }),
    ("*DeviceSynchronize cudaThreadSynchronize", Wait(Awaited::Device)),
    ("*StreamSynchronize *StreamQuery", Wait(Awaited::Stream(Arg(0)))),
    ("*EventSynchronize *EventQuery", Wait(Awaited::Event(Arg(0)))),
];

/// These only leave a pointer, a handle or a size in their first argument, which may be memory that a kernel reads.
const GETTERS: &str = "*GetSymbolAddress *GetSymbolSize *HostGetDevicePointer *EventCreate *EventCreateWithFlags";
const GETS: Effect = Effect::Touch(&[Touch { writes: true, pointer: Arg(0), extent: Extent::Fixed(8) }]);

/// `EventElapsedTime` fails on a pending event, but programs seldom look, so it is not taken for a wait.
const INERT: &str = "__*RegisterFatBinary __cudaRegisterFatBinaryEnd __*UnregisterFatBinary __*PushCallConfiguration \
    __*PopCallConfiguration *GetLastError *PeekAtLastError *GetErrorString *GetErrorName *GetDevice *GetDeviceCount \
    *GetDeviceProperties cudaGetDeviceProperties_v2 hipGetDevicePropertiesR0600 *DeviceGetAttribute *SetDeviceFlags \
    *RuntimeGetVersion *DriverGetVersion *MemGetInfo *DeviceGetStreamPriorityRange \
    *MemAdvise *MemPrefetchAsync *EventElapsedTime \
    *FuncSetAttribute *FuncSetCacheConfig *DeviceSetCacheConfig *DeviceSetLimit *ProfilerStart *ProfilerStop";

fn spellings(patterns: &'static str) -> impl Iterator<Item = (String, Vendor, bool)> {
    let names = patterns
        .split_whitespace()
        .flat_map(|pattern| [Vendor::Cuda, Vendor::Hip].map(|vendor| (pattern.replace('*', vendor.prefix()), vendor)));
    names.filter(|(name, vendor)| name.trim_start_matches('_').starts_with(vendor.prefix())).flat_map(
        |(name, vendor)| {
            let per_thread: &[&str] = if vendor == Vendor::Cuda { &["_ptsz", "_ptds"] } else { &["_spt"] };
            let variants: Vec<_> = per_thread.iter().map(|suffix| (format!("{name}{suffix}"), vendor, true)).collect();
            variants.into_iter().chain([(name, vendor, false)])
        },
    )
}

pub(crate) fn all() -> impl Iterator<Item = (String, Effect)> {
    let operations = OPERATIONS.iter().flat_map(|&(patterns, operation)| {
        spellings(patterns)
            .map(move |(name, vendor, per_thread)| (name, Effect::Gpu(GpuCall { vendor, per_thread, operation })))
    });
    let getters = spellings(GETTERS).map(|(name, ..)| (name, GETS));
    operations.chain(getters).chain(spellings(INERT).map(|(name, ..)| (name, Effect::Inert)))
}
