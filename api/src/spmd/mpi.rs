use super::Kind::{self, *};
use super::Pattern::*;
use super::{Model, SpmdCall, Timing, find, handles};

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
const UPDATE: Kind = Remote {
    reads: true,
    writes: true,
    is_atomic: true,
};
const FROM_NEIGHBOURS: Kind = Collective(Neighbours { gathers: true });
const AMONG_NEIGHBOURS: Kind = Collective(Neighbours { gathers: false });
const WHOLE: Kind = NewCommunicator { is_whole: true };
const PART: Kind = NewCommunicator { is_whole: false };

/// Each also has a form that starts with `I`, and one that ends with `_init`.
const TRANSFERS: &[(&str, Kind, &str)] = &[
    (
        "send ssend rsend bsend",
        Message,
        "Send Count Type To Tag Comm",
    ),
    ("recv", Message, "Recv Count Type From Tag Comm Status"),
    ("mrecv", Message, "Recv Count Type Matched Status"),
    (
        "sendrecv",
        Message,
        "Send SendCount SendType To Tag Recv RecvCount RecvType From RecvTag Comm Status",
    ),
    (
        "sendrecv_replace",
        Message,
        "Both Count Type To Tag From RecvTag Comm Status",
    ),
    ("barrier", Collective(Barrier), "Comm"),
    ("bcast", Collective(Broadcast), "Both Count Type Root Comm"),
    (
        "gather",
        Collective(Gather),
        "Send SendCount SendType Recv RecvCount RecvType Root Comm",
    ),
    (
        "gatherv",
        Collective(Gather),
        "Send SendCount SendType Recv RecvCounts RecvOffsets RecvType Root Comm",
    ),
    (
        "scatter",
        Collective(Scatter),
        "Send SendCount SendType Recv RecvCount RecvType Root Comm",
    ),
    (
        "scatterv",
        Collective(Scatter),
        "Send SendCounts SendOffsets SendType Recv RecvCount RecvType Root Comm",
    ),
    (
        "allgather",
        Collective(AllGather),
        "Send SendCount SendType Recv RecvCount RecvType Comm",
    ),
    (
        "allgatherv",
        Collective(AllGather),
        "Send SendCount SendType Recv RecvCounts RecvOffsets RecvType Comm",
    ),
    (
        "alltoall",
        Collective(AllToAll),
        "Send SendCount SendType Recv RecvCount RecvType Comm",
    ),
    (
        "alltoallv",
        Collective(AllToAll),
        "Send SendCounts SendOffsets SendType Recv RecvCounts RecvOffsets RecvType Comm",
    ),
    (
        "alltoallw",
        Collective(AllToAll),
        "Send SendCounts SendOffsets SendTypes Recv RecvCounts RecvOffsets RecvTypes Comm",
    ),
    (
        "reduce",
        Collective(Reduce),
        "Send Recv Count Type Op Root Comm",
    ),
    (
        "allreduce",
        Collective(AllReduce),
        "Send Recv Count Type Op Comm",
    ),
    (
        "reduce_scatter",
        Collective(ReduceScatter),
        "Send Recv SendCounts Type Op Comm",
    ),
    (
        "reduce_scatter_block",
        Collective(ReduceScatter),
        "Send Recv Count Type Op Comm",
    ),
    (
        "scan exscan",
        Collective(Scan),
        "Send Recv Count Type Op Comm",
    ),
    (
        "neighbor_allgather",
        FROM_NEIGHBOURS,
        "Send SendCount SendType Recv RecvCount RecvType Comm",
    ),
    (
        "neighbor_allgatherv",
        FROM_NEIGHBOURS,
        "Send SendCount SendType Recv RecvCounts RecvOffsets RecvType Comm",
    ),
    (
        "neighbor_alltoall",
        AMONG_NEIGHBOURS,
        "Send SendCount SendType Recv RecvCount RecvType Comm",
    ),
    (
        "neighbor_alltoallv",
        AMONG_NEIGHBOURS,
        "Send SendCounts SendOffsets SendType Recv RecvCounts RecvOffsets RecvType Comm",
    ),
    (
        "neighbor_alltoallw",
        AMONG_NEIGHBOURS,
        "Send SendCounts SendOffsets SendTypes Recv RecvCounts RecvOffsets RecvTypes Comm",
    ),
];

