//! The questions that the runtime asks of the program's own MPI, SHMEM or NCCL, whichever that is.
//!
//! The runtime links none of them, and is built without their headers. It finds their functions by
//! name, and tells from the loaded library what its handles and constants look like.

mod mpi;
mod mpi_errors;
mod mpi_types;

use std::ffi::CString;
use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::Model;
use scabbard_recorder::lock;

pub(super) use self::mpi::Mpi;
pub(super) use self::mpi_errors::Guarded;
pub(super) use self::mpi_types::TypeContents;
use crate::ffi::symbols::find_in_any_library;
use crate::ffi::{call_with, loaded};

/// Zero if nothing defines it. A variable that the program has copied into itself is found there
/// first.
fn symbol(name: &'static str) -> u64 {
    static FOUND: LazyLock<Mutex<FxHashMap<&str, u64>>> = LazyLock::new(Mutex::default);
    let mut found = lock(&FOUND);
    if let Some(address) = found.get(name) {
        return *address;
    }
    let address = find_in_any_library(&CString::new(name).expect("it is plain")) as u64;
    found.insert(name, address);
    address
}

/// Private, so that each use is in this folder, beside the signature that it relies on.
fn call(name: &'static str, words: &[u64]) -> Option<i32> {
    let function = symbol(name);
    if function == 0 {
        return None;
    }
    // SAFETY: the callers pass the function's own arguments: handles that the program has given to
    // the library or that it has returned, and room for its answers.
    Some(unsafe { call_with(function, words) })
}

/// For a function that leaves `N` answers through its last arguments. `None` if it fails.
fn ask<const N: usize>(name: &'static str, words: &[u64]) -> Option<[u64; N]> {
    let mut answers = [0u64; N];
    let mut words = words.to_vec();
    for answer in &mut answers {
        words.push(std::ptr::from_mut(answer) as u64);
    }
    if call(name, &words)? == 0 {
        Some(answers)
    } else {
        None
    }
}

/// For a function that takes the address of a handle.
fn call_on_handle(name: &'static str, mut handle: u64) {
    call(name, &[&raw mut handle as u64]);
}

fn room<Item>(items: &mut [Item]) -> u64 {
    items.as_mut_ptr() as u64
}

/// The handle that one of OpenSHMEM's variables holds.
fn held_in(names: &[&'static str]) -> Option<u64> {
    for name in names {
        // SAFETY: each of these is a pointer.
        if let Some(handle) = unsafe { (symbol(name) as *const u64).as_ref() } {
            return Some(*handle);
        }
    }
    None
}

pub(super) fn default_context() -> Option<u64> {
    held_in(&["oshmem_ctx_default", "SHMEM_CTX_DEFAULT"])
}

#[derive(Clone, Copy)]
pub(super) struct Membership {
    pub(super) rank: u32,
    pub(super) size: u32,
}

/// `None` if the library has not been started.
pub(super) fn world_membership(model: Model) -> Option<Membership> {
    let (rank, size) = match model {
        Model::Mpi => {
            let everyone = Mpi::get().world_group()?;
            let [rank] = ask("PMPI_Group_rank", &[everyone])?;
            let [size] = ask("PMPI_Group_size", &[everyone])?;
            (rank as i32, size as i32)
        }
        Model::Shmem => (call("shmem_my_pe", &[])?, call("shmem_n_pes", &[])?),
        Model::Nvshmem => (call("nvshmem_my_pe", &[])?, call("nvshmem_n_pes", &[])?),
        Model::Nccl => return None,
    };
    if !(0..size).contains(&rank) {
        return None;
    }
    Some(Membership {
        rank: rank as u32,
        size: size as u32,
    })
}

pub(super) fn nccl_membership(communicator: u64) -> Option<Membership> {
    if communicator == 0 {
        return None;
    }
    let [rank] = ask("ncclCommUserRank", &[communicator])?;
    let [size] = ask("ncclCommCount", &[communicator])?;
    Some(Membership {
        rank: rank as u32,
        size: size as u32,
    })
}

pub(super) fn nccl_device(communicator: u64) -> Option<u32> {
    let [device] = ask("ncclCommCuDevice", &[communicator])?;
    Some(device as u32)
}

/// As ranks of the world.
pub(super) fn team_members(model: Model, team: u64) -> Option<Vec<u32>> {
    let (count, translate, world) = match model {
        Model::Nvshmem => ("nvshmem_team_n_pes", "nvshmem_team_translate_pe", 0),
        _ => {
            let world = held_in(&["SHMEM_TEAM_WORLD", "oshmem_team_world"])?;
            ("shmem_team_n_pes", "shmem_team_translate_pe", world)
        }
    };
    let size = u64::try_from(call(count, &[team])?).ok()?;
    let mut members = Vec::new();
    for index in 0..size {
        let rank = call(translate, &[team, index, world])?;
        members.push(u32::try_from(rank).ok()?);
    }
    Some(members)
}

/// The program's own variables, which OpenSHMEM makes symmetric.
pub(super) fn variables() -> Range<u64> {
    // The program is the first that the loader lists.
    let first = loaded::find(|program| Some(program.span_of(libc::PF_W)));
    first.unwrap_or(0..0)
}
