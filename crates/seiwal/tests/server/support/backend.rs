//! The logs that a node under test can run on.

use std::sync::LazyLock;

use seiwal_testkit::Kafka;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    Embedded,
    /// The brokers' addresses.
    Kafka(String),
}

impl Backend {
    pub(crate) fn shared_kafka() -> Self {
        Self::Kafka(shared_kafka().bootstrap())
    }
}

/// One broker for all tests that leave it running.
pub(crate) fn shared_kafka() -> &'static Kafka {
    static KAFKA: LazyLock<&Kafka> = LazyLock::new(|| Kafka::start(1).and_then(Kafka::leak).unwrap());
    &KAFKA
}

/// Makes two tests of each function that takes a [`Backend`].
macro_rules! on_both_logs {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use crate::support::Backend;

            #[test]
            fn embedded() {
                super::$case(Backend::Embedded);
            }

            #[test]
            fn kafka() {
                super::$case(Backend::shared_kafka());
            }
        }
    )*};
}
pub(crate) use on_both_logs;
