//! The tag and field order of every record. Changing either needs a new format version.

use crate::wire::{Sink, Source, Wire};
use crate::*;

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
    ($($choice:ident {
        $($tag:literal => $variant:ident $(($inner:ident))? $({ $($field:ident),* })?),*
    })*) => {$(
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
    Call { id, actor, name, site, issued, footprints }
    Collective { group, members, stage, root, operator, element, bytes }
    Exposure { allocation, base, start, size, unit }
    RemotePlace { rank, space, displacement }
    RemoteAccess { place, bytes, lead, writes, atomic, context, time, follows, is_left_out }
    Element { ty, size }
    Fault { kind, actor, call, site, access, thread, object, note }
    FaultyAccess { access, address, size }
    GridThread { block, thread }
    FaultObject { memory, name, start, size, allocated, freed }
    KernelIncident { hazard, work, parties, address, size, object }
    KernelParty { site, access, thread }
    CallSite { name, site }
    Wait { call, ages, needs_all }
    Amount { signature, count }
    Signature { bytes, runs, repeats }
    TypeRun { name, bytes, count }
    Balance { bytes, types }
    Misuse { kind, is_harmless, title, labels, fix }
    SiteLabel { site, text }
    TransferHint { thread, call, to, source, is_unchanged }
    Span { allocation, start, size }
    Meeting { group, number, entered, left }
    ObjectUse { actor, call, rule, object, is_exclusive }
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
        14 => Identity(module),
        15 => Call(call),
        16 => Complete { id, by },
        17 => Job(event),
        18 => Provisional(stretch),
        19 => Looked { check, code },
        20 => Fault { id, fault },
        21 => FaultCount { id, count },
        22 => Map { id, host_address },
        23 => Fork { id, kernel },
        24 => OrderAhead { from, to },
        25 => Watched { work },
        26 => Incident { id, incident },
        27 => Stopped,
        28 => Label(label),
        29 => Hint(hint),
        40 => OrderEnd { from, to },
        41 => Share { id, identity, is_owner },
        42 => Send { actor, channel, time },
        43 => Receive { actor, channel, time },
        44 => PartlyRun { work }
    }
    Label {
        0 => OpenRange { thread, name },
        1 => CloseRange { thread, name },
        2 => NameActor { actor, name }
    }
    Hint {
        0 => RecordsForAdvice,
        1 => Filtered,
        2 => WaitBegins { thread, call, kind },
        3 => WaitEnds { thread, microseconds },
        4 => ErrorCode { site, fate },
        5 => Guard { actor, kind },
        6 => Timed(signal),
        7 => TransferBegins(transfer),
        8 => TransferEnds { thread, has_succeeded },
        9 => Received { call, to, is_unchanged },
        10 => Barriers { needless, needed },
        11 => UnlistedBarriers,
        12 => MapsMemory
    }
    WaitKind { 0 => Device, 1 => Stream, 2 => Event, 3 => Barrier }
    ErrorCodeFate { 0 => Ignored, 1 => Unknown, 2 => AskedFor }
    GuardKind { 0 => Outside, 1 => Unseen, 2 => Clock }
    TransferSource { 0 => Copy(span), 1 => Fill { value, width } }
    JobEvent {
        0 => Rank { rank, size },
        1 => Summary(bytes),
        2 => Collective { call, name, site },
        3 => Post { actor, channel, turn },
        4 => Await { actor, channel, turn },
        5 => Expose { space, ranks, exposure },
        6 => Conceal { space },
        7 => Remote { id, actor, name, site, access },
        8 => Deliver { ids, actor, how },
        9 => Observe { actor, place, time },
        10 => Progress(event),
        11 => Misuse(misuse),
        12 => Operator { id, name },
        13 => Share { space, rank, start, size },
        14 => Clock { id },
        15 => Meeting(meeting),
        16 => Use(object_use)
    }
    ThreadRule { 0 => Serialised, 1 => Ending, 2 => Collectives, 3 => Free, 4 => Probe }
    ProgressEvent {
        0 => Signature(signature),
        1 => Begin { operation, call },
        2 => Matched { age, from, tag },
        3 => Cancel { age },
        4 => Accept { age, amount, call },
        5 => Waited(wait),
        6 => Stalled(waits),
        7 => Concurrent,
        8 => Unseen,
        9 => Truncated(call),
        10 => Exited
    }
    Operation {
        0 => Send { group, to, tag, mode, amount },
        1 => Receive { group, from, tag, takes, amount },
        2 => Collective { group, members, balance },
        3 => Finish
    }
    SendMode { 0 => Standard, 1 => Synchronous, 2 => Buffered, 3 => Epoch }
    MisuseKind { 0 => Forbidden, 1 => Mismatch, 2 => OutOfBounds, 3 => Threads, 4 => Leak }
    Turn { 0 => Numbered(number), 1 => InOrder(serial), 2 => At(time), 3 => Next(serial) }
    Stage { 0 => Joining, 1 => Blocking, 2 => NonBlocking, 3 => Ending }
    Delivery { 0 => Now, 1 => Fenced, 2 => With { channel, number } }
    Actor { 0 => Thread(id), 1 => Queue(id), 2 => Work(id), 3 => Signal(id) }
    MemoryKind {
        0 => Device, 1 => Managed, 2 => Pinned, 3 => Constant, 4 => Shared, 5 => Local,
        6 => DeviceHeap, 7 => Host
    }
    FaultKind {
        0 => OutOfBounds, 1 => OutsideMapping, 2 => UseAfterFree, 3 => DoubleFree,
        4 => MismatchedFree, 5 => NullPointer, 6 => WildPointer, 7 => Misaligned,
        8 => DeviceMemoryOnHost, 9 => PeerMemory, 10 => HostMemoryOnDevice, 11 => UnwrittenRead,
        12 => UnreadError, 13 => Leak
    }
    Hazard {
        0 => SameValue, 1 => PartedByAShuffle, 2 => HalfFenced, 3 => LanesInStep,
        4 => UnsyncedLanes, 5 => Race, 6 => DifferentBarriers, 7 => AbsentLane,
        8 => CallerNotInMask, 9 => EndlessBarrier, 10 => NoProxyFenceAfterACopy,
        11 => NoProxyFence, 12 => UnfinishedWork, 13 => EndedBlock, 14 => OutsideSharedMemory,
        15 => MisalignedOperand, 16 => SurplusArrival, 17 => EndlessPhase
    }
    MemoryCheck {
        0 => OutOfBounds, 1 => UseAfterFree, 2 => InvalidAccess, 3 => UnmatchedRead,
        4 => StaleRead, 5 => ApiError, 6 => Leak
    }
    CheckedCode { 0 => Calls, 1 => HostCode, 2 => Kernels, 3 => KernelFootprints }
    QueueRole {
        0 => Default, 1 => PerThread, 2 => Created, 3 => Graph, 4 => Unordered, 5 => Region,
        6 => Early, 7 => Nested
    }
    WorkKind { 0 => Kernel, 1 => Transfer, 2 => Callback, 3 => PrebuiltKernel, 4 => LeftOut }
    AccessKind { 0 => Read, 1 => Write, 2 => Update, 3 => LeftOutWrite, 4 => Free, 5 => Unseen }
    Scope { 0 => Block, 1 => Device, 2 => System, 3 => Flag, 4 => DeviceFlag }
}
