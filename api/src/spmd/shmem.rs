//! OpenSHMEM and NVSHMEM, whose thousands of names are made of a few parts.

use super::Kind::{self, *};
use super::Pattern::*;
use super::{Model, SpmdCall, Timing, find};
use crate::Arg;

const TYPES: &[(&str, u64)] = &[
    ("char schar uchar int8 uint8 mem 8", 1),
    ("short ushort int16 uint16 half bfloat16 16", 2),
    ("int uint float int32 uint32 32", 4),
    (
        "long ulong longlong ulonglong double int64 uint64 size ptrdiff complexf 64",
        8,
    ),
    ("longdouble complexd 128", 16),
];

/// What `nvshmem_init`, which is inline, calls.
pub(super) const NVSHMEM_START: &str = "nvshmemi_init_thread";

const PUT: Kind = Remote {
    reads: false,
    writes: true,
    is_atomic: false,
};
const GET: Kind = Remote {
    reads: true,
    writes: false,
    is_atomic: false,
};
const SET: Kind = Remote {
    reads: false,
    writes: true,
    is_atomic: true,
};
const UPDATE: Kind = Remote {
    reads: true,
    writes: true,
    is_atomic: true,
};

const TYPED: &[(&str, Kind, &str)] = &[
    ("put", PUT, "Remote Send Count To"),
    ("p", PUT, "Remote _ To"),
    ("iput", PUT, "Remote Send Stride SendStride Count To"),
    ("put_signal", PUT, "Remote Send Count Signal _ _ To"),
    ("get", GET, "Recv Remote Count To"),
    ("g", GET, "Remote To"),
    ("iget", GET, "Recv Remote RecvStride Stride Count To"),
    (
        "atomic_fetch fetch",
        Remote {
            reads: true,
            writes: false,
            is_atomic: true,
        },
        "Remote To",
    ),
    (
        "atomic_set atomic_add atomic_and atomic_or atomic_xor set add",
        SET,
        "Remote _ To",
    ),
    ("atomic_inc inc", SET, "Remote To"),
    (
        "atomic_swap atomic_fetch_add atomic_fetch_and atomic_fetch_or atomic_fetch_xor swap fadd",
        UPDATE,
        "Remote _ To",
    ),
    ("atomic_fetch_inc finc", UPDATE, "Remote To"),
    ("atomic_compare_swap cswap", UPDATE, "Remote _ _ To"),
    ("wait wait_until test", Watch, "Remote"),
    (
        "wait_until_all wait_until_any wait_until_some test_all test_any test_some",
        Watch,
        "Remote Count",
    ),
    (
        "broadcast",
        Collective(Broadcast),
        "Comm Recv Send Count Root",
    ),
    ("fcollect", Collective(AllGather), "Comm Recv Send Count"),
    ("collect alltoalls", Collective(Other), "Comm"),
    ("alltoall", Collective(AllToAll), "Comm Recv Send Count"),
    (
        "and_reduce or_reduce xor_reduce max_reduce min_reduce sum_reduce prod_reduce",
        Collective(AllReduce),
        "Comm Recv Send Count",
    ),
    (
        "and_to_all or_to_all xor_to_all max_to_all min_to_all sum_to_all prod_to_all",
        Collective(AllReduce),
        "Recv Send Count First LogStride Members",
    ),
];

/// Named for a number of bits, these take an active set in the place of a team.
const BEFORE_TEAMS: &[(&str, Kind, &str)] = &[
    (
        "broadcast",
        Collective(Broadcast),
        "Recv Send Count Root First LogStride Members",
    ),
    (
        "fcollect",
        Collective(AllGather),
        "Recv Send Count First LogStride Members",
    ),
    (
        "alltoall",
        Collective(AllToAll),
        "Recv Send Count First LogStride Members",
    ),
    (
        "collect",
        Collective(Other),
        "_ _ _ First LogStride Members",
    ),
];

const UNTYPED: &[(&str, Kind, &str)] = &[
    ("init init_attr hostlib_init_attr", Init, ""),
    ("init_thread", Init, "Level Out"),
    ("finalize hostlib_finalize", Finalize, ""),
    ("global_exit", Abort, ""),
    ("my_pe", Rank, ""),
    ("n_pes", Size, ""),
    ("team_my_pe", Rank, "Comm"),
    ("team_n_pes", Size, "Comm"),
    (
        "team_split_strided",
        NewCommunicator { is_whole: false },
        "Comm First Stride Members _ _ Out",
    ),
    ("malloc malloc_with_hints", AllocateSymmetric, "Bytes"),
    ("calloc", AllocateSymmetric, "Count Bytes"),
    ("align", AllocateSymmetric, "_ Bytes"),
    ("realloc", AllocateSymmetric, "Base Bytes"),
    ("barrier_all", Fence, ""),
    ("free", Fence, "Base"),
    ("sync_all", Collective(Barrier), ""),
    ("team_sync", Collective(Barrier), "Comm"),
    ("quiet destroy", Flush { is_local: false }, ""),
    ("flush", Flush { is_local: true }, ""),
    ("fence", Order, ""),
    ("set_lock test_lock", Lock, "Remote"),
    ("clear_lock", Unlock, "Remote"),
    ("signal_wait_until signal_fetch", Watch, "Remote"),
    ("signal_op", SET, "Remote _ _ To"),
    ("create", Local { varies: false }, "_ Out"),
    (
        "collective_launch_query_gridsize team_destroy team_translate_pe pe_accessible addr_accessible info_get_name \
         info_get_version query_thread init_status pcontrol",
        Local { varies: false },
        "",
    ),
];

