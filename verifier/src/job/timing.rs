//! Puts the times of locks and flags on one scale, where the ranks are on several machines.

use std::collections::BTreeMap;

use super::Digest;
use super::alignment::{Alignment, Estimate};
use super::matching::{JobStepId, MatchedChannel};

/// What to make of events whose order the clocks leave open.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Likeliest,
    /// A read of a flag has seen every write that it may have.
    MostOrder,
}

#[derive(Clone, Copy)]
pub(super) struct Timing<'a> {
    pub(super) ranks: &'a [Digest],
    pub(super) alignment: &'a Alignment,
    pub(super) reading: Reading,
}

/// Keeps the order, and is never zero, which marks a channel with no times.
fn unsigned(time: i64) -> u64 {
    time.abs_diff(i64::MIN)
}

impl Timing<'_> {
    fn clock_of(self, (rank, _): JobStepId) -> u64 {
        self.ranks[rank].clock
    }

    fn moment_of(self, (time, step): (u64, JobStepId)) -> Estimate {
        self.alignment.moment(self.clock_of(step), time)
    }

    pub(super) fn align_flag(self, channel: &mut MatchedChannel) {
        let steps = channel.posts.iter().chain(&channel.awaits);
        let mut clocks = steps.map(|(_, step)| self.clock_of(*step));
        let first = clocks.next();
        if self.reading == Reading::Likeliest || clocks.all(|clock| Some(clock) == first) {
            return self.take_the_likeliest(channel);
        }
        for post in &mut channel.posts {
            post.0 = unsigned(self.moment_of(*post).least);
        }
        for read in &mut channel.awaits {
            read.0 = unsigned(self.moment_of(*read).most);
        }
    }

    /// Two holders cannot each follow the other, so a lock has only its likeliest order. Returns
    /// whether some holder may have followed one that it is now taken to precede.
    pub(super) fn align_lock(self, channel: &mut MatchedChannel) -> bool {
        let mut events = Vec::new();
        for (is_a_post, steps) in [(true, &channel.posts), (false, &channel.awaits)] {
            for step in steps {
                events.push((self.moment_of(*step), is_a_post, self.clock_of(step.1)));
            }
        }
        self.take_the_likeliest(channel);

        events.sort_by_key(|(moment, is_a_post, _)| (moment.likeliest, *is_a_post));
        // By clock, the earliest that any of the posts after here may have been.
        let mut later_posts = BTreeMap::<u64, i64>::new();
        for (moment, is_a_post, clock) in events.into_iter().rev() {
            if is_a_post {
                let least = later_posts.entry(clock).or_insert(moment.least);
                *least = moment.least.min(*least);
            } else if later_posts
                .iter()
                .any(|(theirs, least)| *theirs != clock && *least < moment.most)
            {
                return true;
            }
        }
        false
    }

    fn take_the_likeliest(self, channel: &mut MatchedChannel) {
        for step in channel.posts.iter_mut().chain(&mut channel.awaits) {
            step.0 = unsigned(self.moment_of(*step).likeliest);
        }
    }
}
