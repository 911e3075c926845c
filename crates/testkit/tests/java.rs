//! The helpers that need a JVM.

use std::fs;

use anyhow::Result;
use seiwal_testkit::{JavaClient, Kafka, run};

#[test]
fn java_sources_see_the_client_and_junit_and_lints_are_errors() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let compile = |statement: &str| {
        let source = format!("public class Probe {{ public static void main(String[] args) {{ {statement} }} }}");
        fs::write(folder.path().join("Probe.java"), source)?;
        JavaClient::compile(folder.path())
    };
    let client = compile(
        r#"org.junit.Assert.assertTrue(site.ycsb.Status.OK.isOk());
           System.out.print(org.apache.hadoop.hbase.util.VersionInfo.getVersion());"#,
    )?;
    assert_eq!(run(&mut client.command("Probe"))?, "2.6.4-hadoop3");

    let error = format!("{:#}", compile("java.util.List raw = null;").unwrap_err());
    assert!(error.contains("rawtypes"), "{error}");
    Ok(())
}

#[test]
fn a_killed_broker_comes_back_with_its_topics() -> Result<()> {
    const TOPICS: &str = r#"
        import java.util.*;
        import org.apache.kafka.clients.admin.*;
        public class Topics {
            public static void main(String[] args) throws Exception {
                try (var admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
                    if (args.length > 1) admin.createTopics(List.of(new NewTopic(args[1], 1, (short) 1))).all().get();
                    else System.out.print(admin.listTopics().names().get());
                }
            }
        }"#;
    let mut kafka = Kafka::start(1)?;
    let program = kafka.dir().join("Topics.java");
    fs::write(&program, TOPICS)?;
    run(kafka.java().arg(&program).arg(kafka.bootstrap()).arg("kept"))?;
    kafka.kill(0)?;
    kafka.restart(0)?;
    assert_eq!(run(kafka.java().arg(&program).arg(kafka.bootstrap()))?, "[kept]");
    Ok(())
}
