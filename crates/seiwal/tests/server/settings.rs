//! Flags, variables and the TOML file.

use std::fs;
use std::path::Path;
use std::process::Command;

use seiwal_testkit::{Seiwal, SeiwalOptions};
use seiwal_wire::pb;
use tempfile::{TempDir, tempdir};

use crate::support::{BINARY, Backend, Log, Scanner, Table, assert_names, failure_of, seiwal};

const FILE: &str = "seiwal.toml";
const ANY_PORTS: [&str; 4] = ["--port=0", "--console-port=0", "--zookeeper-port=0", "--rpc-only"];

fn directory_with(file: impl AsRef<[u8]>) -> TempDir {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join(FILE), file).unwrap();
    dir
}

fn variable(setting: &str) -> String {
    format!("SEIWAL_{}", setting.to_uppercase().replace('-', "_"))
}

/// The settings that the source numbered `source` gives, each with a value of its own.
fn values(source: u32) -> [(&'static str, String); 4] {
    [
        ("data", format!("data{source}")),
        ("bind", format!("127.0.0.{source}")),
        ("cluster", format!("cluster{source}")),
        ("scanner-lease", format!("{source}s")),
    ]
}

fn toml(source: u32) -> String {
    values(source).map(|(setting, value)| format!("{setting} = \"{value}\"\n")).concat()
}

fn serve_in(dir: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command.current_dir(dir).arg("serve").args(ANY_PORTS);
    command
}

/// Starts the node, and requires each of [`values`] to have its effect.
fn assert_follows(source: u32, command: &mut Command) {
    let mut node = seiwal_testkit::Dialogue::start(command).unwrap();
    let greeting =
        std::iter::repeat_with(|| node.hear().unwrap()).take_while(|line| line != "ready").collect::<Vec<_>>();
    let address = greeting.iter().find_map(|line| line.split_once("bootstrap.servers=")).unwrap().1.parse().unwrap();
    let mut table = Table::create(address, "t", &[]);
    let region = table.regions().remove(0);
    let lease_ms = Scanner::open(&mut table.connection, region, pb::Scan::default()).lease_ms;
    drop(node);

    let [data, bind, cluster, _] = values(source).map(|(_, value)| value);
    assert_eq!((address.ip().to_string(), lease_ms), (bind, source * 1000));
    let log = Log::open(&Backend::Embedded, &command.get_current_dir().unwrap().join(data), &cluster);
    assert_eq!(log.shards().into_keys().collect::<Vec<_>>(), ["t"]);
}

#[test]
fn a_flag_wins_over_a_variable_and_that_over_the_file() {
    let dir = directory_with(toml(11));
    let mut command = serve_in(dir.path());
    assert_follows(11, command.env("SEIWAL_CONFIG", FILE));
    assert_follows(12, command.envs(values(12).map(|(setting, value)| (variable(setting), value))));
    assert_follows(13, command.args(values(13).map(|(setting, value)| format!("--{setting}={value}"))));
}

#[test]
fn the_three_sources_combine() {
    let dir = directory_with("port = 16021\nzookeeper-port = 2182\nadvertise = \"file.invalid\"\n");
    let args = vec![format!("--config={}", dir.path().join(FILE).display()), "--advertise=localhost".to_owned()];
    let env = vec![(variable("zookeeper-port"), "2183".to_owned())];
    let node = Seiwal::serve_with(BINARY, SeiwalOptions { args, env, ..Default::default() }).unwrap();
    assert_names(node.stdout(), &["quorum=localhost:2183\n", "servers=localhost:16021\n"]);
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let dir = directory_with(format!("\u{feff}{}", toml(14).replace('\n', "\r\n")));
    assert_follows(14, serve_in(dir.path()).args(["--config", FILE]));
}

/// Requires that the node fails before it has created anything, and returns its message.
#[track_caller]
fn refusal(file: impl AsRef<[u8]>, amend: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let dir = directory_with(file);
    let message = failure_of(amend(seiwal(&["serve"]).env("SEIWAL_CONFIG", FILE).current_dir(&dir)));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    message
}

#[test]
fn a_bad_value_is_named_with_its_setting_wherever_it_is_given() {
    for (setting, value, hint) in [
        ("log", "nats://127.0.0.1:1", "kafka[+ssl]://HOST:PORT"),
        ("log", "kafka://", "kafka[+ssl]://HOST:PORT"),
        ("cluster", "a/b", "letters, digits"),
        ("bind", "nowhere", "IP address"),
        ("memory", "1MiB", "32.0 MiB or more"),
        ("memory", "plenty", "such as 2GiB"),
        ("flush-after", "5", "such as 30s"),
        ("scanner-lease", "1ms", "from 100ms to 24h"),
    ] {
        let words = [setting, value, hint];
        assert_names(refusal("", |node| node.args(ANY_PORTS).arg(format!("--{setting}={value}"))), &words);
        assert_names(refusal("", |node| node.args(ANY_PORTS).env(variable(setting), value)), &words);
        assert_names(refusal(format!("{setting} = \"{value}\""), |node| node.args(ANY_PORTS)), &words);
    }
}

#[test]
fn a_bad_file_is_named_with_the_place() {
    for (file, words) in [
        ("cluster = \"a\"\nflush_after = \"1s\"", &["line 2", "flush_after", "flush-after"][..]),
        ("\n\ndata = /var/lib/seiwal", &["line 3"]),
        ("port = 70000", &["line 1", "70000"]),
        ("port = 1\nport = 2", &["line 2", "duplicate"]),
    ] {
        assert_names(refusal(file, |node| node.args(ANY_PORTS)), &[words, &[FILE]].concat());
    }
    assert_names(refusal(b"\xff\xfe#\0", |node| node.args(ANY_PORTS)), &[FILE, "UTF-8"]);
    assert_names(refusal("", |node| node.args(ANY_PORTS).arg("--config=absent")), &["absent", "No such file"]);
}

/// Without `--advertise` the node refuses this address in any case, so it never listens there.
#[test]
fn listening_beyond_loopback_takes_consent() {
    const EVERYWHERE: &str = "--bind=0.0.0.0";
    let (withheld, given) = (["--access, or --insecure"], ["--advertise"]);
    assert_names(refusal("", |node| node.arg(EVERYWHERE)), &withheld);
    assert_names(refusal("", |node| node.args(["--insecure", EVERYWHERE])), &given);
    assert_names(refusal("", |node| node.arg(EVERYWHERE).env("SEIWAL_INSECURE", "true")), &given);
    assert_names(refusal("insecure = true", |node| node.arg(EVERYWHERE)), &given);
    assert_names(refusal("insecure = true", |node| node.arg(EVERYWHERE).env("SEIWAL_INSECURE", "false")), &withheld);
}
