//! The detector finds what the oracle does, in whatever order the threads run.

mod oracle;

use std::collections::{BTreeSet, HashMap};

use oracle::{BLOCKS, Statement, THREADS, WARP, races_in, random_kernel};
use scabbard_abi::check::Direction;
use scabbard_abi::watch::{MemoryOrder, Reach, Strength};
use scabbard_races::{Access, BlockState, Detector, LaunchShape, Meeting, Operation};

const FIRST_FLAG: u64 = 1 << 20;

struct Launch<'a> {
    kernel: &'a [Statement],
    detector: Detector,
    blocks: Vec<BlockState>,
    /// Each thread's next statement.
    places: Vec<usize>,
    flags: HashMap<usize, usize>,
}

impl Launch<'_> {
    /// Lets these threads pass a statement if all have come to it.
    fn meet(&mut self, threads: &[usize], place: usize) -> bool {
        let have_all_come = threads.iter().all(|it| self.places[*it] == place);
        if have_all_come {
            for thread in threads {
                self.places[*thread] += 1;
            }
        }
        have_all_come
    }

    fn use_flag(
        &mut self,
        thread: usize,
        flag: usize,
        direction: Direction,
        order: MemoryOrder,
        reach: Reach,
    ) {
        let strength = match reach {
            Reach::Block => Strength::BlockAtomic,
            Reach::Device => Strength::DeviceAtomic,
        };
        let access = Access {
            site: self.places[thread] as u32,
            operation: Operation::new(direction, strength, false),
            order,
            thread: thread % THREADS,
            address: FIRST_FLAG + 4 * flag as u64,
            contents: &[0; 4],
            is_shared: false,
            variable_start: 0,
        };
        self.detector
            .access(&mut self.blocks[thread / THREADS], access);
    }

    /// Returns whether the thread has moved on.
    fn step(&mut self, thread: usize) -> bool {
        let place = self.places[thread];
        let block = thread / THREADS;
        let members = Vec::from_iter(block * THREADS..(block + 1) * THREADS);
        match self.kernel.get(place).copied() {
            None => return false,
            Some(Statement::Touch(touch)) if touch.threads.has(thread) => {
                let access = Access {
                    site: place as u32,
                    operation: Operation::new(touch.direction, touch.strength, false),
                    order: MemoryOrder::Relaxed,
                    thread: thread % THREADS,
                    address: touch.offset(thread) as u64,
                    contents: &[thread as u8; 8][..touch.size],
                    is_shared: touch.is_shared,
                    variable_start: 0,
                };
                self.detector.access(&mut self.blocks[block], access);
            }
            Some(Statement::Barrier) => {
                let has_passed = self.meet(&members, place);
                if has_passed {
                    self.blocks[block].pass_barrier();
                }
                return has_passed;
            }
            Some(Statement::WarpBarrier(mask)) if mask >> (thread % THREADS % WARP) & 1 != 0 => {
                let warp = thread % THREADS / WARP;
                let mut lanes = members.chunks(WARP).nth(warp).unwrap().to_vec();
                lanes.retain(|it| mask >> (it % THREADS % WARP) & 1 != 0);
                let has_passed = self.meet(&lanes, place);
                if has_passed {
                    self.blocks[block].meet(warp, mask.into(), Meeting::Barrier);
                }
                return has_passed;
            }
            Some(Statement::Fence(threads, reach)) if threads.has(thread) => {
                self.blocks[block].fence(thread % THREADS, MemoryOrder::Both, reach);
            }
            Some(Statement::Raise {
                thread: own,
                flag,
                earlier,
                order,
                reach,
            }) if own == thread => {
                if *self.flags.entry(flag).or_default() != earlier {
                    return false;
                }
                self.flags.insert(flag, earlier + 1);
                self.use_flag(thread, flag, Direction::Update, order, reach);
            }
            Some(Statement::Await {
                thread: own,
                flag,
                count,
                order,
                reach,
            }) if own == thread => {
                if self.flags.get(&flag) != Some(&count) {
                    return false;
                }
                self.use_flag(thread, flag, Direction::Read, order, reach);
            }
            Some(_) => {}
        }
        self.places[thread] += 1;
        true
    }
}

fn detected(
    kernel: &[Statement],
    has_handoffs: bool,
    random: &mut fastrand::Rng,
) -> BTreeSet<[usize; 2]> {
    let shape = LaunchShape {
        has_async_work: false,
        threads_per_block: THREADS,
        warp_size: WARP,
        are_lanes_in_step: false,
        has_handoffs,
    };
    let mut launch = Launch {
        kernel,
        detector: Detector::new(shape),
        blocks: Vec::new(),
        places: vec![0; BLOCKS * THREADS],
        flags: HashMap::new(),
    };
    for number in 0..BLOCKS {
        launch.blocks.push(BlockState::new(shape));
        launch.blocks[number].restart(number as u32);
    }
    let mut threads = Vec::from_iter(0..BLOCKS * THREADS);
    let longest_turn = random.usize(1..20);
    while launch.places.iter().any(|place| *place < kernel.len()) {
        random.shuffle(&mut threads);
        for &thread in &threads {
            for _ in 0..random.usize(..=longest_turn) {
                if !launch.step(thread) {
                    break;
                }
            }
        }
    }
    let mut pairs = BTreeSet::new();
    for conflict in launch.detector.take_conflicts() {
        let mut pair = [conflict.earlier.site as usize, conflict.later.site as usize];
        pair.sort();
        pairs.insert(pair);
    }
    pairs
}

fn agrees_with_the_oracle(has_flags: bool) {
    let mut racy = 0;
    let kernels = 1000;
    for seed in 0..kernels {
        let mut random = fastrand::Rng::with_seed(seed);
        let kernel = random_kernel(&mut random, has_flags);
        let expected = races_in(&kernel);
        racy += u64::from(!expected.is_empty());
        for _ in 0..2 {
            let found = detected(&kernel, has_flags, &mut random);
            assert_eq!(found, expected, "seed {seed}: {kernel:#?}");
        }
    }
    assert!(racy > kernels / 10 && racy < kernels * 19 / 20, "{racy}");
}

#[test]
fn with_barriers_and_atomics() {
    agrees_with_the_oracle(false);
}

#[test]
fn with_fences_and_flags() {
    agrees_with_the_oracle(true);
}
