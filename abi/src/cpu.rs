//! What the CPU device shares with retargeted kernels, with its parts that are written in C, and
//! with the tracing layer. `tests/mirrors.rs` holds the C headers to these.

use std::ffi::{c_char, c_void};

use crate::watch::{BarrierVerdict, Incident, Twin};

pub const MAX_DEVICES: usize = 4;
/// Scratch memory for cooperative groups, just below a block's own.
pub const RESERVED_SHARED_BYTES: usize = 1024;
/// Where the CPU device puts its allocations, if the system lets it. Linux maps nothing else
/// there, so an address in it that belongs to no allocation is surely a bad one.
pub const ALLOCATION_AREA: std::ops::Range<u64> = 0x3000_0000_0000..0x4000_0000_0000;

/// One translation unit's device code. It takes the place of the fat binary.
#[repr(C)]
pub struct Image {
    pub magic: u64,
    pub kernels: *const Kernel,
    pub variables: *const Variable,
    /// For relocatable code, where to store the offset of its part of a block's shared memory.
    /// Otherwise null.
    pub shared_start: *mut u64,
    /// Such as `sm_80`.
    pub architecture: *const c_char,
    pub kernel_count: u32,
    pub variable_count: u32,
    pub warp_size: u32,
    pub static_shared_bytes: u32,
}

impl Image {
    /// Tells an image from a real fat binary.
    pub const MAGIC: u64 = u64::from_le_bytes(*b"SCBD-CPU");
}

/// Runs the block's threads, one after another, until none is left to start. If the kernel has
/// [`Frames`], it runs the block's [`Row`] instead, each thread to its next pause.
pub type KernelEntry =
    unsafe extern "C" fn(block: *mut Block, arguments: *const u8, threads: *mut Threads);

/// The memory in which a kernel that is cut into steps keeps its threads' state.
#[repr(C)]
pub struct Frames {
    /// It starts with a [`Threads`].
    pub block_bytes: usize,
    pub thread_bytes: usize,
    /// The address of a table that has, for each resume point, the address of its pause's
    /// [`crate::Frame`] or else zero.
    pub places: usize,
}

/// The odd cache lines keep one thread's elements of different arrays in different cache sets.
pub const THREAD_SLOTS: usize = 1024 + 16;

#[repr(C)]
pub struct Threads {
    pub stops: [Stop; THREAD_SLOTS],
    /// The value that came with each stop.
    pub given: [u64; THREAD_SLOTS],
    /// What each thread gave to its latest warp operation that has completed.
    pub exchanged: [u64; THREAD_SLOTS],
}

/// Why and where a thread has paused. It is one word, so that a whole block's are quickly compared.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Stop(pub u64);

impl Stop {
    pub const ENDED: Self = Self::new(Pause::Exit, 0);

    pub const fn new(why: Pause, detail: u32) -> Self {
        Self((detail as u64) << 32 | why as u64)
    }

    #[inline]
    pub fn why(self) -> Pause {
        Pause::numbered(self.0 & 0xff).unwrap_or(Pause::Unsupported)
    }

