//! Random histories of a catalog keep every shard placed, and every row in exactly one shard.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use seiwal_cluster::catalog;
use seiwal_model::change::Action;
use seiwal_model::{
    Catalog, Change, CreateTable, Family, Member, Move, NodeChange, Refusal, Schema, Setting, Settings, Shard, Signal,
    TableName,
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
        let attributes = vec![Setting { key: "REPLICAS".into(), value: replicas.to_string().into() }];
        let schema = Schema {
            name: Some(TableName::parse(&format!("t{}", self.last_id))),
            families: vec![Family { name: "f".into(), ..Family::default() }],
            settings: Some(Settings { attributes, ..Settings::default() }),
            ..Schema::default()
        };
        let splits = (1..shards).map(|index| vec![index * 20].into()).collect();
        let shards = (0..shards).map(|_| self.shard(b"")).collect();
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
        let up: BTreeSet<_> = self.catalog.up_members().collect();
        for (table, shard) in self.catalog.shards() {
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
                    history.create(rng.u8(1..5), rng.usize(1..4));
                    continue;
                }
                3 => Action::MarkDown(history.about(node)),
                4 => Action::Remove(history.about(node)),
                5 => {
                    let children = vec![history.shard(b""), history.shard(&[rng.u8(..100)])];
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
