//! The table of CUDA's and HIP's functions. In a name, `*` stands for either runtime's prefix.

use super::boxes::BoxLayout;
use super::operation::{Issue, LaunchKind, Memory, Operation};
use super::signature::Parameter::{self, *};
use super::{graphs, mappings};

/// The names, what they do, and their parameters in the order of the vendor's header.
pub(super) type Row = (&'static str, Operation, &'static [Parameter]);

const COPY: Operation = Operation::Copy(Issue::PLAIN);
const COPY_ASYNC: Operation = Operation::Copy(Issue::ASYNC);

const fn allocate(memory: Memory) -> Operation {
    Operation::Allocate(memory)
}

const fn fill(element_bytes: u64) -> Operation {
    Operation::Fill(element_bytes, Issue::PLAIN)
}

const fn fill_async(element_bytes: u64) -> Operation {
    Operation::Fill(element_bytes, Issue::ASYNC)
}

const fn copy_box(layout: BoxLayout) -> Operation {
    Operation::CopyBox(layout, Issue::PLAIN)
}

const fn copy_box_async(layout: BoxLayout) -> Operation {
    Operation::CopyBox(layout, Issue::ASYNC)
}

const TABLES: [&[Row]; 3] = [CORE, graphs::ROWS, mappings::ROWS];
const ROW_COUNT: usize = TABLES[0].len() + TABLES[1].len() + TABLES[2].len();
pub(super) const ROWS: &[Row] = &joined();

const fn joined() -> [Row; ROW_COUNT] {
    let mut rows = [CORE[0]; ROW_COUNT];
    let mut count = 0;
    let mut table = 0;
    // A constant cannot be made with `for`.
    while table < TABLES.len() {
        let mut index = 0;
        while index < TABLES[table].len() {
            rows[count] = TABLES[table][index];
            count += 1;
            index += 1;
        }
        table += 1;
    }
    rows
}

