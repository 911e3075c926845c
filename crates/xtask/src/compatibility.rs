//! `cargo xtask differential` and `clients`: the long runs of the tests' Java programs, against a release build.

use anyhow::{Result, ensure};
use seiwal_testkit::{HBase, HBaseOptions, JavaClient, OTHER_RELEASES, Seiwal, Tuning};

use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run, each on new tables
    #[arg(long, default_value_t = 500)]
    seeds: u64,
    /// For each seed
    #[arg(long, default_value_t = 2000)]
    operations: u64,
}

fn start() -> Result<(Seiwal, JavaClient)> {
    cargo::build(&["--release", "--package=seiwal", "--package=xtask"])?;
    let java = JavaClient::compile(concat!(env!("CARGO_MANIFEST_DIR"), "/../seiwal/tests/java"))?;
    Ok((Seiwal::serve(cargo::target_dir()?.join("release/seiwal"))?, java))
}

pub(crate) fn differential(args: Args) -> Result<()> {
    let (node, java) = start()?;
    let hbase = HBase::start(HBaseOptions { tuning: Tuning::Stock, heap: "2g".to_owned(), ..HBaseOptions::default() })?;
    let mut command = java.with_tuning(Tuning::Stock).command("Differential");
    command
        .args([hbase.quorum(), node.quorum()])
        .args([args.seed, args.seeds, args.operations].map(|one| one.to_string()));
    ensure!(command.status()?.success(), "the answers differ; A is HBase");
    Ok(())
}

pub(crate) fn clients() -> Result<()> {
    let ((node, java), mut failed) = (start()?, Vec::new());
    for release in OTHER_RELEASES {
        println!("{}", release.version);
        if !release.suite(&java, &node)?.status()?.success() {
            failed.push(release.version);
        }
    }
    ensure!(failed.is_empty(), "the suite fails with {}", failed.join(" and "));
    Ok(())
}
