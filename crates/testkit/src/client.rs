//! Java programs that use the stock HBase client.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::jvm::{self, Tuning};
use crate::{cache, maven, process, run};

/// Every lint is an error, except those about the jars on the class path.
const JAVAC_FLAGS: [&str; 7] =
    ["--release", "25", "-encoding", "UTF-8", "-proc:none", "-Xlint:all,-path,-classfile", "-Werror"];

/// Java classes compiled against the HBase 2.6.4 client, YCSB's core and JUnit 4.
#[derive(Clone, Debug)]
pub struct JavaClient {
    class_path: String,
    flags: Vec<String>,
    tuning: Tuning,
}

impl JavaClient {
    /// Compiles every `.java` file under `folder`, unless the same sources have been compiled before.
    pub fn compile(folder: impl AsRef<Path>) -> Result<Self> {
        Self::compile_against(folder.as_ref(), maven::CLIENT.class_path()?)
    }

    /// The same against the jars of [`Tools`](crate::Tools), which have HBase's Thrift and REST clients.
    pub fn compile_with_tools(folder: impl AsRef<Path>) -> Result<Self> {
        Self::compile_against(folder.as_ref(), maven::TOOLS.class_path()?)
    }

    fn compile_against(folder: &Path, jars: String) -> Result<Self> {
        let mut sources = BTreeMap::new();
        read_sources(folder, Path::new(""), &mut sources)
            .with_context(|| format!("cannot read {}", folder.display()))?;
        ensure!(!sources.is_empty(), "no .java files in {}", folder.display());

        let classes = cache::entry("classes", (&sources, &jars, JAVAC_FLAGS), |classes| {
            let mut javac = Command::new("javac");
            javac.current_dir(folder).args(JAVAC_FLAGS).args(["-J-XX:TieredStopAtLevel=1", "-cp", &jars]);
            run(javac.arg("-d").arg(classes).args(sources.keys()))
                .with_context(|| format!("cannot compile {}", folder.display()))?;
            Ok(())
        })?;
        let class_path = format!("{}:{jars}", classes.display());
        Ok(Self { class_path, flags: jvm::hbase_flags("ERROR")?, tuning: Tuning::default() })
    }

    /// The same classes on another release of HBase's client, given as Maven names it.
    pub fn on_release(&self, version: &str) -> Result<Self> {
        let (classes, _) = self.class_path.rsplit_once(':').expect("the jars come last");
        Ok(Self { class_path: format!("{classes}:{}", maven::client_of(version)?), ..self.clone() })
    }

    /// Sets the tuning of the JVMs that run these classes.
    pub fn with_tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// A command that runs `main_class`; add its arguments. The process is killed when the thread that spawns it ends.
    pub fn command(&self, main_class: &str) -> Command {
        self.command_with(&[], main_class)
    }

    /// Like [`Self::command`], with JVM flags such as `-Xmx2g`, `-Dkey=value` or `-Dlevel=DEBUG` for the client's log.
    pub fn command_with(&self, jvm_flags: &[&str], main_class: &str) -> Command {
        let mut command = jvm::java(self.tuning, &self.class_path);
        command.args(&self.flags).args(jvm_flags).arg(main_class);
        process::die_with_spawner(&mut command);
        command
    }
}

/// Collects the sources under `root/folder`, by their paths relative to `root`.
fn read_sources(root: &Path, folder: &Path, sources: &mut BTreeMap<PathBuf, Vec<u8>>) -> Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            read_sources(root, &path, sources)?;
        } else if path.extension().is_some_and(|extension| extension == "java") {
            sources.insert(path, fs::read(entry.path())?);
        }
    }
    Ok(())
}
