//! Generated traces of a ring of ranks. Each round has a halo exchange, an all-reduce, and a put
//! between two fences.

use std::fs::File;
use std::path::Path;

use scabbard_trace::*;

const ROUNDS: u64 = 100;
const MAIN: Actor = Actor::Thread(ThreadId(0));
const WINDOW: u64 = 0x10_000;

fn footprint(site: u64, access: Access, start: u64) -> Footprint {
    let bytes = std::iter::once(start..start + 64).collect();
    Footprint {
        site: SiteId(site),
        access,
        allocation: AllocationId::HOST,
        first_touch: Stamp(0),
        bytes,
        unwritten: Default::default(),
    }
}

const CALL: CallSite = CallSite {
    name: NameId(0),
    site: SiteId(0),
};

fn begin(operation: Operation) -> JobEvent {
    JobEvent::Progress(ProgressEvent::Begin {
        operation,
        call: CALL,
    })
}

/// For the latest `count` operations.
fn wait(count: u64) -> JobEvent {
    JobEvent::Progress(ProgressEvent::Waited(Wait {
        call: CALL,
        ages: (0..count).collect(),
        needs_all: true,
    }))
}

fn meet(group: u64, members: u32, number: u64) -> [JobEvent; 5] {
    let call = Collective {
        group,
        members,
        stage: Stage::Blocking,
        root: None,
        operator: None,
        element: None,
        bytes: Some(8),
    };
    let actor = MAIN;
    let channel = group;
    let turn = Turn::Numbered(number);
    [
        JobEvent::Collective {
            call,
            name: NameId(0),
            site: SiteId(0),
        },
        begin(Operation::Collective {
            group,
            members,
            balance: None,
        }),
        JobEvent::Post {
            actor,
            channel,
            turn,
        },
        wait(1),
        JobEvent::Await {
            actor,
            channel,
            turn,
        },
    ]
}

fn round(rank: u32, size: u32, number: u64) -> Vec<Event> {
    let mut events = Vec::new();
    let actor = MAIN;
    let name = NameId(0);
    let site = SiteId(0);
    let channel = |from: u32, to: u32| u64::from(from + 1) << 32 | u64::from(to);
    let neighbours = [(rank + 1) % size, (rank + size - 1) % size];
    for (side, peer) in (0..).zip(neighbours) {
        let footprints = vec![
            footprint(1, Access::WRITE, 0x1000 + 64 * side),
            footprint(2, Access::READ, 0x2000),
        ];
        events.push(Event::Call(Call {
            id: WorkId(3 * number + side),
            actor,
            name,
            site,
            issued: Stamp(0),
            footprints,
        }));
        let amount = Some(Amount {
            signature: 0,
            count: 64,
        });
        let receive = Operation::Receive {
            group: 1,
            from: Some(peer),
            tag: Some(0),
            takes: true,
            amount,
        };
        let send = Operation::Send {
            group: 1,
            to: peer,
            tag: 0,
            mode: SendMode::Standard,
            amount,
        };
        events.extend([receive, send].map(begin).map(Event::Job));
        events.push(Event::Job(JobEvent::Post {
            actor,
            channel: channel(rank, peer),
            turn: Turn::InOrder(0),
        }));
    }
    for (side, peer) in (0..).zip(neighbours) {
        events.push(Event::Complete {
            id: WorkId(3 * number + side),
            by: Some(actor),
        });
        events.push(Event::Job(JobEvent::Await {
            actor,
            channel: channel(peer, rank),
            turn: Turn::InOrder(number),
        }));
    }
    events.push(Event::Job(wait(4)));
    events.push(Event::Stretch(Stretch {
        actor,
        ended: Stamp(0),
        footprints: vec![footprint(3, Access::READ, WINDOW)],
    }));

    let id = WorkId(3 * number + 2);
    let place = RemotePlace {
        rank: neighbours[0],
        space: 2,
        displacement: 0,
    };
    let bytes = std::iter::once(0..64).collect();
    let access = RemoteAccess {
        place,
        bytes,
        lead: 0,
        writes: true,
        atomic: None,
        context: 0,
        time: 0,
        follows: None,
        is_left_out: false,
    };
    let put = [
        JobEvent::Remote {
            id,
            actor,
            name,
            site,
            access,
        },
        JobEvent::Deliver {
            ids: vec![id],
            actor,
            how: Delivery::Now,
        },
    ];
    let rest = meet(1, size, number)
        .into_iter()
        .chain(meet(2, size, 2 * number))
        .chain(put)
        .chain(meet(2, size, 2 * number + 1));
    events.into_iter().chain(rest.map(Event::Job)).collect()
}

pub fn write(first: &Path, size: u32) {
    for rank in 0..size {
        let exposure = Exposure {
            allocation: AllocationId::HOST,
            base: WINDOW,
            start: WINDOW,
            size: 64,
            unit: 1,
        };
        let start = [
            Event::Module {
                source: "ring.c".into(),
            },
            Event::Name {
                id: NameId(0),
                text: "call".into(),
            },
            Event::StartThread { id: ThreadId(0) },
            Event::Job(JobEvent::Rank { rank, size }),
            Event::Job(JobEvent::Progress(ProgressEvent::Signature(Signature {
                bytes: 1,
                ..Signature::default()
            }))),
            Event::Job(JobEvent::Expose {
                space: 2,
                ranks: size,
                exposure,
            }),
        ];
        let sites = (0..4).map(|line| Event::Site {
            id: SiteId(line.into()),
            frames: vec![Frame {
                line,
                ..Frame::default()
            }],
        });
        let mut writer =
            Writer::new(File::create(Launch { rank, size }.trace_path(first)).unwrap()).unwrap();
        let events = sites
            .chain(start)
            .chain((0..ROUNDS).flat_map(|number| round(rank, size, number)))
            .chain([Event::End]);
        for event in events {
            writer.write(&event).unwrap();
        }
        writer.flush().unwrap();
    }
}
