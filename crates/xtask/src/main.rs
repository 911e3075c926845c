//! Development tasks, run as `cargo xtask`.

mod bench;
mod interrupt;
mod peer;

use anyhow::Result;
use clap::Parser;

/// Seiwal's development tasks. They need a JDK and Maven, which `./run setup` installs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure Seiwal and HBase with YCSB, through the stock Java client
    Bench(bench::Args),
    /// Run a real peer on loopback until Ctrl-C
    #[command(subcommand)]
    Peer(peer::Peer),
}

fn main() -> Result<()> {
    let task = Task::parse();
    interrupt::catch()?;
    match task {
        Task::Bench(args) => bench::run(args),
        Task::Peer(peer) => peer::run(peer),
    }
}
