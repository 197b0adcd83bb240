//! Finds OpenMP threads' misuse of MPI, and their races on its buffers.
//!
//! A parallel region that communicates is run for two threads, one after the other (`openmp.rs`).
//! Each call and access is noted with who made it and how many barriers had passed. Afterwards,
//! any two that may be concurrent are compared.
//!
//! All critical sections count as one, and a task's dependences are taken to order it. Faults that
//! need a third thread are missed.

use scabbard_api::spmd::{Kind as CallKind, Model, SpmdCall};

use crate::finding::{DraftFinding, FindingKind};
use crate::machine::Machine;
use crate::pending::Use;
use crate::program::UserSite;
use crate::value::{Ranks, Scalar};

const SINGLE: i64 = 0;
const FUNNELED: i64 = 1;
const SERIALIZED: i64 = 2;
const MULTIPLE: i64 = 3;
const LEVELS: [&str; 4] = [
    "MPI_THREAD_SINGLE",
    "MPI_THREAD_FUNNELED",
    "MPI_THREAD_SERIALIZED",
    "MPI_THREAD_MULTIPLE",
];
const THREADS: usize = 2;
const MOST_COUNTED_THREADS: i64 = 64;
/// All pairs are compared, so later ones are left out.
const MOST_USES: usize = 20_000;

/// When, and by whom, something was done.
#[derive(Clone, Copy, Default)]
pub(crate) struct TeamMoment {
    /// A thread's number, or [`THREADS`] more than a task's.
    strand: usize,
    /// The thread that interprets it.
    thread: usize,
    barriers: u32,
    time: usize,
    /// How many critical sections or ordered regions it is in.
    guards: u32,
}

impl TeamMoment {
    pub(crate) fn is_on_the_first_thread(self) -> bool {
        self.thread == 0
    }
}

#[derive(Clone, Copy)]
struct TaskLife {
    created: TeamMoment,
    /// When its creator waited for it.
    joined: usize,
}

struct ThreadUse {
    moment: TeamMoment,
    ranks: Ranks,
    what: Use,
    /// `None` for the program's own access.
    call: Option<String>,
}

struct ThreadCall {
    moment: TeamMoment,
    site: UserSite,
    name: String,
    /// If it is a collective of MPI's.
    communicator: Option<Scalar>,
}

/// What tells which of a team's moments are concurrent.
#[derive(Default)]
pub(crate) struct TeamOrder {
    tasks: Vec<TaskLife>,
}

#[derive(Default)]
pub(crate) struct ThreadTeam {
    now: TeamMoment,
    /// How many threads the second one stands for. Zero if that is not known.
    later_threads: usize,
    /// How many constructs it is in that any thread might have been given.
    shared_work: u32,
    pub(crate) order: TeamOrder,
    uses: Vec<ThreadUse>,
    calls: Vec<ThreadCall>,
    pub(crate) has_waited: bool,
}

impl ThreadTeam {
    /// `size` is what the region's `num_threads` says, if that is known.
    pub(crate) fn of_size(size: Option<i64>) -> Self {
        let size = size.filter(|size| (1..=MOST_COUNTED_THREADS).contains(size));
        Self {
            later_threads: size.map_or(0, |size| size as usize - 1),
            ..Self::default()
        }
    }

    pub(crate) fn is_on_the_main_thread(&self) -> bool {
        self.now.is_on_the_first_thread()
    }

    pub(crate) fn next_moment(&mut self) -> TeamMoment {
        self.now.time += 1;
        self.now
    }

    pub(crate) fn switch_to_the_second_thread(&mut self) {
        self.now = TeamMoment {
            strand: 1,
            thread: 1,
            time: self.now.time,
            ..TeamMoment::default()
        };
    }

    /// Returns the strand to give to [`Self::end_task`].
    pub(crate) fn begin_task(&mut self) -> usize {
        self.now.time += 1;
        let created = self.now;
        self.now.strand = THREADS + self.order.tasks.len();
        self.order.tasks.push(TaskLife {
            created,
            joined: usize::MAX,
        });
        created.strand
    }

    pub(crate) fn end_task(&mut self, creator: usize) {
        self.now.strand = creator;
    }

    /// `name` is that of the runtime's function, less its prefix. Returns what that does.
    pub(crate) fn pass_construct(&mut self, name: &str) -> i64 {
        self.now.time += 1;
        match name {
            "master" | "masked" | "single" if !self.is_on_the_main_thread() => return 0,
            "barrier" | "copyprivate" | "end_reduce" => self.now.barriers += 1,
            "critical" | "critical_with_hint" | "ordered" => self.now.guards += 1,
            "end_critical" | "end_ordered" => self.now.guards = self.now.guards.saturating_sub(1),
            "single" => self.shared_work += 1,
            "end_single" => self.shared_work = self.shared_work.saturating_sub(1),
            "omp_taskwait" | "end_taskgroup" => {
                for task in &mut self.order.tasks {
                    if task.created.strand == self.now.strand {
                        task.joined = task.joined.min(self.now.time);
                    }
                }
            }
            _ if name.contains("thread_num") => return self.now.thread as i64,
            _ => {}
        }
        1
    }

    pub(crate) fn note(&mut self, ranks: Ranks, what: Use, call: Option<&str>) {
        self.now.time += 1;
        if self.uses.len() < MOST_USES {
            self.uses.push(ThreadUse {
                moment: self.now,
                ranks,
                what,
                call: call.map(String::from),
            });
        }
    }

    /// How often the call that is being made counts in its rank's history. One that every thread
    /// makes counts only once if the size of the team is not known.
    pub(crate) fn copies_of_call(&self, site: UserSite) -> usize {
        let is_the_original = |call: &ThreadCall| call.moment.strand == 0 && call.site == site;
        if !self.is_on_the_main_thread() && self.calls.iter().any(is_the_original) {
            self.later_threads
        } else {
            1
        }
    }
}

