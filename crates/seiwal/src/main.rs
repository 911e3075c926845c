//! The `seiwal` command.

mod bridges;
mod connect;
mod demo;
mod doors;
mod feed_reports;
mod feeds;
mod gateway;
mod link_reports;
mod links;
mod migrate;
mod serve;
mod settings;
mod shell;
mod sinks;
mod sites;
mod status;
mod table_log;
mod transfer;
mod verify;
mod watch;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::settings::Flags;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The least severe messages to print: error, warn, info (the default) or debug
    #[arg(long, global = true, env = "SEIWAL_VERBOSITY", value_name = "LEVEL")]
    verbosity: Option<LevelFilter>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(Box<Flags>),
    /// Give HBase clients logged writes, hedged reads and several clusters behind one address
    Gateway(gateway::Args),
    /// Run commands of HBase's shell, on Seiwal or on HBase
    Shell(shell::Args),
    /// Show a cluster's nodes and shards
    Status(status::Args),
    /// Check a running cluster and its log, and say what would survive the loss of each site
    Doctor(connect::Connect),
    /// Act on the loss of a site
    #[command(subcommand)]
    Site(sites::Command),
    /// Keep tables alike in clusters that do not wait for each other
    #[command(subcommand)]
    Link(links::Command),
    /// Make this cluster the home of linked tables; a standby then takes the writes
    Promote(links::Promote),
    /// Compare a table with its replicas or with a linked cluster, while it is in use
    Verify(verify::Args),
    /// Send a table's changes to Solr, Delta Lake, Hive, HBase or a topic
    #[command(subcommand)]
    Feed(feeds::Command),
    /// Print a table's changes as they happen
    Watch(watch::Args),
    /// Load CSV, TSV, JSON Lines or Parquet files into a table
    Import(transfer::Import),
    /// Write a table to a CSV, TSV, JSON Lines or Parquet file
    Export(transfer::Export),
    /// Move tables here from HBase, while they are in use
    Migrate(migrate::Args),
    /// Watch two linked sites being cut apart, written to, and converging
    Demo,
    /// Look at a table's log, or repair a node's
    #[command(subcommand)]
    Log(LogCommand),
}

#[derive(Subcommand)]
enum LogCommand {
    /// Print what a producer needs in order to append to a table's log, as JSON
    Map(table_log::Args),
    /// List the records, logged writes and events that a table could not apply
    Rejects(table_log::Args),
    /// On a node that is stopped, keep the rows on disk and go on with a log that was trimmed, truncated or replaced.
    /// Writes that this node has not applied are given up
    Adopt {
        #[command(flatten)]
        flags: Box<Flags>,
        /// Adopt this table even where other nodes may have later rows, which are then lost
        #[arg(long, value_name = "TABLE")]
        force: Vec<String>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let is_terminal = std::io::stderr().is_terminal();
    let logger = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(is_terminal).with_target(false);
    let usual = if matches!(cli.command, Command::Demo) { LevelFilter::ERROR } else { LevelFilter::INFO };
    let level = cli.verbosity.unwrap_or(usual);
    // The kernel tells of each step of every commit, and of errors that it also returns.
    let targets = Targets::new().with_default(level).with_target("delta_kernel", LevelFilter::OFF);
    // A full disk under the log's output must not take the server down.
    logger.with_max_level(level).log_internal_errors(false).finish().with(targets).init();
    // Every connection and every data file stays open, and the usual soft limit is 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let result = match cli.command {
        Command::Serve(flags) => serve::serve(*flags).await,
        Command::Gateway(args) => gateway::run(args).await,
        Command::Log(LogCommand::Map(args)) => table_log::map(args).await,
        Command::Log(LogCommand::Rejects(args)) => table_log::rejects(args).await,
        Command::Shell(args) => shell::run(args).await,
        Command::Doctor(connect) => sites::doctor(connect).await,
        Command::Site(command) => sites::run(command).await,
        Command::Link(command) => links::run(command).await,
        Command::Promote(args) => links::promote(args).await,
        Command::Verify(args) => verify::run(args).await,
        Command::Feed(command) => feeds::run(command).await,
        Command::Watch(args) => watch::run(args).await,
        Command::Import(args) => transfer::import(args).await,
        Command::Export(args) => transfer::export(args).await,
        Command::Migrate(args) => migrate::run(args).await,
        Command::Demo => demo::run().await,
        Command::Status(args) => status::run(args).await,
        Command::Log(LogCommand::Adopt { flags, force }) => serve::adopt(*flags, &force).await,
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}
