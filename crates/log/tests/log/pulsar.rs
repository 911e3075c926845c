//! The Pulsar log, against a real broker.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use seiwal_log::AppendError::{Rejected, Unknown};
use seiwal_log::{Error, Log, Options, Position, connect};
use seiwal_testkit::{Pulsar, PulsarOptions};

use crate::conformance;
use crate::support::{append, assert_fails, contents, eventually, fill, first_from, next, record};

const NAMESPACE: &str = "namespaces/public/seiwal";

fn topic(name: &str, suffix: &str) -> String {
    format!("persistent/public/seiwal/{name}/{suffix}")
}

/// One test, because a broker takes seconds to start.
#[tokio::test(flavor = "multi_thread")]
async fn on_a_real_broker_over_tls_with_a_token() {
    let mut pulsar =
        Pulsar::start(PulsarOptions { is_secure: true, ledger_entries: 16, ..Default::default() }).unwrap();
    let [ca, token] = pulsar.credentials();
    let options = trusting(&ca, Some(&token));
    let log = connect(&pulsar.url(), &options).await.unwrap();
    assert!(!log.is_exclusive());

    conformance::run_all(&*log).await;
    wrong_credentials_are_named(&pulsar).await;
    unsafe_policies_are_refused_by_name(&*log, &pulsar).await;
    the_hold_keeps_records_and_no_reader_passes_over_those_that_went(&*log, &pulsar).await;
    an_unlabelled_cluster_takes_no_placed_partition(log.clone()).await;
    readers_and_writers_outlast_a_restart(&*log, &mut pulsar).await;
}

#[tokio::test]
async fn a_broker_that_does_not_answer_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let url = format!("pulsar://{address}?admin={address}");
    assert_fails!(connect(&url, &Options::default()).await, Error::Unavailable(_), &address);
}

fn trusting(ca: &Path, token: Option<&Path>) -> Options {
    let mut options = Options::default();
    (options.credentials.tls.ca, options.credentials.secret_file) = (Some(ca.to_owned()), token.map(Path::to_owned));
    options
}

async fn wrong_credentials_are_named(pulsar: &Pulsar) {
    let [ca, token_file] = pulsar.credentials();
    let right = &trusting(&ca, Some(&token_file));
    let (url, file) = (pulsar.url(), pulsar.dir().join("typed"));
    let with_token = |text: &str| {
        fs::write(&file, text).unwrap();
        trusting(&ca, Some(&file))
    };
    let token = fs::read_to_string(&token_file).unwrap();
    connect(&url, &with_token(&format!("\u{feff} {}\r\n\r\n", token.trim()))).await.unwrap();
    assert_fails!(connect(&url, &with_token("two words")).await, Error::Invalid(_), "typed must hold a token");
    let forged = connect(&url, &with_token(&token.replace(".", ".x"))).await.map(drop).unwrap_err();
    assert!(
        matches!(&forged, Error::Invalid(text) if text.contains("authenticate") && !text.contains("eyJ")),
        "{forged}"
    );
    assert_fails!(connect(&url, &trusting(&ca, None)).await, Error::Invalid(_), "authenticate");

    let with_ca = |path: &Path| trusting(path, Some(&token_file));
    assert_fails!(connect(&url, &with_ca(&file)).await, Error::Invalid(_), "PEM certificates");
    assert_fails!(connect(&url, &with_ca(&pulsar.dir().join("broker.pem"))).await, _, "certificate");
    assert_fails!(connect(&url.replace('?', "/absent?"), right).await, Error::Invalid(_), "no tenant absent");
}