    /// The mask of lanes, or a number that orders the places at which lanes in lockstep meet.
    pub fn detail(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn resume_point(self) -> u32 {
        self.0 as u32 >> 8
    }
}

/// Threads whose indices differ only in x, and that go on from the same pause.
#[derive(Default)]
#[repr(C)]
pub struct Row {
    pub first: usize,
    pub count: usize,
    pub answer: u64,
    pub index: [u32; 3],
    pub from: u32,
}

#[repr(C)]
pub struct Kernel {
    pub name: *const c_char,
    pub entry: KernelEntry,
    pub parameters: *const Parameter,
    pub frames: Option<&'static Frames>,
    /// `None` if it was compiled with no checks.
    pub twin: Option<&'static Twin>,
    pub wide: Option<&'static Wide>,
    pub parameter_count: u32,
    /// These two limit its launches.
    pub static_shared_bytes: u32,
    pub most_threads: u32,
    /// If not zero, no thread ever waits for another, and one call of `entry` runs many blocks:
    /// [`Block::block_count`] of them, from the block's own index on.
    pub runs_whole_grid: u32,
    /// If not zero, it may release or acquire, and the [`Observer`] is told which block is running.
    pub hands_off: u32,
    /// If not zero, the order of its blocks can show only through a race.
    pub has_independent_blocks: u32,
    /// From its `__cluster_dims__`, or else zeros.
    pub cluster_size: [u32; 3],
}

/// A version of a kernel that runs a *gang* of threads at once, each in a lane of the host's
/// vectors. A gang's threads are neighbours along x, so a block's width must be a multiple of
/// `lanes`. To the scheduler each gang is one thread, and a [`Row`] may span many rows.
///
/// It is only for launches that have no race, and for hosts with [`WIDE_FEATURES`].
#[repr(C)]
pub struct Wide {
    pub entry: KernelEntry,
    pub frames: &'static Frames,
    pub plan: Option<&'static WidePlan>,
    pub lanes: u32,
    /// As in [`Kernel`].
    pub runs_whole_grid: u32,
}

/// What a wide version needs of an x86-64 processor, by LLVM's names. Others need nothing special.
pub const WIDE_FEATURES: [&str; 7] = ["avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "popcnt"];

/// If this is `off`, no launch uses a wide version. With `list`, each that does is named.
pub const WIDE_VARIABLE: &str = "SCABBARD_WIDE";

/// Lets the tracer work out what a launch of a wide version will touch.
#[repr(C)]
pub struct WidePlan {
    /// The address and the length of a `scabbard_plan::CpuPlan`.
    pub text: usize,
    pub length: usize,
    /// The address of a table with a [`crate::Site`] for each of that plan's.
    pub sites: usize,
}

/// A place in a kernel's packed arguments.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parameter {
    pub offset: u32,
    pub size: u32,
    /// Where it is in a buffer that has the arguments as a struct's members would be.
    pub natural_offset: u32,
}

#[repr(C)]
pub struct Variable {
    pub name: *const c_char,
    /// One for each device. They are all the same for a managed variable.
    pub addresses: [*mut c_void; MAX_DEVICES],
    pub size: u64,
}

#[repr(C)]
pub struct Block {
    pub grid_size: [u32; 3],
    pub size: [u32; 3],
    pub index: [u32; 3],
    pub warp_size: u32,
    pub shared: *mut u8,
    pub dynamic_shared: *mut u8,
    pub dynamic_shared_bytes: u64,
    /// Each byte of shared memory has a shadow byte this far after it.
    pub shadow_distance: u64,
    /// Eight times the shadow of a byte that this block has written.
    pub written_mark: u64,
    pub exchanged: *const u64,
    /// Sixteen counters.
    pub named_barriers: *mut u32,
    /// Zeros at the start of a launch, which all its blocks share. Null if they cannot all be
    /// resident at once.
    pub grid_workspace: *mut u32,
    /// [`Frames::thread_bytes`] for each thread.
    pub locals: *mut u8,
    /// For each access of the kernel's twin, not zero if it is to be watched.
    pub doubtful: *const u8,
    /// For a kernel that runs a whole grid.
    pub block_count: u64,
    /// Not zero if the accesses in the kernel's [`WidePlan`] have been recorded already.
    pub is_planned: u64,
    /// The array of [`crate::matrix::FRAGMENT_REGISTERS`]. Null where no warp can meet.
    pub fragments: *mut u32,
    /// Zeros if the launch has no clusters.
    pub cluster_size: [u32; 3],
    pub next_thread: u32,
    pub device: u32,
    pub row: Row,
}

/// What the `block` of a [`KernelEntry`] really points to. The kernel keeps the runtime's answers
/// here, since it needs the same ones for each row of threads.
#[repr(C)]
pub struct BlockWithMemos {
    pub block: Block,
    /// The bounds of pointers' objects. They are cleared for each launch.
    pub extents: [Memo; MEMOS],
    /// The shared variables that are written all through. They are cleared for each block.
    pub written: [Memo; MEMOS],
}

pub const MEMOS: usize = 24;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Memo {
    /// The address that was asked about.
    pub address: u64,
    pub answer: u128,
}

/// What the program may ask about a kernel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Traits {
    /// The address of its text.
    pub architecture: usize,
    pub warp_size: u32,
    pub static_shared_bytes: u32,
    pub most_threads: u32,
}

/// The size of the GPU that code was compiled for.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Capacity {
    pub multiprocessors: u64,
    pub threads_per_multiprocessor: u64,
    /// Static and dynamic together, once a kernel has asked.
    pub shared_bytes_per_block: u64,
    /// What the system takes from a multiprocessor's shared memory for each block.
    pub reserved_shared_bytes: u64,
}

/// Numbered as `cudaMemoryType` is.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryType {
    Pageable,
    Pinned,
    Device,
    Managed,
}

/// The start of what the handle of a texture's array points to. Its first four fields are a
/// `cudaPitchedPtr`'s.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ArrayHeader {
    pub data: u64,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
    pub texel_bytes: u64,
}

#[repr(u32)]
#[derive(PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Private,
}

