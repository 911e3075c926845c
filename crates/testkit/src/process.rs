//! Child processes that never outlive this one.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};

const POLL: Duration = Duration::from_millis(10);
const TAIL_LINES: usize = 40;

/// Runs `command` to its end and returns its stdout. If it fails, the error holds the end of its output.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{program} failed ({}):\n{}\n{}", output.status, tail(&stdout), tail(&stderr));
    Ok(stdout.into_owned())
}

/// Has the kernel kill the command's process when the *thread* that spawns it ends.
#[allow(unsafe_code)]
pub(crate) fn die_with_spawner(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Spawns from a thread that lasts as long as this process, so that a server survives the thread that asked for it.
fn spawn_tied(mut command: Command) -> io::Result<(Child, Command)> {
    type Request = (Command, mpsc::Sender<io::Result<(Child, Command)>>);
    static SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for (mut command, reply) in requests {
                reply.send(command.spawn().map(|child| (child, command))).expect("the caller waits for its child");
            }
        });
        sender
    });

    die_with_spawner(&mut command);
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).expect("the spawner never ends");
    child.recv().expect("the spawner never ends")
}

/// Keeps a peer until this process ends, and has its directory removed then.
pub(crate) fn leak<T>(peer: T, dir: fn(&T) -> &Path) -> Result<&'static T> {
    // Nothing is dropped at exit, so a shell waits for its input to close. Its own group shields it from Ctrl-C.
    let mut sweeper = Command::new("sh");
    sweeper.args(["-c", r#"read -r _; sleep 1; rm -rf "$0""#]).arg(dir(&peer)).process_group(0);
    let sweeper = sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(&Box::leak(Box::new((peer, sweeper))).0)
}

/// The files that collect a named server's output across restarts.
#[derive(Debug)]
pub(crate) struct Logs {
    pub(crate) stdout: Log,
    pub(crate) stderr: Log,
}

/// One output file, from some offset on.
#[derive(Debug)]
pub(crate) struct Log {
    path: PathBuf,
    offset: usize,
}

impl Log {
    /// Opens `path` for appending. The `Log` shows only what is written from now on.
    fn append(path: PathBuf) -> Result<(Self, File)> {
        let file = File::options().create(true).append(true).open(&path)?;
        Ok((Self { path, offset: file.metadata()?.len().try_into()? }, file))
    }

    /// What the current process has written.
    pub(crate) fn text(&self) -> String {
        self.read_from(self.offset)
    }

    /// What every process of this name has written.
    pub(crate) fn history(&self) -> String {
        self.read_from(0)
    }

    fn read_from(&self, offset: usize) -> String {
        match fs::read(&self.path) {
            Ok(bytes) => String::from_utf8_lossy(bytes.get(offset..).unwrap_or_default()).into_owned(),
            Err(error) => format!("(cannot read {}: {error})", self.path.display()),
        }
    }
}

/// A server process, killed when dropped.
#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) logs: Logs,
    child: Child,
    command: Command,
    dir: PathBuf,
}

impl Server {
    /// Starts `command` with its output appended to `NAME.out` and `NAME.log` in `dir`.
    pub(crate) fn spawn(name: &str, dir: &Path, mut command: Command) -> Result<Self> {
        let (stdout, stdout_file) = Log::append(dir.join(format!("{name}.out")))?;
        let (stderr, stderr_file) = Log::append(dir.join(format!("{name}.log")))?;
        command.stdin(Stdio::null()).stdout(stdout_file).stderr(stderr_file);
        let program = command.get_program().display().to_string();
        let (child, command) = spawn_tied(command).with_context(|| format!("cannot run {program}"))?;
        Ok(Self { name: name.to_owned(), logs: Logs { stdout, stderr }, child, command, dir: dir.to_owned() })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Polls until `ready` holds. Fails if the process exits or `timeout` passes first.
    pub(crate) fn await_ready(&mut self, timeout: Duration, ready: impl Fn(&Logs) -> bool) -> Result<()> {
        let deadline = Instant::now() + timeout;
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Err(self.failure(&format!("exited before it was ready ({status})")));
            }
            if ready(&self.logs) {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(self.failure(&format!("was not ready after {timeout:?}")));
            }
            thread::sleep(POLL);
        }
    }

    /// Waits for `text` to appear on stderr.
    pub(crate) fn await_logged(&mut self, timeout: Duration, text: &str) -> Result<()> {
        self.await_ready(timeout, |logs| logs.stderr.text().contains(text))
    }

    /// Waits for the process to end by itself.
    pub(crate) fn await_exit(&mut self, timeout: Duration) -> Result<ExitStatus> {
        let deadline = Instant::now() + timeout;
        while self.is_running() {
            if Instant::now() > deadline {
                return Err(self.failure(&format!("was still running after {timeout:?}")));
            }
            thread::sleep(POLL);
        }
        Ok(self.child.wait()?)
    }

    /// Sends SIGKILL and waits. A process that had already ended is an error, so that a crash is not hidden.
    pub(crate) fn kill(&mut self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.child.wait()?;
        Ok(())
    }

    /// Runs its command again, after it has ended.
    pub(crate) fn respawn(&mut self) -> Result<()> {
        *self = Self::spawn(&self.name, &self.dir, std::mem::replace(&mut self.command, Command::new("")))?;
        Ok(())
    }

    pub(crate) fn crash(&mut self) -> Result<()> {
        self.kill().and_then(|()| self.respawn())
    }

    /// Sends SIGTERM and waits for exit status 0.
    pub(crate) fn stop(&mut self, timeout: Duration) -> Result<()> {
        self.signal(Signal::TERM)?;
        let status = self.await_exit(timeout)?;
        if !status.success() {
            bail!(self.failure(&format!("did not stop cleanly ({status})")));
        }
        Ok(())
    }

    /// Sends SIGSTOP or SIGCONT. Threads run on for a moment after the former, so it waits until all have stopped.
    pub(crate) fn set_frozen(&mut self, is_frozen: bool) -> Result<()> {
        self.signal(if is_frozen { Signal::STOP } else { Signal::CONT })?;
        let is_running = |thread: std::fs::DirEntry| {
            let status = std::fs::read_to_string(thread.path().join("status"));
            status.is_ok_and(|status| ["R", "S", "D"].iter().any(|state| status.contains(&format!("State:\t{state}"))))
        };
        while is_frozen && std::fs::read_dir(format!("/proc/{}/task", self.pid()))?.flatten().any(is_running) {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            return Err(self.failure(&format!("had already exited ({status})")));
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        let output = self.logs.stdout.text() + &self.logs.stderr.text();
        anyhow!("{} {what}; the end of its output:\n{}", self.name, tail(&output))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

/// The last lines of a log, for an error message.
pub fn tail(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
}
