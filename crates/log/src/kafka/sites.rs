//! A broker's site is its `broker.rack`. Kafka's in-sync set ignores racks, so an acknowledgement spans two sites only
//! if `min.insync.replicas` exceeds the number of replicas in any one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use rdkafka::admin::{ConfigResource, ResourceSpecifier};
use rdkafka::types::RDKafkaErrorCode as Code;

use super::KafkaLog;
use super::admin::{ATTEMPT, tolerate};
use super::ffi::{self, Broker, Description, Failure};
use super::requests;
use super::settings::{self, MIN_IN_SYNC, least_in_sync};
use crate::sites::{host_of, tally};
use crate::{Copies, Deployment, Error, Sites, Voter, unless_missing};

/// The brokers are asked for when a site may be lost, and then an unanswered question is best put to another soon.
const QUICK_ATTEMPT: Duration = Duration::from_millis(300);

/// Broker settings that should be no higher than this, and what they cost otherwise.
const TUNING: [(&str, u64, &str); 5] = [
    ("controller.socket.timeout.ms", 2000, "degrading waits that long for a controller that is gone"),
    ("socket.connection.setup.timeout.ms", 2000, "a broker waits that long for a peer that is gone"),
    ("broker.session.timeout.ms", 3000, "writes stop for that long when a broker dies"),
    ("replica.lag.time.max.ms", 6000, "writes stop for that long when a follower is cut off"),
    ("replica.fetch.wait.max.ms", 50, "a write can take that long to show in the other site"),
];
const SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";

pub(super) struct Racks {
    /// Every broker that has been seen alive, by id, since Kafka does not tell the rack of one that is away.
    seen: Mutex<BTreeMap<i32, Broker>>,
    /// Rises with each topic, so that leaders take turns.
    turn: AtomicUsize,
}

impl Default for Racks {
    fn default() -> Self {
        Self { seen: Mutex::default(), turn: usize::from(uuid::Uuid::new_v4().as_bytes()[0]).into() }
    }
}

impl Racks {
    /// Counts those whose site is known.
    fn tally(&self, brokers: &[Broker]) -> BTreeMap<String, usize> {
        let mut seen = self.seen.lock();
        seen.extend(brokers.iter().filter(|broker| !broker.host.is_empty()).map(|broker| (broker.id, broker.clone())));
        tally(brokers.iter().filter_map(|broker| Some(&seen.get(&broker.id)?.rack[..])))
    }

    /// A controller is where the broker of the same id is, or else those on the same host.
    fn voter(&self, entry: &str) -> Voter {
        let (id, address) = entry.trim().split_once('@').unwrap_or(("", entry.trim()));
        let seen = self.seen.lock();
        let neighbours = seen.values().filter(|broker| broker.host == host_of(address));
        let mut racks = tally(neighbours.map(|broker| &broker.rack[..]));
        let by_host = racks.pop_first().filter(|_| racks.is_empty()).map(|(rack, _)| rack);
        let site = id.parse().ok().and_then(|id| Some(seen.get(&id)?.rack.clone())).or(by_host);
        Voter { address: address.to_owned(), site: site.filter(|site| !site.is_empty()) }
    }
}

/// The replicas of a new topic, its leader first, and how many must be in sync.
fn choose(brokers: &[Broker], sites: &[String], turn: usize) -> Result<(Vec<i32>, usize), Error> {
    let mut by_site = Vec::new();
    for site in sites {
        let mut ids: Vec<_> = brokers.iter().filter(|broker| broker.rack == *site).map(|broker| broker.id).collect();
        if ids.is_empty() {
            return Err(Error::Unsafe(format!("no live Kafka broker has broker.rack={site}")));
        }
        ids.sort_unstable();
        let first = turn / sites.len() % ids.len();
        ids.rotate_left(first);
        by_site.push(ids);
    }
    by_site.rotate_left(turn % sites.len());
    // The fewest copies that leave enough after the loss of a broker.
    let wanted = 4_usize.saturating_sub(sites.len()).max(1);
    let each = by_site.iter().map(Vec::len).fold(wanted, usize::min);
    let in_sync = if sites.len() == 1 { least_in_sync(each) } else { each + 1 };
    Ok((by_site.iter().flat_map(|ids| &ids[..each]).copied().collect(), in_sync))
}

