//! The table of what a checked `cublasSgemm` costs, beside OpenBLAS's.

use crate::support::{Folder, clang};
use crate::{check, heading, instrument, least, measure, source};

const PRODUCTS: u32 = 50;

pub(crate) fn table() {
    let folder = Folder::new();
    let source = source("bench/gemm.cpp");
    let plain = ["-DOPENBLAS", "-l:libopenblas.so.0", "-o", "plain"];
    measure(&folder, &[&[&clang(), "-O2", &source], &plain[..]].concat());
    let checked = ["-O2", "-x", "cuda", &source, "-lcublas", "-o", "checked"];
    instrument(&folder, &checked);

    let count = PRODUCTS.to_string();
    let [openblas, run, verification] = least(|| {
        let plain = ["env", "OPENBLAS_NUM_THREADS=1", "./plain", &count];
        let [run, verification] = check(&folder, &["./checked", &count]);
        [measure(&folder, &plain), run, verification]
    });
    assert_eq!(run.printed, openblas.printed);
    let ours = run.seconds + verification.seconds;
    let each = |seconds: f64| 1000.0 * seconds / f64::from(PRODUCTS);
    heading(&["Routine", "OpenBLAS, ms", "Checked, ms", "Ratio"]);
    println!(
        "| `cublasSgemm`, 1,024 square | {:.1} | {:.1} | {:.2} |",
        each(openblas.seconds),
        each(ours),
        ours / openblas.seconds
    );
}
