//! Instruments a file that only gcc can compile, such as Fortran, or C with nested functions.
//!
//! gcc cannot load our plugin. But with `-fsanitize=thread`, it calls a hook before each access. So
//! the file is compiled to assembly with that flag, and the assembly is rewritten. The hooks and
//! the file's own calls then reach our runtime with constant source positions, as the plugin's do.
//! gcc's sanitizer library is never linked. The steps are:
//!
//! 1. `statements` finds the accesses that gcc gives no hook.
//! 2. `assembly` picks out the instructions that matter, which are called events.
//! 3. `positions` reads each event's source lines from the debugging information.
//! 4. `sites` writes the assembly again, with a call through `stubs` at each event.
//!
//! Nothing here depends on the source language, but the assembly is x86-64's. gcc places its hooks
//! after it has optimised, so an access that it has removed is not seen, and neither is what inline
//! assembly touches.

mod assembly;
mod constants;
mod hooks;
mod layout;
mod positions;
mod sites;
mod statements;
mod stubs;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use scabbard_sources::Libraries;

use self::assembly::GccAssembly;
use self::positions::Positions;
use super::Build;
use super::invocation::SourceFile;
use super::source::joined;

const INSTRUMENTING: [&str; 12] = [
    "-S",
    "-w",
    "-fno-sanitize=all",
    "-fsanitize=thread",
    // Libraries that see this macro call libtsan's annotations.
    "-U__SANITIZE_THREAD__",
    // Each instruction gets a comment, which says where a call's arguments are.
    "-dP",
    "-fno-lto",
    "-fplt",
    "-gno-split-dwarf",
    "-gz=none",
    "-fno-builtin",
    "-mstringop-strategy=libcall",
];

/// These passes merge accesses from different lines, or move one out from under its condition.
const KEEPING_ACCESSES_IN_PLACE: [&str; 16] = [
    "-fno-code-hoisting",
    "-fno-crossjumping",
    "-fno-hoist-adjacent-loads",
    "-fno-ipa-icf",
    "-fno-ipa-sra",
    "-fno-optimize-sibling-calls",
    "-fno-predictive-commoning",
    "-fno-ssa-phiopt",
    "-fno-store-merging",
    "-fno-tree-cselim",
    "-fno-tree-loop-distribute-patterns",
    "-fno-tree-loop-im",
    "-fno-tree-pre",
    "-fno-tree-sink",
    "-fno-tree-tail-merge",
    "-fno-tree-vectorize",
];

/// gcc 10 and earlier do not know it.
const TELLING_VOLATILE_APART: &str = "--param=tsan-distinguish-volatile=1";

impl Build<'_> {
    /// Prints nothing. An error says why this file cannot be instrumented.
    pub(super) fn instrument_with_gcc(
        &self,
        gcc: &Path,
        source: &SourceFile,
        object: &Path,
    ) -> Result<()> {
        ensure!(
            cfg!(target_arch = "x86_64"),
            "gcc's code can be instrumented only on x86-64"
        );
        let assembly_file = self.scratch.join("gcc.s");
        let dump_file = self.scratch.join("gcc.dump");
        let compile = |extra: &[&str]| {
            let mut command = self.gcc_command(gcc, source)?;
            command
                .args(INSTRUMENTING)
                .args(KEEPING_ACCESSES_IN_PLACE)
                .args(extra);
            if !self.invocation.asks_for_debug_information() {
                // Level 1 has the lines and the inlined calls.
                command.arg("-g1");
            }
            command
                .arg(joined("-fdump-tree-optimized-lineno=", &dump_file))
                .arg("-o")
                .arg(&assembly_file);
            run_quietly(&mut command)
        };
        if compile(&[TELLING_VOLATILE_APART]).is_err() {
            compile(&[])?;
        }

        // A file with no functions has no dump.
        let dump = crate::read_text(&dump_file).unwrap_or_default();
        let unhooked = statements::with_unhooked_accesses(&dump);
        _ = std::fs::remove_file(&dump_file);
        let text = crate::read_text(&assembly_file)?;
        let assembly = GccAssembly::parse(&text, &unhooked)?;

        // The inline chains are only in the debugging information, which must be assembled to be
        // read.
        let labelled = self.scratch.join("gcc.o");
        self.assemble(gcc, &assembly.with_labels(), &labelled)?;
        let libraries = Libraries::with_lists(
            &source.path,
            &self.library_paths()?,
            &self.library_sources()?,
        );
        let positions = Positions::read(&std::fs::read(&labelled)?, libraries)?;
        let instrumented = sites::instrument(&assembly, &positions, &source.path);
        self.assemble(gcc, &instrumented, object)
    }

    fn assemble(&self, gcc: &Path, text: &str, object: &Path) -> Result<()> {
        let file = self.scratch.join("rewritten.s");
        std::fs::write(&file, text)?;
        let mut command = Command::new(gcc);
        for value in self.invocation.values("-Xassembler") {
            command.arg("-Xassembler").arg(value);
        }
        for flag in ["-Wa,", "-I"] {
            for value in self.invocation.values(flag) {
                command.arg(joined(flag, value));
            }
        }
        run_quietly(command.arg("-c").arg(file).arg("-o").arg(object))
    }
}

fn run_quietly(command: &mut Command) -> Result<()> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(())
}
