//! A trace that any release wrote opens whole.

mod support;

use support::{Folder, findings, root};

#[test]
fn every_format_version_has_a_trace_that_still_opens() {
    for version in 1..=scabbard_trace::FORMAT_VERSION {
        let trace = std::fs::read(root().join(format!("tests/traces/version-{version}.trace"))).unwrap();
        assert_eq!(trace[8..12], version.to_le_bytes());
        let report = Folder::with("trace", trace).scabbard("verif --format json trace").exits(1).json();
        assert_eq!(report["complete"], true);
        assert_eq!(findings(&report), [("unmatched-read".into(), vec![4]), ("data-race".into(), vec![4, 13])]);
        let details = [0, 1].map(|it| [&report["findings"][it]["count"], &report["findings"][it]["memory"]["offset"]]);
        assert_eq!(details, [[2, 8000], [2, 10124]]);
    }
}
