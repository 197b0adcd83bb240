//! Puts in the trace what the CPU device finds among the threads of one launch.

use std::sync::LazyLock;

use scabbard_abi::check::{Direction, Label, Storage};
use scabbard_abi::watch::{Hazard, Incident, Party, Strength, WatchedSite};
use scabbard_recorder::work::IssuedWork;
use scabbard_recorder::{Position, allocations, copy_text, faults, log};
use scabbard_trace::{
    Access, AccessKind, Event, FaultObject, GridThread, KERNEL_RACES_VARIABLE, KernelIncident,
    KernelParty, MemoryKind, Scope,
};

/// Returns whether the launch's threads are to be checked against each other.
pub(super) fn take_offer(work: IssuedWork) -> bool {
    static IS_OFF: LazyLock<bool> = LazyLock::new(|| {
        scabbard_trace::setting(KERNEL_RACES_VARIABLE).is_some_and(|it| it == "off")
    });
    if *IS_OFF || work.is_left_out {
        return false;
    }
    log::emit(Event::Watched { work: work.id });
    true
}

/// # Safety
/// The incident's frames and sites must be the plugin's.
pub(super) unsafe fn report(work: IssuedWork, incident: &Incident) {
    // SAFETY: the caller's promise.
    let position_of = |party: Party| unsafe { Position::new(party.frame, std::ptr::null()) };
    let Incident { party, other, .. } = *incident;
    // A thread can race with the asynchronous work that it has started itself.
    let is_a_race = party.site.is_some() && incident.hazard != Hazard::EndedBlock;
    let is_one_thread = (other.block, other.thread) == (party.block, party.thread);
    let is_alone = other.frame.is_null() || (is_one_thread && !is_a_race);
    let parties = if is_alone {
        vec![party]
    } else {
        vec![other, party]
    };
    let positions = [position_of(parties[0]), position_of(party)];
    faults::report_incident(incident.hazard, positions, incident.count, || {
        let describe = |party: Party| KernelParty {
            site: position_of(party).site(),
            access: party.site.map(access_at),
            thread: GridThread {
                block: party.block,
                thread: party.thread,
            },
        };
        KernelIncident {
            hazard: incident.hazard,
            work: work.id,
            parties: parties.into_iter().map(describe).collect(),
            address: incident.address,
            size: incident.size,
            object: object_of(incident),
        }
    });
}

pub(crate) fn access_kind(direction: Direction) -> AccessKind {
    match direction {
        Direction::Read => AccessKind::Read,
        Direction::Write => AccessKind::Write,
        Direction::Update => AccessKind::Update,
    }
}

fn access_at(site: &WatchedSite) -> Access {
    let is_a_read = site.direction == Direction::Read;
    Access {
        kind: access_kind(site.direction),
        atomic: match site.strength {
            Strength::BlockAtomic => Some(Scope::Block),
            Strength::DeviceAtomic => Some(Scope::System),
            Strength::Volatile | Strength::PolledVolatile if is_a_read => Some(Scope::Flag),
            _ => None,
        },
    }
}

/// An object that the compiler knew.
pub(crate) fn variable(label: &Label, start: u64, size: u64) -> FaultObject {
    let mut name = None;
    if !label.name.is_null() {
        // SAFETY: the plugin's terminated text.
        name = Some(unsafe { copy_text(label.name) });
    }
    FaultObject {
        memory: match label.storage {
            Storage::Shared | Storage::DynamicShared => MemoryKind::Shared,
            Storage::Local => MemoryKind::Local,
            Storage::Constant => MemoryKind::Constant,
            Storage::Global => MemoryKind::Device,
        },
        name,
        start,
        size,
        allocated: None,
        freed: None,
    }
}

fn object_of(incident: &Incident) -> Option<FaultObject> {
    let site = incident.party.site?;
    if incident.variable_start == 0 {
        return Some(allocations::find(incident.address).ok()?.describe());
    }
    let unnamed = Label {
        name: std::ptr::null(),
        storage: Storage::Shared,
    };
    let label = site.label.unwrap_or(&unnamed);
    Some(variable(
        label,
        incident.variable_start,
        incident.variable_bytes,
    ))
}
