//! The `seiwal` command.

mod bridges;
mod connect;
mod console;
mod credentials;
mod demo;
mod doors;
mod dump;
mod feed_reports;
mod feeds;
mod gateway;
mod link_reports;
mod links;
mod messages;
mod migrate;
mod overview;
mod serve;
mod settings;
mod shell;
mod sinks;
mod sites;
mod snapshots;
mod status;
mod table_log;
mod transfer;
mod verify;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::LevelFilter;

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
    /// The form of those messages
    #[arg(long, global = true, env = "SEIWAL_MESSAGES", value_name = "FORM", default_value = "text")]
    messages: messages::Form,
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
    /// Back a table up, as it is or as it was, and restore it
    #[command(subcommand)]
    Snapshot(snapshots::Command),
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
    /// Make a token for HTTP, and the hash that goes in the access file
    Token,
    /// Print a script that has a shell complete these commands
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum LogCommand {
    /// Print what a producer needs in order to append to a table's log, as JSON
    Map(table_log::Args),
    /// List the records, logged writes and events that a table could not apply
    Rejects(table_log::Args),
    /// Print the records that a table's log still holds, as lines of JSON
    Dump(dump::Args),
    /// List who has adopted or rebuilt what
    Repairs(connect::Connect),
    /// On a node that is stopped, set a table's damaged files aside, to have them rebuilt from a checkpoint, another node
    /// or the log
    Rebuild {
        table: String,
        #[command(flatten)]
        flags: Box<Flags>,
    },
    /// On a node that is stopped, keep the rows on disk and go on with a log that was trimmed, truncated or replaced.
    /// Writes that this node has not applied are given up
    Adopt {
        /// Adopt this table even where other nodes may have later rows, which are then lost
        #[arg(long, value_name = "TABLE")]
        force: Vec<String>,
        /// First apply the records behind one that is damaged, so that only that one's writes are lost
        #[arg(long)]
        skip_damaged: bool,
        #[command(flatten)]
        flags: Box<Flags>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let usual = if matches!(cli.command, Command::Demo) { LevelFilter::ERROR } else { LevelFilter::INFO };
    messages::start(cli.verbosity.unwrap_or(usual), cli.messages);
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
        Command::Snapshot(command) => snapshots::run(command).await,
        Command::Log(LogCommand::Dump(args)) => dump::run(args).await,
        Command::Log(LogCommand::Repairs(connect)) => table_log::repairs(connect).await,
        Command::Log(LogCommand::Rebuild { table, flags }) => serve::rebuild(*flags, &table).await,
        Command::Log(LogCommand::Adopt { flags, force, skip_damaged }) => {
            serve::adopt(*flags, &force, skip_damaged).await
        }
        Command::Token => {
            let (token, hash) = seiwal_access::new_token();
            writeln!(std::io::stdout(), "token: {token}\nhash:  {hash}").map_err(Into::into)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "seiwal", &mut script);
            std::io::stdout().write_all(&script).map_err(Into::into)
        }
    };
    if let Err(error) = &result {
        match cli.messages {
            messages::Form::Text => eprintln!("error: {error:#}"),
            messages::Form::Json => tracing::error!("{error:#}"),
        }
    }
    ExitCode::from(u8::from(result.is_err()))
}