async fn unsafe_policies_are_refused_by_name(log: &dyn Log, pulsar: &Pulsar) {
    let partition = log.create("policies").await.unwrap();
    let namespace = |policy| format!("{NAMESPACE}/{policy}");
    let inactive = |deletes| {
        format!(
            r#"{{"inactiveTopicDeleteMode":"delete_when_no_subscriptions","maxInactiveDurationSeconds":9999,"deleteWhileInactive":{deletes}}}"#
        )
    };
    let quota = |policy| format!(r#"{{"limitSize":-1,"limitTime":-1,"policy":"{policy}"}}"#);
    let creation = |allows| format!(r#"{{"allowAutoTopicCreation":{allows},"topicType":"non-partitioned"}}"#);
    for (word, [(path, wrong), (right_path, right)]) in [
        ("messageTTL", ["9999", "0"].map(|value| (namespace("messageTTL"), value.to_owned()))),
        (
            "messageTTL",
            [9999, 0].map(|value| (topic("policies", &format!("messageTTL?messageTTL={value}")), String::new())),
        ),
        (
            "subscriptionExpirationTime",
            ["99", "0"].map(|value| (namespace("subscriptionExpirationTime"), value.to_owned())),
        ),
        ("deleteWhileInactive", [true, false].map(|value| (namespace("inactiveTopicPolicies"), inactive(value)))),
        ("allowAutoTopicCreation", [true, false].map(|value| (namespace("autoTopicCreation"), creation(value)))),
        (
            "backlogQuota",
            ["consumer_backlog_eviction", "producer_exception"].map(|value| (namespace("backlogQuota"), quota(value))),
        ),
    ] {
        pulsar.admin("POST", &path, &wrong).unwrap();
        eventually("the audit fails", async || partition.audit().await.is_err()).await;
        assert_fails!(log.open("policies").await, Error::Unsafe(_), "policies", word);
        pulsar.admin("POST", &right_path, &right).unwrap();
        eventually("the audit passes", async || partition.audit().await.is_ok()).await;
    }
    fill(&partition, 1, 1).await;
    pulsar.admin("DELETE", &topic("policies", "subscription/seiwal-hold"), "").unwrap();
    assert_fails!(log.create("policies").await, Error::Unsafe(_), "seiwal-hold");
    pulsar.admin("PUT", "persistent/public/seiwal/theirs", "").unwrap();
    assert_fails!(log.create("theirs").await, Error::Unsafe(_), "another program");
}

async fn the_hold_keeps_records_and_no_reader_passes_over_those_that_went(log: &dyn Log, pulsar: &Pulsar) {
    let ledgers = || pulsar.admin("GET", &topic("held", "internalStats"), "").unwrap().matches(r#""entries""#).count();
    let partition = log.create("held").await.unwrap();
    // It leaves an empty ledger behind, which is no trim.
    pulsar.admin("PUT", &topic("held", "unload"), "").unwrap();
    let entries = fill(&partition, 60, 500_000).await;
    assert!(entries.windows(2).any(|pair| pair[1].position.0 > pair[0].position.0 + 1), "no ledger rolled over");
    assert_eq!(partition.bounds().await.unwrap().trimmed, None);
    assert!(contents(&partition).await == entries);

    let (mut reader, before) = (partition.read(Some(Position(0))).await.unwrap(), ledgers());
    assert!(next(&mut reader).await.unwrap() == entries[0]);
    let keep = entries.iter().rposition(|entry| entry.position.0 as u64 == 0).unwrap();
    partition.trim(entries[keep].position).await.unwrap();
    eventually("the ledgers are deleted", async || ledgers() <= before - 3).await;
    assert!(contents(&partition).await == entries[keep..]);
    assert_fails!(first_from(&partition, Position(0)).await, Error::OutOfRange(_), "held");
    for entry in &entries[1..keep] {
        let Ok(read) = next(&mut reader).await else { break };
        assert!(read == *entry);
    }
    assert_fails!(next(&mut reader).await, Error::OutOfRange(_), "held");

    // An operator clears the backlog of a topic that was never trimmed.
    let cleared = log.create("cleared").await.unwrap();
    fill(&cleared, 3, 10).await;
    pulsar.admin("POST", &topic("cleared", "subscription/seiwal-hold/skip_all"), "").unwrap();
    pulsar.admin("PUT", &topic("cleared", "unload"), "").unwrap();
    fill(&cleared, 1, 10).await;
    assert_fails!(first_from(&cleared, Position(0)).await, Error::OutOfRange(_), "cleared");
}

async fn an_unlabelled_cluster_takes_no_placed_partition(log: Arc<dyn Log>) {
    let local = log.zone("local", &["a".to_owned()]);
    assert_fails!(local.create("placed").await, Error::Unsafe(_), "in site a", "set-bookie-rack");
}

async fn readers_and_writers_outlast_a_restart(log: &dyn Log, pulsar: &mut Pulsar) {
    let partition = log.create("restart").await.unwrap();
    let (mut entries, mut reader) = (fill(&partition, 3, 10).await, partition.read(None).await.unwrap());
    assert_eq!(next(&mut reader).await.unwrap(), entries[0]);
    pulsar.kill("").unwrap();
    let failed = partition.append(record(0, 1)).await;
    assert_fails!(failed, Rejected(Error::Unavailable(_)) | Unknown(Error::Unavailable(_)), "restart");
    pulsar.restart("").unwrap();
    eventually("the topic is back", async || partition.bounds().await.is_ok()).await;
    entries.push(append(&partition, record(9, 9)).await);
    for entry in &entries[1..] {
        assert_eq!(&next(&mut reader).await.unwrap(), entry);
    }
}
