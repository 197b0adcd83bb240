use scabbard_footprint::ByteSet;
use scabbard_trace::*;

fn stretch(bytes: ByteSet) -> Event {
    let footprint = Footprint {
        site: SiteId(1),
        access: Access {
            kind: AccessKind::Update,
            atomic: Some(Scope::Device),
        },
        allocation: AllocationId(4),
        first_touch: Stamp(90),
        bytes,
        unwritten: std::iter::once(8..12).collect(),
    };
    Event::Stretch(Stretch {
        actor: Actor::Work(WorkId(7)),
        ended: Stamp(99),
        footprints: vec![footprint],
    })
}

fn scattered(count: u64) -> ByteSet {
    (0..count)
        .map(|index| index * 16 + index * index % 13)
        .map(|at| at..at + 2)
        .collect()
}

fn every_kind_of_event() -> Vec<Event> {
    let frame = Frame {
        file: "größe.cu".into(),
        function: "fill".into(),
        line: 300,
        column: 5,
        library: true,
    };
    let name = NameId(2);
    let site = SiteId(1);
    let thread = ThreadId(0);
    let queue = QueueId(3);
    let mixed = (0..40)
        .map(|index| (1 << 40) + index * 12)
        .map(|at| at..at + 4)
        .chain(Some(9000..99_000));
    vec![
        Event::Module {
            source: "a.cu".into(),
        },
        Event::Name {
            id: name,
            text: "cuda".into(),
        },
        Event::Site {
            id: site,
            frames: vec![frame, Frame::default()],
        },
        Event::Allocate(Allocation {
            id: AllocationId(4),
            kind: MemoryKind::Pinned,
            address: u64::MAX,
            size: 64,
            name: Some(name),
            site: None,
        }),
        Event::AllocatePart(Part {
            id: AllocationId(5),
            whole: AllocationId(4),
            offset: 8,
            size: 16,
            name: None,
            site,
        }),
        Event::Map {
            id: AllocationId(4),
            host_address: 8192,
        },
        Event::StartThread { id: thread },
        Event::CreateQueue(Queue {
            id: queue,
            device: 1,
            role: QueueRole::Created,
            api: name,
            site: Some(site),
        }),
        Event::Enqueue(Work {
            id: WorkId(7),
            thread,
            queue,
            kind: WorkKind::Kernel,
            name,
            site,
            issued: Stamp(80),
        }),
        Event::Order {
            from: Actor::Queue(queue),
            to: Actor::Signal(SignalId(5)),
        },
        Event::Fork {
            id: WorkId(8),
            kernel: WorkId(7),
        },
        Event::OrderAhead {
            from: WorkId(8),
            to: SignalId(6),
        },
        Event::OrderEnd {
            from: WorkId(7),
            to: SignalId(6),
        },
        Event::Share {
            id: AllocationId(1),
            identity: u64::MAX,
            is_owner: true,
        },
        Event::Send {
            actor: Actor::Queue(queue),
            channel: 3,
            time: 1 << 60,
        },
        Event::Receive {
            actor: Actor::Thread(thread),
            channel: 0,
            time: 1 << 61,
        },
        stretch(scattered(100).union(&mixed.collect())),
        Event::Provisional(Stretch {
            actor: Actor::Thread(thread),
            ended: Stamp(100),
            footprints: Vec::new(),
        }),
        Event::Looked {
            check: MemoryCheck::UseAfterFree,
            code: CheckedCode::Kernels,
        },
        Event::Fault {
            id: FaultId(3),
            fault: Box::new(Fault {
                kind: FaultKind::UseAfterFree,
                actor: Actor::Work(WorkId(7)),
                call: None,
                site,
                access: Some(FaultyAccess {
                    access: Access::WRITE,
                    address: 4100,
                    size: 4,
                }),
                thread: Some(GridThread {
                    block: [1, 2, 3],
                    thread: [4, 5, 6],
                }),
                object: Some(FaultObject {
                    memory: MemoryKind::DeviceHeap,
                    name: Some("nodes".into()),
                    start: 4096,
                    size: 64,
                    allocated: None,
                    freed: Some(site),
                }),
                note: Some("a note".into()),
            }),
        },
        Event::FaultCount {
            id: FaultId(3),
            count: 1 << 40,
        },
        Event::Retire(Actor::Thread(thread)),
        Event::Free {
            id: AllocationId(4),
        },
        Event::Unchecked {
            what: "a kernel".into(),
            site: Some(site),
            fatal: true,
        },
    ]
}

