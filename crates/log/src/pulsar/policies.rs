//! The policies of our namespaces, and which are refused.

use serde_json::{Value, json};

/// How many bookies get each entry, and how many of them its acknowledgement waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Quorum {
    pub(super) copies: usize,
    pub(super) acks: usize,
}

impl Quorum {
    /// No site gets more than two of the four, so three are in two sites.
    pub(super) const STRETCHED: Self = Self { copies: 4, acks: 3 };

    /// For a site with this many bookies. It leaves one spare where there are enough.
    pub(super) fn within(bookies: usize) -> Self {
        let copies = if bookies > 3 { 3 } else { bookies.min(2) };
        Self { copies, acks: copies.min(2) }
    }

    /// The persistence policy. Every bookie of the ensemble gets every entry.
    pub(super) fn policy(self) -> Value {
        let Self { copies, acks } = self;
        json!({"bookkeeperEnsemble": copies, "bookkeeperWriteQuorum": copies, "bookkeeperAckQuorum": acks, "managedLedgerMaxMarkDeleteRate": 0.0})
    }
}

/// Without a quorum, the brokers' default applies.
pub(super) fn new_namespace(quorum: Option<Quorum>) -> Value {
    let unlimited = json!({"limitSize": -1, "limitTime": -1, "policy": "producer_exception"});
    json!({
        "persistence": quorum.map(Quorum::policy),
        "message_ttl_in_seconds": 0,
        "subscription_expiration_time_minutes": 0,
        "backlog_quota_map": {"destination_storage": unlimited, "message_age": unlimited},
        "inactive_topic_policies": {"deleteWhileInactive": false, "inactiveTopicDeleteMode": "delete_when_no_subscriptions"},
        "autoTopicCreationOverride": {"allowAutoTopicCreation": false},
        "retention_policies": {"retentionTimeInMinutes": 0, "retentionSizeInMB": 0},
        "compaction_threshold": 0,
        "deduplicationEnabled": false,
    })
}

/// What holds for one topic.
pub(super) struct Policies {
    pub(super) namespace: Value,
    /// These three are as applied, whether the topic, the namespace or the broker sets them.
    pub(super) ttl: Value,
    pub(super) quotas: Value,
    pub(super) persistence: Value,
}

impl Policies {
    /// Everything about them that could lose a record.
    pub(super) fn faults(&self) -> Vec<String> {
        let Self { namespace, ttl, quotas, persistence } = self;
        let required = [
            ("messageTTL", ttl, json!(0), "records expire that are still needed"),
            (
                "subscriptionExpirationTime",
                &namespace["subscription_expiration_time_minutes"],
                json!(0),
                "the hold expires",
            ),
            (
                "deleteWhileInactive",
                &namespace["inactive_topic_policies"]["deleteWhileInactive"],
                json!(false),
                "an idle topic is deleted",
            ),
            (
                "allowAutoTopicCreation",
                &namespace["autoTopicCreationOverride"]["allowAutoTopicCreation"],
                json!(false),
                "a client can bring a deleted topic back",
            ),
        ];
        let wrong = required.iter().filter(|(_, found, wanted, _)| *found != wanted);
        let mut faults: Vec<_> = wrong
            .map(|(name, found, wanted, danger)| format!("{name} is {found} and must be {wanted}, or {danger}"))
            .collect();
        if quotas
            .as_object()
            .is_some_and(|all| all.values().any(|quota| quota["policy"] == "consumer_backlog_eviction"))
        {
            faults.push("its backlogQuota has the policy consumer_backlog_eviction, which drops records".to_owned());
        }
        if namespace["replication_clusters"].as_array().is_some_and(|clusters| clusters.len() > 1) {
            faults.push("its namespace is replicated to other clusters, whose records would mix with ours".to_owned());
        }
        if persistence["bookkeeperAckQuorum"] == 1 && persistence["bookkeeperWriteQuorum"] != 1 {
            faults.push("bookkeeperAckQuorum is 1, so only one of its bookies may hold a record".to_owned());
        }
        faults
    }
}
