//! Command lines for the JVM.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::cache;

/// How a JVM's compiler and collector are set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tuning {
    /// The first-tier compiler and the serial collector, which start soonest. For tests.
    #[default]
    FastStart,
    /// The JVM's own choices. For benchmarks.
    Stock,
}

/// `java` with its flags, ready for more flags or a main class.
pub(crate) fn java(tuning: Tuning, class_path: &str) -> Command {
    let mut command = Command::new("java");
    command.args(["-Djava.net.preferIPv4Stack=true", "-XX:+ExitOnOutOfMemoryError", "-cp", class_path]);
    // The peers all use both, and would otherwise print warnings.
    command.args(["--sun-misc-unsafe-memory-access=allow", "--enable-native-access=ALL-UNNAMED"]);
    // A killed JVM would leave its counters file behind in /tmp.
    command.arg("-XX:+PerfDisableSharedMem");
    if tuning == Tuning::FastStart {
        command.args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
    }
    command
}

/// The flags that HBase's servers and clients need, logging to stderr at `level`.
pub(crate) fn hbase_flags(level: &str) -> Result<Vec<String>> {
    const LOG4J: &str = include_str!("../peers/log4j.properties");
    const OPENED: [&str; 8] = [
        "java.io",
        "java.lang",
        "java.lang.reflect",
        "java.nio",
        "java.util",
        "java.util.concurrent",
        "jdk.internal.ref",
        "sun.nio.ch",
    ];
    const EXPORTED: [&str; 3] = ["jdk.internal.misc", "sun.net.dns", "sun.net.util"];

    let log4j = cache::entry("log4j", LOG4J, |dir| Ok(fs::write(dir.join("log4j.properties"), LOG4J)?))?;
    let mut flags = vec![
        "--add-modules=jdk.unsupported".to_owned(),
        "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true".to_owned(),
        format!("-Dlog4j.configuration=file:{}/log4j.properties", log4j.display()),
        format!("-Dlevel={level}"),
    ];
    flags.extend(OPENED.map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")));
    flags.extend(EXPORTED.map(|package| format!("--add-exports=java.base/{package}=ALL-UNNAMED")));
    Ok(flags)
}
