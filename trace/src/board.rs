//! The *board*: a file on which a job's ranks say that they are waiting, and are told to stop.
//!
//! `run` and `check` read it to know when it is worth looking through the traces for a deadlock.
//! Each entry is one line, which is appended with one write.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Launch;

pub const BOARD_VARIABLE: &str = "SCABBARD_BOARD";
const STOP: &str = "stop";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RankState {
    Running,
    Waiting,
    Ended,
}

const STATE_NAMES: [&str; 3] = ["running", "waiting", "ended"];

pub struct Board(pub PathBuf);

/// What the board says of the latest job.
#[derive(Default)]
pub struct BoardReading {
    pub size: u32,
    /// By rank, with the id of its process.
    states: BTreeMap<u32, (u32, RankState)>,
    /// Processes that had not ended when another took their rank.
    displaced: Vec<u32>,
    pub stops: usize,
    /// The latest job has been told to stop.
    pub is_stopping: bool,
}

impl Board {
    fn append(&self, line: &str) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(&self.0)?;
        file.write_all(format!("{line}\n").as_bytes())
    }

    pub fn announce(&self, Launch { rank, size }: Launch, state: RankState) -> io::Result<()> {
        let state = STATE_NAMES[state as usize];
        self.append(&format!("{} {rank} {size} {state}", std::process::id()))
    }

    pub fn ask_all_to_stop(&self) -> io::Result<()> {
        self.append(STOP)
    }

    /// It grows with each entry.
    pub fn length(&self) -> u64 {
        self.0.metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn read(&self) -> BoardReading {
        let mut reading = BoardReading::default();
        for line in std::fs::read_to_string(&self.0).unwrap_or_default().lines() {
            if line == STOP {
                reading.stops += 1;
                reading.is_stopping = true;
            } else {
                reading.add(line);
            }
        }
        reading
    }
}

impl BoardReading {
    /// `None` for a line that is not whole yet.
    fn add(&mut self, line: &str) -> Option<()> {
        let mut words = line.split(' ');
        let process = words.next()?.parse().ok()?;
        let rank = words.next()?.parse().ok()?;
        let size = words.next()?.parse().ok()?;
        let name = words.next()?;
        let states = [RankState::Running, RankState::Waiting, RankState::Ended];
        let state = states[STATE_NAMES.iter().position(|known| *known == name)?];
        self.size = size;
        match self.states.insert(rank, (process, state)) {
            Some((earlier, _)) if earlier == process => {}
            Some((earlier, its_state)) => {
                self.is_stopping = false;
                if its_state != RankState::Ended {
                    self.displaced.push(earlier);
                }
            }
            None => {}
        }
        Some(())
    }

    /// Several jobs are running at once, so that the entries cannot be told apart.
    pub fn is_shared(&self) -> bool {
        let is_alive = |process: &u32| Path::new(&format!("/proc/{process}")).exists();
        self.displaced.iter().any(is_alive)
    }

    fn count(&self, wanted: RankState) -> u32 {
        let states = self.states.range(..self.size);
        states.filter(|(_, (_, state))| *state == wanted).count() as u32
    }

    pub fn have_all_ended(&self) -> bool {
        self.count(RankState::Ended) == self.size
    }

    /// Some ranks are waiting, and the rest have ended.
    pub fn is_at_a_standstill(&self) -> bool {
        let waiting = self.count(RankState::Waiting);
        waiting > 0 && waiting + self.count(RankState::Ended) == self.size
    }
}
