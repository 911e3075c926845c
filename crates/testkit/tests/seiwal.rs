//! The `Seiwal` harness, driving a shell script in place of the server.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::Result;
use seiwal_testkit::{Seiwal, SeiwalOptions};

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand-in");

fn serve_in_mode(mode: &str) -> Result<Seiwal> {
    Seiwal::serve_with(STAND_IN, SeiwalOptions { env: vec![("MODE".into(), mode.into())], ..Default::default() })
}

fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| !status.contains("(zombie)"))
}

#[test]
fn a_node_restarts_on_the_same_address_and_data() -> Result<()> {
    let options = SeiwalOptions { log: Some("kafka://x".into()), args: vec!["--more".into()], ..Default::default() };
    let mut node = Seiwal::serve_with(STAND_IN, options)?;
    assert!(node.start().is_err());
    node.kill()?;
    assert!(node.kill().is_err());
    node.start()?;
    node.stop()?;

    let (data, address) = (node.data_dir().display(), *node.rpc_address().ip());
    assert_eq!(
        node.log(),
        format!("arguments: serve --data {data} --bind {address} --log kafka://x --more\n").repeat(2)
    );
    assert_eq!(node.quorum(), format!("{address}:2181"));
    assert_ne!(Seiwal::serve(STAND_IN)?.rpc_address(), node.rpc_address());
    Ok(())
}

#[test]
fn an_early_exit_is_an_error_with_the_output() {
    let error = serve_in_mode("refuse").unwrap_err().to_string();
    assert!(error.contains("exit status: 3") && error.contains("the directory is locked"), "{error}");
}

#[test]
fn an_unclean_stop_is_an_error() -> Result<()> {
    let error = serve_in_mode("unclean")?.stop().unwrap_err().to_string();
    assert!(error.contains("exit status: 4"), "{error}");
    Ok(())
}

#[test]
fn a_node_outlives_the_thread_that_started_it_but_not_its_handle() -> Result<()> {
    let node = thread::spawn(|| Seiwal::serve(STAND_IN)).join().unwrap()?;
    let pid = node.pid();
    thread::sleep(Duration::from_millis(200));
    assert!(is_alive(pid));
    drop(node);
    assert!(!is_alive(pid));
    Ok(())
}

/// Runs itself in a second process, which plays the parent.
#[test]
fn a_node_dies_with_its_parent() -> Result<()> {
    if env::var_os("PLAY_PARENT").is_some() {
        let node = Seiwal::serve(STAND_IN)?;
        eprintln!("{}", node.pid());
        thread::sleep(Duration::from_secs(60));
        return Ok(());
    }
    let scratch = tempfile::tempdir()?;
    let mut parent = Command::new(env::current_exe()?)
        .args(["--exact", "a_node_dies_with_its_parent", "--nocapture"])
        .env("PLAY_PARENT", "1")
        .env("TMPDIR", scratch.path())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let pid = BufReader::new(parent.stderr.take().unwrap()).lines().next().unwrap()?.parse()?;
    assert!(is_alive(pid));
    parent.kill()?;
    parent.wait()?;
    let deadline = Instant::now() + Duration::from_secs(10);
    while is_alive(pid) {
        assert!(Instant::now() < deadline, "the node outlived its parent");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
