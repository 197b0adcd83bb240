//! Matches each post with those that are waiting for it, by MPI's rule that the earliest one wins.

use std::rc::Rc;

use super::{Direction, Post, Replay, Step};
use crate::finding::{DraftFinding, FindingKind, Findings};
use crate::value::{Ranks, each, includes, only};

#[derive(Clone)]
pub(super) struct Posted {
    pub(super) rank: usize,
    pub(super) step: Rc<Step>,
    pub(super) post: Post,
}

impl PartialEq for Posted {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.step, &other.step)
    }
}

/// Oldest first.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Unmatched(pub(super) Vec<Posted>);

impl Posted {
    pub(super) fn is_a_send(&self) -> bool {
        matches!(self.post.direction, Direction::Send(_))
    }

    /// Whether they are a send and a receive that match, or would with other tags.
    pub(super) fn faces(&self, other: &Self) -> bool {
        let is_one_of_each = match self.post.direction {
            Direction::Send(_) => other.post.direction == Direction::Receive,
            Direction::Receive => other.is_a_send(),
            Direction::Collective => false,
        };
        is_one_of_each
            && self.post.communicator == other.post.communicator
            && includes(self.post.peers, other.rank)
            && includes(other.post.peers, self.rank)
    }

    /// `None` if that cannot be told.
    fn has_the_tag_of(&self, other: &Self) -> Option<bool> {
        let (Some(mine), Some(theirs)) = (self.post.tag, other.post.tag) else {
            return Some(true);
        };
        if mine.likeness() == theirs.likeness() {
            return Some(true);
        }
        Some(mine.as_number()? == theirs.as_number()?)
    }
}

impl Unmatched {
    /// The members that have not yet come to this collective. A rank may have begun several.
    pub(super) fn absent_from(&self, collective: &Posted) -> Ranks {
        let own = self.collectives_of(collective.rank, collective.post);
        let earlier = own.take_while(|posted| *posted != collective).count();
        let is_absent =
            |rank: &usize| self.collectives_of(*rank, collective.post).count() <= earlier;
        each(collective.post.peers)
            .filter(is_absent)
            .map(only)
            .sum()
    }

    fn collectives_of(&self, rank: usize, like: Post) -> impl Iterator<Item = &Posted> {
        self.0.iter().filter(move |posted| {
            posted.rank == rank
                && posted.post.direction == Direction::Collective
                && (posted.post.communicator, posted.post.peers) == (like.communicator, like.peers)
        })
    }

    fn join_collective(&mut self, new: Posted) {
        self.0.push(new.clone());
        if self.absent_from(&new) != 0 {
            return;
        }
        for member in each(new.post.peers) {
            let earliest = self.collectives_of(member, new.post).next().cloned();
            self.0.retain(|posted| Some(posted) != earliest.as_ref());
        }
    }
}

impl Replay<'_> {
    /// Returns false, and does nothing, if its match is not known or depends on timing.
    pub(super) fn post(
        &mut self,
        rank: usize,
        step: &Rc<Step>,
        post: Post,
        findings: &mut Findings,
    ) -> bool {
        let step = step.clone();
        let new = Posted { rank, step, post };
        if post.direction == Direction::Collective {
            self.unmatched.join_collective(new);
            return true;
        }
        let may_match = |old: &Posted| new.faces(old) && new.has_the_tag_of(old) != Some(false);
        let Some(index) = self.unmatched.0.iter().position(may_match) else {
            self.unmatched.0.push(new);
            return true;
        };
        let old = &self.unmatched.0[index];
        let (send, receive) = if new.is_a_send() {
            (&new, old)
        } else {
            (old, &new)
        };
        let has_other_senders = receive.post.peers & !only(send.rank) & !only(receive.rank) != 0;
        if has_other_senders || new.has_the_tag_of(old).is_none() {
            // Whatever the other has posted may have been matched by now.
            self.followed &= !only(old.rank);
            return false;
        }
        if includes(self.in_the_arm, old.rank) {
            compare_contents(send, receive, findings);
        }
        self.unmatched.0.remove(index);
        true
    }

    /// Reports and drops the messages to ranks that have finished. Returns whether there were any.
    pub(super) fn report_unreceived(&mut self, findings: &mut Findings) -> bool {
        let finished = self.finished();
        let senders = self.followed;
        let is_lost = |posted: &mut Posted| {
            posted.is_a_send()
                && includes(senders, posted.rank)
                && posted.post.peers & finished != 0
        };
        let lost: Vec<_> = self.unmatched.0.extract_if(.., is_lost).collect();
        for Posted { rank, step, post } in &lost {
            // A send that has been forgotten is one fault.
            if findings.has_at(FindingKind::MissingWait, step.site) {
                continue;
            }
            let target = post.peers.trailing_zeros();
            let draft = || DraftFinding {
                title: format!("a message from `{}` is never received", step.name),
                places: vec![(step.site, format!("rank {rank} sends it to rank {target}"))],
                parting: None,
                fix: "receive it, with the same tag and communicator, or do not send it".into(),
            };
            let ranks = only(*rank) | post.peers;
            findings.add(FindingKind::MessageMismatch, &[step.site], ranks, draft);
        }
        !lost.is_empty()
    }
}

fn compare_contents(send: &Posted, receive: &Posted, findings: &mut Findings) {
    let (Some((sent_type, sent_count)), Some((room_type, room_count))) =
        (send.post.contents, receive.post.contents)
    else {
        return;
    };
    let bytes = |count: Option<i64>, each: u64| u64::try_from(count?).ok()?.checked_mul(each);
    let sent = bytes(sent_count.as_number(), sent_type.count * sent_type.size);
    let room = bytes(room_count.as_number(), room_type.count * room_type.size);
    let types_differ = match (sent_type.basic, room_type.basic) {
        (Some(mine), Some(theirs)) => mine != theirs && sent != Some(0),
        _ => false,
    };
    let (title, labels, fix) = match (sent, room) {
        _ if types_differ => (
            "a message is received as another type than it is sent as",
            ["sends one type".into(), "receives another".into()],
            "give both calls the same basic type",
        ),
        (Some(sent), Some(room)) if sent > room => (
            "a message is longer than its receive has room for",
            [
                format!("sends {sent} bytes"),
                format!("has room for {room}"),
            ],
            "give the receive a count that is at least the send's",
        ),
        _ => return,
    };
    let [sending, receiving] = labels;
    let sending = format!("rank {} {sending}", send.rank);
    let receiving = format!("rank {} {receiving}", receive.rank);
    let places = if send.step.site == receive.step.site {
        vec![(send.step.site, format!("{sending}, and {receiving}"))]
    } else {
        vec![(send.step.site, sending), (receive.step.site, receiving)]
    };
    let sites: Vec<_> = places.iter().map(|(site, _)| *site).collect();
    let draft = || DraftFinding {
        title: title.into(),
        places,
        parting: None,
        fix: fix.into(),
    };
    let ranks = only(send.rank) | only(receive.rank);
    findings.add(FindingKind::MessageMismatch, &sites, ranks, draft);
}
