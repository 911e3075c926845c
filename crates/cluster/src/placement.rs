//! Which nodes should hold each shard. It is part of the state machine, so every node comes to the same answer.
//!
//! A shard's replicas stay in its zone, apart from one in each of its read sites. Then, in order of importance: they are
//! in different sites, the owner is beside the partition's leader, each table is spread evenly over the nodes, and
//! so are all tables together. A node keeps a replica that it has lost here until the new ones are ready.

use std::collections::BTreeMap;

use seiwal_model::{Catalog, Member, Shard, Table};

type Members = BTreeMap<u64, Member>;

/// A number for each node.
#[derive(Default)]
struct Tally(BTreeMap<u64, isize>);

impl Tally {
    /// Counts the first `depth` replicas of each shard: one for owners, all for replicas.
    fn of<'s>(shards: impl IntoIterator<Item = &'s Shard>, depth: usize) -> Self {
        let mut tally = Self::default();
        shards.into_iter().flat_map(|shard| shard.replicas.iter().take(depth)).for_each(|&node| tally.add(node, 1));
        tally
    }

    fn add(&mut self, node: u64, count: isize) {
        *self.0.entry(node).or_default() += count;
    }

    fn get(&self, node: u64) -> isize {
        self.0.get(&node).copied().unwrap_or(0)
    }
}

/// How much each node has of one table, and of all.
struct Load<'t> {
    table: Tally,
    all: &'t mut Tally,
}

impl Load<'_> {
    fn add(&mut self, node: u64, count: isize) {
        self.table.add(node, count);
        self.all.add(node, count);
    }

    fn get(&self, node: u64) -> (isize, isize) {
        (self.table.get(node), self.all.get(node))
    }

    /// Whether `to`, given one more, would still have less than `from` has now.
    fn evens_out(&self, from: u64, to: u64) -> bool {
        let (table, all) = self.get(to);
        (table + 1, all + 1) < self.get(from)
    }
}

fn is_up(members: &Members, node: u64) -> bool {
    members.get(&node).is_some_and(|member| !member.is_down)
}

/// Whether the node is outside the site where a partition is known to be led.
fn is_far(members: &Members, leader_site: &str, node: u64) -> bool {
    !leader_site.is_empty() && members.get(&node).is_none_or(|member| member.site != leader_site)
}

/// How many of `replicas`, other than `except`, are in the site of `node`.
fn neighbours(members: &Members, replicas: &[u64], except: u64, node: u64) -> usize {
    let site = |node: u64| members.get(&node).map(|member| &member.site);
    replicas.iter().filter(|&&other| other != except && site(other) == site(node)).count()
}

fn tally(catalog: &Catalog, depth: usize) -> Tally {
    Tally::of(catalog.shards().map(|(_, shard)| shard), depth)
}

/// The members that may own a table's shards.
fn members_of(catalog_members: &Members, table: &Table) -> Members {
    let admitted = catalog_members.iter().filter(|(_, member)| table.zone().admits(&member.site));
    admitted.map(|(&node, member)| (node, member.clone())).collect()
}

/// Gives each shard the number of replicas that its table asks for. Replicas that are down count, unless all are.
pub(crate) fn repair(catalog: &mut Catalog) {
    let (mut all_owners, mut all_replicas) = (tally(catalog, 1), tally(catalog, usize::MAX));
    for table in catalog.tables.values_mut() {
        let (members, read_sites) =
            (&members_of(&catalog.members, table), table.schema().read_sites().unwrap_or_default());
        let wanted = table.schema().replicas().max(table.zone().sites.len());
        let mut owners = Load { table: Tally::of(&table.shards, 1), all: &mut all_owners };
        let mut load = Load { table: Tally::of(&table.shards, usize::MAX), all: &mut all_replicas };
        for Shard { replicas, leader_site, .. } in &mut table.shards {
            let outsiders: Vec<_> = replicas.extract_if(.., |node| !members.contains_key(node)).collect();
            let first_up = replicas.iter().position(|&node| is_up(members, node));
            replicas.truncate(first_up.map_or(usize::MAX, |first| wanted.max(first + 1)));
            while replicas.len() < wanted || !replicas.iter().any(|&node| is_up(members, node)) {
                let is_owner = replicas.is_empty();
                let free = members.keys().copied().filter(|&node| is_up(members, node) && !replicas.contains(&node));
                let cost = |&node: &u64| {
                    let as_owner = is_owner.then(|| (is_far(members, leader_site, node), owners.get(node)));
                    (neighbours(members, replicas, node, node), as_owner, load.get(node))
                };
                let Some(node) = free.min_by_key(cost) else { break };
                replicas.push(node);
                load.add(node, 1);
                owners.add(node, is_owner.into());
            }
            for site in &read_sites {
                let there = catalog
                    .members
                    .iter()
                    .filter(|(node, member)| member.site == *site && (!member.is_down || outsiders.contains(node)));
                if let Some(node) =
                    there.map(|(&node, _)| node).min_by_key(|&node| (!outsiders.contains(&node), load.get(node)))
                {
                    replicas.push(node);
                    load.add(node, (!outsiders.contains(&node)).into());
                }
            }
        }
        // A child that has no checkpoint yet is rebuilt from its parent, on the same node.
        for parent in table.parents.iter_mut().filter(|parent| !parent.replicas.is_empty()) {
            let children = table.shards.iter().filter(|shard| shard.parent == parent.id);
            let holders: Vec<_> = Tally::of(children, usize::MAX).0.into_keys().collect();
            if !holders.is_empty() {
                parent.replicas = holders;
            }
        }
    }
}

