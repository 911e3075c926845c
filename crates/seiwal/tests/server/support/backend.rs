//! The logs that a node under test can run on.

use std::sync::LazyLock;

use seiwal_testkit::{HBase, HBaseOptions, Kafka, Pulsar, PulsarOptions};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    Embedded,
    /// The brokers' addresses.
    Kafka(String),
    /// Its URL.
    Pulsar(String),
}

impl Backend {
    pub(crate) fn shared_kafka() -> Self {
        Self::Kafka(shared_kafka().bootstrap())
    }

    pub(crate) fn three_kafka_brokers() -> Self {
        Self::Kafka(three_kafka_brokers().bootstrap())
    }

    pub(crate) fn shared_pulsar() -> Self {
        Self::Pulsar(shared_pulsar().url())
    }

    /// The value for `--log`.
    pub(crate) fn url(&self) -> String {
        match self {
            Self::Embedded => "embedded".to_owned(),
            Self::Kafka(brokers) => format!("kafka://{brokers}"),
            Self::Pulsar(url) => url.clone(),
        }
    }
}

/// One broker for all tests that leave it running.
pub(crate) fn shared_kafka() -> &'static Kafka {
    static KAFKA: LazyLock<&Kafka> = LazyLock::new(|| Kafka::start(1).and_then(Kafka::leak).unwrap());
    &KAFKA
}

pub(crate) fn three_kafka_brokers() -> &'static Kafka {
    static KAFKA: LazyLock<&Kafka> = LazyLock::new(|| Kafka::start(3).and_then(Kafka::leak).unwrap());
    &KAFKA
}

pub(crate) fn shared_pulsar() -> &'static Pulsar {
    static PULSAR: LazyLock<&Pulsar> =
        LazyLock::new(|| Pulsar::start(PulsarOptions::default()).and_then(Pulsar::leak).unwrap());
    &PULSAR
}

/// Tests that share it give their tables names of their own.
pub(crate) fn shared_hbase() -> &'static HBase {
    static HBASE: LazyLock<&HBase> = LazyLock::new(|| {
        // Edits and reports are sent sooner than by default.
        let settings = ["replication.source.sleepforretries=100", "hbase.regionserver.msginterval=1000"];
        let settings = settings.map(str::to_owned).into();
        HBase::start(HBaseOptions { settings, ..HBaseOptions::default() }).and_then(HBase::leak).unwrap()
    });
    &HBASE
}

/// Makes a test for each log of each function that takes a [`Backend`].
macro_rules! on_every_log {
    ($($case:ident),* $(,)?) => {$(
        $crate::support::on_logs!($case: embedded = Embedded, kafka = shared_kafka(), pulsar = shared_pulsar());
    )*};
}

/// The same for the logs that several nodes can share.
macro_rules! on_both_brokers {
    ($($case:ident),* $(,)?) => {$(
        $crate::support::on_logs!($case: kafka = three_kafka_brokers(), pulsar = shared_pulsar());
    )*};
}

macro_rules! on_logs {
    ($case:ident: $($test:ident = $backend:ident $(($($none:tt)*))?),*) => {
        mod $case {$(
            #[test]
            fn $test() {
                super::$case($crate::support::Backend::$backend $(($($none)*))?);
            }
        )*}
    };
}
pub(crate) use {on_both_brokers, on_every_log, on_logs};
