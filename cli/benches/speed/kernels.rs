//! Kernels in everyday shapes, with every check on, beside their peers.

use crate::support::{Folder, POCL, clang};
use crate::{Cost, check, heading, instrument, least, measure, names, source};

const REPEATS: &str = "20";

fn build_checked_and_native(folder: &Folder, source: &str) {
    instrument(folder, &["-O2", source, "-o", "checked"]);
    measure(folder, &[&clang(), "-O2", "-xc++", source, "-o", "native"]);
}

fn checked(folder: &Folder, name: &str) -> Cost {
    let [mut run, verif] = check(folder, &["./checked", name, REPEATS]);
    run.seconds += verif.seconds;
    run
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    ratios.product::<f64>().powf(1.0 / count)
}

/// PoCL checks nothing. It has one thread too, and the first of the three rounds warms its cache.
pub fn table(wanted: impl Fn(&str) -> bool) {
    let folder = Folder::new();
    let cuda = source("bench/kernels.cu");
    let opencl = source("bench/kernels_opencl.cpp");
    let clang = clang();
    build_checked_and_native(&folder, &cuda);
    let sanitize = "-fsanitize=thread";
    measure(
        &folder,
        &[&clang, "-O2", "-xc++", &cuda, "-o", "tsan", sanitize],
    );
    measure(&folder, &[&clang, "-O2", &opencl, "-lOpenCL", "-o", "pocl"]);
    heading(&[
        "Kernel",
        "Native",
        "TSan",
        "PoCL",
        "Checked",
        "× native",
        "× TSan",
        "× PoCL",
    ]);
    let mut all_ratios = Vec::new();
    for name in names(&folder, wanted) {
        let [native, tsan, pocl, ours] = least(|| {
            let on_pocl = [
                "env",
                &POCL[0],
                "POCL_CPU_MAX_CU_COUNT=1",
                "./pocl",
                &name,
                REPEATS,
            ];
            [
                measure(&folder, &["./native", &name, REPEATS]),
                measure(&folder, &["./tsan", &name, REPEATS]),
                measure(&folder, &on_pocl),
                checked(&folder, &name),
            ]
        });
        assert_eq!([&ours.printed, &pocl.printed], [&native.printed; 2]);
        let ratios = [&native, &tsan, &pocl].map(|peer| ours.seconds / peer.seconds);
        println!(
            "| {name} | {:.2} s | {:.2} s | {:.2} s | {:.2} s | {:.1} | {:.2} | {:.2} |",
            native.seconds,
            tsan.seconds,
            pocl.seconds,
            ours.seconds,
            ratios[0],
            ratios[1],
            ratios[2],
        );
        all_ratios.push(ratios);
    }
    let [native, tsan, pocl] =
        [0, 1, 2].map(|peer| geometric_mean(all_ratios.iter().map(|it| it[peer])));
    println!("| Geometric mean | | | | | {native:.1} | {tsan:.2} | {pocl:.2} |");
}

pub fn table_of_shapes(wanted: impl Fn(&str) -> bool) {
    let folder = Folder::new();
    build_checked_and_native(&folder, &source("bench/shapes.cu"));
    heading(&["Kernel", "Native", "Checked", "× native"]);
    let mut ratios = Vec::new();
    for name in names(&folder, wanted) {
        let [native, ours] = least(|| {
            [
                measure(&folder, &["./native", &name, REPEATS]),
                checked(&folder, &name),
            ]
        });
        assert_eq!(ours.printed, native.printed);
        let ratio = ours.seconds / native.seconds;
        println!(
            "| {name} | {:.2} s | {:.2} s | {ratio:.1} |",
            native.seconds, ours.seconds
        );
        ratios.push(ratio);
    }
    println!(
        "| Geometric mean | | | {:.1} |",
        geometric_mean(ratios.into_iter())
    );
}
