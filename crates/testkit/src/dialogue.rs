//! A child process that is driven line by line.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tempfile::NamedTempFile;

use crate::tail;

const TIMEOUT: Duration = Duration::from_secs(360);

/// The process is killed when this is dropped.
pub struct Dialogue {
    child: Child,
    lines: Receiver<String>,
    stderr: NamedTempFile,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> Result<Self> {
        let stderr = NamedTempFile::new()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().expect("it is piped")), mpsc::channel());
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Ok(Self { child, lines, stderr })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a line, and returns the next one that the process prints.
    pub fn ask(&mut self, line: &str) -> Result<String> {
        // If the process has ended, the read tells why.
        let _ = writeln!(self.child.stdin.as_mut().expect("it is piped"), "{line}");
        self.hear()
    }

    pub fn hear(&mut self) -> Result<String> {
        let errors = || tail(&fs::read_to_string(&self.stderr).unwrap_or_default());
        self.lines.recv_timeout(TIMEOUT).map_err(|error| anyhow!("no answer ({error}):\n{}", errors()))
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
