//! A child process that is driven line by line.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use seiwal_testkit::tail;
use tempfile::NamedTempFile;

use super::HANG;

/// The process is killed when this is dropped.
pub(crate) struct Dialogue {
    child: Child,
    lines: Receiver<String>,
    stderr: NamedTempFile,
}

impl Dialogue {
    pub(crate) fn start(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, stderr }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn say(&mut self, line: &str) {
        // If the process has ended, the next read tells why.
        let _ = writeln!(self.child.stdin.as_mut().unwrap(), "{line}");
    }

    #[track_caller]
    pub(crate) fn hear(&mut self) -> String {
        match self.lines.recv_timeout(HANG) {
            Ok(line) => line,
            Err(error) => panic!("no answer ({error}):\n{}", tail(&fs::read_to_string(&self.stderr).unwrap())),
        }
    }

    /// Returns the lines before `last`.
    pub(crate) fn hear_until(&mut self, last: &str) -> Vec<String> {
        std::iter::repeat_with(|| self.hear()).take_while(|line| line != last).collect()
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
