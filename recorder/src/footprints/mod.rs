//! Turns one thread's accesses into footprints.
//!
//! Order changes only at certain events, such as a launch, a wait or a lock. Between two of them,
//! in a *stretch*, it does not matter when or how often a byte was touched. So for each line, kind
//! of access and allocation, the recorder keeps only the exact set of bytes: a *footprint*. One that
//! is still growing is a *draft*.
//!
//! Most accesses never get here. Each line has a *cursor*, which instrumented code checks inline,
//! and which stands for many accesses until its *track* collects them. Between the releases of a
//! lock there is too little to merge, and the *backlog* takes those accesses instead.
//!
//! Nothing is widened, sampled or dropped. What a set cannot tell is whether a read came before or
//! after a write of the same stretch, so a read that finds memory unwritten is noted as it happens.

mod backlog;
mod calls;
mod copies;
mod cursor;
mod draft;
mod gaps;
mod misuse;
mod regions;
mod snapshot;
mod strands;
mod strays;
mod tracks;
mod unseen;
mod window;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_abi::{Atomicity, Cursor, Mark, MarkKind, ThreadSlot};
use scabbard_footprint::{ByteSet, Piece};
use scabbard_trace::{
    Access, AccessKind, Actor, AllocationId, Event, Footprint, Scope, SiteId, Stamp, Stretch,
};

use self::backlog::HostAccess;
pub use self::backlog::{AccessIdentity, Backlog, ObjectKey};
pub use self::calls::HeldCall;
pub use self::cursor::{Aimed, Sweep};
use self::draft::Draft;
pub use self::misuse::Misuse;
use self::regions::{Content, Regions};
use self::snapshot::Snapshots;
use self::strands::Strands;
pub use self::tracks::CursorSite;
use self::tracks::Track;
use self::unseen::UnseenCalls;
use crate::allocations::{self, Allocation};
use crate::bounds::KernelView;
use crate::position::{CallChains, Position};
use crate::work::IssuedWork;
use crate::{activity, counters, filter, log};

type DraftNumbers = FxHashMap<(Position, Access, AllocationId), usize>;

#[derive(Default)]
pub struct Recorder {
    /// `None` while it records a thread's own accesses.
    work: Option<IssuedWork>,
    /// Only while that work is a kernel of the CPU device's.
    pub kernel: Option<KernelView>,
    /// The lines of kernels that have been reported for using ordinary host memory.
    users_of_host_memory: FxHashSet<Position>,
    regions: Regions,
    drafts: Vec<Draft>,
    draft_numbers: DraftNumbers,
    strands: Strands,

    cursors: &'static [Cursor],
    tracks: Vec<Track>,
    /// The tracks whose cursors may have counted writes that the shadow does not show yet.
    deferring: Vec<usize>,

    /// It is made once, and is open from a release until the stretch ends.
    backlog: Option<&'static Backlog>,
    is_backlog_open: bool,

    unseen: UnseenCalls,
    snapshots: Snapshots,
    call_chains: CallChains,
    /// These two spare process-wide locks. The second is by a position and that of its work's issue.
    sites: FxHashMap<Position, SiteId>,
    files_left_out: FxHashMap<[Position; 2], bool>,
}

fn access_of(mark: Mark) -> Access {
    let kind = match mark.kind {
        MarkKind::Load | MarkKind::LoadValue | MarkKind::LoadToMove => AccessKind::Read,
        MarkKind::Store | MarkKind::CopyValue | MarkKind::CopyBytes => AccessKind::Write,
        MarkKind::Update => AccessKind::Update,
    };
    let atomic = match mark.atomicity {
        Atomicity::None | Atomicity::VolatileOrFlag => None,
        Atomicity::Volatile => Some(Scope::Flag),
        Atomicity::Block => Some(Scope::Block),
        Atomicity::Device | Atomicity::DeviceOrFlag => Some(Scope::Device),
        Atomicity::DeviceFlag => Some(Scope::DeviceFlag),
        Atomicity::System | Atomicity::SystemOrFlag => Some(Scope::System),
    };
    Access { kind, atomic }
}

fn note_use_by_work(footprints: &[Footprint]) {
    if footprints
        .iter()
        .any(|footprint| footprint.allocation == AllocationId::HOST)
    {
        activity::note_work_in_host_memory();
    }
}

/// None of the accesses came later than `ended`.
pub fn emit_stretch(actor: Actor, ended: Stamp, footprints: Vec<Footprint>) {
    if matches!(actor, Actor::Work(_)) {
        note_use_by_work(&footprints);
    }
    log::emit(Event::Stretch(Stretch {
        actor,
        ended,
        footprints,
    }));
}

impl Recorder {
    pub fn is_empty(&self) -> bool {
        self.drafts.is_empty() && !self.is_backlog_open
    }

    pub fn work(&self) -> Option<IssuedWork> {
        self.work
    }

    /// The addresses that only the work can use, such as a kernel's stacks. They are not recorded.
    pub fn private_memory(&self) -> &[Range<u64>] {
        &self.regions.private
    }

