//! Runs Cargo for a task.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Cargo's target directory, in which this program is `debug/xtask` or `release/xtask`.
pub(crate) fn target_dir() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask is not in a target directory")?.to_owned())
}

pub(crate) fn build(args: &[&str]) -> Result<()> {
    run("build", args)
}

pub(crate) fn run(verb: &str, args: &[&str]) -> Result<()> {
    let status = Command::new(env!("CARGO")).current_dir(env!("CARGO_MANIFEST_DIR")).arg(verb).args(args).status()?;
    ensure!(status.success(), "the {verb} failed");
    Ok(())
}