/// After `file_`. Each also has a form that starts with `i`, and one that ends with `_begin`, if
/// MPI has that.
const FILE_TRANSFERS: &[(&str, Kind, &str)] = &[
    (
        "read read_all read_shared read_ordered",
        Buffers,
        "File Recv Count Type Status",
    ),
    (
        "read_at read_at_all",
        Buffers,
        "File _ Recv Count Type Status",
    ),
    (
        "write write_all write_shared write_ordered",
        Buffers,
        "File Send Count Type Status",
    ),
    (
        "write_at write_at_all",
        Buffers,
        "File _ Send Count Type Status",
    ),
];

/// They are not interposed: an MPI may lack them, or they matter only in the program's own code.
const EXTRAS: &[(&str, Kind, &str)] = &[
    (
        "request_get_status_any",
        Inspect,
        "Count Request Index Flag Status",
    ),
    (
        "request_get_status_all",
        Inspect,
        "Count Request Flag Status",
    ),
    (
        "request_get_status_some",
        Inspect,
        "Count Request Done Indices Status",
    ),
    ("comm_idup_with_info", WHOLE, "Comm _ Out Request"),
    ("pack", Buffers, "Send Count Type Packed _ Position"),
    ("unpack", Buffers, "Packed _ Position Recv Count Type"),
    (
        "pack_external",
        Buffers,
        "_ Send Count Type Packed _ Position",
    ),
    (
        "unpack_external",
        Buffers,
        "_ Packed _ Position Recv Count Type",
    ),
    ("reduce_local", Buffers, "Send Recv Count Type Op"),
    (
        "psend_init",
        Partitioned,
        "Send Partitions Count Type To Tag Comm _ Request",
    ),
    (
        "precv_init",
        Partitioned,
        "Recv Partitions Count Type From Tag Comm _ Request",
    ),
    ("pready", Partition, "First RequestValue"),
    ("pready_range", Partition, "First Last RequestValue"),
    ("pready_list", Partition, "Count Indices RequestValue"),
    ("parrived", Partition, "RequestValue First Flag"),
    ("session_init", Init, "_ _ Session"),
    ("comm_create_from_group", PART, "_ _ _ _ Out"),
    ("intercomm_create_from_groups", PART, "_ _ _ _ _ _ _ Out"),
    ("comm_accept comm_connect", PART, "_ _ _ Comm Out"),
    ("comm_join", PART, "_ Out"),
    ("comm_spawn", PART, "_ _ _ _ _ Comm Out"),
    ("comm_spawn_multiple", PART, "_ _ _ _ _ _ Comm Out"),
    ("file_open", OnFile, "Comm _ _ _ Out"),
    ("file_close", OnFile, "Out"),
    (
        "file_set_view file_set_size file_preallocate file_set_info file_set_atomicity file_sync \
         file_seek_shared",
        OnFile,
        "File",
    ),
    // A file has only one split operation at a time, so its handle serves as the request.
    (
        "file_read_all_end file_read_at_all_end file_read_ordered_end file_write_all_end \
         file_write_at_all_end file_write_ordered_end",
        Complete,
        "File _ Status",
    ),
];

/// Each also has a form that starts with `R`, and gives a request.
const ONE_SIDED: &[(&str, Kind, &str)] = &[
    (
        "put",
        PUT,
        "Send SendCount SendType To Offset TargetCount TargetType Window",
    ),
    (
        "get",
        GET,
        "Recv RecvCount RecvType To Offset TargetCount TargetType Window",
    ),
    (
        "accumulate",
        Remote {
            reads: false,
            writes: true,
            is_atomic: true,
        },
        "Send SendCount SendType To Offset TargetCount TargetType Op Window",
    ),
    (
        "get_accumulate",
        UPDATE,
        "Send SendCount SendType Recv RecvCount RecvType To Offset TargetCount TargetType Op \
         Window",
    ),
    ("fetch_and_op", UPDATE, "Send Recv Type To Offset Op Window"),
    (
        "compare_and_swap",
        UPDATE,
        "Send Compare Recv Type To Offset Window",
    ),
];

