//! The Kafka log, against a real broker.

use std::fs;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use seiwal_log::AppendError::{Rejected, Unknown};
use seiwal_log::{Error, KafkaLog, Log, Position};
use seiwal_testkit::Kafka;

use crate::support::{append, assert_fails, contents, eventually, fill, next, record};
use crate::{conformance, kafka_readers};

const WAIT: Duration = Duration::from_secs(60);
const SAFE: [(&str, &str); 2] = [("retention.ms", "-1"), ("message.timestamp.type", "LogAppendTime")];

/// One test, because a broker takes seconds to start.
#[tokio::test(flavor = "multi_thread")]
async fn on_a_real_broker() {
    let mut kafka = Kafka::start(1).unwrap();
    let log = Arc::new(KafkaLog::connect(&kafka.bootstrap(), &Default::default()).await.unwrap());
    assert!(!log.is_exclusive());
    let stranger = Stranger::new(&kafka);

    conformance::run_all(&*log).await;
    unsafe_topics_are_refused_by_name(&log, &stranger).await;
    the_record_limit_follows_the_topic(&log, &stranger).await;
    foreign_records_are_passed_on_and_gaps_are_not(&log, &stranger).await;
    drop(stranger);
    kafka_readers::run(&log).await;
    an_outage_and_a_lost_tail_are_never_hidden(&log, &mut kafka).await;
}

#[tokio::test]
async fn brokers_that_do_not_answer_are_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    assert_fails!(KafkaLog::connect(&address, &Default::default()).await, Error::Unavailable(_), &address);
    for bad in ["", "127.0.0.1", "127.0.0.1:", ":1", "127.0.0.1:65536", "127.0.0.1:1,", "127.0.0.1:1/x"] {
        assert_fails!(KafkaLog::connect(bad, &Default::default()).await, Error::Invalid(_), bad);
    }
}

/// Another program that uses the same cluster.
struct Stranger {
    config: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
}

impl Stranger {
    fn new(kafka: &Kafka) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", kafka.bootstrap());
        Self { admin: config.create().unwrap(), config }
    }

    async fn create(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic =
            NewTopic { config: settings.to_vec(), ..NewTopic::new(name, partitions, TopicReplication::Fixed(1)) };
        self.admin.create_topics([&topic], &AdminOptions::new()).await.unwrap().remove(0).unwrap();
    }

    /// Replaces all of a topic's settings.
    async fn configure(&self, name: &str, settings: &[(&str, &str)]) {
        let change =
            AlterConfig { specifier: ResourceSpecifier::Topic(name), entries: settings.iter().copied().collect() };
        self.admin.alter_configs([&change], &AdminOptions::new()).await.unwrap();
    }
}

async fn unsafe_topics_are_refused_by_name(log: &KafkaLog, stranger: &Stranger) {
    stranger.create("defaults", 1, &[]).await;
    assert_fails!(log.open("defaults").await, Error::Unsafe(_), "defaults", "retention.ms");
    stranger.create("wide", 2, &SAFE).await;
    assert_fails!(log.create("wide").await, Error::Unsafe(_), "wide", "2 partitions");

    let partition = log.create("drifting").await.unwrap();
    for (key, value) in [
        ("retention.ms", "86400000"),
        ("retention.bytes", "1000000000"),
        ("message.timestamp.type", "CreateTime"),
        ("cleanup.policy", "compact,delete"),
        ("unclean.leader.election.enable", "true"),
        ("min.insync.replicas", "2"),
    ] {
        stranger.configure("drifting", &[SAFE[0], SAFE[1], (key, value)]).await;
        eventually("the audit fails", async || partition.audit().await.is_err()).await;
        assert_fails!(partition.audit().await, Error::Unsafe(_), "drifting", key, value);
        assert_fails!(log.open("drifting").await, Error::Unsafe(_), key);
        stranger.configure("drifting", &SAFE).await;
        eventually("the audit passes", async || partition.audit().await.is_ok()).await;
    }
}

async fn the_record_limit_follows_the_topic(log: &KafkaLog, stranger: &Stranger) {
    for (name, setting, limit) in [("small", "10000", 10_000 - 128), ("large", "50000000", 4 << 20)] {
        stranger.create(name, 1, &[SAFE[0], SAFE[1], ("max.message.bytes", setting)]).await;
        let partition = log.open(name).await.unwrap();
        assert_eq!(partition.max_record_bytes(), limit);
        let (a, b) = tokio::join!(append(&partition, record(1, limit)), append(&partition, record(2, limit)));
        assert!(contents(&partition).await == [a, b]);
    }

    // Here it is the broker that refuses.
    let stale = log.open("large").await.unwrap();
    stranger.configure("large", &[SAFE[0], SAFE[1], ("max.message.bytes", "10000")]).await;
    eventually("the limit takes effect", async || stale.append(record(3, 20_000)).await.is_err()).await;
    fill(&stale, 1, 10).await;
    assert_fails!(stale.append(record(3, 20_000)).await, Rejected(Error::Invalid(_)), "large");
    assert_eq!(stale.append(record(4, 10)).await.unwrap().follows, None);
}

