//! The shell at a terminal: line editing, history and completion. An error does not end it, and Ctrl-C ends a command.

use std::env;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper, highlight::Highlighter, hint::Hinter};
use seiwal_client::Client;
use tokio::task::block_in_place;

use super::commands::{COMMANDS, name_of};
use super::syntax::{self, Unfinished};
use super::tables::{FAMILY_KEYS, TABLE_KEYS};
use super::{Flow, run_all};

const READ_KEYS: &[&str] = &[
    "COLUMNS",
    "FILTER",
    "LIMIT",
    "REVERSED",
    "ROWPREFIXFILTER",
    "STARTROW",
    "STOPROW",
    "TIMERANGE",
    "TIMESTAMP",
    "VERSIONS",
];
const SCHEMA_KEYS: &[&str] = &["CONFIGURATION", "METADATA", "NAME", "NUMREGIONS", "SPLITALGO", "SPLITS"];

struct Assistant(Client);

pub(super) async fn converse(client: &Client) -> Result<()> {
    let config = Config::builder().auto_add_history(true).max_history_size(1000)?.completion_type(CompletionType::List);
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config.build())?;
    editor.set_helper(Some(Assistant(client.with_timeout(Duration::from_secs(1)))));
    // The shell is of use without a history, as under a home directory that cannot be written.
    let history = env::home_dir().map(|home| home.join(".seiwal_history"));
    history.as_ref().map(|path| editor.load_history(path));
    println!("Type `help` for the commands, and `exit` or Ctrl-D to leave.");
    loop {
        let line = match block_in_place(|| editor.readline("seiwal> ")) {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            line => line?,
        };
        history.as_ref().map(|path| editor.append_history(path));
        let start = Instant::now();
        let run = async { run_all(client, syntax::parse(line.as_bytes())?).await };
        tokio::select! {
            result = run => match result {
                Ok(Flow::Exit) => return Ok(()),
                Ok(Flow::Go) if line.trim().is_empty() => {}
                Ok(Flow::Go) => println!("Took {:.4} seconds", start.elapsed().as_secs_f64()),
                Err(error) => eprintln!("error: {error:#}"),
            },
            _ = tokio::signal::ctrl_c() => eprintln!("interrupted; a change that was sent may still be made"),
        }
    }
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..position];
        let before = typed.trim_end_matches(|one: char| one.is_alphanumeric() || "_-.:".contains(one));
        let words = |lists: &[&[&str]]| lists.concat().into_iter().map(str::to_owned).collect();
        let commands = || COMMANDS.iter().map(|(example, _)| name_of(example).to_owned()).collect();
        let command =
            before.trim_start().split(|one: char| !one.is_alphanumeric() && one != '_').next().unwrap_or_default();
        let is_in_first_string = before.ends_with(['\'', '"']) && before.matches(['\'', '"']).count() == 1;
        let mut candidates: Vec<String> = match command {
            "" | "help" => commands(),
            _ if is_in_first_string => {
                tokio::runtime::Handle::current().block_on(self.0.admin().tables(None)).unwrap_or_default()
            }
            "create" | "alter" => words(&[SCHEMA_KEYS, FAMILY_KEYS, TABLE_KEYS]),
            _ => words(&[READ_KEYS]),
        };
        candidates.retain(|candidate| candidate.starts_with(&typed[before.len()..]));
        Ok((before.len(), candidates))
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let goes_on =
            syntax::parse(format!("{}\n", context.input()).as_bytes()).is_err_and(|error| error.is::<Unfinished>());
        Ok(if goes_on { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Highlighter for Assistant {}

impl Helper for Assistant {}