const OTHERS: &[(&str, Kind, &str)] = &[
    ("init", Init, ""),
    ("init_thread", Init, "_ _ Level Out"),
    ("finalize", Finalize, ""),
    ("abort", Abort, ""),
    ("comm_rank", Rank, "Comm Out"),
    ("comm_size", Size, "Comm Out"),
    ("probe", Probe { takes: false }, "From Tag Comm Status"),
    (
        "iprobe",
        Probe { takes: false },
        "From Tag Comm Flag Status",
    ),
    (
        "mprobe",
        Probe { takes: true },
        "From Tag Comm Matched Status",
    ),
    (
        "improbe",
        Probe { takes: true },
        "From Tag Comm Flag Matched Status",
    ),
    ("wait", Complete, "Request Status"),
    ("test", Complete, "Request Flag Status"),
    ("waitall", Complete, "Count Request Status"),
    ("testall", Complete, "Count Request Flag Status"),
    ("waitany", Complete, "Count Request Index Status"),
    ("testany", Complete, "Count Request Index Flag Status"),
    (
        "waitsome testsome",
        Complete,
        "Count Request Done Indices Status",
    ),
    ("request_get_status", Inspect, "RequestValue Flag Status"),
    ("start", Start, "Request"),
    ("startall", Start, "Count Request"),
    ("request_free", FreeRequest, "Request"),
    ("cancel", Cancel, "Request"),
    ("comm_dup", WHOLE, "Comm Out"),
    ("comm_idup", WHOLE, "Comm Out Request"),
    ("comm_dup_with_info", WHOLE, "Comm _ Out"),
    ("cart_create graph_create", WHOLE, "Comm _ _ _ _ Out"),
    ("dist_graph_create", WHOLE, "Comm _ _ _ _ _ _ _ Out"),
    (
        "dist_graph_create_adjacent",
        WHOLE,
        "Comm _ _ _ _ _ _ _ _ Out",
    ),
    ("comm_split", PART, "Comm Colour Key Out"),
    ("comm_split_type", PART, "Comm _ _ _ Out"),
    ("comm_create", PART, "Comm Group Out"),
    ("cart_sub intercomm_merge", PART, "Comm _ Out"),
    ("intercomm_create", PART, "Comm _ _ _ _ Out"),
    ("comm_create_group", PART, "_ _ _ Out"),
    ("comm_free comm_disconnect", FreeCommunicator, "Out"),
    ("comm_group", GroupOf, "Comm Out"),
    ("win_detach", Local { varies: false }, "Window Base"),
    (
        "group_incl",
        Subgroup { includes: true },
        "Group Count Indices Out",
    ),
    (
        "group_excl",
        Subgroup { includes: false },
        "Group Count Indices Out",
    ),
    ("type_contiguous", NewType, "Count Type Out"),
    ("type_vector", NewType, "Count Block Stride Type Out"),
    ("type_free", FreeType, "Out"),
    ("alloc_mem", Allocate, "Bytes _ BaseOut"),
    ("win_create", NewWindow, "Base Bytes Unit _ Comm Out"),
    (
        "win_allocate win_allocate_shared",
        NewWindow,
        "Bytes Unit _ Comm BaseOut Out",
    ),
    ("win_create_dynamic", NewWindow, "_ Comm Out"),
    ("win_attach", Attach, "Window Base Bytes"),
    ("win_free", FreeWindow, "Out"),
    ("win_fence", Fence, "Assertion Window"),
    ("win_flush", Flush { is_local: false }, "To Window"),
    ("win_flush_all", Flush { is_local: false }, "Window"),
    ("win_flush_local", Flush { is_local: true }, "To Window"),
    ("win_flush_local_all", Flush { is_local: true }, "Window"),
    ("win_lock", Lock, "Exclusivity To Assertion Window"),
    ("win_lock_all", Lock, "Assertion Window"),
    ("win_unlock", Unlock, "To Window"),
    ("win_unlock_all", Unlock, "Window"),
    ("win_post", Post, "Group _ Window"),
    ("win_start", BeginAccess, "Group _ Window"),
    ("win_complete", EndAccess, "Window"),
    ("win_wait", EndExposure, "Window"),
    ("win_test", EndExposure, "Window Flag"),
];

