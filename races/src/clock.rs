//! Vector clocks with an entry for any of millions of threads.
//!
//! When blocks take tickets one after another, each comes to know all those before it. Copying such
//! a clock for each would take quadratic time. So a clock is a binary trie that is never changed:
//! a join makes new nodes only where its two clocks differ, and shares all the rest.

use std::rc::Rc;

/// Counts a block's ordering events. An access has the time of the latest before it.
pub(crate) type Time = u32;

/// A thread, a warp or a block. Its entry in a clock stands for all that its members did before
/// that time.
#[derive(Clone, Copy)]
pub(crate) struct Group(u64);

impl Group {
    const BLOCK_SHIFT: u32 = 11;
    const AGENT_SHIFT: u32 = Self::BLOCK_SHIFT + u32::BITS;
    const FIRST_WARP: u64 = 1;
    const FIRST_THREAD: u64 = 64;

    pub(crate) fn block(block: u32) -> Self {
        Self(u64::from(block) << Self::BLOCK_SHIFT)
    }

    pub(crate) fn warp(block: u32, warp: usize) -> Self {
        Self(Self::block(block).0 + Self::FIRST_WARP + warp as u64)
    }

    pub(crate) fn thread(block: u32, thread: usize) -> Self {
        debug_assert!(Self::FIRST_THREAD + (thread as u64) < 1 << Self::BLOCK_SHIFT);
        Self(Self::block(block).0 + Self::FIRST_THREAD + thread as u64)
    }

    /// For work that is done on its behalf.
    pub(crate) fn of_agent(self, agent: u16) -> Self {
        Self(self.0 | u64::from(agent) << Self::AGENT_SHIFT)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Rc<Node>>);

struct Node {
    /// A leaf's group, or any group in a fork.
    key: u64,
    /// The highest bit in which a fork's groups differ. Zero for a leaf.
    bit: u64,
    content: Content,
}

enum Content {
    Leaf(Time),
    /// The groups that lack the bit, and those that have it.
    Fork([Rc<Node>; 2]),
}

impl Clock {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn time_of(&self, Group(key): Group) -> Time {
        let Some(mut node) = self.0.as_ref() else {
            return 0;
        };
        loop {
            match &node.content {
                Content::Fork(sides) => node = &sides[node.side_of(key)],
                Content::Leaf(time) if node.key == key => return *time,
                Content::Leaf(_) => return 0,
            }
        }
    }

    pub(crate) fn advance(&mut self, group: Group, time: Time) {
        if time > self.time_of(group) {
            self.join(&Self(Some(Rc::new(Node {
                key: group.0,
                bit: 0,
                content: Content::Leaf(time),
            }))));
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        self.0 = match (self.0.take(), &other.0) {
            (Some(own), Some(other)) => Some(joined(&own, other)),
            (None, other) => other.clone(),
            (own, None) => own,
        };
    }
}

impl Node {
    fn side_of(&self, key: u64) -> usize {
        usize::from(key & self.bit != 0)
    }

    fn has_sides(&self, wanted: &[Rc<Self>; 2]) -> bool {
        match &self.content {
            Content::Fork([low, high]) => {
                Rc::ptr_eq(low, &wanted[0]) && Rc::ptr_eq(high, &wanted[1])
            }
            Content::Leaf(_) => false,
        }
    }
}

fn fork(bit: u64, sides: [Rc<Node>; 2]) -> Rc<Node> {
    Rc::new(Node {
        key: sides[0].key,
        bit,
        content: Content::Fork(sides),
    })
}

/// It gives one of the two itself wherever it can, so that later joins find more in common.
fn joined(first: &Rc<Node>, second: &Rc<Node>) -> Rc<Node> {
    if Rc::ptr_eq(first, second) {
        return first.clone();
    }
    let (wide, narrow) = if second.bit >= first.bit {
        (second, first)
    } else {
        (first, second)
    };
    if let Some(place) = (wide.key ^ narrow.key).checked_ilog2()
        && 1 << place > wide.bit
    {
        let mut sides = [wide.clone(), narrow.clone()];
        sides.sort_by_key(|side| side.key);
        return fork(1 << place, sides);
    }
    let sides = match (&wide.content, &narrow.content) {
        (Content::Leaf(one), Content::Leaf(other)) if one >= other => return wide.clone(),
        (Content::Leaf(_), _) => return narrow.clone(),
        (Content::Fork(ones), Content::Fork(others)) if wide.bit == narrow.bit => {
            [joined(&others[0], &ones[0]), joined(&others[1], &ones[1])]
        }
        (Content::Fork(sides), _) => {
            let side = wide.side_of(narrow.key);
            let mut sides = sides.clone();
            sides[side] = joined(narrow, &sides[side]);
            sides
        }
    };
    match [wide, narrow].into_iter().find(|it| it.has_sides(&sides)) {
        Some(same) => same.clone(),
        None => fork(wide.bit, sides),
    }
}

/// Three answers to what comes before some point.
#[derive(Clone, Default)]
pub(crate) struct Knowledge {
    /// By the memory model.
    pub(crate) sure: Clock,
    /// All of that, and what does on any hardware though the model does not promise it.
    pub(crate) likely: Clock,
    /// With a proxy fence in between, so that bulk copies and `wgmma` see it too.
    pub(crate) proxied: Clock,
}

impl Knowledge {
    pub(crate) fn join(&mut self, other: &Self) {
        self.sure.join(&other.sure);
        self.likely.join(&other.likely);
        self.proxied.join(&other.proxied);
    }

    pub(crate) fn advance(&mut self, group: Group, time: Time) {
        self.sure.advance(group, time);
        self.likely.advance(group, time);
    }
}