/// NVSHMEM's calls that launch one of the program's kernels.
#[derive(Clone, Copy)]
pub enum KernelLauncher {
    Plain,
    WithAttributes,
}

pub struct LauncherArguments {
    pub kernel: Arg,
    pub arguments: Arg,
    pub stream: Arg,
    /// If that argument points to a struct, the stream's place in it.
    pub stream_offset: Option<i64>,
}

impl KernelLauncher {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "nvshmemx_collective_launch" => Some(Self::Plain),
            "nvshmemx_collective_launch_attr" => Some(Self::WithAttributes),
            _ => None,
        }
    }

    /// `count` is the call's number of arguments, which depends on how the target passes a `dim3`.
    pub fn positions(self, count: usize) -> LauncherArguments {
        match self {
            Self::Plain => LauncherArguments {
                kernel: Arg(0),
                arguments: Arg(count.saturating_sub(3)),
                stream: Arg(count.saturating_sub(1)),
                stream_offset: None,
            },
            // In a `cudaLaunchConfig_t`, two `dim3` and a size come first.
            Self::WithAttributes => LauncherArguments {
                kernel: Arg(1),
                arguments: Arg(2),
                stream: Arg(0),
                stream_offset: Some(32),
            },
        }
    }
}

pub(super) fn describe(name: &str) -> Option<SpmdCall> {
    if name == NVSHMEM_START {
        return Some(SpmdCall::new(Model::Nvshmem, Init, Timing::Blocking, ""));
    }
    let (family, name) = name.split_once('_')?;
    let model = match family {
        "shmem" | "shmemx" => Model::Shmem,
        "nvshmem" | "nvshmemx" => Model::Nvshmem,
        _ => return None,
    };
    let name = name.trim_end_matches("_block").trim_end_matches("_warp");
    let is_on_a_stream = name.contains("_on_stream");
    let name = name.replacen("_on_stream", "", 1);
    let is_implicit = name.contains("_nbi");
    let name = name.replacen("_nbi", "", 1);
    let has_context = name.starts_with("ctx_") && name != "ctx_create";
    let name = name.strip_prefix("ctx_").unwrap_or(&name);
    let set = if model == Model::Shmem {
        "First LogStride Members"
    } else {
        "Comm"
    };
    let untyped = match name {
        "barrier" => Some((Fence, set)),
        "sync" => Some((Collective(Barrier), set)),
        _ => find(UNTYPED, name),
    };
    let typed = find_typed(name);
    let (kind, roles) = untyped.or(typed.map(|(row, _)| row))?;
    let fetched = if is_implicit
        && matches!(
            kind,
            Remote {
                is_atomic: true,
                ..
            }
        ) {
        "Recv"
    } else {
        ""
    };
    let roles = format!(
        "{} {fetched} {roles} {}",
        if has_context { "Context" } else { "" },
        if is_on_a_stream { "Stream" } else { "" }
    );
    let timing = if is_on_a_stream {
        Timing::Stream
    } else if is_implicit {
        Timing::Implicit
    } else {
        Timing::Blocking
    };
    let element = typed
        .map(|(_, element)| element)
        .or(name.starts_with("signal_").then_some(("uint64", 8)));
    Some(SpmdCall {
        element,
        ..SpmdCall::new(model, kind, timing, &roles)
    })
}

/// A call's kind, and the roles of its arguments.
type KindAndRoles = (Kind, &'static str);

/// The row of a call whose name has a type in it, with that type and its size.
fn find_typed(name: &str) -> Option<(KindAndRoles, (&'static str, u64))> {
    for (words, size) in TYPES {
        for word in words.split(' ') {
            if let Some(row) = find_with_type(name, word) {
                return Some((row, (word, *size)));
            }
        }
    }
    None
}

/// A C type comes first, as in `int_put`. A size comes anywhere, as in `put32` or `putmem`.
fn find_with_type(name: &str, word: &str) -> Option<KindAndRoles> {
    let is_bits = word.starts_with(|character: char| character.is_ascii_digit());
    if !is_bits && word != "mem" {
        return find(TYPED, name.strip_prefix(word)?.strip_prefix('_')?);
    }
    if !name.contains(word) {
        return None;
    }
    let operation = name.replacen(word, "", 1);
    if is_bits && let Some(row) = find(BEFORE_TEAMS, &operation) {
        return Some(row);
    }
    find(TYPED, &operation)
}
