//! `seiwal shell`: the everyday commands of HBase's shell.

mod arguments;
mod commands;
mod output;
mod rows;
mod snapshots;
mod syntax;
mod tables;
mod terminal;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use seiwal_client::Client;

use self::syntax::{Statement, Unfinished};
use crate::connect::Connect;

/// A command is read again with each further line, so a quote that is never closed must not take a whole file.
const MOST_LINES: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    connect: Connect,
    /// A file of commands, to be run up to the first error [default: standard input]
    script: Option<PathBuf>,
}

enum Flow {
    Go,
    Exit,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let script = args.script.map(|path| File::open(&path).with_context(|| format!("cannot read {}", path.display())));
    let (script, client) = (script.transpose()?, args.connect.client().await?);
    match script {
        Some(file) => run_script(&client, BufReader::new(file)).await,
        None if io::stdin().is_terminal() => terminal::converse(&client).await,
        None => run_script(&client, io::stdin().lock()).await,
    }
}

/// Runs each command as soon as it has been read.
async fn run_script(client: &Client, mut input: impl BufRead) -> Result<()> {
    let (mut text, mut first_line) = (Vec::new(), 1);
    for line in 1.. {
        let is_last = input.read_until(b'\n', &mut text)? == 0;
        if line == 1 {
            ensure!(
                ![[0xFF, 0xFE], [0xFE, 0xFF]].iter().any(|mark| text.starts_with(mark)),
                "the input is UTF-16; save it as UTF-8"
            );
        }
        let flow = match syntax::parse(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)) {
            Err(error) if error.is::<Unfinished>() && !is_last && line - first_line < MOST_LINES => continue,
            Err(error) => Err(error),
            Ok(statements) => run_all(client, statements).await,
        };
        if matches!(flow.with_context(|| format!("line {first_line}"))?, Flow::Exit) || is_last {
            break;
        }
        text.clear();
        first_line = line + 1;
    }
    Ok(())
}

async fn run_all(client: &Client, statements: Vec<Statement>) -> Result<Flow> {
    let mut out = BufWriter::new(io::stdout());
    for statement in statements {
        let name = statement.name.clone();
        if name == "exit" || name == "quit" {
            ensure!(matches!(statement.arguments[..], [] | [syntax::Value::Number(0)]), "exit takes no status");
            return Ok(Flow::Exit);
        }
        let result = commands::run(client, statement, &mut out).await;
        out.flush()?;
        result.context(name)?;
    }
    Ok(Flow::Go)
}