impl KafkaLog {
    pub(super) async fn create_in_sites(&self, name: &str) -> Result<(), Error> {
        let turn = self.racks.turn.fetch_add(1, Ordering::Relaxed);
        let (replicas, in_sync) = choose(&self.live_brokers().await?, &self.sites, turn)?;
        let create = || async {
            tolerate(Code::TopicAlreadyExists, requests::create_on(&self.admin.client, name, &replicas, in_sync).await)
        };
        self.admin.persist(&format!("create topic {name}"), create).await
    }

    async fn live_brokers(&self) -> Result<Vec<Broker>, Error> {
        let tries = AtomicUsize::new(0);
        let ask = || {
            let client = self.admin.client.clone();
            let patience = if tries.fetch_add(1, Ordering::Relaxed) < 16 { QUICK_ATTEMPT } else { ATTEMPT };
            self.admin.blocking(move || ffi::brokers(client.inner(), patience))
        };
        self.admin.persist("list the brokers", ask).await
    }

    /// A topic's replicas, and how many must be in sync.
    async fn look_at(&self, name: &str) -> Result<(Description, usize), Error> {
        let (topic, config) = tokio::try_join!(self.admin.describe(name), self.admin.settings(name))?;
        Ok((topic, settings::get(&config, MIN_IN_SYNC)?))
    }

    /// Gives each topic the least in-sync count that `wanted` finds for it, if that is another.
    async fn adjust(
        &self,
        names: &[String],
        wanted: impl Fn(&Description, usize) -> Result<Option<usize>, Error>,
    ) -> Result<(), Error> {
        let (mut looks, mut changes) = (Vec::new(), Vec::new());
        for name in names {
            looks.push(async move { unless_missing(self.look_at(name).await.map(|found| (name, found))) });
        }
        for (name, (topic, in_sync)) in try_join_all(looks).await?.into_iter().flatten() {
            changes.extend(
                wanted(&topic, in_sync)?.filter(|&wanted| wanted != in_sync).map(|wanted| (name.clone(), wanted)),
            );
        }
        if changes.is_empty() {
            return Ok(());
        }
        let set = || {
            let (client, changes) = (self.admin.client.clone(), changes.clone());
            self.admin.blocking(move || ffi::set_in_topics(client.inner(), MIN_IN_SYNC, &changes, ATTEMPT))
        };
        self.admin.persist(&format!("set {MIN_IN_SYNC} of {} topics", changes.len()), set).await?;
        changes.iter().for_each(|(name, wanted)| tracing::info!("set {MIN_IN_SYNC} of topic {name} to {wanted}"));
        Ok(())
    }

    async fn settings_of(&self, broker: &Broker) -> Result<ConfigResource, Error> {
        let ask = || async {
            let mut found = self
                .admin
                .client
                .describe_configs([&ResourceSpecifier::Broker(broker.id)], &requests::options())
                .await?;
            found.pop().ok_or(Code::BadMessage)?.map_err(Failure::from)
        };
        self.admin.persist(&format!("read the settings of broker {}", broker.id), ask).await
    }
}

#[async_trait]
impl Sites for KafkaLog {
    async fn brokers(&self) -> Result<BTreeMap<String, usize>, Error> {
        Ok(self.racks.tally(&self.live_brokers().await?))
    }

    async fn copies(&self, name: &str) -> Result<Copies, Error> {
        let (topic, in_sync) = self.look_at(name).await?;
        let (leader, sites) = (topic.leader.map(|leader| leader.rack), self.racks.tally(&topic.replicas));
        let unknown = topic.replicas.len() - sites.values().sum::<usize>();
        Ok(Copies { leader, sites, unknown, acks: in_sync.min(topic.replicas.len()), has_lone_records: false })
    }

