//! What the process says on standard error.

use std::io::IsTerminal;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Form {
    Text,
    Json,
}

pub(crate) fn start(level: LevelFilter, form: Form) {
    // The kernel tells of each step of every commit, and of errors that it also returns.
    let targets = Targets::new().with_default(level).with_target("delta_kernel", LevelFilter::OFF);
    // A full disk under the log's output must not take the server down.
    let logger = tracing_subscriber::fmt().with_writer(std::io::stderr).log_internal_errors(false);
    let logger = logger.with_target(false).with_max_level(level);
    match form {
        Form::Text => logger.with_ansi(std::io::stderr().is_terminal()).finish().with(targets).init(),
        Form::Json => logger.json().flatten_event(true).finish().with(targets).init(),
    }
}
