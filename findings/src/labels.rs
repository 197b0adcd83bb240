//! Follows the ranges and names that a program gives its own threads and streams.

use std::collections::HashMap;

use scabbard_trace::{Actor, Label, NameId, ThreadId};

/// A deeper nest is shown by its innermost ranges.
const MOST_RANGES_SHOWN: usize = 6;

/// What holds at one point of a trace.
#[derive(Default)]
pub struct Labels {
    /// Outermost first.
    open_ranges: HashMap<ThreadId, Vec<NameId>>,
    actor_names: HashMap<Actor, NameId>,
}

impl Labels {
    pub fn apply(&mut self, label: Label) {
        match label {
            Label::OpenRange { thread, name } => {
                self.open_ranges.entry(thread).or_default().push(name);
            }
            Label::CloseRange { thread, name } => {
                if let Some(ranges) = self.open_ranges.get_mut(&thread)
                    && let Some(index) = ranges.iter().rposition(|open| *open == name)
                {
                    ranges.remove(index);
                }
            }
            Label::NameActor { actor, name } => {
                self.actor_names.insert(actor, name);
            }
        }
    }

    /// As in `step > halo`. `None` if the thread is in no range that has a name.
    pub fn range_of(
        &self,
        thread: ThreadId,
        names: &HashMap<NameId, impl AsRef<str>>,
    ) -> Option<String> {
        let ranges = self.open_ranges.get(&thread)?;
        let first_shown = ranges.len().saturating_sub(MOST_RANGES_SHOWN);
        let mut texts: Vec<&str> = Vec::new();
        if first_shown > 0 {
            texts.push("…");
        }
        for name in &ranges[first_shown..] {
            texts.extend(names.get(name).map(AsRef::as_ref));
        }
        texts.retain(|text| !text.is_empty());
        (!texts.is_empty()).then(|| printable(&texts.join(" > ")))
    }

    pub fn name_of(
        &self,
        actor: Actor,
        names: &HashMap<NameId, impl AsRef<str>>,
    ) -> Option<String> {
        let text = names.get(self.actor_names.get(&actor)?)?.as_ref();
        (!text.is_empty()).then(|| printable(text))
    }
}

/// Reports put it on one line, between backquotes.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ").replace('`', "'")
}