    async fn degrade(&self, names: &[String], lost: &str) -> Result<(), Error> {
        self.adjust(names, |topic, in_sync| {
            // The caller's news may be old, and the site back.
            if topic.in_sync.iter().any(|broker| broker.rack == lost) {
                return Err(Error::Unavailable(format!("a Kafka broker in site {lost} is still in sync")));
            }
            let left = self.racks.tally(&topic.replicas).into_iter().filter(|(site, _)| site != lost);
            Ok(Some(least_in_sync(left.map(|(_, copies)| copies).sum())).filter(|wanted| (1..in_sync).contains(wanted)))
        })
        .await
    }

    async fn protect(&self, names: &[String]) -> Result<(), Error> {
        self.adjust(names, |topic, _| {
            let sites = self.racks.tally(&topic.replicas);
            let unknown = topic.replicas.len() - sites.values().sum::<usize>();
            // With that many in sync, a second site has every record too.
            Ok(sites.values().max().map(|most| most + unknown + 1).filter(|&wanted| wanted <= topic.in_sync.len()))
        })
        .await
    }

    async fn examine(&self) -> Result<Deployment, Error> {
        let brokers = self.live_brokers().await?;
        self.racks.tally(&brokers);
        let (mut deployment, mut advice) = (Deployment::default(), BTreeMap::<String, Vec<String>>::new());
        for broker in &brokers {
            let config = self.settings_of(broker).await?;
            let text = |key| settings::get::<String>(&config, key).unwrap_or_default();
            let quorum = [text("controller.quorum.voters"), text("controller.quorum.bootstrap.servers")];
            let entries = quorum.iter().find(|list| !list.is_empty()).into_iter().flat_map(|list| list.split(','));
            deployment.voters = entries.map(|entry| self.racks.voter(entry)).collect();

            let mut advise = |text: String| advice.entry(text).or_default().push(broker.id.to_string());
            if text("auto.create.topics.enable") == "true" {
                advise("set auto.create.topics.enable=false, or a client can bring a deleted topic back".to_owned());
            }
            if self.sites.len() < 2 {
                continue;
            }
            if text("replica.selector.class") != SELECTOR {
                advise(format!("set replica.selector.class={SELECTOR}, or replicas read from the other site"));
            }
            for (key, most, cost) in TUNING {
                if let Some(value) = text(key).parse::<u64>().ok().filter(|&value| value > most) {
                    advise(format!("{key} is {value}, and {cost}; set it to {most} or less"));
                }
            }
        }
        deployment.advice =
            advice.iter().map(|(text, ids)| format!("Kafka broker {}: {text}", ids.join(", "))).collect();
        Ok(deployment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_site_holds_enough_replicas_to_acknowledge_and_leaders_take_turns() {
        let brokers = |racks: &str| -> Vec<_> {
            (1..).zip(racks.chars()).map(|(id, rack)| Broker { id, host: "h".into(), rack: rack.into() }).collect()
        };
        let chosen = |racks, sites: &str, turn| {
            choose(&brokers(racks), &sites.chars().map(String::from).collect::<Vec<_>>(), turn)
                .map_err(|e| e.to_string())
        };
        assert_eq!(chosen("aaabb", "ab", 0), Ok((vec![1, 2, 4, 5], 3)));
        assert_eq!(chosen("aaabb", "ab", 3), Ok((vec![5, 4, 2, 3], 3)));
        assert_eq!(chosen("aab", "ab", 0), Ok((vec![1, 3], 2)));
        assert_eq!(chosen("aabbcc", "abc", 1), Ok((vec![3, 5, 1], 2)));
        assert_eq!(chosen("aaaab", "a", 0), Ok((vec![1, 2, 3], 2)));
        assert_eq!(chosen("aab", "b", 0), Ok((vec![3], 1)));
        assert_eq!(chosen("aab", "ac", 0), Err("no live Kafka broker has broker.rack=c".to_owned()));
    }
}
