//! Python programs that use unmodified happybase.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cache, process, run};

const PACKAGES: [&str; 2] = ["happybase==1.3.0", "thriftpy2==0.7.3"];

/// This machine's `python3`, with happybase installed beside its own packages.
#[derive(Clone, Debug)]
pub struct Python {
    packages: PathBuf,
}

impl Python {
    /// Installs the packages, unless that has been done for this version of Python.
    pub fn install() -> Result<Self> {
        const ADVICE: &str = "cannot install happybase; `./run test` installs Python and pip";
        let version = run(Command::new("python3").arg("--version")).context(ADVICE)?;
        let packages = cache::entry("python", (version, PACKAGES), |dir| {
            let mut pip = Command::new("python3");
            pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--target"]);
            run(pip.arg(dir).args(PACKAGES)).map(drop).context(ADVICE)
        })?;
        Ok(Self { packages })
    }

    /// A command that runs `script`; add its arguments. The process is killed when the thread that spawns it ends.
    pub fn command(&self, script: impl AsRef<Path>) -> Command {
        let mut command = Command::new("python3");
        command.env("PYTHONPATH", &self.packages).arg("-B").arg(script.as_ref());
        process::die_with_spawner(&mut command);
        command
    }
}