/// Moves replicas and then ownership for as long as that evens things out. With the balancer off it still keeps placed
/// tables spread over their sites.
pub(crate) fn balance(catalog: &mut Catalog) {
    repair(catalog);
    while improve(catalog, usize::MAX, move_replica) {}
    while improve(catalog, 1, move_owner) {}
}

/// Changes a shard's replicas, and returns the nodes from and to which load went.
type Step = fn(&Members, &mut Shard, &Load<'_>) -> Option<(u64, u64)>;

/// Tries `step` on every shard that may move, and says whether any did.
fn improve(catalog: &mut Catalog, depth: usize, step: Step) -> bool {
    let (mut all, mut has_moved, is_frozen) = (tally(catalog, depth), false, catalog.is_balancer_off);
    for table in catalog.tables.values_mut().filter(|table| !is_frozen || table.zone().is_sync()) {
        let members = members_of(&catalog.members, table);
        // Where all loads are alike, no move evens them out.
        let (mut load, mut flat) = (Load { table: Tally::of(&table.shards, depth), all: &mut all }, Tally::default());
        let flat = Load { table: Tally::default(), all: &mut flat };
        for at in 0..table.shards.len() {
            // A stretched shard's parent stays until the shard is in two sites, so that move cannot wait for it.
            let (shard, is_splitting) = (&table.shards[at], table.is_splitting(&table.shards[at]));
            if (!is_splitting || (shard.zone().is_sync() && shard.children.is_empty()))
                && let Some((from, to)) =
                    step(&members, &mut table.shards[at], if is_frozen || is_splitting { &flat } else { &load })
            {
                load.add(from, -1);
                load.add(to, 1);
                has_moved = true;
            }
        }
    }
    has_moved
}

fn move_replica(members: &Members, Shard { replicas, .. }: &mut Shard, load: &Load<'_>) -> Option<(u64, u64)> {
    let (at, to) = (0..replicas.len()).rev().filter(|&at| is_up(members, replicas[at])).find_map(|at| {
        let from = replicas[at];
        let crowd = |node| neighbours(members, replicas, from, node);
        let free = members.keys().copied().filter(|&node| is_up(members, node) && !replicas.contains(&node));
        let to = free.min_by_key(|&node| (crowd(node), load.get(node)))?;
        (crowd(to) < crowd(from) || (crowd(to) == crowd(from) && load.evens_out(from, to))).then_some((at, to))
    })?;
    Some((std::mem::replace(&mut replicas[at], to), to))
}

fn move_owner(
    members: &Members,
    Shard { replicas, leader_site, .. }: &mut Shard,
    load: &Load<'_>,
) -> Option<(u64, u64)> {
    let from = replicas.first().copied().filter(|&node| is_up(members, node))?;
    let far = |node| is_far(members, leader_site, node);
    let others = (1..replicas.len()).filter(|&at| is_up(members, replicas[at]));
    let at = others.min_by_key(|&at| (far(replicas[at]), load.get(replicas[at])))?;
    let to =
        Some(replicas[at]).filter(|&to| if far(to) == far(from) { load.evens_out(from, to) } else { far(from) })?;
    replicas.swap(0, at);
    Some((from, to))
}
