//! Random histories of a catalog keep every shard placed, and every row in exactly one shard.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use seiwal_cluster::catalog;
use seiwal_cluster::ownership::{Holder, Holders};
use seiwal_model::change::Action;
use seiwal_model::{
    Catalog, Change, CreateTable, Family, Leaders, Member, Move, NodeChange, Outage, Refusal, Report, Schema, Setting,
    Settings, Shard, Signal, TableName, Zone,
};

struct History {
    catalog: Catalog,
    last_id: u64,
}

impl History {
    fn new() -> Self {
        Self { catalog: catalog::empty("id".to_owned()), last_id: 0 }
    }

    fn apply(&mut self, action: Action) -> Result<u64, Refusal> {
        catalog::apply(&mut self.catalog, &Change { nonce: None, action: Some(action) }, 0)
    }

    fn shard(&mut self, start: &[u8]) -> Shard {
        self.last_id += 1;
        Shard { id: self.last_id, start: Bytes::copy_from_slice(start), ..Shard::default() }
    }

    fn join(&mut self, node: u64, port: u32, site: &str) {
        let member = Some(Member { port, site: site.to_owned(), ..Member::default() });
        self.apply(Action::Join(NodeChange { node, member })).unwrap();
    }

    fn about(&self, node: u64) -> NodeChange {
        NodeChange { node, member: self.catalog.members.get(&node).cloned() }
    }

    fn create(&mut self, shards: u8, replicas: usize) {
        self.create_in("", "", shards, replicas);
    }

    /// Each letter is a site. Partitions are led in the last.
    fn create_in(&mut self, sites: &str, read_site: &str, shards: u8, replicas: usize) {
        let zone = Zone { sites: sites.chars().map(String::from).collect(), is_automatic: false };
        let attributes = [("REPLICAS", replicas.to_string()), ("seiwal.read-sites", read_site.to_owned())];
        let attributes = attributes.map(|(key, value)| Setting { key: key.into(), value: value.into() }).into();
        let schema = Schema {
            name: Some(TableName::parse(&format!("t{}", self.last_id))),
            families: vec![Family { name: "f".into(), ..Family::default() }],
            settings: Some(Settings { attributes, ..Settings::default() }),
            ..Schema::default()
        };
        let splits = (1..shards).map(|index| vec![index * 20].into()).collect();
        let leader_site = zone.sites.last().cloned().unwrap_or_default();
        let placed = |shard| Shard { zone: Some(zone.clone()), leader_site: leader_site.clone(), ..shard };
        let shards = (0..shards).map(|_| placed(self.shard(b""))).collect();
        self.apply(Action::CreateTable(CreateTable { schema: Some(schema), splits, shards })).unwrap();
    }

    /// How many of the first `depth` replicas each member has.
    fn counts(&self, depth: usize) -> Vec<usize> {
        let mut counts: BTreeMap<_, _> = self.catalog.members.keys().map(|&node| (node, 0)).collect();
        for node in self.catalog.shards().flat_map(|(_, shard)| shard.replicas.iter().take(depth)) {
            *counts.get_mut(node).unwrap() += 1;
        }
        counts.into_values().collect()
    }

    fn check(&self) {
        for (table, shard) in self.catalog.shards() {
            let up: BTreeSet<_> = self.catalog.up_members_in(shard.zone()).collect();
            let outside = shard
                .replicas
                .iter()
                .map(|node| &self.catalog.members[node].site)
                .filter(|site| !shard.zone().admits(site));
            let (outside, read_sites) = (outside.cloned().collect::<Vec<_>>(), table.schema().read_sites().unwrap());
            assert!(outside.is_empty() || outside == read_sites, "{shard:?} has left its sites");
            let replicas: BTreeSet<_> = shard.replicas.iter().copied().collect();
            assert_eq!(replicas.len(), shard.replicas.len(), "a node holds {shard:?} twice");
            assert!(replicas.iter().all(|node| self.catalog.members.contains_key(node)));
            assert!(replicas.len() >= table.schema().replicas() || up.is_subset(&replicas), "{shard:?} is short");
            assert!(up.is_empty() || !up.is_disjoint(&replicas), "{shard:?} is on no node that is up");
            assert!(table.regions.iter().any(|region| region.start == shard.start));
        }
        for table in self.catalog.tables.values() {
            assert!(table.shards[0].start.is_empty());
            assert!(table.shards.is_sorted_by(|one, other| one.start < other.start));
            assert!(table.regions.is_sorted_by(|one, other| one.start < other.start));
        }
    }
}

#[test]
fn every_shard_stays_placed() {
    for seed in 0..40 {
        let (mut rng, mut history) = (fastrand::Rng::with_seed(seed), History::new());
        for _ in 0..150 {
            let (node, id) = (rng.u64(1..8), rng.u64(1..=history.last_id.max(1)));
            let action = match rng.u8(..10) {
                0 | 1 => {
                    history.join(node, rng.u32(1..7), rng.choice(["a", "b", "c"]).unwrap());
                    continue;
                }
                2 => {
                    let (sites, read_site) =
                        rng.choice([("", ""), ("a", ""), ("a", "b"), ("ab", ""), ("abc", "")]).unwrap();
                    history.create_in(sites, read_site, rng.u8(1..5), rng.usize(1..4));
                    continue;
                }
                3 => Action::MarkDown(history.about(node)),
                4 => Action::Remove(history.about(node)),
                5 => {
                    let zone = history
                        .catalog
                        .shards()
                        .find(|(_, shard)| shard.id == id)
                        .and_then(|(_, shard)| shard.zone.clone());
                    let children = [&b""[..], &[rng.u8(..100)]]
                        .map(|start| Shard { zone: zone.clone(), ..history.shard(start) })
                        .into();
                    Action::BeginSplit(Shard { id, children, ..Shard::default() })
                }
                6 => Action::FinishSplit(id),
                7 => Action::RetireParent(id),
                8 => Action::Move(Move { shard: id, node: node - 1 }),
                _ => Action::Balance(Signal::default()),
            };
            let before = history.catalog.clone();
            if history.apply(action).is_err() {
                assert_eq!(Catalog { clock: before.clock, ..history.catalog.clone() }, before, "seed {seed}");
            }
            history.check();
        }
    }
}

