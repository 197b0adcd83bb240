//! Narrows the page to one kind of finding or one file, with style rules and no script.
//!
//! A finding's parts have a class for its kind and for each of its files. Each option of a menu has
//! a rule that hides what lacks its class. Classes are numbered, so that no text of the user's gets
//! into a style.

use std::collections::{BTreeMap, BTreeSet};

use scabbard_findings::words;

use super::escaped;
use crate::report::entry::ReportEntry;

struct Menu {
    /// Also starts its classes.
    subject: &'static str,
    values_of: fn(&ReportEntry) -> BTreeSet<String>,
    /// With how many entries have each.
    options: BTreeMap<String, usize>,
}

impl Menu {
    fn new(
        subject: &'static str,
        values_of: fn(&ReportEntry) -> BTreeSet<String>,
        entries: &[ReportEntry],
    ) -> Self {
        let mut options = BTreeMap::new();
        for value in entries.iter().flat_map(values_of) {
            *options.entry(value).or_default() += 1;
        }
        Self {
            subject,
            values_of,
            options,
        }
    }

    /// Each option's class, text and count.
    fn numbered(&self) -> impl Iterator<Item = (String, &String, usize)> {
        let options = self.options.iter().enumerate();
        options.map(|(index, (value, count))| (format!("{}-{index}", self.subject), value, *count))
    }
}

pub(super) struct Filters(Vec<Menu>);

impl Filters {
    pub(super) fn of(entries: &[ReportEntry]) -> Self {
        let kind_of = |entry: &ReportEntry| [entry.finding.kind.name().to_owned()].into();
        let files_of = |entry: &ReportEntry| entry.finding.frames().map(words::file).collect();
        let mut menus = vec![
            Menu::new("kind", kind_of, entries),
            Menu::new("file", files_of, entries),
        ];
        menus.retain(|menu| menu.options.values().any(|count| *count < entries.len()));
        Self(menus)
    }

    /// For each element that belongs to the entry.
    pub(super) fn classes(&self, entry: &ReportEntry) -> String {
        let mut classes = String::from("entry");
        for menu in &self.0 {
            let own = (menu.values_of)(entry);
            for (class, value, _) in menu.numbered() {
                if own.contains(value) {
                    classes += &format!(" {class}");
                }
            }
        }
        classes
    }

    pub(super) fn style(&self) -> String {
        let mut rules = String::new();
        for (class, ..) in self.0.iter().flat_map(Menu::numbered) {
            rules +=
                &format!("body:has(#{class}:checked) .entry:not(.{class}) {{ display: none; }}\n");
        }
        rules
    }

    /// Empty if no choice would narrow anything.
    pub(super) fn menus(&self) -> String {
        if self.0.is_empty() {
            return String::new();
        }
        let mut html = String::from("<p id=filters>");
        for menu in &self.0 {
            let subject = menu.subject;
            html += &format!("<label>By {subject} <select><option>every {subject}</option>");
            for (class, value, count) in menu.numbered() {
                html += &format!("<option id={class}>{} ({count})</option>", escaped(value));
            }
            html += "</select></label>";
        }
        html + "</p>\n"
    }
}
