//! The things that a trace defines and later refers to.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_findings::streams::StreamCounts;
use scabbard_findings::{NamedMemory, NamedStream, SourcePlace, Who};
use scabbard_trace::{
    Actor, Allocation, AllocationId, Frame, NameId, Part, Queue, QueueId, QueueRole, SiteId, Work,
    WorkId, WorkKind,
};

use crate::Inconsistent;

#[derive(Default)]
pub(crate) struct Catalog {
    names: FxHashMap<NameId, Arc<str>>,
    places: FxHashMap<SiteId, Arc<SourcePlace>>,
    memory: FxHashMap<AllocationId, Arc<NamedMemory>>,
    streams: FxHashMap<QueueId, Arc<NamedStream>>,
    stream_counts: StreamCounts,
    work: FxHashMap<WorkId, Who>,
    /// With the kernel that each belongs to.
    strands: FxHashMap<WorkId, WorkId>,
}

fn defined<Id: Eq + Hash, Value: Clone>(
    table: &FxHashMap<Id, Value>,
    id: Id,
) -> Result<Value, Inconsistent> {
    table.get(&id).cloned().ok_or(Inconsistent(
        "an event names something that was never defined",
    ))
}

impl Catalog {
    pub(crate) fn add_name(&mut self, id: NameId, text: String) {
        self.names.insert(id, text.into());
    }

    pub(crate) fn add_site(&mut self, id: SiteId, frames: Vec<Frame>) {
        self.places.insert(id, Arc::new(SourcePlace::new(frames)));
    }

    pub(crate) fn add_allocation(&mut self, allocation: &Allocation) -> Result<(), Inconsistent> {
        let memory = NamedMemory {
            whole: allocation.id,
            start: 0,
            kind: allocation.kind,
            size: allocation.size,
            name: allocation
                .name
                .map(|id| defined(&self.names, id))
                .transpose()?,
            allocated_at: allocation.site.map(|id| self.place(id)).transpose()?,
        };
        self.memory.insert(allocation.id, Arc::new(memory));
        Ok(())
    }

    pub(crate) fn add_part(&mut self, part: &Part) -> Result<(), Inconsistent> {
        let memory = NamedMemory {
            whole: part.whole,
            start: part.offset,
            kind: defined(&self.memory, part.whole)?.kind,
            size: part.size,
            name: part.name.map(|id| defined(&self.names, id)).transpose()?,
            allocated_at: Some(self.place(part.site)?),
        };
        self.memory.insert(part.id, Arc::new(memory));
        Ok(())
    }

    pub(crate) fn add_queue(&mut self, queue: &Queue) -> Result<(), Inconsistent> {
        let created_at = queue.site.map(|id| self.place(id)).transpose()?;
        let earlier_siblings = match &created_at {
            Some(place) => self.stream_counts.add(queue.role, place),
            None => 0,
        };
        let stream = NamedStream {
            id: queue.id,
            device: queue.device,
            role: queue.role,
            api: defined(&self.names, queue.api)?,
            created_at,
            earlier_siblings,
        };
        self.streams.insert(queue.id, Arc::new(stream));
        Ok(())
    }

    pub(crate) fn stream(&self, queue: QueueId) -> Result<Arc<NamedStream>, Inconsistent> {
        defined(&self.streams, queue)
    }

    pub(crate) fn role_of(&self, queue: QueueId) -> Result<QueueRole, Inconsistent> {
        Ok(defined(&self.streams, queue)?.role)
    }

    pub(crate) fn add_work(&mut self, work: &Work) -> Result<(), Inconsistent> {
        let who = Who::Work {
            kind: work.kind,
            name: defined(&self.names, work.name)?,
            stream: defined(&self.streams, work.queue)?,
            thread: work.thread,
            issued_at: self.place(work.site)?,
            issued: work.issued,
        };
        self.work.insert(work.id, who);
        Ok(())
    }

    pub(crate) fn add_strand(&mut self, id: WorkId, kernel: WorkId) -> Result<(), Inconsistent> {
        defined(&self.work, kernel)?;
        self.strands.insert(id, kernel);
        Ok(())
    }

    pub(crate) fn free(&mut self, id: AllocationId) {
        self.memory.remove(&id);
    }

    pub(crate) fn retire(&mut self, actor: Actor) {
        match actor {
            Actor::Queue(id) => {
                self.streams.remove(&id);
            }
            Actor::Work(id) => {
                self.work.remove(&id);
                self.strands.remove(&id);
            }
            Actor::Thread(_) | Actor::Signal(_) => {}
        }
    }

    pub(crate) fn unfinished_work(&self) -> usize {
        self.work.len()
    }

    pub(crate) fn is_unfinished(&self, id: WorkId) -> bool {
        self.work.contains_key(&id)
    }

    pub(crate) fn kinds_of_unfinished_work(&self) -> impl Iterator<Item = WorkKind> {
        self.work.values().filter_map(|who| match who {
            Who::Work { kind, stream, .. } if stream.role != QueueRole::Early => Some(*kind),
            _ => None,
        })
    }

    pub(crate) fn name(&self, id: NameId) -> Result<Arc<str>, Inconsistent> {
        defined(&self.names, id)
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = &SourcePlace> {
        self.places.values().map(|place| &**place)
    }

    pub(crate) fn place(&self, id: SiteId) -> Result<Arc<SourcePlace>, Inconsistent> {
        defined(&self.places, id)
    }

    pub(crate) fn memory(
        &self,
        id: AllocationId,
    ) -> Result<Option<Arc<NamedMemory>>, Inconsistent> {
        if id == AllocationId::HOST {
            return Ok(None);
        }
        defined(&self.memory, id).map(Some)
    }

    pub(crate) fn who(&self, actor: Actor) -> Result<Who, Inconsistent> {
        match actor {
            Actor::Thread(id) => Ok(Who::Thread(id)),
            Actor::Work(id) => defined(&self.work, *self.strands.get(&id).unwrap_or(&id)),
            Actor::Queue(_) | Actor::Signal(_) => Err(Inconsistent(
                "a stretch belongs to neither a thread nor work",
            )),
        }
    }
}
