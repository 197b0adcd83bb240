//! What `--advice` adds to a check.

use crate::support::Folder;
use crate::{REPEATS, SCABBARD, heading, instrument, least, measure, source};

/// Each program, with the workloads to take from it.
const PROGRAMS: [(&str, &[&str]); 3] = [
    ("bench/waits.cu", &["waits", "copies", "host"]),
    ("bench/kernels.cu", &["jacobi", "treesum"]),
    ("bench/workloads.cu", &["gather", "launches", "tiled"]),
];

pub fn table(wanted: impl Fn(&str) -> bool) {
    heading(&["Workload", "Checked", "With advice", "× without"]);
    for (file, names) in PROGRAMS {
        let folder = Folder::new();
        instrument(&folder, &["-O2", &source(file), "-o", "checked"]);
        for name in names.iter().filter(|name| wanted(name)) {
            let program = ["./checked", name, REPEATS];
            // What it costs to wake a thread on another core varies more than advice does.
            let check = [
                "taskset", "-c", "0", SCABBARD, "check", "--output", "report",
            ];
            let plain = [&check[..], &program].concat();
            let advised = [&check[..], &["--advice"], &program].concat();
            let costs = least(|| [measure(&folder, &plain), measure(&folder, &advised)]);
            let [without, with] = costs.map(|cost| cost.seconds);
            println!(
                "| {name} | {without:.2} s | {with:.2} s | {:.2} |",
                with / without
            );
        }
    }
}