/// The local calls whose arguments can be checked, or that make or free a handle.
const LOCAL_WITH_ROLES: &[(&str, &str)] = &[
    ("type_create_hvector type_hvector", "Count Block _ Type Out"),
    (
        "type_indexed type_create_hindexed type_hindexed",
        "Count Blocks _ Type Out",
    ),
    (
        "type_create_indexed_block type_create_hindexed_block",
        "Count Block _ Type Out",
    ),
    ("type_create_struct type_struct", "Count Blocks _ Types Out"),
    ("type_create_subarray", "_ _ _ _ _ Type Out"),
    ("type_create_darray", "_ _ _ _ _ _ _ _ Type Out"),
    ("type_create_resized", "Type _ _ Out"),
    ("type_dup", "Type Out"),
    ("group_union group_intersection group_difference", "_ _ Out"),
    ("group_range_incl group_range_excl", "_ _ _ Out"),
    ("group_from_session_pset op_create", "_ _ Out"),
    (
        "comm_remote_group win_get_group file_get_group info_dup",
        "_ Out",
    ),
    ("group_free op_free info_create info_free", "Out"),
    (
        "info_set info_delete info_get info_get_string info_get_valuelen info_get_nkeys \
         info_get_nthkey",
        "Info",
    ),
    ("session_finalize", "Session"),
];

/// These two lists are of the starts of names.
const VARYING: &str = "wtime cart_shift cart_get group_rank get_count get_elements \
    get_processor_name test_cancelled dist_graph_neighbors graph_neighbors win_shared_query \
    file_get_ session_get_ t_ lookup_name open_port";
const LOCAL: &str = "type_ op_ info_ group_ errhandler_ error_ add_error attr_ keyval_ cart dims_ \
    get_ wtick pack unpack status_ initialized finalized is_thread query_ comm_get comm_set \
    comm_compare comm_test comm_remote comm_create_ comm_free_keyval comm_delete comm_call \
    comm_c2f comm_f2c win_get win_set win_create_ win_free_keyval win_delete win_call win_sync \
    buffer_ free_mem aint_ address topo_ pcontrol graph session_ grequest_ close_port \
    publish_name unpublish_name register_datarep file_c2f file_f2c file_call_errhandler \
    file_create_errhandler file_set_errhandler file_delete file_seek win_c2f win_f2c request_c2f \
    request_f2c message_c2f message_f2c gpu_query_support";

pub(super) fn describe(name: &str) -> Option<SpmdCall> {
    let name = ["MPI_", "PMPI_", "MPIX_"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))?
        .to_lowercase();
    let (name, is_large) = name
        .strip_suffix("_c")
        .map_or((&*name, false), |name| (name, true));
    let mut call = find_form(name)?;
    // Partitions' lengths always have 64 bits.
    call.is_large = is_large || call.kind == Partitioned;
    call.is_collective_transfer =
        call.kind == Buffers && (name.contains("_all") || name.contains("_ordered"));
    call.handle_change = handles::change_by(name, call);
    Some(call)
}

