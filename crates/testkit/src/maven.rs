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
pub(crate) const SOLR: Artifacts = Artifacts { name: "solr", pom: include_str!("../peers/solr.pom.xml") };
pub(crate) const SPARK: Artifacts = Artifacts { name: "spark", pom: include_str!("../peers/spark.pom.xml") };

impl Artifacts {
    /// The class path of these artifacts and their dependencies, resolved on first use.
    pub(crate) fn class_path(&self) -> Result<String> {
        resolve(self.name, self.pom)
    }
}

/// The class path of [`CLIENT`], with another release of HBase's client.
pub(crate) fn client_of(version: &str) -> Result<String> {
    resolve(&format!("client-{version}"), &CLIENT.pom.replace("2.6.4-hadoop3", version))
}

fn resolve(name: &str, pom: &str) -> Result<String> {
    let dir = cache::entry(&format!("{name}-jars"), pom, |dir| {
        fs::write(dir.join("pom.xml"), pom)?;
        run(Command::new("mvn")
            .current_dir(dir)
            .args(["--batch-mode", "--quiet", "dependency:copy-dependencies"])
            .args(["-DincludeScope=runtime", "-Dmdep.prependGroupId=true", "-DoutputDirectory=lib"]))
        .with_context(|| format!("cannot resolve the {name} jars; `./run test` installs Maven and a JDK"))?;
        Ok(())
    })?;
    Ok(format!("{}/lib/*", dir.display()))
}
