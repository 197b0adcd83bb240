use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use scabbard_api::Vendor;

const LLVM_VERSION: u32 = 22;

/// A clang that the plugin can be loaded into.
pub(crate) struct Compiler(PathBuf);

impl Compiler {
    pub(crate) fn find() -> Result<Self> {
        let root = std::env::var_os("SCABBARD_LLVM").unwrap_or(format!("/usr/lib/llvm-{LLVM_VERSION}").into());
        Self::named(&Path::new(&root).join("bin/clang++"))
            .with_context(|| format!("no clang {LLVM_VERSION}: install it, or set SCABBARD_LLVM to its prefix"))
    }

    pub(crate) fn named(path: &Path) -> Result<Self> {
        let name = path.display();
        let output =
            Command::new(path).arg("--version").output().with_context(|| format!("cannot run the compiler {name}"))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.lines().next().unwrap_or_default();
        ensure!(
            version.contains(&format!("clang version {LLVM_VERSION}.")),
            "the plugin needs clang {LLVM_VERSION}, and {name} is `{version}`"
        );
        Ok(Self(path.to_owned()))
    }

    /// Those of this compiler's own installation, wherever that is.
    pub(super) fn system_headers(&self) -> Result<Vec<PathBuf>> {
        let listing = Command::new(&self.0)
            .args(["-x", "c++", "-fsyntax-only", "-v", "/dev/null"])
            .env_remove("CPATH")
            .output()?;
        let listing = String::from_utf8_lossy(&listing.stderr);
        let search_list = listing.lines().skip_while(|line| !line.starts_with("#include <...>")).skip(1);
        Ok(search_list.map_while(|line| line.strip_prefix(' ')).map(PathBuf::from).collect())
    }

    /// Those of this machine's GPUs.
    pub(super) fn native_architectures(&self, vendor: Vendor) -> Result<Vec<String>> {
        let name = if vendor == Vendor::Cuda { "nvptx-arch" } else { "amdgpu-arch" };
        let printed =
            |command: &mut Command| command.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
        let tool = printed(self.command().arg(format!("-print-prog-name={name}")))?;
        let names: BTreeSet<_> =
            printed(&mut Command::new(tool.trim())).unwrap_or_default().lines().map(String::from).collect();
        ensure!(!names.is_empty(), "{name} cannot tell this machine's GPU: name it with `--offload-arch`");
        Ok(names.into_iter().collect())
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.0);
        // One command line serves the device's compile, the host's and the link.
        command.arg("-Qunused-arguments");
        command
    }
}

pub(super) fn run(command: &mut Command, failure: &str) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "{failure}");
    Ok(())
}
