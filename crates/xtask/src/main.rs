//! Development tasks, run as `cargo xtask`.

mod bench;
mod cargo;
mod compatibility;
mod dist;
mod interrupt;
mod peer;
mod sites;
mod trials;

use anyhow::Result;
use clap::Parser;

/// Seiwal's development tasks. They need a JDK and Maven, which `./run setup` installs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure Seiwal and HBase with YCSB, through the stock Java client
    Bench(Box<bench::Args>),
    /// Put a simulated cluster through faults, and check what its clients saw
    Sim(trials::Args),
    /// Put three simulated, linked clusters through faults, and check that they converge
    Converge(trials::Args),
    /// As `sim`, with processes and Kafka brokers, in network namespaces
    Linearizability(trials::Args),
    /// Lose each site of a stretched Kafka or Pulsar in turn, and check what clients saw
    Sites(trials::Args),
    /// Send the same random operations to HBase and to Seiwal, and compare the answers
    Differential(compatibility::Args),
    /// Run the whole Java suite on other releases of HBase's client
    Clients,
    /// Run the tests that are marked as ignored because they take minutes
    Long,
    /// Make the release archive, and check that it serves
    Dist,
    /// Check the licences of all dependencies
    Licences,
    /// Run a real peer until it is stopped
    #[command(subcommand)]
    Peer(peer::Peer),
}

fn main() -> Result<()> {
    let task = Task::parse();
    interrupt::catch()?;
    match task {
        Task::Bench(args) => bench::run(*args),
        Task::Sim(args) => trials::run("sim", args),
        Task::Converge(args) => trials::run("converge", args),
        Task::Linearizability(args) => trials::run("linearizability", args),
        Task::Sites(args) => trials::run("sites", args),
        Task::Differential(args) => compatibility::differential(args),
        Task::Clients => compatibility::clients(),
        Task::Long => cargo::run("test", &["--workspace", "--test=server", "--", "--ignored"]),
        Task::Dist => dist::dist(),
        Task::Licences => dist::licences(),
        Task::Peer(peer) => peer::run(peer),
    }
}