/// `name` is in lower case, and has neither a prefix nor the mark of large counts.
fn find_form(name: &str) -> Option<SpmdCall> {
    let form = |rows, name: Option<&str>, timing, rest: &str| {
        let (kind, roles) = find(rows, name?)?;
        // A persistent collective takes an info, and only a blocking call has a status.
        let info = if timing == Timing::Persistent && kind != Message {
            "_"
        } else {
            ""
        };
        let roles = if rest.is_empty() {
            roles
        } else {
            roles.trim_end_matches("Status")
        };
        let call = SpmdCall::new(Model::Mpi, kind, timing, &format!("{roles} {info} {rest}"));
        Some(SpmdCall {
            is_synchronous: name == Some("ssend"),
            is_buffered: name == Some("bsend"),
            ..call
        })
    };
    let on_a_file = name.strip_prefix("file_").unwrap_or_default();
    let local = |prefixes: &str, varies| {
        prefixes
            .split_whitespace()
            .any(|prefix| name.starts_with(prefix))
            .then(|| SpmdCall::new(Model::Mpi, Local { varies }, Timing::Blocking, ""))
    };
    form(TRANSFERS, Some(name), Timing::Blocking, "")
        .or_else(|| {
            form(
                TRANSFERS,
                name.strip_prefix('i'),
                Timing::Request,
                "Request",
            )
        })
        .or_else(|| {
            form(
                TRANSFERS,
                name.strip_suffix("_init"),
                Timing::Persistent,
                "Request",
            )
        })
        .or_else(|| form(ONE_SIDED, Some(name), Timing::Implicit, ""))
        .or_else(|| {
            form(
                ONE_SIDED,
                name.strip_prefix('r'),
                Timing::Request,
                "Request",
            )
        })
        .or_else(|| form(OTHERS, Some(name), Timing::Blocking, ""))
        .or_else(|| form(EXTRAS, Some(name), Timing::Blocking, ""))
        .or_else(|| form(FILE_TRANSFERS, Some(on_a_file), Timing::Blocking, ""))
        .or_else(|| {
            form(
                FILE_TRANSFERS,
                on_a_file.strip_prefix('i'),
                Timing::Request,
                "Request",
            )
        })
        .or_else(|| {
            form(
                FILE_TRANSFERS,
                on_a_file.strip_suffix("_begin"),
                Timing::Request,
                "_",
            )
        })
        .or_else(|| local_with_roles(name))
        .or_else(|| local(VARYING, true))
        .or_else(|| local(LOCAL, false))
}

fn local_with_roles(name: &str) -> Option<SpmdCall> {
    let (_, roles) = LOCAL_WITH_ROLES
        .iter()
        .find(|(names, _)| names.split(' ').any(|listed| listed == name))?;
    let kind = Local { varies: false };
    Some(SpmdCall::new(Model::Mpi, kind, Timing::Blocking, roles))
}

pub(crate) fn interposed() -> impl Iterator<Item = String> {
    calls_to_interpose().map(|name| format!("MPI_{}{}", name[..1].to_uppercase(), &name[1..]))
}

/// The calls that every MPI 3 has, and that hold buffers or give order. The rest keep a program
/// linked with its MPI.
fn calls_to_interpose() -> impl Iterator<Item = String> {
    let forms = |rows: &'static [(&str, Kind, &str)], before, after| {
        let is_wanted = |kind| {
            !matches!(
                kind,
                Init | Abort | Rank | Size | GroupOf | Subgroup { .. } | NewType | Allocate
            )
        };
        rows.iter()
            .filter(move |(_, kind, _)| is_wanted(*kind))
            .flat_map(|(names, ..)| names.split(' '))
            .map(move |name| format!("{before}{name}{after}"))
    };
    let is_too_new = |name: &String| {
        name.starts_with("isendrecv") || name.starts_with("rfetch") || name.starts_with("rcompare")
    };
    let all = [
        (TRANSFERS, "", ""),
        (TRANSFERS, "i", ""),
        (&TRANSFERS[..2], "", "_init"),
        (ONE_SIDED, "", ""),
        (ONE_SIDED, "r", ""),
        (OTHERS, "", ""),
    ];
    all.into_iter()
        .flat_map(move |(rows, before, after)| forms(rows, before, after))
        .filter(move |name| !is_too_new(name))
}
