//! The peers' jars.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{cache, run};

/// A set of Maven artifacts.
pub(crate) struct Artifacts {
    name: &'static str,
    pom: &'static str,
}

pub(crate) const CLIENT: Artifacts = Artifacts { name: "client", pom: include_str!("../peers/client.pom.xml") };
pub(crate) const HBASE: Artifacts = Artifacts { name: "hbase", pom: include_str!("../peers/hbase.pom.xml") };
pub(crate) const TOOLS: Artifacts = Artifacts { name: "tools", pom: include_str!("../peers/tools.pom.xml") };
pub(crate) const KAFKA: Artifacts = Artifacts { name: "kafka", pom: include_str!("../peers/kafka.pom.xml") };
pub(crate) const PULSAR: Artifacts = Artifacts { name: "pulsar", pom: include_str!("../peers/pulsar.pom.xml") };

impl Artifacts {
    /// The class path of these artifacts and their dependencies, resolved on first use.
    pub(crate) fn class_path(&self) -> Result<String> {
        let dir = cache::entry(&format!("{}-jars", self.name), self.pom, |dir| {
            fs::write(dir.join("pom.xml"), self.pom)?;
            run(Command::new("mvn")
                .current_dir(dir)
                .args(["--batch-mode", "--quiet", "dependency:copy-dependencies"])
                .args(["-DincludeScope=runtime", "-Dmdep.prependGroupId=true", "-DoutputDirectory=lib"]))
            .with_context(|| format!("cannot resolve the {} jars; `./run test` installs Maven and a JDK", self.name))?;
            Ok(())
        })?;
        Ok(format!("{}/lib/*", dir.display()))
    }
}