/// The asynchronous work that a thread commits to a group, or waits for.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum WorkKind {
    Copies,
    BulkCopies,
    /// Only what bulk copies read.
    BulkReads,
    Products,
}

/// A kernel moves the global side of a bulk copy in pieces of at most this size.
pub const BULK_PIECE_BYTES: usize = 256;

/// The type of what a bulk copy adds to global memory.
#[repr(u32)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Addend {
    #[default]
    None,
    Word,
    LongWord,
    Float,
    Double,
}

/// Why a device thread gives way.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Resumes with the number of threads that gave a true value.
    Barrier,
    /// Waits for the lanes of a mask. This and the next two resume with the mask of the lanes that
    /// took part.
    MaskedExchange,
    /// Waits for the lanes that hardware in lockstep would have here.
    LockstepExchange,
    /// The same, but lanes that are polling are left behind: they may be waiting for this one.
    Converge,
    Poll,
    /// The thread ends here.
    Exit,
    /// With these two the kernel fails. The value is a message.
    Trap,
    Assertion,
    /// A [`Self::MaskedExchange`] that orders its lanes' accesses.
    WarpBarrier,
    /// A [`Self::Converge`] that does.
    WavefrontFence,
    /// The kernel reached something that the CPU device lacks. The value is a message.
    Unsupported,
}

impl Pause {
    /// The detail of a [`Self::Poll`] that waits for a barrier with a count of threads.
    pub const AT_A_COUNTING_BARRIER: u32 = 1;
    /// That of one that waits for something which no other cluster can bring about.
    pub const FOR_ITS_CLUSTER: u32 = 2;

    #[inline]
    pub fn numbered(number: u64) -> Option<Self> {
        use Pause::*;
        Some(match number {
            0 => Barrier,
            1 => MaskedExchange,
            2 => LockstepExchange,
            3 => Converge,
            4 => Poll,
            5 => Exit,
            6 => Trap,
            7 => Assertion,
            8 => WarpBarrier,
            9 => WavefrontFence,
            10 => Unsupported,
            _ => return None,
        })
    }

    pub fn ends_the_thread(self) -> bool {
        self == Self::Exit || self.fails_the_kernel()
    }

    pub fn fails_the_kernel(self) -> bool {
        matches!(self, Self::Trap | Self::Assertion | Self::Unsupported)
    }

    pub fn has_a_mask(self) -> bool {
        matches!(self, Self::MaskedExchange | Self::WarpBarrier)
    }

    pub fn is_in_lockstep(self) -> bool {
        matches!(
            self,
            Self::LockstepExchange | Self::Converge | Self::WavefrontFence
        )
    }
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Completed,
    /// It stopped early, and the program goes on.
    Stopped,
    /// Nothing more can be checked. The program may exit as soon as `end` returns.
    Fatal,
}

/// What a running kernel's blocks have done. The incidents of that part have been reported.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Headway {
    pub ended_blocks: u64,
    /// Those of whole blocks, and the phases of `mbarrier`s. Some are not counted.
    pub barriers: u64,
}

impl Headway {
    pub fn of_blocks(ended_blocks: u64) -> Self {
        Self {
            ended_blocks,
            barriers: 0,
        }
    }
}

/// Is told, on the thread that runs a piece of work, when that work begins and ends.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Observer {
    pub context: usize,
    /// `private` lists the start and end of the ranges that hold the work's stacks, arguments and
    /// shared memory.
    pub begin: unsafe extern "C" fn(context: usize, private: *const [u64; 2], count: usize),
    /// The running work has one more such range.
    pub private_memory_added: extern "C" fn(start: u64, end: u64),
    /// The heap of device code has gained these addresses for good. With a size of zero, it is done
    /// with them.
    pub heap_changed: extern "C" fn(context: usize, start: u64, size: u64),
    /// In a kernel that hands off, this block of so many runs next. The blocks take turns.
    pub block_runs: extern "C" fn(context: usize, block: u64, count: u64),
    /// That block has ended.
    pub block_ended: extern "C" fn(),
    /// A kernel with so many `blocks` has got further by this much. The first call is at its start.
    pub add_headway: extern "C" fn(context: usize, blocks: u64, headway: Headway),
    /// The work is a kernel whose threads can be checked against each other. Returns whether they
    /// are to be.
    pub offer_to_watch: extern "C" fn(context: usize) -> bool,
    /// Asks it to record all that the plan describes. `words` are the block's three sizes, the
    /// grid's, and the plan's inputs. Returns whether it has.
    pub offer_plan:
        unsafe extern "C" fn(plan: &'static WidePlan, words: *const u64, count: usize) -> bool,
    pub incident: unsafe extern "C" fn(context: usize, incident: &Incident),
    /// Only a run for advice has this. A null list says that the launch may pass barriers that are
    /// not known.
    pub barriers_judged:
        Option<unsafe extern "C" fn(verdicts: *const BarrierVerdict, count: usize)>,
    /// The running kernel has printed something.
    pub printed: extern "C" fn(),
    /// The calling thread helps to run the work, from the first of these until the second. Any
    /// number may, once the work has begun and until it ends.
    pub begin_helping: unsafe extern "C" fn(context: usize, private: *const [u64; 2], count: usize),
    pub end_helping: extern "C" fn(),
    /// While this is set, the thread's calls to the C library are the device's, and not the work's.
    pub set_calls_hidden: extern "C" fn(bool),
    /// `why` is empty if the work completed.
    pub end: unsafe extern "C" fn(context: usize, outcome: Outcome, why: *const c_char),
}

