//! `cargo xtask sim`, `converge`, `linearizability` and `sites`: they build `seiwal-trials`, and hand over to it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;

use crate::cargo;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// Take a safeguard out of the nodes, so that trials should fail
    #[arg(long, value_parser = ["fencing", "lease-wait"])]
    without: Option<String>,
    /// For `seiwal-trials`, which `--help` describes
    #[arg(allow_hyphen_values = true)]
    rest: Vec<String>,
}

pub(crate) fn run(kind: &str, args: Args) -> Result<()> {
    let feature = args.without.map(|safeguard| format!("--features=seiwal-node/without-{safeguard}"));
    cargo::build(
        &["--package=seiwal", "--package=seiwal-trials"].into_iter().chain(feature.as_deref()).collect::<Vec<_>>(),
    )?;
    Err(Command::new(cargo::target_dir()?.join("debug/seiwal-trials")).arg(kind).args(args.rest).exec().into())
}