    /// From now on it records work that is running, or with `None`, its thread again.
    pub fn switch_to(&mut self, work: Option<IssuedWork>, private_memory: Vec<Range<u64>>) {
        debug_assert!(self.is_empty(), "the stretch has ended");
        self.work = work;
        self.regions.work = work.map(|work| work.id);
        self.regions.private = private_memory;
    }

    /// Its next stretch is of work that ran some time ago, in the memory that the program had then.
    pub fn switch_to_finished(&mut self, work: IssuedWork) {
        self.switch_to(Some(work), Vec::new());
        self.regions.freed = allocations::freed_since(work.id);
    }

    /// For work that may have learnt of memory that a pool handed out after it was issued.
    pub fn see_current_parts(&mut self) {
        self.regions.work = None;
        if let Some(kernel) = &mut self.kernel {
            kernel.see_current_parts();
        }
    }

    /// Says where the thread keeps its stack of calls.
    #[inline]
    pub fn set_slot(&mut self, slot: Option<&'static ThreadSlot>) {
        self.call_chains.slot = slot;
    }

    /// The line that made the call in progress, with the calls around it.
    pub fn caller_in(&mut self, slot: &'static ThreadSlot) -> Position {
        self.set_slot(Some(slot));
        Position::of_caller(slot).within(&mut self.call_chains)
    }

    pub fn leaves_out(&mut self, position: Position) -> bool {
        if filter::has_file_patterns() {
            let positions = [
                position,
                self.work.map(|work| work.position).unwrap_or_default(),
            ];
            if *self
                .files_left_out
                .entry(positions)
                .or_insert_with(|| filter::leaves_out_file(positions))
            {
                return true;
            }
        }
        match self.work {
            Some(work) => work.is_left_out,
            None => filter::is_stopped(),
        }
    }

    fn site_of(&mut self, position: Position) -> SiteId {
        *self
            .sites
            .entry(position)
            .or_insert_with(|| position.site())
    }

    /// The region around `address`, and the number of its draft unless it is ignored.
    fn draft_at(
        &mut self,
        position: Position,
        access: Access,
        address: u64,
    ) -> (Range<u64>, Option<usize>) {
        let is_left_out = self.leaves_out(position);
        if is_left_out && !access.writes() {
            return (0..u64::MAX, None);
        }
        let region = self.regions.find(address);
        let addresses = region.addresses.clone();
        let allocation = match &region.content {
            Content::Allocation(allocation) if !(is_left_out && allocation.is_fully_written()) => {
                Some(allocation.clone())
            }
            Content::Host if !is_left_out => None,
            _ => return (addresses, None),
        };
        let access = if is_left_out {
            Access::LEFT_OUT
        } else {
            access
        };
        (
            addresses,
            Some(self.draft_for(position, access, allocation)),
        )
    }

    fn draft_for(
        &mut self,
        position: Position,
        access: Access,
        allocation: Option<Arc<Allocation>>,
    ) -> usize {
        let id = allocation
            .as_ref()
            .map_or(AllocationId::HOST, |allocation| allocation.id);
        let fresh = self.drafts.len();
        let number = *self
            .draft_numbers
            .entry((position, access, id))
            .or_insert(fresh);
        if number == fresh {
            if let Some(backlog) = self.backlog {
                backlog.note_other_record();
            }
            let position = position.within(&mut self.call_chains);
            self.drafts.push(Draft::new(position, access, allocation));
        }
        number
    }

    /// Cuts `addresses` where they pass from one region to the next, and visits each piece that is
    /// recorded.
    fn for_each_draft(
        &mut self,
        position: Position,
        access: Access,
        mut addresses: Range<u64>,
        mut visit: impl FnMut(&mut Draft, Range<u64>),
    ) {
        while !addresses.is_empty() {
            let (region, draft) = self.draft_at(position, access, addresses.start);
            let end = addresses.end.min(region.end);
            if let Some(draft) = draft {
                visit(&mut self.drafts[draft], addresses.start..end);
            }
            addresses.start = end;
        }
    }