/// Device code reaches the tracing layer through functions whose names start with this, and whose
/// first argument is the thread's slot. `builtins/grids.c` declares them.
pub const GRID_HOOK_PREFIX: &str = "__scabbard_grid_";

/// A launch that a kernel makes.
#[repr(C)]
pub struct NestedLaunch {
    /// The kernel's name.
    pub kernel: *const c_char,
    /// At their natural offsets.
    pub arguments: *const u8,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// A copy that a kernel asks for, or with no source, a fill.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct NestedTransfer {
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
    pub value: u8,
}

/// What the CPU device knows of an allocation, or of one mapping of physical memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MemoryFacts {
    pub start: u64,
    pub size: u64,
    pub memory: MemoryType,
    pub device: u32,
    /// If so, `permitted` has a bit for each device that may use it, and peer access does not count.
    pub has_permissions: bool,
    pub permitted: u32,
    /// The same in each process that has the memory. Zero if no other can have it.
    pub identity: u64,
    /// Nothing can have written it yet.
    pub is_fresh: bool,
    /// It is at another address too.
    pub is_mapped_twice: bool,
}

/// What the CPU device exports for the tracing layer.
#[repr(C)]
pub struct Hooks {
    /// Attaches an observer to the next work that this thread enqueues.
    pub observe: extern "C" fn(Observer),
    /// Takes the observer back. False if work has taken it.
    pub withdraw: extern "C" fn() -> bool,
    /// Waits for all work. Kernels that go on polling are stopped.
    pub drain: extern "C" fn(),
    /// A bit for each other device whose memory this one's kernels may use.
    pub peers_of: extern "C" fn(device: u32) -> u32,
    /// Maps zeros at those of these addresses in [`ALLOCATION_AREA`] that have no memory, so that
    /// host code survives a bad access.
    pub fill_vacancy: extern "C" fn(start: u64, end: u64),
    /// Leaves the answer alone, and returns false, if the address is in no allocation.
    pub facts_of: extern "C" fn(address: u64, &mut std::mem::MaybeUninit<MemoryFacts>) -> bool,
    /// As [`MemoryFacts::identity`].
    pub identity_of_event: extern "C" fn(event: u64) -> u64,
    /// Frees at once an allocation that no work is using.
    pub release: extern "C" fn(address: u64),
    /// Whether this kernel's target has programmatic dependent launch.
    pub can_overlap: extern "C" fn(kernel: u64) -> bool,
    /// These two are for the thread that is running a kernel. The work takes the observer, and runs
    /// after that kernel. The first returns an error code.
    pub launch_nested: unsafe extern "C" fn(&NestedLaunch, is_tail: bool) -> u32,
    pub transfer_nested: unsafe extern "C" fn(&NestedTransfer, is_tail: bool),
}

/// How many cores a process's kernels, or the verifier, may use at once.
pub const CORES_VARIABLE: &str = "SCABBARD_CORES";

/// `None` if [`CORES_VARIABLE`] is not set.
pub fn cores_asked_for() -> Result<Option<usize>, String> {
    let Some(text) = std::env::var_os(CORES_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    match text.to_string_lossy().trim().parse() {
        Ok(count @ 1..=4096) => Ok(Some(count)),
        _ => Err(format!(
            "{CORES_VARIABLE} is `{}`, not a number from 1 to 4096",
            text.display()
        )),
    }
}

pub const HOOKS_SYMBOL: &std::ffi::CStr = c"scabbard_cpu_device_hooks";
/// The one function through which the CPU device's math libraries and NCCL are called.
pub const LIBRARY_ENTRY: &std::ffi::CStr = c"scabbard_cpu_library_call";
