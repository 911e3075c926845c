//! The console in a browser, and what else its port and the node's output give an operator.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use seiwal_testkit::Browser;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::requests::key;
use crate::support::{Backend, Commands, Rig, Table, assert_names, eventually, fetch};

const MARKUP: &str = "<img src=x onerror='document.title=1'></td><script>alert(1)</script>&amp;";
const ALERTS: &str = include_str!("../../../../dist/alerts.yml");
const RUNBOOKS: &str = include_str!("../../../../docs/alerts.md");

/// Into Cargo's directory for temporary files.
fn photograph(browser: &Browser, name: &str) {
    let picture = BASE64_STANDARD.decode(browser.screenshot().unwrap()).unwrap();
    fs::write(format!("{}/console-{name}.png", env!("CARGO_TARGET_TMPDIR")), picture).unwrap();
}

#[track_caller]
fn await_text(browser: &Browser, id: &str, words: &[&str]) {
    eventually(&format!("{id} shows {words:?}"), || {
        let text = browser.text(id).unwrap();
        words.iter().all(|word| text.contains(word))
    });
}

#[test]
fn it_shows_the_cluster_its_faults_and_rows_as_text() {
    let store = tempfile::tempdir().unwrap();
    let url = format!("file://{}", store.path().display());
    let mut cluster = Cluster::start(1, &["--site=rack0", &format!("--checkpoints={url}/checkpoints")]);
    cluster.add(&[]).unwrap();
    let (far, browser) = (Rig::start(Backend::Embedded), Browser::start().unwrap());
    let mut table = Table::create(cluster[0].rpc_address(), "orders", &[MARKUP]);
    table.put(MARKUP, &format!("f:{MARKUP}"), format!("{MARKUP}\0")).unwrap();
    cluster[0].run(&format!("link add far --peer={} --mode=mesh --table=orders", far.node.address()));
    cluster[0].run(&format!("feed add warehouse --table=orders --sink=hive --to={url}/hive"));
    let [near, other] = [0, 1].map(|node| cluster[node].address());

    let page = format!("http://{}/", cluster[0].console_address());
    browser.open(&page).unwrap();
    await_text(&browser, "map", &["Site rack0", &near, &other, "If it were lost now", "quorum", &far.node.address()]);
    await_text(&browser, "shards", &["orders", "<img src=x", &other]);
    await_text(&browser, "feeds", &["warehouse", "hive", "running"]);
    let mut rows = 0;
    eventually("the charts show the writes", || {
        Table::open(cluster[0].rpc_address(), "orders").fill(rows..rows + 30);
        rows += 30;
        !browser.text("throughput").unwrap().contains("written: 0\n")
            && !browser.text("latency").unwrap().contains("no calls")
    });
    await_text(&browser, "verdict", &["Every table is served"]);
    photograph(&browser, "well");

    cluster[0].run("feed pause warehouse");
    cluster[1].kill().unwrap();
    await_text(&browser, "verdict", &["1 fault", &format!("Node {other} does not answer"), "Feed warehouse is paused"]);
    await_text(&browser, "takeovers", &["failover", "orders", &other, &near]);
    photograph(&browser, "failed");

    browser.open(&format!("{page}#rows")).unwrap();
    await_text(&browser, "found", &[&format!("f:{MARKUP}"), &format!("{MARKUP}\\x00"), &key(0)]);
    assert_eq!(browser.evaluate("document.querySelectorAll('img, body script').length").unwrap(), 0);
    photograph(&browser, "rows");
    browser.evaluate("document.getElementById('next').click()").unwrap();
    await_text(&browser, "found", &[&key(24)]);
    assert!(!browser.text("found").unwrap().contains(&key(23)));
    let foreign = format!("performance.getEntriesByType('resource').filter(one => !one.name.startsWith('{page}'))");
    assert_eq!([browser.evaluate(&foreign).unwrap(), browser.errors().unwrap()], [json!([]), json!([])]);

    // The REST door's answer is a page of another origin.
    browser.open(&format!("http://{}/nothing/schema", far.node.rest_address())).unwrap();
    let steal = format!("fetch('{page}api/tables').then(reply => reply.text(), () => 'refused')");
    assert_eq!(browser.evaluate(&steal).unwrap(), "refused");
    for header in ["Origin: http://page.example", "Sec-Fetch-Site: same-site", "Host: rebound.example"] {
        assert_eq!(fetch(&format!("{page}api/tables"), &["-H", header]).0, 403);
    }

    let metrics = fetch(&format!("{page}metrics"), &[]).1;
    assert_names(&metrics, &[&format!("seiwal_node_up{{node=\"{other}\",site=\"rack0\"}} 0"), "seiwal_link_down{"]);
    let words = ALERTS.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("seiwal_")).for_each(|name| assert_names(&metrics, &[&format!("\n{name}")]));
}

#[test]
fn every_alert_has_its_runbook() {
    let alerts: Vec<_> = ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_eq!(alerts, RUNBOOKS.lines().filter_map(|line| line.strip_prefix("### ")).collect::<Vec<_>>());
}

#[test]
fn calls_are_counted_and_slow_ones_logged_without_their_data() {
    let rig = Rig::start_with(Backend::Embedded, &["--messages=json", "--slow-after=1ms"]);
    let get = |path: &str| fetch(&format!("http://{}/{path}", rig.node.console_address()), &[]);
    let mut table = rig.create("t");
    table.put("private", "f:q", vec![0; 8 << 20]).unwrap();
    table.fill(0..4);
    table.put("r", "absent:q", "v").unwrap_err();
    assert_eq!([get("healthz").0, get("readyz").0, get("nothing").0], [200, 200, 404]);
    let counts = [
        "seiwal_call_seconds_count{kind=\"mutate\"} 6\n",
        "seiwal_call_seconds_bucket{le=\"+Inf\",kind=\"mutate\"} 6\n",
        "seiwal_calls_failed_total{kind=\"mutate\"} 1.0\n",
        "seiwal_rows_written_total{table=\"t\"} 5.0\n",
    ];
    assert_names(get("metrics").1, &counts);

    let lines: Vec<Value> = rig.node.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let slow = lines.iter().find(|line| line["message"] == "slow call" && line["method"] == "Mutate").unwrap();
    assert!(slow["on"] == "the table t" && slow["request_bytes"].as_u64() > Some(8 << 20), "{slow}");
    assert!(!rig.node.log().contains("private"));
}
