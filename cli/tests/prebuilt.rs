//! Kernels and waits inside libraries that were not instrumented.

mod support;

use support::{Folder, Outcome, clang, findings, root};

#[test]
fn a_library_that_loads_the_driver_as_nvidias_do() {
    let folder = Folder::new();
    for name in ["driver.c", "library.c", "program.cu"] {
        folder.write(
            name,
            std::fs::read(root().join("tests/mock_driver").join(name)).unwrap(),
        );
    }
    for (source, library, name) in [
        ("driver.c", "libmockdriver.so", "libcuda.so.1"),
        ("library.c", "libprebuilt.so", "libprebuilt.so"),
    ] {
        // The CPU device exports the driver's functions too.
        let linking = format!("-Wl,-Bsymbolic,-soname,{name}");
        let flags = [
            "-xc",
            "-std=c23",
            "-O1",
            "-shared",
            "-fPIC",
            "-Wl,-rpath,$ORIGIN",
            &linking,
            source,
            "-o",
            library,
        ];
        Outcome::of(folder.command(&clang()).args(flags)).exits(0);
    }
    folder
        .scabbard(
            "instr --device cpu clang -O2 program.cu -L. -lprebuilt -Wl,-rpath,$ORIGIN -o app",
        )
        .exits(0);
    let check = |mode: &str, status| {
        folder
            .scabbard(&format!("trace -t out ./app {mode}"))
            .exits(if mode == "prebuilt-only" { 0 } else { 7 });
        folder
            .scabbard("verif --format json out")
            .exits(status)
            .json()
    };

    let clean = check("wait", 0);
    assert_eq!(clean["checked"]["kernels"], 1);
    assert_eq!(clean["checked"]["prebuilt_kernels"], 1);
    folder
        .scabbard("verif out")
        .says("prebuilt kernel (at program.cu:18)")
        .says("not checked: 1 prebuilt kernel launch");
    check("by-name", 0);
    assert_eq!(findings(&check("no-wait", 1))[0].1, [10, 25]);
    assert_eq!(
        findings(&check("never-given", 1)),
        [("unmatched-read".into(), vec![26])]
    );
    let unseen = "a prebuilt kernel on stream `stream` (created at program.cu:16) is not \
        instrumented, and at program.cu:21 is given memory that the volatile read by the main \
        thread at program.cu:21 uses";
    assert!(check("peek", 2)["unchecked"].to_string().contains(unseen));
    assert!(
        check("prebuilt-only", 2)["unchecked"]
            .to_string()
            .contains("none of them was instrumented")
    );
}
