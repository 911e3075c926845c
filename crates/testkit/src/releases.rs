//! The releases of HBase's Java client that are tested beside 2.6.4.

use std::process::Command;

use anyhow::Result;

use crate::{JavaClient, Seiwal};

#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub version: &'static str,
    /// The tests of the suite that need what this release lacks, or does otherwise on any server.
    skip: &'static str,
}

pub const OTHER_RELEASES: [Release; 3] = [
    Release { version: "2.4.18", skip: "aPrefixAsTheRange" },
    Release { version: "2.5.11-hadoop3", skip: "" },
    Release { version: "3.0.0-beta-1", skip: "renewingTheLease cellsUpToOneOfSomeColumns UnsupportedTest" },
];

impl Release {
    /// A command that runs the suite in `java` with this release's default registry. Add class names to run only those.
    pub fn suite(&self, java: &JavaClient, node: &Seiwal) -> Result<Command> {
        let mut command = java.on_release(self.version)?.command_with(&[&format!("-Dskip={}", self.skip)], "Suite");
        match self.version.starts_with("2.") {
            true => command.args(["zookeeper", &node.quorum()]),
            false => command.args(["rpc", &node.rpc_address().to_string()]),
        };
        Ok(command)
    }
}
