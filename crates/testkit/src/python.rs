//! Python programs that use unmodified happybase or deltalake.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cache, process, run};

/// This machine's `python3`, with more packages beside its own.
#[derive(Clone, Debug)]
pub struct Python {
    packages: PathBuf,
}

impl Python {
    pub fn with_happybase() -> Result<Self> {
        Self::install(["happybase==1.3.0", "thriftpy2==0.7.3"])
    }

    pub fn with_deltalake() -> Result<Self> {
        Self::install(["deltalake==1.8.0", "pyarrow==27.0.0"])
    }

    /// Installs the packages, unless that has been done for this version of Python.
    fn install(wanted: [&str; 2]) -> Result<Self> {
        const ADVICE: &str = "cannot install Python packages; `./run test` installs Python and pip";
        let version = run(Command::new("python3").arg("--version")).context(ADVICE)?;
        let packages = cache::entry("python", (version, wanted), |dir| {
            let mut pip = Command::new("python3");
            pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--target"]);
            run(pip.arg(dir).args(wanted)).map(drop).context(ADVICE)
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