async fn foreign_records_are_passed_on_and_gaps_are_not(log: &KafkaLog, stranger: &Stranger) {
    let partition = log.create("shared").await.unwrap();
    let foreign = || BaseRecord::<str, str>::to("shared");
    fill(&partition, 1, 10).await;
    let plain: BaseProducer = stranger.config.clone().set("compression.type", "lz4").create().unwrap();
    let text = "text".repeat(100);
    for record in [foreign(), foreign().key("key"), foreign().payload(""), foreign().payload(&text)] {
        plain.send(record).unwrap();
    }
    plain.flush(WAIT).unwrap();
    assert_eq!(partition.append(record(1, 10)).await.unwrap().follows, None);
    let entries = contents(&partition).await;
    assert_eq!(entries[1..5].iter().map(|entry| entry.bytes.clone()).collect::<Vec<_>>(), ["", "", "", &text]);

    // The marker that ends a transaction takes an offset, but is no record.
    let transactional: BaseProducer = stranger.config.clone().set("transactional.id", "stranger").create().unwrap();
    transactional.init_transactions(WAIT).unwrap();
    transactional.begin_transaction().unwrap();
    transactional.send(foreign().payload("inside")).unwrap();
    transactional.commit_transaction(WAIT).unwrap();
    eventually("the marker is written", async || partition.bounds().await.unwrap().last == Some(Position(7))).await;
    fill(&partition, 2, 10).await;
    let mut reader = partition.read(Some(Position(6))).await.unwrap();
    assert_eq!(next(&mut reader).await.unwrap().bytes, "inside");
    for _ in 0..2 {
        assert_fails!(next(&mut reader).await, Error::Damaged(_), "shared", "offset 8 where 7");
    }
}

async fn an_outage_and_a_lost_tail_are_never_hidden(log: &KafkaLog, kafka: &mut Kafka) {
    let (calm, busy) = (log.create("calm").await.unwrap(), log.create("busy").await.unwrap());
    let mut entries = fill(&calm, 3, 100).await;
    let mut follower = calm.read(Some(Position(3))).await.unwrap();
    let cut = log.create("cut").await.unwrap();
    let mut survivors = fill(&cut, 2, 100).await;
    let file = kafka.dir().join("data0/cut-0/00000000000000000000.log");
    let surviving_bytes = fs::read(&file).unwrap();
    let doomed = fill(&cut, 1, 100).await.remove(0);
    let mut ahead = cut.read(Some(doomed.position)).await.unwrap();
    assert_eq!(next(&mut ahead).await.unwrap(), doomed);

    // This reader has fetched ahead as far as it may, so no client is watching the topic for it.
    let refilled = log.create("refilled").await.unwrap();
    let originals = fill(&refilled, 12, 1_000_000).await;
    let mut stopped = refilled.read(None).await.unwrap();
    assert!(next(&mut stopped).await.unwrap() == originals[0]);
    assert!(contents(&refilled).await == originals);

    // A frozen broker takes the request and never answers.
    // SAFETY: the call takes no pointers, and the process is this test's child.
    #[allow(unsafe_code)]
    let frozen = unsafe { libc::kill(kafka.pids()[0].1 as i32, libc::SIGSTOP) };
    assert_eq!(frozen, 0);
    let stat = format!("/proc/{}/stat", kafka.pids()[0].1);
    eventually("the broker stops", async || fs::read_to_string(&stat).unwrap().contains(") T ")).await;
    assert_fails!(busy.append(record(0, 10)).await, Unknown(Error::Unavailable(_)), "busy");

    kafka.kill(0).unwrap();
    let (appended, bounds, opened) = tokio::join!(busy.append(record(1, 10)), busy.bounds(), log.open("busy"));
    assert_fails!(appended, Rejected(Error::Unavailable(_)), "busy", &kafka.bootstrap());
    assert_fails!(bounds, Error::Unavailable(_), "busy");
    assert_fails!(opened, Error::Unavailable(_), "busy");

    fs::write(&file, surviving_bytes).unwrap();
    fs::write(kafka.dir().join("data0/refilled-0/00000000000000000000.log"), "").unwrap();
    kafka.restart(0).unwrap();
    eventually("the broker serves", async || calm.bounds().await.is_ok() && cut.bounds().await.is_ok()).await;

    // This handle saw no error, and its next position is the expected one.
    let first = calm.append(record(3, 10)).await.unwrap();
    assert_eq!((first.position, first.follows), (Position(3), None));
    assert_eq!(calm.append(record(4, 10)).await.unwrap().follows, Some(first.position));
    entries.extend([next(&mut follower).await.unwrap(), next(&mut follower).await.unwrap()]);
    assert_eq!(contents(&calm).await, entries);
    assert_eq!(calm.audit().await.unwrap(), calm.incarnation());
    assert!(contents(&busy).await.iter().all(|entry| entry.bytes != record(1, 10)));

    assert_fails!(next(&mut ahead).await, Error::OutOfRange(_), "cut");

    // Here too, though another record has taken the place of its last.
    survivors.extend(fill(&log.open("cut").await.unwrap(), 1, 7).await);
    let after_loss = cut.append(record(5, 10)).await.unwrap();
    assert_eq!((after_loss.position, after_loss.follows), (Position(3), None));
    assert_eq!(contents(&cut).await[..3], survivors);

    fill(&refilled, 12, 10).await;
    for original in &originals[1..] {
        let Ok(read) = next(&mut stopped).await else { break };
        assert!(read == *original);
    }
    assert_fails!(next(&mut stopped).await, Error::OutOfRange(_), "refilled");
}
