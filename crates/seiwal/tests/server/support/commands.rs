//! The `seiwal` command, pointed at a running node.

use std::process::Command;

use seiwal_testkit::{Seiwal, run};

use super::{failure_of, seiwal};

pub(crate) trait Commands {
    /// The node's RPC address.
    fn address(&self) -> String;

    /// The arguments in `line` are separated by spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = seiwal(&line.split(' ').collect::<Vec<_>>());
        command.args(["--connect", &self.address()]);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        run(&mut self.command(line)).unwrap()
    }

    /// Runs lines of the shell.
    #[track_caller]
    fn shell(&self, lines: &str) -> String {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, lines).unwrap();
        run(self.command("shell").arg(script.path())).unwrap()
    }

    #[track_caller]
    fn refuses(&self, line: &str) -> String {
        failure_of(&mut self.command(line))
    }
}

impl Commands for Seiwal {
    fn address(&self) -> String {
        self.rpc_address().to_string()
    }
}
