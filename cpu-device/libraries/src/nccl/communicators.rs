//! One rank's part of a communicator, and its messages to and from the others.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, OnceLock};

use super::mail::{self, UniqueId};
use super::{Error, Result, require};
use crate::{device, lock};

/// Which of a communicator's messages one is. All ranks count alike.
#[derive(Clone, Copy)]
pub(super) enum Topic {
    Greeting,
    Split(u64),
    Collective(u64),
    /// Counted for each pair of ranks, in each direction.
    Message(u64),
}

impl Display for Topic {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Greeting => write!(out, "greeting"),
            Self::Split(number) => write!(out, "split{number}"),
            Self::Collective(number) => write!(out, "collective{number}"),
            Self::Message(number) => write!(out, "message{number}"),
        }
    }
}

/// What there is a count of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Series {
    Splits,
    Collectives,
    To(u64),
    From(u64),
}

pub(super) struct Communicator {
    prefix: PathBuf,
    pub(super) size: u64,
    pub(super) rank: u64,
    pub(super) device: i32,
    /// Each rank's, once all have joined.
    processes: OnceLock<Vec<u32>>,
    counts: Mutex<BTreeMap<Series, u64>>,
    /// How many of its groups have been enqueued, and have not finished.
    running: Mutex<u64>,
    went_idle: Condvar,
    is_aborted: AtomicBool,
}

static BY_HANDLE: Mutex<BTreeMap<u64, Arc<Communicator>>> = Mutex::new(BTreeMap::new());

/// Returns its handle, which is no other's, before or after.
pub(super) fn add(communicator: &Arc<Communicator>) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0x10_000);
    let handle = NEXT.fetch_add(16, Relaxed);
    lock(&BY_HANDLE).insert(handle, communicator.clone());
    handle
}

/// One that is made in a group is not ready until that ends.
pub(super) fn find(handle: u64) -> Result<Arc<Communicator>> {
    let found = lock(&BY_HANDLE).get(&handle).cloned();
    let ready = found.filter(|it| it.processes.get().is_some());
    ready.ok_or(Error::InvalidArgument)
}

pub(super) fn destroy(handle: u64, aborts: bool) -> Result {
    let communicator = lock(&BY_HANDLE).remove(&handle);
    let communicator = communicator.ok_or(Error::InvalidArgument)?;
    communicator.is_aborted.store(aborts, Relaxed);
    communicator.wait_until_idle();
    Ok(())
}

/// Two numbers, as the text of a small message.
fn pack(numbers: [i32; 2]) -> Vec<u8> {
    numbers.map(i32::to_le_bytes).concat()
}

fn unpack(bytes: &[u8]) -> [i32; 2] {
    let (words, _) = bytes.as_chunks();
    [words[0], words[1]].map(i32::from_le_bytes)
}

impl Communicator {
    pub(super) fn new(id: UniqueId, size: i32, rank: i32, device: i32) -> Result<Self> {
        require((0..size).contains(&rank))?;
        let prefix = id.prefix().ok_or(Error::InvalidArgument)?;
        Ok(Self::at(prefix, size as u64, rank as u64, device))
    }

    fn at(prefix: PathBuf, size: u64, rank: u64, device: i32) -> Self {
        Self {
            prefix,
            size,
            rank,
            device,
            processes: OnceLock::new(),
            counts: Mutex::default(),
            running: Mutex::default(),
            went_idle: Condvar::new(),
            is_aborted: AtomicBool::new(false),
        }
    }

    pub(super) fn next(&self, series: Series) -> u64 {
        let mut counts = lock(&self.counts);
        let count = counts.entry(series).or_default();
        *count += 1;
        *count
    }

    fn path(&self, topic: Topic, from: u64, to: u64) -> PathBuf {
        mail::extended(&self.prefix, &format!("-{topic}-{from}-{to}"))
    }

    pub(super) fn send(&self, topic: Topic, to: u64, parts: &[&[u8]]) {
        mail::send(&self.path(topic, self.rank, to), parts);
    }

    /// `None` if the communicator has been aborted.
    pub(super) fn receive(&self, topic: Topic, from: u64) -> Option<Vec<u8>> {
        let sender = self.processes.get().map(|all| all[from as usize]);
        let is_aborted = || self.is_aborted.load(Relaxed);
        let is_in_vain = || is_aborted() || sender.is_some_and(mail::has_ended);
        let message = mail::receive(&self.path(topic, from, self.rank), is_in_vain);
        if message.is_none() && !is_aborted() {
            let own = self.rank;
            device::stop(&format!(
                "NCCL's rank {own} waits for rank {from}, which has ended"
            ));
        }
        message
    }

    pub(super) fn tell_all(&self, topic: Topic, numbers: [i32; 2]) {
        for rank in 0..self.size {
            self.send(topic, rank, &[&pack(numbers)]);
        }
    }

    fn hear_all(&self, topic: Topic) -> Result<Vec<[i32; 2]>> {
        let mut heard = Vec::new();
        for rank in 0..self.size {
            let message = self.receive(topic, rank).ok_or(Error::InvalidUsage)?;
            heard.push(unpack(&message));
        }
        Ok(heard)
    }

    pub(super) fn greet(&self) {
        self.tell_all(Topic::Greeting, [std::process::id() as i32, self.device]);
    }

    /// Waits until every rank has greeted. As with NCCL, no two may have one device.
    pub(super) fn become_ready(&self) -> Result {
        let members = self.hear_all(Topic::Greeting)?;
        let mut distinct = members.clone();
        distinct.sort();
        distinct.dedup();
        if distinct.len() < members.len() {
            return Err(Error::InvalidUsage);
        }
        let processes = members.iter().map(|[process, _]| *process as u32);
        self.processes.get_or_init(|| processes.collect());
        Ok(())
    }

    /// For a split whose colours and keys have been told under `topic`. `None` for no colour.
    pub(super) fn part(&self, topic: Topic) -> Result<Option<Self>> {
        let choices = self.hear_all(topic)?;
        let [colour, _] = choices[self.rank as usize];
        if colour < 0 {
            return Ok(None);
        }
        let mut members: Vec<_> = (0..self.size).zip(choices).collect();
        members.retain(|(_, [other, _])| *other == colour);
        members.sort_by_key(|(rank, [_, key])| (*key, *rank));
        let own = members.iter().position(|(rank, _)| *rank == self.rank);
        let own = own.expect("it has its own colour") as u64;
        let prefix = mail::extended(&self.prefix, &format!("-{topic}.{colour}"));
        let size = members.len() as u64;
        Ok(Some(Self::at(prefix, size, own, self.device)))
    }

    pub(super) fn begin_work(&self) {
        *lock(&self.running) += 1;
    }

    pub(super) fn end_work(&self) {
        *lock(&self.running) -= 1;
        self.went_idle.notify_all();
    }

    pub(super) fn wait_until_idle(&self) {
        let running = lock(&self.running);
        drop(self.went_idle.wait_while(running, |count| *count > 0));
    }
}
