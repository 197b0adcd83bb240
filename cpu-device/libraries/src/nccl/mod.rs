//! NCCL and RCCL, between the devices of one process and between the processes of one machine.
//!
//! An operation is a host function on its stream, which sends each other rank what that needs, and
//! then waits for what it needs itself. A send never waits for its receive, so a program that
//! would hang on a GPU only because two ranks both send first runs to its end here.
//!
//! Each module uses only those after it: `groups`, which enqueues work; `operations`, which does
//! it; `communicators`; `reductions`; `mail`, which carries the data.

mod communicators;
mod groups;
mod mail;
mod operations;
mod reductions;

use std::ffi::CStr;

use scabbard_api::spmd::{self, Kind, Role};

use self::communicators::Communicator;
use self::mail::UniqueId;
use self::operations::Operation;
use crate::device::{self, DeviceError};
use crate::memory;

/// What `ncclGetVersion` says: 2.28.0, the first with all the collectives that are here.
const VERSION: i32 = 22_800;

/// The values of `ncclResult_t`.
#[derive(Clone, Copy)]
enum Error {
    Device = 1,
    InvalidArgument = 4,
    InvalidUsage = 5,
}

type Result<Value = ()> = std::result::Result<Value, Error>;

impl From<DeviceError> for Error {
    fn from(_: DeviceError) -> Self {
        Self::Device
    }
}

fn require(condition: bool) -> Result {
    if condition {
        Ok(())
    } else {
        Err(Error::InvalidArgument)
    }
}

fn give<Value>(out: u64, value: Value) -> Result {
    require(out != 0)?;
    memory::write(out, value);
    Ok(())
}

fn text_of(status: u32) -> &'static CStr {
    match status {
        0 => c"no error",
        1 => c"the device refused the work",
        4 => c"invalid argument",
        5 => c"invalid usage",
        _ => c"unknown result code",
    }
}

/// Returns what the function does.
pub(crate) fn call(name: &'static str, words: &[u64]) -> u64 {
    match name {
        "ncclGetErrorString" => text_of(words[0] as u32).as_ptr() as u64,
        "ncclGetLastError" => c"".as_ptr() as u64,
        _ => act(name, words).map_or_else(|error| error as u64, |()| 0),
    }
}

fn act(name: &'static str, words: &[u64]) -> Result {
    let communicator = || communicators::find(words[0]);
    match name.trim_start_matches("nccl") {
        "GetVersion" => give(words[0], VERSION),
        "GetUniqueId" => give(words[0], UniqueId::new()),
        "CommInitRank" | "CommInitRankConfig" => {
            let (id, rank) = id_and_rank(words);
            let [size, rank] = [words[1], rank].map(|word| word as i32);
            groups::join(
                Communicator::new(id, size, rank, device::current())?,
                words[0],
            )
        }
        "CommInitAll" => initialise_all(words[0], words[1] as i32, words[2]),
        "CommSplit" => {
            require(words[3] != 0)?;
            groups::split(
                communicator()?,
                [words[1] as i32, words[2] as i32],
                words[3],
            )
        }
        "CommCount" => give(words[1], communicator()?.size as i32),
        "CommUserRank" => give(words[1], communicator()?.rank as i32),
        "CommCuDevice" => give(words[1], communicator()?.device),
        "CommGetAsyncError" => communicator().and(give(words[1], 0i32)),
        "CommRegister" => communicator().and(give(words[3], words[1])),
        "CommDeregister" => communicator().map(drop),
        "CommFinalize" => communicator().map(|it| it.wait_until_idle()),
        "CommDestroy" | "CommAbort" if words[0] == 0 => Ok(()),
        "CommDestroy" => communicators::destroy(words[0], false),
        "CommAbort" => communicators::destroy(words[0], true),
        "MemAlloc" => Ok(device::allocate(words[0], words[1])?),
        "MemFree" => Ok(device::free(words[0])?),
        "GroupStart" => {
            groups::start();
            Ok(())
        }
        "GroupEnd" => groups::end(),
        _ => match spmd::describe(name) {
            Some(row) if matches!(row.kind, Kind::Collective(_) | Kind::Message) => {
                let word = |role: Role| row.position(role).map(|place| words[place]);
                groups::add(Operation::new(name, row.kind, word)?)
            }
            _ => device::refuse(&format!("`{name}`")),
        },
    }
}

/// The id is passed by value. On x86-64 that puts it on the stack, after the six words that
/// registers hold. Elsewhere its word is a pointer to a copy.
fn id_and_rank(words: &[u64]) -> (UniqueId, u64) {
    if cfg!(target_arch = "x86_64") {
        (memory::read(words[6..].as_ptr() as u64), words[2])
    } else {
        (memory::read(words[2]), words[3])
    }
}

fn initialise_all(out: u64, size: i32, devices: u64) -> Result {
    require(out != 0 && size >= 0)?;
    let id = UniqueId::new();
    let mut members = Vec::new();
    for rank in 0..size {
        let device = match devices {
            0 => rank,
            list => memory::read(list + 4 * rank as u64),
        };
        require((0..device::count()).contains(&device))?;
        members.push(Communicator::new(id, size, rank, device)?);
    }
    groups::start();
    for (place, member) in (0..).zip(members) {
        groups::join(member, out + 8 * place)?;
    }
    groups::end()
}
