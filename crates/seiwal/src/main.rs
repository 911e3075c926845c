//! The `seiwal` command.

mod connect;
mod serve;
mod settings;
mod shell;
mod status;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::filter::LevelFilter;

use crate::settings::Flags;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The least severe messages to print: error, warn, info or debug
    #[arg(long, global = true, env = "SEIWAL_VERBOSITY", default_value = "info", value_name = "LEVEL")]
    verbosity: LevelFilter,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node
    Serve(Flags),
    /// Run commands of HBase's shell, on Seiwal or on HBase
    Shell(shell::Args),
    /// Show a cluster's nodes and shards
    Status(status::Args),
    /// Work on the log of a node that is stopped
    #[command(subcommand)]
    Log(LogCommand),
}

#[derive(Subcommand)]
enum LogCommand {
    /// Keep the rows on disk and go on with a log that was trimmed, truncated or replaced. Writes that this node has
    /// not applied are given up
    Adopt {
        #[command(flatten)]
        flags: Flags,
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
    // A full disk under the log's output must not take the server down.
    logger.with_max_level(cli.verbosity).log_internal_errors(false).init();
    let result = match cli.command {
        Command::Serve(flags) => serve::serve(flags).await,
        Command::Shell(args) => shell::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Log(LogCommand::Adopt { flags, force }) => serve::adopt(flags, &force).await,
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}
