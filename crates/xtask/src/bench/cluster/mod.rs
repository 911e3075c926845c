//! The benchmarks of a cluster: unless they say otherwise, three nodes on three Kafka brokers, with checkpoints in a
//! directory.

pub(super) mod failover;
pub(super) mod hedging;
pub(super) mod logged;
pub(super) mod shards;
pub(super) mod soak;

use std::path::Path;

use anyhow::Result;
use seiwal_testkit::{Dialogue, Fleet, Kafka, SeiwalOptions, Tuning, tail};
use tempfile::TempDir;

use super::system::start_brokers;

struct Cluster {
    fleet: Fleet,
    kafka: Kafka,
    _checkpoints: TempDir,
}

impl Cluster {
    fn start(binary: &Path, args: &[&str]) -> Result<Self> {
        Self::of(3, binary, args)
    }

    /// That many nodes, and as many brokers.
    fn of(machines: usize, binary: &Path, args: &[&str]) -> Result<Self> {
        let (kafka, checkpoints) = (start_brokers(machines, &Default::default())?, TempDir::new()?);
        let store = format!("--checkpoints=file://{}", checkpoints.path().display());
        let args = args.iter().map(|&arg| arg.to_owned()).chain([store]).collect();
        let fleet =
            Fleet::start(binary, machines, SeiwalOptions { log: Some(kafka.url()), args, ..Default::default() })?;
        Ok(Self { fleet, kafka, _checkpoints: checkpoints })
    }

    /// The output is about to be removed with the nodes' directories.
    fn print_logs(&self) {
        self.fleet.iter().for_each(|node| eprintln!("the end of {}'s log:\n{}", node.rpc_address(), tail(&node.log())));
    }
}

/// Starts `Outage.java`.
fn outage(quorum: &str) -> Result<Dialogue> {
    let mut command = super::java()?.with_tuning(Tuning::Stock).command_with(&["-Xmx1g", "-Dlevel=FATAL"], "Outage");
    Dialogue::start(command.arg(quorum))
}

/// Has the client watch its table while `strike` is carried out, and returns the longest gaps that it saw.
fn watch(client: &mut Dialogue, with_stock: bool, strike: impl FnOnce() -> Result<()>) -> Result<Vec<f64>> {
    client.ask(if with_stock { "watch both" } else { "watch eager" })?;
    strike()?;
    Ok(client.ask("report")?.split(' ').map(str::parse).collect::<Result<_, _>>()?)
}