#[test]
fn nodes_that_join_get_their_share() {
    let mut history = History::new();
    history.join(1, 1, "");
    (0..30).for_each(|_| history.create(1, 2));
    for node in 2..=5 {
        history.join(node, node as u32, "");
        for (depth, most_apart) in [(2, 1), (1, 2)] {
            let counts = history.counts(depth);
            assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= most_apart, "{counts:?}");
        }
    }
}

#[test]
fn new_tables_are_spread_evenly() {
    let mut history = History::new();
    (1..=3).for_each(|node| history.join(node, node as u32, ""));
    (0..10).for_each(|_| history.create(3, 2));
    assert_eq!(history.counts(1), [10, 10, 10]);
    assert!(history.counts(2).iter().all(|count| (19..=21).contains(count)), "{:?}", history.counts(2));
}

#[test]
fn replicas_go_to_different_sites_as_soon_as_there_are_two() {
    let mut history = History::new();
    (1..=3).for_each(|node| history.join(node, node as u32, "a"));
    history.create(3, 2);
    history.join(4, 4, "b");
    history.create(4, 2);
    assert!(history.catalog.shards().all(|(_, shard)| shard.replicas.contains(&4)));
}

#[test]
fn a_stretched_shard_reaches_its_second_site_even_in_a_split_and_is_owned_where_it_is_led() {
    let mut history = History::new();
    (1..=2).for_each(|node| history.join(node, node as u32, "a"));
    history.create_in("ab", "", 1, 2);
    history.apply(Action::SwitchBalancer(false)).unwrap();
    let parent = history.catalog.shards().next().unwrap().1.clone();
    let child =
        |history: &mut History, start| Shard { partition: 9, zone: parent.zone.clone(), ..history.shard(start) };
    let children = vec![child(&mut history, b""), child(&mut history, b"m")];
    history.apply(Action::BeginSplit(Shard { id: parent.id, children, ..Shard::default() })).unwrap();
    history.apply(Action::FinishSplit(parent.id)).unwrap();
    history.join(3, 3, "b");
    for (site, is_owned_in_b) in [("b", true), ("a", false)] {
        history.apply(Action::Lead(Leaders { sites: [(9, site.to_owned())].into() })).unwrap();
        for (_, shard) in history.catalog.shards() {
            assert_eq!(shard.replicas.iter().position(|&node| node == 3), Some(usize::from(!is_owned_in_b)));
        }
    }
}

#[test]
fn a_stretched_log_is_trimmed_only_behind_two_sites_unless_it_is_degraded() {
    let mut history = History::new();
    [(1, "a"), (2, "a"), (3, "b")].into_iter().for_each(|(node, site)| history.join(node, node as u32, site));
    let zone = Zone { sites: vec!["a".to_owned(), "b".to_owned()], is_automatic: false };
    let limit = |history: &History, flushed: &[u128]| {
        let holder = |(node, &at): (u64, &u128)| Holder {
            node,
            report: Some(Report { durable: Some(at.into()), ..Report::default() }),
            ..Holder::default()
        };
        Holders((1..).zip(flushed).map(holder).collect()).flushed_by(|nodes| history.catalog.is_safe_on(&zone, nodes))
    };
    assert_eq!([&[9, 8, 5][..], &[4, 8, 9], &[9, 8]].map(|flushed| limit(&history, flushed)), [Some(5), Some(8), None]);
    let outage = Outage { site: "b".to_owned(), is_for_all: true, is_ending: false };
    history.apply(Action::SetOutage(outage.clone())).unwrap();
    assert_eq!(limit(&history, &[9, 8]), Some(9));
    history.apply(Action::SetOutage(Outage { site: "a".to_owned(), ..outage.clone() })).unwrap_err();
    history.apply(Action::SetOutage(Outage { is_ending: true, ..outage })).unwrap();
    assert_eq!(limit(&history, &[9, 8]), None);
}

#[test]
fn a_node_with_a_new_disk_takes_its_old_place() {
    let mut history = History::new();
    (1..=3).for_each(|node| history.join(node, node as u32, ""));
    history.create(3, 2);
    let placed =
        |history: &History| history.catalog.shards().map(|(_, shard)| shard.replicas.clone()).collect::<Vec<_>>();
    let mut expected: Vec<Vec<u64>> = placed(&history);
    expected.iter_mut().flatten().filter(|node| **node == 2).for_each(|node| *node = 9);
    history.join(9, 2, "");
    assert_eq!(placed(&history), expected);
}

#[test]
fn a_node_that_has_joined_again_is_not_removed() {
    let mut history = History::new();
    history.join(1, 1, "");
    history.apply(Action::MarkDown(history.about(1))).unwrap();
    let missed = history.about(1);
    history.join(1, 1, "");
    history.apply(Action::Remove(missed)).unwrap_err();
    assert_eq!(history.catalog.up_members().count(), 1);
}
