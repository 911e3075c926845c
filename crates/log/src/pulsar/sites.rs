//! Keeps a namespace in its sites.
//!
//! A stretched one relies on the brokers' region-aware policy, and one in a single site on bookie affinity. Degrading
//! turns the first into the second. A topic takes up either when it is next loaded.

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::PulsarLog;
use super::labels::{Bookies, Labels, all_bookies};
use super::policies::{self, Quorum};
use super::stats::Stats;
use crate::sites::{host_of, tally};
use crate::{Copies, Deployment, Error, Sites, Voter, unless_missing};

const AFFINITY: &str = "/persistence/bookieAffinity";

/// Broker settings that should be no higher than this, and what they cost otherwise.
const TUNING: [(&str, u64, &str); 3] = [
    ("metadataStoreSessionTimeoutMillis", 10_000, "a dead broker keeps its topics for that long"),
    ("bookkeeperClientTimeoutInSeconds", 5, "a silent bookie holds up a topic for that long"),
    ("managedLedgerNewEntriesCheckDelayInMillis", 0, "replicas get each record that much later"),
];

fn unlabelled(kind: &str, site: &str) -> Error {
    Error::Unsafe(format!(
        "Pulsar has no {kind} in site {site}; label each broker and bookie with \
         `pulsar-admin bookies set-bookie-rack --bookie HOST:PORT --group {site} --rack /{site}/RACK`"
    ))
}

impl PulsarLog {
    /// The live brokers, as `HOST:PORT`.
    async fn live_brokers(&self) -> Result<Vec<String>, Error> {
        self.cluster.rest.get("brokers").await
    }

    async fn bookies(&self, labels: &Labels, site: &str) -> Result<Bookies, Error> {
        Ok(labels.bookies(&all_bookies(&self.cluster.rest).await?, site))
    }

    /// Those of the broker that answers.
    async fn broker_settings(&self) -> Result<Value, Error> {
        self.cluster.rest.get("brokers/configuration/runtime").await
    }

    /// Gives the namespace the policies of its sites, first creating it unless it was `found`.
    pub(super) async fn prepare_sites(&self, found: Option<Value>) -> Result<(), Error> {
        let (labels, brokers) = tokio::try_join!(Labels::load(&self.cluster.rest), self.live_brokers())?;
        for site in &self.sites {
            if !brokers.iter().any(|broker| labels.site(broker) == site) {
                return Err(unlabelled("live broker", site));
            }
            match self.bookies(&labels, site).await?.count {
                0 => return Err(unlabelled("bookie", site)),
                1 if self.sites.len() > 1 => return Err(unlabelled("second bookie", site)),
                _ => {}
            }
        }
        match (&self.sites[..], found) {
            ([site], found) => {
                let own = brokers.iter().filter(|broker| labels.site(broker) == site);
                self.bind_to_brokers(own.map(|broker| format!(r"\Q{}\E(:\d+)?", host_of(broker))).collect()).await?;
                if found.is_none() {
                    self.cluster.rest.put(&self.path(""), policies::new_namespace(None)).await?;
                }
                self.confine(&labels, site).await
            }
            (_, None) => {
                self.rehearse(self.sites.len() == 2).await?;
                self.cluster.rest.put(&self.path(""), policies::new_namespace(Some(Quorum::STRETCHED))).await
            }
            (_, Some(_)) => self.stretch().await,
        }
    }

    /// They are named as secondary brokers, because a primary one would be lost to every other namespace.
    async fn bind_to_brokers(&self, patterns: Vec<String>) -> Result<(), Error> {
        let cluster = self.broker_settings().await?["clusterName"].take();
        let policy = json!({
            "namespaces": [format!(r"\Q{}\E", self.namespace)],
            "primary": ["no such broker"],
            "secondary": patterns,
            "auto_failover_policy": {"policy_type": "min_available", "parameters": {"min_limit": "1", "usage_threshold": "100"}},
            "unload_scope": "none",
        });
        let (cluster, name) = (cluster.as_str().unwrap_or_default(), self.namespace.replace('/', ":"));
        self.cluster.rest.post(&format!("clusters/{cluster}/namespaceIsolationPolicies/{name}"), policy).await
    }

    async fn confine(&self, labels: &Labels, site: &str) -> Result<(), Error> {
        let Bookies { count, groups } = self.bookies(labels, site).await?;
        let mixed =
            || Error::Unsafe(format!("every bookie must be in a group, and no group of site {site} in another site"));
        self.cluster
            .rest
            .post(&self.path(AFFINITY), json!({"bookkeeperAffinityGroupPrimary": groups.ok_or_else(mixed)?}))
            .await?;
        self.set_quorum(Quorum::within(count)).await
    }

    async fn stretch(&self) -> Result<(), Error> {
        self.set_quorum(Quorum::STRETCHED).await?;
        self.cluster.rest.delete(&self.path(AFFINITY)).await
    }

