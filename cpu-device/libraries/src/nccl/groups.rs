//! Holds calls back until their group ends. A call outside any group is a group by itself.
//!
//! One thread may drive several ranks, so at each stage all of a group's calls send before any of
//! them waits.

use std::cell::RefCell;
use std::sync::Arc;

use super::communicators::{self, Communicator, Series, Topic};
use super::operations::{self, Operation};
use super::{Error, Result, give};
use crate::{device, memory};

struct Split {
    parent: Arc<Communicator>,
    topic: Topic,
    out: u64,
}

#[derive(Default)]
struct Group {
    depth: u32,
    splits: Vec<Split>,
    joining: Vec<Arc<Communicator>>,
    operations: Vec<Operation>,
}

thread_local! {
    static OPEN: RefCell<Group> = RefCell::default();
}

pub(super) fn start() {
    OPEN.with_borrow_mut(|group| group.depth += 1);
}

pub(super) fn end() -> Result {
    let mut group = OPEN.take();
    group.depth = group.depth.checked_sub(1).ok_or(Error::InvalidUsage)?;
    if group.depth > 0 {
        OPEN.set(group);
        return Ok(());
    }
    group.carry_out()
}

fn in_a_group(note: impl FnOnce(&mut Group)) -> Result {
    start();
    OPEN.with_borrow_mut(note);
    end()
}

/// Its handle goes to `out` at once, though it is not ready.
pub(super) fn join(communicator: Communicator, out: u64) -> Result {
    let communicator = Arc::new(communicator);
    give(out, communicators::add(&communicator))?;
    in_a_group(|group| group.joining.push(communicator))
}

pub(super) fn split(parent: Arc<Communicator>, colour_and_key: [i32; 2], out: u64) -> Result {
    give(out, 0u64)?;
    let topic = Topic::Split(parent.next(Series::Splits));
    parent.tell_all(topic, colour_and_key);
    in_a_group(|group| group.splits.push(Split { parent, topic, out }))
}

pub(super) fn add(operation: Operation) -> Result {
    in_a_group(|group| group.operations.push(operation))
}

impl Group {
    fn carry_out(mut self) -> Result {
        for Split { parent, topic, out } in self.splits {
            if let Some(part) = parent.part(topic)? {
                let part = Arc::new(part);
                memory::write(out, communicators::add(&part));
                self.joining.push(part);
            }
        }
        for communicator in &self.joining {
            communicator.greet();
        }
        // Each takes its greetings, even if another has failed.
        let outcomes: Vec<_> = self.joining.iter().map(|it| it.become_ready()).collect();
        for outcome in outcomes {
            outcome?;
        }

        let mut rest = self.operations;
        while let Some(first) = rest.first() {
            let communicator = first.communicator.clone();
            let is_its_own = |it: &mut Operation| Arc::ptr_eq(&it.communicator, &communicator);
            let own = rest.extract_if(.., is_its_own).collect();
            device::with_current(communicator.device, || enqueue(&communicator, own))?;
        }
        Ok(())
    }
}

/// They become one piece of work, which waits for all their streams, and holds them all back.
fn enqueue(communicator: &Arc<Communicator>, operations: Vec<Operation>) -> Result {
    let main = operations[0].stream;
    let mut others: Vec<_> = operations.iter().map(|it| it.stream).collect();
    others.retain(|stream| *stream != main);
    others.dedup();
    for &other in &others {
        device::order(other, main)?;
    }
    communicator.begin_work();
    let running = communicator.clone();
    let enqueued = device::enqueue(main, move || {
        operations::run_together(&operations);
        running.end_work();
    });
    if enqueued.is_err() {
        communicator.end_work();
    }
    enqueued?;
    for other in others {
        device::order(main, other)?;
    }
    Ok(())
}
