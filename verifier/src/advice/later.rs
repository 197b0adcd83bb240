//! Waits that could move down, past work of the host's that does not depend on them.
//!
//! A wait moves only within its own block of statements, and never past another call that orders
//! anything, reads a clock or does I/O. So the move changes no order but that of the accesses that
//! it passes, and holds together with any other advice. A trace does not say in what order a thread
//! made the accesses between two such calls, so this goes by their lines.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_findings::{SourcePlace, SourceText, Sources};
use scabbard_trace::{Frame, ThreadId};

use super::subjects::SubjectId;

/// With fewer bytes touched in each execution, the host has too little to do for a move to gain.
const LEAST_BYTES_PASSED: u64 = 4096;

/// One site's part in the stretch that follows a wait.
pub(super) struct HostAccess {
    pub(super) place: Arc<SourcePlace>,
    pub(super) bytes: u64,
    pub(super) needs_the_wait: bool,
}

/// What came after all executions of one wait, by lines of the wait's own function.
#[derive(Default)]
struct Sequel {
    executions: u64,
    /// How many of those were followed by a stretch with a use, with no call in between.
    followed: u64,
    first_use: Option<u32>,
    bytes_by_line: BTreeMap<u32, u64>,
}

#[derive(Default)]
pub(super) struct Sequels {
    /// The threads whose latest call was a wait, with where that was.
    just_waited: FxHashMap<ThreadId, (SubjectId, Arc<SourcePlace>)>,
    by_wait: FxHashMap<SubjectId, Sequel>,
}

impl Sequels {
    pub(super) fn end_wait(&mut self, thread: ThreadId, wait: SubjectId, place: Arc<SourcePlace>) {
        self.by_wait.entry(wait).or_default().executions += 1;
        self.just_waited.insert(thread, (wait, place));
    }

    pub(super) fn has_just_waited(&self, thread: ThreadId) -> bool {
        self.just_waited.contains_key(&thread)
    }

    /// The thread does something that no wait may be moved past.
    pub(super) fn interrupt(&mut self, thread: ThreadId) {
        self.just_waited.remove(&thread);
    }

    pub(super) fn add_stretch(&mut self, thread: ThreadId, accesses: &[HostAccess]) {
        let Some((wait, place)) = self.just_waited.remove(&thread) else {
            return;
        };
        let sequel = self.by_wait.entry(wait).or_default();
        let mut has_a_use = false;
        for access in accesses {
            let line = line_beside(&place, &access.place);
            let line = line.filter(|it| *it > place.frame().line);
            match (line, access.needs_the_wait) {
                (None, true) => return,
                (None, false) => {}
                (Some(line), true) => {
                    has_a_use = true;
                    sequel.first_use = Some(sequel.first_use.map_or(line, |it| it.min(line)));
                }
                (Some(line), false) => {
                    *sequel.bytes_by_line.entry(line).or_default() += access.bytes;
                }
            }
        }
        sequel.followed += u64::from(has_a_use);
    }

    /// The line before which the wait could be, if that gains anything.
    pub(super) fn better_line(
        &self,
        wait: SubjectId,
        at: &Frame,
        sources: &Sources,
    ) -> Option<u32> {
        let sequel = self.by_wait.get(&wait)?;
        if sequel.followed != sequel.executions {
            return None;
        }
        let target = start_of_statement(&sources.of(at), at.line, sequel.first_use?)?;
        let passed = sequel.bytes_by_line.range(..target).map(|(_, bytes)| bytes);
        (passed.sum::<u64>() >= LEAST_BYTES_PASSED * sequel.executions).then_some(target)
    }
}

/// The line at which the function of the wait, as called from the same place, led to `access`.
fn line_beside(wait: &SourcePlace, access: &SourcePlace) -> Option<u32> {
    let wait: Vec<_> = wait.call_chain().collect();
    let access: Vec<_> = access.call_chain().collect();
    let shared = &access[access.len().checked_sub(wait.len())?..];
    let is_the_same_function = shared[0].function == wait[0].function
        && shared[0].file == wait[0].file
        && shared[1..] == wait[1..];
    is_the_same_function.then_some(shared[0].line)
}

/// The first line of the statement that holds line `used` and is in the same block as line `wait`.
/// It goes by indentation, and gives `None` where that is in any doubt.
fn start_of_statement(source: &SourceText, wait: u32, used: u32) -> Option<u32> {
    let lines = source.text.lines().zip(1..);
    let mut lines = lines.skip_while(|(_, number)| *number < wait);
    let depth_of = |line: &str| line.len() - line.trim_start().len();
    let (own_line, _) = lines.next()?;
    if own_line.contains(['{', '}']) {
        return None;
    }
    let mut start = None;
    let mut has_ended_a_statement = true;
    for (line, number) in lines.take_while(|(_, number)| *number <= used) {
        let code = line.split("//").next().unwrap_or_default().trim();
        if code.is_empty() {
            continue;
        }
        if code.starts_with('#') && !code.starts_with("#pragma") {
            return None;
        }
        if !code.starts_with('#') && depth_of(line) < depth_of(own_line) {
            return None;
        }
        let goes_on = ["}", "{", "else"].iter().any(|it| code.starts_with(it));
        if depth_of(line) <= depth_of(own_line) && has_ended_a_statement && !goes_on {
            start = Some(number);
        }
        has_ended_a_statement = code.ends_with([';', '}']);
    }
    start
}