    pub fn open_backlog(&mut self, thread: Actor) -> &'static Backlog {
        debug_assert!(self.is_empty(), "the stretch has ended");
        let backlog = *self.backlog.get_or_insert_with(Backlog::new);
        backlog.open(thread);
        self.is_backlog_open = true;
        backlog
    }

    /// False if the access must be recorded as usual.
    #[inline]
    fn put_in_backlog(&mut self, position: Position, mark: Mark, addresses: Range<u64>) -> bool {
        self.is_backlog_open
            && self.put_access_in_backlog(position, access_of(mark), mark.code(), addresses)
    }

    /// `code` tells this kind of access from the others at its position.
    #[inline]
    fn put_access_in_backlog(
        &mut self,
        position: Position,
        access: Access,
        code: u32,
        addresses: Range<u64>,
    ) -> bool {
        if !self.is_backlog_open || addresses.is_empty() {
            return false;
        }
        let Some(backlog) = Backlog::current() else {
            return false;
        };
        let region = self.regions.find(addresses.start);
        let is_ordinary =
            matches!(region.content, Content::Host) && addresses.end <= region.addresses.end;
        if !is_ordinary || self.leaves_out(position) {
            return false;
        }
        let identity = AccessIdentity::new(
            position,
            code,
            addresses.start,
            addresses.end - addresses.start,
        );
        if backlog.repeat_access(&identity) {
            return true;
        }
        let position = position.within(&mut self.call_chains);
        let site = self.site_of(position);
        backlog.add_access(
            identity,
            HostAccess {
                site,
                access,
                addresses,
                first: counters::now(),
            },
        )
    }

    pub fn record(&mut self, position: Position, mark: Mark, addresses: Range<u64>) {
        if self.put_in_backlog(position, mark, addresses.clone()) {
            return;
        }
        if mark.kind != MarkKind::Store {
            self.settle_writes();
        }
        self.for_each_draft(position, access_of(mark), addresses, |draft, piece| {
            draft.add(mark.kind, piece)
        });
    }

    /// The end of these bytes' life. It races as a write does, but leaves them as unwritten as they
    /// were.
    pub fn record_free(&mut self, position: Position, addresses: Range<u64>) {
        /// Tells a free in a backlog from any mark's access.
        const BACKLOG_CODE: u32 = 0xfe;
        if self.leaves_out(position)
            || self.put_access_in_backlog(position, Access::FREE, BACKLOG_CODE, addresses.clone())
        {
            return;
        }
        self.for_each_draft(position, Access::FREE, addresses, Draft::add_bytes);
    }

    /// For bytes that have been merged already, as by a GPU. None counts as an unmatched read:
    /// [`Self::record_early`] is for those.
    pub fn record_piece(&mut self, position: Position, mark: Mark, piece: &Piece) {
        if self.record_if_straying(position, mark, piece) {
            return;
        }
        let access = access_of(mark);
        let span = piece.span();
        let (region, draft) = self.draft_at(position, access, span.start);
        if span.end > region.end {
            for addresses in piece.ranges() {
                self.record_merged(position, mark, addresses);
            }
        } else if let Some(draft) = draft {
            self.drafts[draft].add_piece(piece);
        }
    }

    /// The same for all that a site has touched, if that is inside one allocation.
    pub fn record_set(&mut self, position: Position, mark: Mark, addresses: &ByteSet) {
        let Some(span) = addresses.span() else { return };
        let (region, draft) = self.draft_at(position, access_of(mark), span.start);
        if span.end > region.end {
            for piece in addresses.pieces() {
                self.record_piece(position, mark, piece);
            }
        } else if let Some(draft) = draft {
            self.drafts[draft].add_set(addresses);
        }
    }

    fn record_merged(&mut self, position: Position, mark: Mark, addresses: Range<u64>) {
        self.for_each_draft(position, access_of(mark), addresses, |draft, part| {
            draft.add(MarkKind::LoadToMove, part)
        });
    }

    /// For reads that came before any write of the same launch. Only whole elements count, which
    /// have `size` bytes each, from the address `first_element` on.
    pub fn record_early(
        &mut self,
        position: Position,
        mark: Mark,
        addresses: Range<u64>,
        first_element: u64,
        size: u64,
    ) {
        self.for_each_draft(position, access_of(mark), addresses, |draft, piece| {
            draft.add_early_read(piece, first_element, size);
        });
    }

    /// Fixes the time of a first touch whose bytes will be recorded later.
    pub fn stamp(&mut self, position: Position, mark: Mark, address: u64) {
        self.draft_at(position, access_of(mark), address);
    }

    /// Adds to its stretch all that `helper` has recorded of the same kernel, and leaves that empty.
    pub fn take_over(&mut self, helper: &mut Self) {
        helper.close_tracks();
        for theirs in helper.drafts.drain(..) {
            let own = self.draft_for(theirs.position, theirs.access, theirs.allocation.clone());
            self.drafts[own].take_over(theirs);
        }
        helper.finish(drop);
    }

    /// Ends the stretch. Unless it was empty, `emit` is called while its allocations are still held.
    pub fn finish(&mut self, emit: impl FnOnce(Vec<Footprint>)) {
        if let Some(backlog) = self.backlog
            && std::mem::take(&mut self.is_backlog_open)
        {
            backlog.close();
        }
        self.close_tracks();
        self.snapshots = Snapshots::default();

        let mut footprints = Vec::with_capacity(self.drafts.len());
        for number in 0..self.drafts.len() {
            let site = self.site_of(self.drafts[number].position);
            let footprint = self.drafts[number].take_footprint(site);
            if !footprint.bytes.is_empty() {
                footprints.push(footprint);
            }
        }
        if !footprints.is_empty() {
            emit(footprints);
        }
        self.drafts.clear();
        self.draft_numbers.clear();
        self.regions.forget_stretch();
    }
}