#[rustfmt::skip]
const CORE: &[Row] = &[
    // Variables.
    ("__hipRegisterFatBinary", Operation::RegisterImage, &[Struct]),
    ("__*RegisterVar", Operation::RegisterVariable, &[Image, Symbol, Ignored, Name, Ignored, Size]),
    ("__hipRegisterManagedVar", Operation::RegisterManagedVariable, &[Ignored, Out, Ignored, Name, Size]),
    ("cuModuleGetGlobal hipModuleGetGlobal cuLibraryGetGlobal cudaLibraryGetGlobal",
        Operation::FindVariable, &[Out, SizeOut, Ignored, Name]),

    // Kernels. The tracer must see each call that takes the host's handle for one.
    ("cudaGetFuncBySymbol cuKernelGetFunction", Operation::FindKernel { survives_a_reset: false }, &[Out, Kernel]),
    ("cudaGetKernel hipGetFuncBySymbol", Operation::FindKernel { survives_a_reset: true }, &[Out, Kernel]),
    ("*FuncSetAttribute *FuncSetCacheConfig", Operation::ConfigureKernel, &[Kernel]),
    ("*FuncSetSharedMemConfig cudaFuncGetParamInfo hipKernelNameRefByPtr", Operation::Nothing, &[Kernel]),
    ("*FuncGetAttributes cudaFuncGetName *OccupancyMaxActiveBlocksPerMultiprocessor \
      *OccupancyMaxActiveBlocksPerMultiprocessorWithFlags cudaOccupancyAvailableDynamicSMemPerBlock \
      cudaOccupancyMaxActiveClusters cudaOccupancyMaxPotentialClusterSize", Operation::Nothing, &[Ignored, Kernel]),
    ("hipOccupancyMaxPotentialBlockSize", Operation::Nothing, &[Ignored, Ignored, Kernel]),

    // These only fill in a map, though they are given a tensor's address, and are often looked up.
    ("cuTensorMapEncodeTiled cuTensorMapEncodeIm2col cuTensorMapReplaceAddress", Operation::Nothing, &[Out]),

    // Pointers to the API's own functions.
    ("cudaGetDriverEntryPoint", Operation::FindEntryPoint, &[Name, Out, Flags]),
    ("cudaGetDriverEntryPointByVersion cuGetProcAddress", Operation::FindEntryPoint, &[Name, Out, Ignored, Flags]),
    ("hipGetProcAddress", Operation::FindEntryPoint, &[Name, Out]),

    // Devices and contexts. HIP has only one context for each device.
    ("cuInit hipInit", Operation::Start, &[]),
    ("*SetDevice", Operation::SetDevice, &[Device]),
    ("*DeviceReset", Operation::ResetDevice, &[]),
    ("cuDevicePrimaryCtxReset", Operation::ResetDevice, &[Device]),
    ("cuCtxCreate_v2", Operation::CreateContext, &[Out, Ignored, Device]),
    ("cuCtxCreate_v3", Operation::CreateContext, &[Out, Ignored, Ignored, Ignored, Device]),
    ("cuCtxCreate_v4", Operation::CreateContext, &[Out, Ignored, Ignored, Device]),
    ("cuCtxDestroy", Operation::DestroyContext, &[Context]),
    ("cuCtxSetCurrent cuCtxPushCurrent cuCtxPopCurrent hipCtxSetCurrent hipCtxPushCurrent \
      hipCtxPopCurrent hipCtxCreate hipCtxDestroy", Operation::SwitchContext, &[]),

    // Memory.
    ("*Malloc cuMemAlloc hipExtMallocWithFlags", allocate(Memory::Device), &[Out, Size]),
    ("*MallocManaged cuMemAllocManaged", allocate(Memory::Managed), &[Out, Size]),
    ("*MallocHost *HostAlloc hipHostMalloc hipMemAllocHost cuMemAllocHost cuMemHostAlloc",
        allocate(Memory::Pinned), &[Out, Size]),
    ("*MallocPitch hipMemAllocPitch cuMemAllocPitch", allocate(Memory::Device), &[Out, PitchOut, Width, Rows]),
    ("*Malloc3D", allocate(Memory::Device), &[Out, Extent]),
    ("*MallocAsync cuMemAllocAsync", allocate(Memory::Device), &[Out, Size, Stream]),
    ("*MallocFromPoolAsync cuMemAllocFromPoolAsync", allocate(Memory::Device), &[Out, Size, Handle, Stream]),
    ("*Free cuMemFree", Operation::Free { is_for_pinned_memory: false }, &[Pointer]),
    ("*FreeHost hipHostFree cuMemFreeHost", Operation::Free { is_for_pinned_memory: true }, &[Pointer]),
    ("*FreeAsync cuMemFreeAsync", Operation::Free { is_for_pinned_memory: false }, &[Pointer, Stream]),
    ("*HostRegister cuMemHostRegister", Operation::Register, &[Pointer, Size]),
    ("*HostGetDevicePointer cuMemHostGetDevicePointer", Operation::MapHostMemory, &[Out, Pointer]),
    ("cudaHostUnregister cuMemHostUnregister", Operation::Unregister { waits: false }, &[Pointer]),
    ("hipHostUnregister", Operation::Unregister { waits: true }, &[Pointer]),

    // Streams and events.
    ("*StreamCreate hipExtStreamCreateWithCUMask", Operation::CreateStream, &[Out]),
    ("*StreamCreateWithFlags *StreamCreateWithPriority cuStreamCreate cuStreamCreateWithPriority",
        Operation::CreateStream, &[Out, Flags]),
    ("*StreamDestroy cuStreamDestroy", Operation::DestroyStream, &[Stream]),
    ("*EventCreate", Operation::CreateEvent, &[Out]),
    ("*EventCreateWithFlags cuEventCreate", Operation::CreateEvent, &[Out, Flags]),
    ("*EventDestroy cuEventDestroy", Operation::DestroyEvent, &[Event]),
    ("*EventRecord cuEventRecord", Operation::RecordEvent, &[Event, Stream]),
    ("*EventRecordWithFlags cuEventRecordWithFlags", Operation::RecordEvent, &[Event, Stream, Flags]),
    ("*StreamWaitEvent cuStreamWaitEvent", Operation::StreamWaitsForEvent, &[Stream, Event]),

    // Waits.
    ("*DeviceSynchronize cudaThreadSynchronize cuCtxSynchronize hipCtxSynchronize", Operation::Wait, &[]),
    // This row comes later than the one above, and so replaces its form of this name.
    ("cuCtxSynchronize_v2", Operation::Wait, &[Context]),
    ("*StreamSynchronize cuStreamSynchronize", Operation::Wait, &[Stream]),
    ("*EventSynchronize cuEventSynchronize", Operation::Wait, &[Event]),
    ("*StreamQuery cuStreamQuery", Operation::Poll, &[Stream]),
    ("*EventQuery cuEventQuery", Operation::Poll, &[Event]),

    // Launches.
    ("*LaunchKernel", Operation::Launch(LaunchKind::Plain),
        &[Kernel, Grid, Block, KernelArguments, SharedBytes, Stream]),
    ("*LaunchCooperativeKernel", Operation::Launch(LaunchKind::Cooperative),
        &[Kernel, Grid, Block, KernelArguments, NarrowSharedBytes, Stream]),
    ("cudaLaunchKernelExC", Operation::Launch(LaunchKind::Plain), &[Struct, Kernel, KernelArguments]),
    ("hipExtLaunchKernel", Operation::Launch(LaunchKind::Plain),
        &[Kernel, Grid, Block, KernelArguments, SharedBytes, Stream, StartEvent, StopEvent, Flags]),
    // Older headers declare these two for C++.
    ("hipExtModuleLaunchKernel \
      _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j",
        Operation::Launch(LaunchKind::Prebuilt),
        &[Kernel, GridThreads, BlockSizes, SharedBytes, Stream, KernelArguments, Extra, StartEvent, StopEvent, Flags]),
    ("hipHccModuleLaunchKernel \
      _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_",
        Operation::Launch(LaunchKind::Prebuilt),
        &[Kernel, GridThreads, BlockSizes, SharedBytes, Stream, KernelArguments, Extra, StartEvent, StopEvent]),
    ("cuLaunchKernel hipModuleLaunchKernel", Operation::Launch(LaunchKind::Prebuilt),
        &[Kernel, GridSizes, BlockSizes, NarrowSharedBytes, Stream, KernelArguments, Extra]),
    ("cuLaunchCooperativeKernel hipModuleLaunchCooperativeKernel", Operation::Launch(LaunchKind::Prebuilt),
        &[Kernel, GridSizes, BlockSizes, NarrowSharedBytes, Stream, KernelArguments]),
    ("cuLaunchKernelEx", Operation::Launch(LaunchKind::Prebuilt), &[Struct, Kernel, KernelArguments, Extra]),
    ("*LaunchHostFunc cuLaunchHostFunc", Operation::Callback { takes_status: false }, &[Stream, Function, Data]),
    ("*StreamAddCallback cuStreamAddCallback", Operation::Callback { takes_status: true }, &[Stream, Function, Data]),

    // Copies.
    ("*Memcpy", COPY, &[To, From, Width, Direction]),
    ("*MemcpyAsync", COPY_ASYNC, &[To, From, Width, Direction, Stream]),
    ("hipMemcpyWithStream", COPY, &[To, From, Width, Direction, Stream]),
    ("hipMemcpyHtoD hipMemcpyDtoH hipMemcpyDtoD cuMemcpy cuMemcpyHtoD cuMemcpyDtoH cuMemcpyDtoD",
        COPY, &[To, From, Width]),
    ("hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync cuMemcpyAsync cuMemcpyHtoDAsync \
      cuMemcpyDtoHAsync cuMemcpyDtoDAsync", COPY_ASYNC, &[To, From, Width, Stream]),
    ("cudaMemcpyPeer cuMemcpyPeer", COPY, &[To, Ignored, From, Ignored, Width]),
    // From `hip_peer.cpp` in ROCm.
    ("hipMemcpyPeer", Operation::Copy(Issue { is_asynchronous: true, holds_back_target: true }),
        &[To, Ignored, From, Ignored, Width]),
    ("*MemcpyPeerAsync cuMemcpyPeerAsync", COPY_ASYNC, &[To, Ignored, From, Ignored, Width, Stream]),
    ("*MemcpyToSymbol", COPY, &[ToSymbol, From, Width, Offset, Direction]),
    ("*MemcpyToSymbolAsync", COPY_ASYNC, &[ToSymbol, From, Width, Offset, Direction, Stream]),
    ("*MemcpyFromSymbol", COPY, &[To, FromSymbol, Width, Offset, Direction]),
    ("*MemcpyFromSymbolAsync", COPY_ASYNC, &[To, FromSymbol, Width, Offset, Direction, Stream]),
    ("*Memcpy2D", COPY, &[To, ToPitch, From, FromPitch, Width, Rows, Direction]),
    ("*Memcpy2DAsync", COPY_ASYNC, &[To, ToPitch, From, FromPitch, Width, Rows, Direction, Stream]),
    ("*Memcpy3D", copy_box(BoxLayout::Runtime), &[Struct]),
    ("*Memcpy3DAsync", copy_box_async(BoxLayout::Runtime), &[Struct, Stream]),
    ("cuMemcpy2D cuMemcpy2DUnaligned", copy_box(BoxLayout::Driver2D), &[Struct]),
    ("cuMemcpy2DAsync", copy_box_async(BoxLayout::Driver2D), &[Struct, Stream]),
    ("cuMemcpy3D", copy_box(BoxLayout::Driver3D), &[Struct]),
    ("cuMemcpy3DAsync", copy_box_async(BoxLayout::Driver3D), &[Struct, Stream]),

    // Fills.
    ("*Memset hipMemsetD8 cuMemsetD8", fill(1), &[To, Value, Width]),
    ("*MemsetAsync hipMemsetD8Async cuMemsetD8Async", fill_async(1), &[To, Value, Width, Stream]),
    ("hipMemsetD16 cuMemsetD16", fill(2), &[To, Value, Width]),
    ("hipMemsetD16Async cuMemsetD16Async", fill_async(2), &[To, Value, Width, Stream]),
    ("hipMemsetD32 cuMemsetD32", fill(4), &[To, Value, Width]),
    ("hipMemsetD32Async cuMemsetD32Async", fill_async(4), &[To, Value, Width, Stream]),
    ("*Memset2D cuMemsetD2D8", fill(1), &[To, ToPitch, Value, Width, Rows]),
    ("*Memset2DAsync cuMemsetD2D8Async", fill_async(1), &[To, ToPitch, Value, Width, Rows, Stream]),
    ("cuMemsetD2D16", fill(2), &[To, ToPitch, Value, Width, Rows]),
    ("cuMemsetD2D16Async", fill_async(2), &[To, ToPitch, Value, Width, Rows, Stream]),
    ("cuMemsetD2D32", fill(4), &[To, ToPitch, Value, Width, Rows]),
    ("cuMemsetD2D32Async", fill_async(4), &[To, ToPitch, Value, Width, Rows, Stream]),
    ("*Memset3D", fill(1), &[PitchedPointer, Value, Extent]),
    ("*Memset3DAsync", fill_async(1), &[PitchedPointer, Value, Extent, Stream]),

    // Stream memory operations.
    ("cuStreamWriteValue32 hipStreamWriteValue32", Operation::WriteValue(4), &[Stream, Pointer, Value, Flags]),
    ("cuStreamWriteValue64 hipStreamWriteValue64", Operation::WriteValue(8), &[Stream, Pointer, Value, Flags]),
    ("cuStreamWaitValue32", Operation::WaitForValue(4), &[Stream, Pointer, Value, Flags]),
    ("cuStreamWaitValue64", Operation::WaitForValue(8), &[Stream, Pointer, Value, Flags]),
    ("hipStreamWaitValue32", Operation::WaitForValue(4), &[Stream, Pointer, Value, Flags, Mask]),
    ("hipStreamWaitValue64", Operation::WaitForValue(8), &[Stream, Pointer, Value, Flags, Mask]),
    ("cuStreamBatchMemOp hipStreamBatchMemOp", Operation::ValueBatch, &[Stream, Count, Struct]),

    // Questions and hints.
    ("*GetLastError", Operation::ReadLastError { clears: true }, &[]),
    ("*PeekAtLastError", Operation::ReadLastError { clears: false }, &[]),
    ("*GetSymbolAddress *GetSymbolSize cuDevicePrimaryCtxRetain hipDevicePrimaryCtxRetain",
        Operation::Nothing, &[Out]),
    // `EventElapsedTime` fails on a pending event, but programs seldom look, so it is not taken for a wait.
    ("*GetDevice *GetDeviceCount *GetDeviceProperties cudaGetDeviceProperties_v2 hipGetDevicePropertiesR0600 \
      *DeviceGetAttribute *SetDeviceFlags *RuntimeGetVersion *DriverGetVersion *MemGetInfo *MemAdvise \
      *MemPrefetchAsync *DeviceGetStreamPriorityRange *EventElapsedTime \
      *DeviceSetCacheConfig *DeviceSetLimit *ProfilerStart *ProfilerStop *DeviceEnablePeerAccess \
      *DeviceDisablePeerAccess *StreamSetAttribute cudaCtxResetPersistingL2Cache cudaMemAdvise_v2 \
      cudaMemPrefetchAsync_v2 *MemPoolSetAttribute *MemPoolTrimTo *StreamAttachMemAsync cuEventElapsedTime",
        Operation::Nothing, &[]),
];

/// These stay inside the runtime library.
pub(super) const INERT: &str = "__*RegisterFunction __cudaRegisterFatBinary __cudaRegisterFatBinaryEnd \
    __*UnregisterFatBinary __*PushCallConfiguration __*PopCallConfiguration \
    *GetErrorString *GetErrorName";
