//! Finds the arguments that MPI forbids, before the library is given them.
//!
//! Buffers, their counts and their datatypes are checked only where they are used, in `buffers` and
//! `datatypes`, since many matter only at a collective's root. What is not found here, such as a
//! handle that has been freed, is left to the library, and to `failures`.

use std::sync::OnceLock;

use scabbard_api::spmd::{HandleKind, Kind, Role, TypeClass};

use super::call::JobCall;
use super::library::Mpi;
use super::misuse::Complaint;
use super::{datatypes, groups, windows};

type Verdict = Result<(), Complaint>;

/// Reports the first that is invalid, and returns whether there was none.
pub(super) fn are_valid(call: JobCall) -> bool {
    match check(call) {
        Ok(()) => true,
        Err(complaint) => {
            complaint.report(call);
            false
        }
    }
}

fn check(call: JobCall) -> Verdict {
    check_pointers(call)?;
    check_handles(call)?;
    check_ranks(call)?;
    check_tags(call)?;
    check_operator(call)?;
    check_sizes(call)
}

fn check_pointers(call: JobCall) -> Verdict {
    let has_no_requests = call.has(Role::Count) && call.int(Role::Count) == Some(0);
    let is_of_requests = matches!(
        call.description.kind,
        Kind::Complete | Kind::Inspect | Kind::Start
    );
    if is_of_requests && has_no_requests {
        return Ok(());
    }
    let answers = [
        (Role::Request, "request"),
        (Role::Flag, "flag"),
        (Role::Out, "result"),
        (Role::Index, "index"),
    ];
    for (role, noun) in answers {
        if call.get(role) == Some(0) {
            return Err(Complaint::new(
                format!("is given a null pointer for its {noun}"),
                "pass the address of a variable",
            ));
        }
    }
    if call.get(Role::Status) == Some(0) && Mpi::get().abi.ignored_status() != 0 {
        return Err(Complaint::new(
            "is given a null pointer for its status",
            "pass `MPI_STATUS_IGNORE`, or the address of a status",
        ));
    }
    Ok(())
}

fn check_handles(call: JobCall) -> Verdict {
    let mut handles = vec![
        (Role::Comm, HandleKind::Communicator),
        (Role::Window, HandleKind::Window),
        (Role::Op, HandleKind::Operator),
    ];
    if makes_a_type(call) {
        handles.push((Role::Type, HandleKind::Datatype));
    }
    for (role, kind) in handles {
        if call
            .handle(role)
            .is_some_and(|handle| Mpi::get().is_null(handle, kind))
        {
            return Err(datatypes::null_handle(kind));
        }
    }
    Ok(())
}

fn makes_a_type(call: JobCall) -> bool {
    call.has(Role::Out) && (call.has(Role::Type) || call.has(Role::Types))
}

fn check_ranks(call: JobCall) -> Verdict {
    let abi = Mpi::get().abi;
    for (role, noun) in [
        (Role::To, "destination"),
        (Role::From, "source"),
        (Role::Root, "root"),
    ] {
        let Some(rank) = call.int(role) else {
            continue;
        };
        let group = if call.has(Role::Window) {
            windows::known_group_of(call)
        } else {
            groups::of(call)
        };
        let Some(group) = group else {
            continue;
        };
        let is_special = match role {
            Role::Root => {
                group.own.is_none() && (rank == abi.own_root() || rank == abi.no_process())
            }
            Role::From => rank == abi.no_process() || rank == abi.any_source(),
            _ => rank == abi.no_process(),
        };
        if !is_special && group.peer(rank).is_none() {
            return Err(Complaint::new(
                format!(
                    "is given {rank} as its {noun}, where the ranks are 0 to {}",
                    group.peers.len() as i64 - 1
                ),
                "give a rank of this communicator, which may differ from the world's",
            ));
        }
    }
    Ok(())
}

fn check_tags(call: JobCall) -> Verdict {
    static HIGHEST: OnceLock<i64> = OnceLock::new();
    let mpi = Mpi::get();
    for (peer, role) in [(Role::To, Role::Tag), (Role::From, Role::RecvTag)] {
        let Some(tag) = call.int(role).filter(|_| call.has(peer)) else {
            continue;
        };
        let highest = *HIGHEST.get_or_init(|| mpi.highest_tag().unwrap_or(i32::MAX.into()));
        let is_a_wildcard = peer == Role::From && tag == mpi.abi.any_tag();
        if !is_a_wildcard && !(0..=highest).contains(&tag) {
            return Err(Complaint::new(
                format!("is given the tag {tag}, where tags are 0 to {highest}"),
                "keep tags within the attribute `MPI_TAG_UB`, which may be as low as 32767",
            ));
        }
    }
    Ok(())
}

fn check_operator(call: JobCall) -> Verdict {
    let mpi = Mpi::get();
    let Some(operator) = call
        .handle(Role::Op)
        .and_then(|handle| mpi.predefined_operator(handle))
    else {
        return Ok(());
    };
    let name = operator.name;
    if operator.is_only_for_accumulates() && !call.has(Role::Window) {
        return Err(Complaint::new(
            format!("is given `{name}`, which is only for accumulates"),
            "use an operator that reduces",
        ));
    }
    let ty = call
        .handle(Role::TargetType)
        .filter(|ty| !mpi.is_null(*ty, HandleKind::Datatype));
    if let Some(basic) = ty.and_then(datatypes::sole_type)
        && TypeClass::of(basic).is_some_and(|class| !operator.takes(class))
    {
        return Err(Complaint::new(
            format!("is given `{name}`, which is not defined for `{basic}`"),
            "use another operator or type, or make an operator with `MPI_Op_create`",
        ));
    }
    Ok(())
}

fn check_sizes(call: JobCall) -> Verdict {
    if makes_a_type(call) {
        let count = call.signed_count(Role::Count);
        let mut lengths = vec![
            ("count", count),
            ("block length", call.signed_count(Role::Block)),
        ];
        if call.has(Role::Blocks) {
            for index in 0..count.unwrap_or(0).max(0) as u64 {
                lengths.push((
                    "block length",
                    call.item(Role::Blocks, index, call.count_bytes()),
                ));
            }
        }
        for (noun, length) in lengths {
            if let Some(negative @ ..0) = length {
                return Err(datatypes::negative(noun, negative));
            }
        }
    }
    if let Some(negative @ ..0) = call.get(Role::Bytes).map(|bytes| bytes as i64) {
        return Err(datatypes::negative("size", negative));
    }
    if let Some(unit @ ..=0) = call.signed_count(Role::Unit) {
        return Err(Complaint::new(
            format!("is given {unit} as its unit of displacement"),
            "give the size of an element, or 1",
        ));
    }
    Ok(())
}
