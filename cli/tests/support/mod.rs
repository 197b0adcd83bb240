//! Runs the `scabbard` command in a folder of its own.
#![allow(dead_code, reason = "each test program uses a part of this")]

pub mod advice;
pub mod costs;
pub mod footprints;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn clang() -> String {
    format!(
        "{}/bin/clang++",
        std::env::var("SCABBARD_LLVM").unwrap_or("/usr/lib/llvm-22".into())
    )
}

/// What `scabbard run` sets for an OpenCL program.
pub static POCL: LazyLock<[String; 2]> = LazyLock::new(|| {
    let cache = Outcome::of(
        Command::new("bash").args(["-c", "echo -n ${XDG_CACHE_HOME:-$HOME/.cache}/scabbard"]),
    )
    .stdout;
    [
        format!("OCL_ICD_VENDORS={cache}/opencl/etc/OpenCL/vendors"),
        "POCL_WORK_GROUP_METHOD=cbs".into(),
    ]
});

pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(
            tempfile::Builder::new()
                .prefix("a földer ")
                .tempdir()
                .unwrap(),
        )
    }

    pub fn with(name: &str, text: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, text);
        folder
    }

    pub fn with_example(name: &str) -> Self {
        let folder = Self::new();
        Outcome::of(
            folder
                .command("cp")
                .arg("-r")
                .arg(root().join("examples").join(name).join("."))
                .arg("."),
        )
        .exits(0);
        folder
    }

    /// `scabbard` is on the script's `PATH`, and `SCABBARD_PATH` is set.
    pub fn shell(&self, script: &str) -> Outcome {
        let home = Path::new(env!("CARGO_BIN_EXE_scabbard")).parent().unwrap();
        let path = format!("{}:{}", home.display(), std::env::var("PATH").unwrap());
        Outcome::of(
            self.command("bash")
                .args(["-ec", script])
                .env("PATH", path)
                .env("SCABBARD_PATH", home)
                .env("CLANG", clang()),
        )
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// A hang ends with status 124.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("timeout");
        command
            .args(["600", program])
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    pub fn scabbard_command(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_scabbard"))
    }

    /// `clang` in `line` stands for the compiler's path.
    pub fn scabbard(&self, line: &str) -> Outcome {
        let words = shlex::split(line)
            .unwrap()
            .into_iter()
            .map(|word| if word == "clang" { clang() } else { word });
        Outcome::of(self.scabbard_command().args(words))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in {}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

/// The line of `text` that ends in `//@name`.
pub fn marked(text: &str, name: &str) -> u64 {
    let mark = format!("//@{name}");
    let index = text.lines().position(|line| line.ends_with(&mark)).unwrap();
    index as u64 + 1
}

/// Each finding's kind, and its lines in ascending order.
pub fn findings(report: &Value) -> Vec<(String, Vec<u64>)> {
    let mut all = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        let mut lines = Vec::new();
        for location in finding["locations"].as_array().unwrap() {
            lines.push(location["line"].as_u64().unwrap());
        }
        lines.sort();
        all.push((finding["kind"].as_str().unwrap().to_owned(), lines));
    }
    all
}

/// The lines of each finding.
pub fn lines_of(report: &Value) -> Vec<Vec<u64>> {
    findings(report)
        .into_iter()
        .map(|(_, lines)| lines)
        .collect()
}
