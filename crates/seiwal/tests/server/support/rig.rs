//! A node under test, with its log.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use seiwal_testkit::{Seiwal, SeiwalOptions, run, tail};

use super::{Backend, Log, Table};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_seiwal");

/// The binary, which a time limit ends if it serves where it should have refused.
pub(crate) fn seiwal(args: &[&str]) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", &super::HANG.as_secs().to_string(), BINARY]).args(args);
    command
}

/// Requires an orderly failure, and returns its message.
#[track_caller]
pub(crate) fn failure_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(matches!(output.status.code(), Some(1 | 2)) && message.contains("error: "), "{}: {message}", output.status);
    message
}

/// No other test in this process gets it.
pub(crate) fn cluster_name() -> String {
    static CLUSTERS: AtomicUsize = AtomicUsize::new(0);
    format!("test{}", CLUSTERS.fetch_add(1, Ordering::Relaxed))
}

/// A task that panics leaves the process up, so nothing else might show it. A test that is failing gets the output.
pub(crate) fn assert_no_panic(node: &Seiwal) {
    let output = node.log();
    if thread::panicking() {
        eprintln!("the end of the output of {}:\n{}", node.rpc_address(), tail(&output));
    } else {
        assert!(!output.contains("panicked"), "{output}");
    }
}

pub(crate) struct Rig {
    pub(crate) node: Seiwal,
    pub(crate) backend: Backend,
    pub(crate) cluster: String,
}

impl Rig {
    pub(crate) fn start(backend: Backend) -> Self {
        Self::start_with(backend, &[])
    }

    pub(crate) fn start_with(backend: Backend, args: &[&str]) -> Self {
        let args = args.iter().map(|&arg| arg.to_owned()).collect();
        Self::start_from(backend, SeiwalOptions { args, ..Default::default() })
    }

    pub(crate) fn start_from(backend: Backend, mut options: SeiwalOptions) -> Self {
        let cluster = cluster_name();
        options.args.extend(identity(&backend, &cluster));
        Self { node: Seiwal::serve_with(BINARY, options).unwrap(), backend, cluster }
    }

    pub(crate) fn create(&self, table: &str) -> Table {
        Table::create(self.node.rpc_address(), table, &[])
    }

    pub(crate) fn table(&self, name: &str) -> Table {
        Table::open(self.node.rpc_address(), name)
    }

    /// Sends SIGKILL and starts the node again.
    pub(crate) fn crash(&mut self) {
        self.node.kill().unwrap();
        self.node.start().unwrap();
    }

    /// The embedded log admits one process, so the node must be down until the log and its partitions are dropped.
    pub(crate) fn log(&self) -> Log {
        Log::open(&self.backend, self.node.data_dir(), &self.cluster)
    }

    /// Runs `seiwal log adopt` and returns what it prints.
    pub(crate) fn adopt(&self) -> String {
        let mut command = seiwal(&["log", "adopt", "--data"]);
        run(command.arg(self.node.data_dir()).args(identity(&self.backend, &self.cluster))).unwrap()
    }
}

/// The arguments that name a cluster.
pub(crate) fn identity(backend: &Backend, cluster: &str) -> [String; 2] {
    [format!("--log={}", backend.url()), format!("--cluster={cluster}")]
}

impl Drop for Rig {
    fn drop(&mut self) {
        assert_no_panic(&self.node);
    }
}