impl TeamOrder {
    /// Or is the same.
    pub(crate) fn precedes(&self, first: TeamMoment, second: TeamMoment) -> bool {
        !self.are_concurrent(first, second)
            && (first.barriers, first.time) <= (second.barriers, second.time)
    }

    /// What a task does may happen at any time in its life. What a thread does is a life of no
    /// length.
    fn life_around(&self, moment: TeamMoment) -> TaskLife {
        match moment.strand.checked_sub(THREADS) {
            Some(task) => self.tasks[task],
            None => TaskLife {
                created: moment,
                joined: moment.time,
            },
        }
    }

    fn are_concurrent(&self, first: TeamMoment, second: TeamMoment) -> bool {
        let are_guarded = first.guards > 0 && second.guards > 0;
        if first.strand == second.strand || first.barriers != second.barriers || are_guarded {
            return false;
        }
        let first = self.life_around(first);
        let second = self.life_around(second);
        let overlap = first.created.time < second.joined && second.created.time < first.joined;
        first.created.strand != second.created.strand || overlap
    }
}

fn called_here(sites: &[UserSite]) -> Vec<(UserSite, String)> {
    sites
        .iter()
        .map(|site| (*site, "called here".into()))
        .collect()
}

impl Machine<'_> {
    pub(crate) fn check_thread_level(
        &mut self,
        name: &str,
        call: &SpmdCall,
        communicator: Option<Scalar>,
    ) {
        let Some(team) = &mut self.team else {
            return;
        };
        if matches!(
            call.kind,
            CallKind::Abort | CallKind::Local { .. } | CallKind::Rank | CallKind::Size
        ) {
            return;
        }
        let is_mpi = call.model == Model::Mpi;
        team.now.time += 1;
        team.calls.push(ThreadCall {
            moment: team.now,
            site: self.site,
            name: name.into(),
            communicator: if is_mpi { communicator } else { None },
        });
        let may_be_another_thread = team.now.strand != 0 || team.shared_work > 0;
        if is_mpi
            && let Some(level) = self.handles.thread_level
            && (level == SINGLE || (level == FUNNELED && may_be_another_thread))
        {
            self.report_level(level, name, &[self.site], self.state.ranks);
        }
    }

    fn report_level(&mut self, level: i64, name: &str, sites: &[UserSite], ranks: Ranks) {
        debug_assert!(level < MULTIPLE, "that level allows every call");
        let (how, needed) = match level {
            SINGLE => ("in a parallel region", FUNNELED),
            FUNNELED => ("by a thread other than the main one", MULTIPLE),
            _ => ("by two threads at once", MULTIPLE),
        };
        let level = LEVELS[level as usize];
        let needed = LEVELS[needed as usize];
        let draft = || DraftFinding {
            title: format!("`{name}` may be called {how}, which {level} does not allow"),
            places: called_here(sites),
            parting: None,
            fix: format!("ask `MPI_Init_thread` for {needed} or whatever level the calls need"),
        };
        self.findings
            .add(FindingKind::ThreadSafety, sites, ranks, draft);
    }

    /// For when the region has ended.
    pub(crate) fn compare_threads(&mut self, team: &ThreadTeam, ranks: Ranks) {
        let calls: Vec<_> = team
            .calls
            .iter()
            .filter(|call| call.name.contains("MPI_"))
            .collect();
        for (index, first) in calls.iter().enumerate() {
            for second in &calls[index..] {
                if team.order.are_concurrent(first.moment, second.moment) {
                    self.check_concurrent_calls(first, second, ranks);
                }
            }
        }
        for first in &team.uses {
            let Some(name) = &first.call else {
                continue;
            };
            for second in &team.uses {
                let ranks = first.ranks & second.ranks;
                if ranks != 0
                    && first.what.conflicts_with(&second.what)
                    && team.order.are_concurrent(first.moment, second.moment)
                {
                    self.report_thread_race(name, first.what, second.what, ranks);
                }
            }
        }
    }

    fn check_concurrent_calls(&mut self, first: &ThreadCall, second: &ThreadCall, ranks: Ranks) {
        let name = &first.name;
        let mut sites = vec![first.site, second.site];
        sites.dedup();
        let share_a_communicator =
            first.communicator.is_some() && first.communicator == second.communicator;
        match self.handles.thread_level {
            Some(SERIALIZED) => self.report_level(SERIALIZED, name, &sites, ranks),
            Some(MULTIPLE) if share_a_communicator => {
                let fix =
                    "have one thread make them, or give each thread a communicator of its own";
                let draft = || DraftFinding {
                    title: format!(
                        "two threads may make collective calls on one communicator at once, \
                         here `{name}`"
                    ),
                    places: called_here(&sites),
                    parting: None,
                    fix: fix.into(),
                };
                self.findings
                    .add(FindingKind::ThreadSafety, &sites, ranks, draft);
            }
            _ => {}
        }
    }

    /// `old` is a use by the call `name`.
    fn report_thread_race(&mut self, name: &str, old: Use, new: Use, ranks: Ranks) {
        let draft = || DraftFinding {
            title: format!(
                "nothing orders `{name}`'s {} and another thread's {}",
                old.verb(),
                new.verb()
            ),
            places: vec![
                (old.site, format!("{} by `{name}`", old.verb())),
                (new.site, format!("{} by another thread", new.verb())),
            ],
            parting: None,
            fix: "put a barrier between them, after the operation is complete".into(),
        };
        self.findings
            .add(FindingKind::DataRace, &[old.site, new.site], ranks, draft);
    }
}