    pub(super) async fn set_quorum(&self, quorum: Quorum) -> Result<(), Error> {
        self.cluster.rest.post(&self.path("/persistence"), quorum.policy()).await
    }

    async fn unload(&self, name: &str) -> Result<(), Error> {
        unless_missing(self.cluster.rest.put(&self.name(name)?.path("/unload"), Value::Null).await).map(drop)
    }

    /// Has the brokers load each topic anew, unless its copies are as wanted.
    async fn reload(&self, names: &[String], is_wanted: impl Fn(&Copies) -> bool) -> Result<(), Error> {
        let reload = async |name: &String| match self.copies(name).await {
            Ok(copies) if is_wanted(&copies) => Ok(()),
            _ => self.unload(name).await,
        };
        let mut reloads = Vec::new();
        for name in names {
            reloads.push(reload(name));
        }
        try_join_all(reloads).await.map(drop)
    }
}

#[async_trait]
impl Sites for PulsarLog {
    async fn brokers(&self) -> Result<BTreeMap<String, usize>, Error> {
        let (labels, brokers) = tokio::try_join!(Labels::load(&self.cluster.rest), self.live_brokers())?;
        Ok(tally(brokers.iter().map(|broker| labels.site(broker))))
    }

    async fn copies(&self, name: &str) -> Result<Copies, Error> {
        let (cluster, topic) = (&self.cluster, self.name(name)?);
        let (labels, stats, usage) = tokio::try_join!(
            Labels::load(&cluster.rest),
            cluster.ask::<Stats>(&topic, "internalStats?metadata=true"),
            cluster.ask::<Value>(&topic, "stats?excludePublishers=true&excludeConsumers=true"),
        )?;
        let mut copies = Copies {
            leader: usage["ownerBroker"].as_str().map(|broker| labels.site(broker).to_owned()),
            ..Copies::default()
        };
        let unknown = || Error::Unavailable(format!("Pulsar does not tell where the ledgers of {} are", topic.url));
        for ledger in stats.kept_ledgers() {
            let ensembles = ledger.ensembles().ok_or_else(unknown)?;
            for bookies in ensembles.lists {
                copies.has_lone_records |= !copies.spans_sites();
                (copies.sites, copies.acks) = (tally(bookies.iter().map(|bookie| labels.site(bookie))), ensembles.acks);
            }
        }
        Some(copies).filter(|copies| copies.acks > 0).ok_or_else(unknown)
    }

    async fn degrade(&self, names: &[String], lost: &str) -> Result<(), Error> {
        let Some(survivor) = self.sites.iter().find(|&site| site != lost) else { return Ok(()) };
        self.confine(&Labels::load(&self.cluster.rest).await?, survivor).await?;
        self.reload(names, |copies| !copies.sites.contains_key(lost)).await
    }

    async fn protect(&self, names: &[String]) -> Result<(), Error> {
        self.rehearse(false).await?;
        self.stretch().await?;
        // No topic of the namespace loads without this one, whose open ledger may be in one site too.
        self.unload("__change_events").await?;
        self.reload(names, Copies::spans_sites).await
    }

    async fn examine(&self) -> Result<Deployment, Error> {
        let rest = &self.cluster.rest;
        let (labels, settings, internal) = tokio::try_join!(
            Labels::load(rest),
            self.broker_settings(),
            rest.get::<Value>("brokers/internal-configuration")
        )?;
        let store = internal["metadataStoreUrl"].as_str().unwrap_or_default().trim_start_matches("zk:");
        let servers = store.trim_start_matches('/').split('/').next().unwrap_or_default().split(',');
        let voter = |address: &str| Voter {
            address: address.to_owned(),
            site: Some(labels.site(address).to_owned()).filter(|site| !site.is_empty()),
        };
        let voters = servers.filter(|server| crate::contract::is_address(server)).map(voter).collect();

        let mut advice = Vec::new();
        let setting = |key: &str| settings[key].as_str().map_or_else(|| settings[key].to_string(), str::to_owned);
        for (key, most, cost) in TUNING {
            if let Some(value) = setting(key).parse::<u64>().ok().filter(|&value| value > most) {
                advice.push(format!("Pulsar: {key} is {value}, and {cost}; set it to {most} or less"));
            }
        }
        if self.sites.len() > 1 && setting("bookkeeperClientReorderReadSequenceEnabled") != "true" {
            advice.push(
                "Pulsar: set bookkeeperClientReorderReadSequenceEnabled=true, or brokers read from the other site"
                    .into(),
            );
        }
        for site in self.sites.iter().filter(|_| self.sites.len() == 2) {
            if let count @ ..4 = self.bookies(&labels, site).await?.count {
                advice.push(format!(
                    "Pulsar: site {site} has {count} bookies, and needs 4 to recover the other site's open ledgers"
                ));
            }
        }
        Ok(Deployment { voters, advice })
    }
}
