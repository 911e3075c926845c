//! Programs from conda-forge.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cache, run};

/// A program of `package`, which is `NAME=VERSION`, installed on first use.
pub fn conda_program(package: &str, program: &str) -> Result<PathBuf> {
    let dir = cache::entry(package.split('=').next().unwrap_or(package), package, |dir| {
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find(|installer| run(Command::new(installer).arg("--version")).is_ok())
            .with_context(|| format!("{package} comes from conda-forge: install micromamba, mamba or conda"))?;
        let create = ["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "--prefix"];
        run(Command::new(installer).args(create).arg(dir.join("env")).arg(package)).map(drop)
    })?;
    Ok(dir.join("env/bin").join(program))
}
