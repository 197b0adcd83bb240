//! The tag and field order of every record. Changing either needs a new format version.

use crate::wire::{Sink, Source, Wire};
use crate::{
    Access, AccessKind, Actor, Allocation, Event, Frame, MemoryKind, ModuleIdentity, Part, Queue, QueueRole, ReadError,
    Scope, Stretch, Work, WorkKind,
};

macro_rules! records {
    ($($record:ident { $($field:ident),* })*) => {$(
        impl Wire for $record {
            fn put(&self, sink: &mut Sink) {
                $(self.$field.put(sink);)*
            }

            fn get(source: &mut Source) -> Result<Self, ReadError> {
                Ok(Self { $($field: source.get()?),* })
            }
        }
    )*};
}

macro_rules! choices {
    ($($choice:ident { $($tag:literal => $variant:ident $(($inner:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl Wire for $choice {
            fn put(&self, sink: &mut Sink) {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? => {
                        sink.bytes.push($tag);
                        $($inner.put(sink);)?
                        $($($field.put(sink);)*)?
                    }
                )*}
            }

            fn get(source: &mut Source) -> Result<Self, ReadError> {
                match source.get::<u8>()? {
                    $($tag => {
                        $(let $inner = source.get()?;)?
                        Ok(Self::$variant $(($inner))? $({ $($field: source.get()?),* })?)
                    })*
                    _ => Err(source.chunks.damaged("a record has an unknown tag")),
                }
            }
        }
    )*};
}

records! {
    Frame { file, function, line, column, library }
    ModuleIdentity { hash, source }
    Allocation { id, kind, address, size, name, site }
    Part { id, whole, offset, size, name, site }
    Queue { id, device, role, api, site }
    Work { id, thread, queue, kind, name, site, issued }
    Stretch { actor, ended, footprints }
    Access { kind, atomic }
}

choices! {
    Event {
        0 => End,
        1 => Module { source },
        2 => Name { id, text },
        3 => Site { id, frames },
        4 => Allocate(allocation),
        5 => Free { id },
        6 => StartThread { id },
        7 => CreateQueue(queue),
        8 => Enqueue(work),
        9 => Order { from, to },
        10 => Stretch(stretch),
        11 => Retire(actor),
        12 => Unchecked { what, site, fatal },
        13 => AllocatePart(part),
        14 => Identity(module)
    }
    Actor { 0 => Thread(id), 1 => Queue(id), 2 => Work(id), 3 => Signal(id) }
    MemoryKind { 0 => Device, 1 => Managed, 2 => Pinned }
    QueueRole { 0 => Default, 1 => PerThread, 2 => Created, 3 => Graph }
    WorkKind { 0 => Kernel, 1 => Transfer, 2 => Callback, 3 => PrebuiltKernel, 4 => LeftOut }
    AccessKind { 0 => Read, 1 => Write, 2 => Update, 3 => LeftOutWrite }
    Scope { 0 => Block, 1 => Device, 2 => System, 3 => Flag }
}
