//! Apache Spark with Hive's metastore, for one list of statements.

use std::fs;

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;

use crate::jvm::{self, Tuning};
use crate::{maven, process, run};

/// Returns the rows of the last statement. Hive's tables are read by Hive's own code, unless `is_native`.
pub fn spark_sql(statements: &[&str], is_native: bool) -> Result<Vec<Value>> {
    let dir = TempDir::with_prefix("seiwal-spark-")?;
    fs::write(dir.path().join("Query.java"), include_str!("../peers/Query.java"))?;
    let mut java = jvm::java(Tuning::FastStart, &maven::SPARK.class_path()?);
    java.current_dir(&dir).env("SPARK_LOCAL_IP", "127.0.0.1").args(jvm::hbase_flags("ERROR")?);
    java.args(["java.net", "sun.util.calendar"].map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")));
    java.arg(format!("-Djava.io.tmpdir={}", dir.path().display())).arg(format!("-Dnative={is_native}"));
    process::die_with_spawner(java.args(["-Xmx1g", "Query.java"]).args(statements));
    let output = run(&mut java)?;
    Ok(output.lines().filter(|line| line.starts_with('{')).map(serde_json::from_str).collect::<Result<_, _>>()?)
}
