//! Pairs up messages, and finds deadlocks and messages that do not match.
//!
//! Each rank's history has a *step* for each send, receive or collective that it posts, and for
//! each wait. A blocking call is a post and a wait. At the end, the histories are replayed together
//! as if no standard send were buffered and every collective synchronised.
//!
//! A rank is followed only while its steps are certain. From then on it may do anything, so nobody
//! who waits for it is reported. At a choice that ranks make alike, each arm is replayed by itself,
//! and they go on only if neither arm leaves a trace. A test or a wait for any never blocks.

mod deadlocks;
mod pairing;

use std::rc::Rc;

use self::pairing::Unmatched;
use crate::finding::Findings;
use crate::handles::Datatype;
use crate::history::{Alternatives, Histories, HistoryEntry};
use crate::program::UserSite;
use crate::value::{Ranks, Scalar, each, includes, only};

/// Choices share their arms, so replaying all of them can take far longer than making them did.
const MOST_STEPS: u64 = 2_000_000;

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) name: Rc<str>,
    pub(crate) site: UserSite,
    pub(crate) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    Post(Post),
    /// For all of these requests.
    Wait(Vec<u64>),
    /// It may send or receive anything.
    Unknown,
}

#[derive(Clone, Copy)]
pub(crate) struct Post {
    pub(crate) request: u64,
    pub(crate) communicator: u64,
    /// A send's target, all whom a receive may hear from, or a collective's members.
    pub(crate) peers: Ranks,
    pub(crate) direction: Direction,
    /// `None` matches any.
    pub(crate) tag: Option<Scalar>,
    pub(crate) contents: Option<(Datatype, Scalar)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Send(SendMode),
    Receive,
    Collective,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SendMode {
    Standard,
    Synchronous,
    Buffered,
}

type Steps<'a> = &'a [HistoryEntry<Step>];

/// The ranks, part of the way through their histories or through one arm of a choice.
struct Replay<'a> {
    /// By rank, the steps that are still to come.
    rest: Vec<Steps<'a>>,
    unmatched: Unmatched,
    /// Those that are still followed.
    followed: Ranks,
    /// Those that do no more after their last step here.
    ending: Ranks,
    /// Those for which this arm is known to be the way taken.
    in_the_arm: Ranks,
}

struct Observer<'a> {
    findings: &'a mut Findings,
    steps_left: u64,
}

/// `ranks` are those that have reached the end of communication.
pub(crate) fn replay(steps: &Histories<Step>, world: Ranks, ranks: Ranks, findings: &mut Findings) {
    let histories: Vec<_> = each(world).map(|rank| steps.entries(rank)).collect();
    let mut replay = Replay {
        rest: histories.iter().map(Vec::as_slice).collect(),
        unmatched: Unmatched::default(),
        followed: ranks,
        ending: ranks,
        in_the_arm: ranks,
    };
    let mut observer = Observer {
        findings,
        steps_left: MOST_STEPS,
    };
    replay.run(&mut observer);
    let lost = each(ranks & !replay.followed).find_map(|rank| replay.rest[rank].first());
    if let Some(entry) = lost {
        let what = "the pairing of messages past a call or condition that is not known";
        findings.note(what.into(), entry.first_call().site);
    }
}

impl<'a> Replay<'a> {
    fn run(&mut self, observer: &mut Observer) {
        loop {
            let mut has_moved = false;
            for rank in each(self.followed) {
                has_moved |= self.advance(rank, observer);
            }
            if has_moved || self.report_unreceived(observer.findings) {
                continue;
            }
            self.report_deadlocks(observer.findings);
            let Some(choosers) = self.next_choosers() else {
                return;
            };
            self.try_both_arms(choosers, observer);
        }
    }

    /// Takes the rank as far as it can go. Returns whether it has moved.
    fn advance(&mut self, rank: usize, observer: &mut Observer) -> bool {
        let before = self.rest[rank].len();
        while let Some(HistoryEntry::Call(step)) = self.rest[rank].first() {
            observer.steps_left = observer.steps_left.saturating_sub(1);
            let is_followed = match &step.action {
                _ if observer.steps_left == 0 => false,
                Action::Wait(_) if !self.awaited_by(rank).is_empty() => break,
                Action::Wait(_) => true,
                Action::Post(post) => self.post(rank, step, *post, observer.findings),
                Action::Unknown => false,
            };
            if !is_followed {
                self.followed &= !only(rank);
                break;
            }
            self.rest[rank] = &self.rest[rank][1..];
        }
        self.rest[rank].len() < before
    }

    fn choice_of(&self, rank: usize) -> Option<&'a Alternatives<Step>> {
        match self.rest[rank].first()? {
            HistoryEntry::Choice(choice) => Some(choice),
            HistoryEntry::Call(_) => None,
        }
    }

    /// The ranks that are at the earliest choice.
    fn next_choosers(&self) -> Option<Ranks> {
        let serial_of = |rank| Some(self.choice_of(rank)?.junction.serial);
        let earliest = each(self.followed).filter_map(serial_of).min()?;
        let choosers = each(self.followed).filter(|rank| serial_of(*rank) == Some(earliest));
        Some(choosers.map(only).sum())
    }

    fn try_both_arms(&mut self, choosers: Ranks, observer: &mut Observer) {
        let first = choosers.trailing_zeros() as usize;
        let junction = self.choice_of(first).expect("it is a chooser").junction;
        let mut leaves_no_trace = junction.is_taken_alike;
        if leaves_no_trace {
            // A loop may be left in the middle of a round, where a whole round would not fit. So
            // what seems wrong in such an arm is not reported.
            let mut kept = None;
            if junction.is_for_later_rounds {
                kept = Some(std::mem::take(observer.findings));
            }
            for arm in 0..2 {
                let mut inner = self.enter_arm(choosers, arm);
                inner.run(observer);
                leaves_no_trace &= inner.followed == choosers
                    && inner.rest.iter().all(|rest| rest.is_empty())
                    && inner.unmatched == self.unmatched;
            }
            if let Some(kept) = kept {
                *observer.findings = kept;
            }
        }
        if !leaves_no_trace {
            self.followed &= !choosers;
            return;
        }
        for rank in each(choosers) {
            self.rest[rank] = &self.rest[rank][1..];
        }
    }

    fn enter_arm(&self, choosers: Ranks, arm: usize) -> Self {
        let mut inner = Self {
            rest: vec![&[]; self.rest.len()],
            unmatched: self.unmatched.clone(),
            followed: choosers,
            ending: 0,
            in_the_arm: choosers,
        };
        for rank in each(choosers) {
            inner.rest[rank] = &self.choice_of(rank).expect("it is a chooser").arms[arm];
            if includes(self.ending, rank) && self.rest[rank].len() == 1 {
                inner.ending |= only(rank);
            }
        }
        inner
    }

    /// Those that will make no more calls.
    fn finished(&self) -> Ranks {
        let ranks = each(self.ending & self.followed).filter(|rank| self.rest[*rank].is_empty());
        ranks.map(only).sum()
    }
}
