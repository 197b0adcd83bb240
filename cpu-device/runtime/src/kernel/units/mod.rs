//! What a multiprocessor does on its threads' behalf: matrix products, asynchronous copies, barriers
//! with phases, and access to the other blocks of a cluster.
//!
//! The builtins call these functions, each with its place in the source. All work is carried out at
//! once, when it is started. It is the detector of races that knows it to be unfinished until its
//! wait, so a verdict does not depend on when a copy lands.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `shared` | Finds the shared memory that an instruction names, in its block or cluster |
//! | `registers`, `numbers`, `products` | The lanes' fragments, their formats, and `mma` |
//! | `moves` | `ldmatrix`, `stmatrix` and `movmatrix` |
//! | `warpgroups` | `wgmma` |
//! | `copies`, `bulk` | `cp.async` and its groups; bulk and tensor copies |
//! | `mbarrier`, `cluster` | The two kinds of barrier with phases |

mod bulk;
mod cluster;
mod copies;
mod mbarrier;
mod moves;
mod numbers;
mod products;
mod registers;
mod shared;
mod warpgroups;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use scabbard_abi::Frame;
use scabbard_abi::cpu::{Block, Pause, Stop};
use scabbard_abi::watch::{Hazard, Incident, Party};

pub(super) use self::cluster::ClusterState;
use self::registers::Registers;
pub(super) use self::registers::bytes_of_fragments;
use super::watch;
use crate::observer::{self, Failure};

/// The thread that calls, and where it does.
#[derive(Clone, Copy)]
struct Caller {
    place: *const Frame,
    thread: usize,
}

impl Caller {
    fn new(place: *const Frame, thread: u32) -> Self {
        Self {
            place,
            thread: thread as usize,
        }
    }

    /// For what it does on another thread's behalf.
    fn as_thread(self, thread: usize) -> Self {
        Self { thread, ..self }
    }
}

/// Those of one block.
pub(super) struct Units {
    cluster: Rc<ClusterState>,
    rank: usize,
    index: [u32; 3],
    size: [u32; 3],
    registers: Registers,
    scratch: products::Scratch,
    transfer: bulk::Transfer,
    warpgroups: warpgroups::Meetings,
    /// For each thread, how often it has arrived at the cluster's barrier. Empty until one has.
    cluster_arrivals: Vec<u32>,
    /// For each thread, where it last waited in vain, unless a wait has ended since.
    waits: Vec<Option<Caller>>,
    /// Of any `mbarrier`, since they were last taken.
    ended_phases: Cell<u64>,
    failure: Option<Failure>,
}

pub(super) type SharedUnits = Rc<RefCell<Units>>;

thread_local! {
    static RUNNING: RefCell<Option<SharedUnits>> = const { RefCell::new(None) };
}

/// The next calls on this thread are by that block.
pub(super) fn enter(units: &SharedUnits) {
    RUNNING.set(Some(units.clone()));
}

fn with_units<Answer>(act: impl FnOnce(&mut Units) -> Answer) -> Answer {
    RUNNING.with_borrow(|units| {
        let units = units.as_ref().expect("only a running block calls");
        act(&mut units.borrow_mut())
    })
}

impl Units {
    /// # Safety
    /// The block's fragments must have [`bytes_of_fragments`], and last while its kernel runs.
    pub(super) unsafe fn new(block: &Block, cluster: Rc<ClusterState>, rank: usize) -> SharedUnits {
        let threads = block.size.iter().product::<u32>() as usize;
        Rc::new(RefCell::new(Self {
            cluster,
            rank,
            index: block.index,
            size: block.size,
            // SAFETY: the caller's promise.
            registers: unsafe { Registers::new(block.fragments, threads) },
            scratch: Default::default(),
            transfer: Default::default(),
            warpgroups: Default::default(),
            cluster_arrivals: Vec::new(),
            waits: Vec::new(),
            ended_phases: Cell::new(0),
            failure: None,
        }))
    }

    pub(super) fn restart(&mut self, index: [u32; 3]) {
        self.index = index;
        self.warpgroups = Default::default();
        self.cluster_arrivals.clear();
        self.waits.clear();
        self.cluster.restart(self.rank);
    }

    /// To be called when each thread has run to its next pause.
    pub(super) fn end_round(&mut self, stops: &[Stop], has_ended: bool) -> Result<(), Failure> {
        self.count_cluster_arrivals(stops, has_ended);
        match self.failure.take() {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    pub(super) fn take_ended_phases(&self) -> u64 {
        self.ended_phases.take()
    }

    fn thread_count(&self) -> usize {
        self.size.iter().product::<u32>() as usize
    }

    /// Returns `is_over`.
    fn note_wait(&mut self, caller: Caller, is_over: bool) -> bool {
        self.waits.resize(self.thread_count(), None);
        self.waits[caller.thread] = if is_over { None } else { Some(caller) };
        is_over
    }

    /// Whether the thread has paused for something that only its own cluster can bring about.
    pub(super) fn is_waiting(&self, thread: usize, stop: Stop) -> bool {
        let has_waited_in_vain = self.waits.get(thread).is_some_and(Option::is_some);
        stop.why() == Pause::Poll
            && (has_waited_in_vain || stop.detail() == Pause::AT_A_COUNTING_BARRIER)
    }

    pub(super) fn has_a_waiter(&self) -> bool {
        self.waits.iter().any(Option::is_some)
    }

    pub(super) fn report_endless_waits(&self) {
        for waiter in self.waits.iter().flatten() {
            self.report(*waiter, Hazard::EndlessPhase, 0);
        }
    }

    fn report(&self, caller: Caller, hazard: Hazard, size: u64) {
        let party = Party {
            frame: caller.place,
            site: None,
            block: self.index,
            thread: watch::index_of(caller.thread as u64, self.size),
        };
        observer::report(&Incident {
            hazard,
            party,
            other: party,
            address: 0,
            size,
            variable_start: 0,
            variable_bytes: 0,
            count: 1,
        });
    }

    /// Reports it if not.
    fn is_aligned(&self, caller: Caller, number: u64, alignment: u64) -> bool {
        let is_aligned = number.is_multiple_of(alignment);
        if !is_aligned {
            self.report(caller, Hazard::MisalignedOperand, alignment);
        }
        is_aligned
    }

    /// The kernel ends after this round.
    fn refuse(&mut self, what: &str) {
        let why = format!("the CPU device does not support {what}");
        self.failure.get_or_insert(Failure::Fatal(why));
    }
}
