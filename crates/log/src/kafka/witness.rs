//! Watches a producer's connections, to say what an acknowledgement or a failure proves.
//!
//! It runs on the thread that owns each connection, so no acknowledgement can overtake the reconnect before it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rdkafka::types::RDKafkaErrorCode as Code;
use tokio::sync::oneshot;

use super::admin::is_final;
use super::ffi::{Delivery, Failure, Observer};

pub(super) enum Verdict {
    /// Records of one `stretch` were acknowledged over one connection, and no request on it failed between them.
    Stored {
        stretch: u64,
        offset: u64,
    },
    /// The record is not in the log and never will be.
    Refused(Failure),
    InDoubt(Failure),
}

/// Travels with a record.
pub(super) struct Ticket {
    requests_before: u64,
    verdict: oneshot::Sender<Verdict>,
}

#[derive(Default)]
pub(super) struct Witness {
    requests: AtomicU64,
    stretches: AtomicU64,
    /// By broker id.
    connections: Mutex<HashMap<i32, Connection>>,
}

struct Connection {
    stretch: u64,
    /// Whether the last request ended without an acknowledgement.
    unacknowledged: bool,
}

impl Witness {
    /// To be called before the record is queued.
    pub(super) fn ticket(&self) -> (Ticket, oneshot::Receiver<Verdict>) {
        let (verdict, receiver) = oneshot::channel();
        (Ticket { requests_before: self.requests.load(Ordering::SeqCst), verdict }, receiver)
    }

    fn new_stretch(&self) -> u64 {
        self.stretches.fetch_add(1, Ordering::Relaxed)
    }

    fn stored(&self, broker: i32, offset: i64) -> Verdict {
        let Ok(offset) = offset.try_into() else {
            return Verdict::InDoubt(Failure::new(Code::BadMessage, "the broker gave no offset"));
        };
        let stretch = self.connections.lock().get_mut(&broker).map(|connection| {
            connection.unacknowledged = false;
            connection.stretch
        });
        Verdict::Stored { stretch: stretch.unwrap_or_else(|| self.new_stretch()), offset }
    }

    /// librdkafka's own "not persisted" is no proof: it says so after NOT_LEADER_OR_FOLLOWER, which a leader also
    /// answers when it is deposed after appending. So this counts the requests that could have carried the record.
    fn failed(&self, ticket: &Ticket, failure: Failure, answered: bool) -> Verdict {
        match self.requests.load(Ordering::SeqCst) - ticket.requests_before {
            0 => Verdict::Refused(failure),
            1 if answered && is_final(failure.code) => Verdict::Refused(failure),
            _ => Verdict::InDoubt(failure),
        }
    }
}

impl Observer for Witness {
    type Token = Ticket;

    fn connection_changed(&self, broker: i32) {
        self.connections.lock().remove(&broker);
    }

    fn request_sent(&self) {
        self.requests.fetch_add(1, Ordering::SeqCst);
    }

    fn request_ended(&self, broker: i32) {
        let mut connections = self.connections.lock();
        let unbroken = connections.get(&broker).filter(|last| !last.unacknowledged).map(|last| last.stretch);
        let stretch = unbroken.unwrap_or_else(|| self.new_stretch());
        connections.insert(broker, Connection { stretch, unacknowledged: true });
    }

    fn settled(&self, ticket: Ticket, delivery: Delivery) {
        let verdict = match delivery {
            Delivery::Stored { broker, offset } => self.stored(broker, offset),
            Delivery::Failed { failure, answered } => self.failed(&ticket, failure, answered),
        };
        let _ = ticket.verdict.send(verdict);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;
    use crate::kafka::ffi::Producer;
    use crate::kafka::settings;
    use crate::task::PATIENCE;

    /// librdkafka's mock brokers can give answers on cue that real ones give only in rare races.
    #[test]
    fn each_disturbance_ends_a_stretch_and_only_a_first_refusal_is_certain() {
        use RDKafkaRespErr::{
            RD_KAFKA_RESP_ERR__TRANSPORT as HANG_UP, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE as TOO_LARGE,
            RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS as TOO_FEW, RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION as NOT_LEADER,
        };
        let cluster = MockCluster::new(2).unwrap();
        cluster.create_topic("t", 1, 2).unwrap();
        cluster.partition_leader("t", 0, Some(1)).unwrap();
        let producer = Producer::start(
            &settings::producer(&crate::kafka::Brokers { list: cluster.bootstrap_servers(), settings: Vec::new() }),
            Witness::default(),
        )
        .unwrap();
        let topic = producer.topic("t", PATIENCE).unwrap();
        let send = |answers: &[RDKafkaRespErr]| {
            cluster.request_errors(RDKafkaApiKey::Produce, answers);
            let (ticket, verdict) = producer.observer().ticket();
            topic.send(Bytes::from_static(b"record"), ticket);
            verdict.blocking_recv().unwrap()
        };
        let stretch = |answers: &[RDKafkaRespErr]| match send(answers) {
            Verdict::Stored { stretch, .. } => stretch,
            Verdict::Refused(failure) | Verdict::InDoubt(failure) => panic!("{failure}"),
        };
        let mut seen = Vec::new();
        let mut expect_new = |after: &str, new: u64| {
            assert!(!seen.contains(&new), "a stretch outlasted {after}");
            assert_eq!(stretch(&[]), new, "the stretch after {after} did not last");
            seen.push(new);
        };

        expect_new("nothing", stretch(&[]));
        expect_new("a retry", stretch(&[TOO_FEW]));
        expect_new("a denial of leadership", stretch(&[NOT_LEADER]));
        expect_new("a reconnect", stretch(&[HANG_UP]));
        for leader in [2, 1] {
            cluster.partition_leader("t", 0, Some(leader)).unwrap();
            expect_new("a change of leader", stretch(&[]));
        }
        assert!(matches!(send(&[TOO_LARGE]), Verdict::Refused(_)));
        expect_new("an error", stretch(&[]));
        assert!(matches!(send(&[NOT_LEADER, TOO_LARGE]), Verdict::InDoubt(_)));
    }
}