fn write(events: &[Event]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file).unwrap();
    for event in events.iter().chain([&Event::End]) {
        writer.write(event).unwrap();
        writer.flush().unwrap();
    }
    file
}

/// Helpers must change neither the events nor the error.
fn read(file: &[u8]) -> Result<Vec<Event>, ReadError> {
    let alone: Vec<_> = Reader::new(file)?.collect();
    let mut reader = Reader::new(file)?;
    let helped: Vec<_> = std::thread::scope(|scope| {
        reader.start_helpers(scope, 3);
        reader.collect()
    });
    assert!(helped == alone);
    alone.into_iter().collect()
}

#[test]
fn every_event_reads_back() {
    assert_eq!(
        read(&write(&every_kind_of_event())),
        Ok(every_kind_of_event())
    );
}

#[test]
fn an_event_may_span_chunks() {
    let events = vec![stretch(scattered(1_200_000))];
    assert!(read(&write(&events)) == Ok(events));
}

#[test]
fn bitmaps_of_every_density_and_element_size_read_back() {
    for (spacing, size) in [(2, 1), (3, 4), (40, 8), (200, 2), (30, 128)] {
        let elements = (0..3000u64)
            .map(|index| 77 + index * spacing + index * index % spacing + index / 500 * 300);
        let events = vec![stretch(
            elements.map(|at| at * size..(at + 1) * size).collect(),
        )];
        assert!(read(&write(&events)) == Ok(events), "{spacing} apart");
    }
}

#[test]
fn a_repeated_footprint_is_stored_once() {
    let random = |seed: u64| {
        (0..50_000u64)
            .map(move |index| (index + seed).wrapping_pow(5) % 999_983)
            .map(|at| at..at + 1)
    };
    let [first, second] = [1, 9].map(|seed| stretch(random(seed << 20).collect()));
    let events = [
        vec![first.clone(); 20],
        vec![stretch(scattered(2))],
        vec![second; 20],
        vec![first.clone()],
    ]
    .concat();
    assert!(write(&events).len() < 4 * write(&[first]).len());
    assert!(read(&write(&events)) == Ok(events));
}

#[test]
fn no_cut_and_no_changed_byte_reads_as_whole() {
    let file = write(&every_kind_of_event());
    for at in 0..file.len() {
        let expected = if at < MAGIC.len() {
            ReadError::NotATrace
        } else {
            ReadError::CutOff
        };
        assert_eq!(read(&file[..at]), Err(expected), "cut at {at}");
        let mut changed = file.clone();
        changed[at] ^= 0x10;
        assert!(read(&changed).is_err(), "changed at {at}");
    }
}

#[test]
fn a_lost_chunk_is_noticed() {
    let mut file = write(&every_kind_of_event());
    let length = u32::from_le_bytes(file[12..16].try_into().unwrap()) as usize;
    file.drain(12..20 + length);
    assert_eq!(
        read(&file),
        Err(ReadError::Damaged {
            offset: 12,
            cause: "its checksum is wrong"
        })
    );
}

#[test]
fn two_traces_joined_are_not_one() {
    assert!(matches!(
        read(&write(&[]).repeat(2)),
        Err(ReadError::Damaged { .. })
    ));
}

#[test]
fn a_newer_version_is_named() {
    let mut file = write(&[]);
    file[8] = 9;
    assert_eq!(read(&file), Err(ReadError::UnknownVersion(9)));
}

#[test]
fn an_end_can_be_taken_back() {
    let events = every_kind_of_event();
    let mut writer = Writer::new(Vec::new()).unwrap();
    for (count, event) in (1..).zip(&events) {
        writer.write(event).unwrap();
        writer.flush().unwrap();
        let length = writer.output().len();
        writer.end_for_now().unwrap();
        assert_eq!(read(writer.output()).unwrap(), events[..count]);
        writer.output().truncate(length);
    }
}
