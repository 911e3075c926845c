//! Which nodes belong to the cluster.

use seiwal_model::refusal::Kind;
use seiwal_model::{Catalog, Member, NodeChange, Refusal};

use crate::placement;

pub(crate) fn join(catalog: &mut Catalog, change: &NodeChange, version: u64) -> Result<(), Refusal> {
    let member = Member { joined: version, is_down: false, ..change.member.clone().unwrap_or_default() };
    let others = || catalog.members.iter().filter(|&(&id, _)| id != change.node);
    let is_at_address = |other: &Member| other.address() == member.address();
    let has_other_store = |other: &&Member| {
        !(other.is_down || is_at_address(other) || other.checkpoints.is_empty() || member.checkpoints.is_empty())
            && other.checkpoints != member.checkpoints
    };
    if let Some(other) = others().map(|(_, other)| other).find(has_other_store) {
        let (address, theirs, ours) = (other.address(), &other.checkpoints, &member.checkpoints);
        return Err(Kind::Constraint.because(format!("the node {address} keeps checkpoints in {theirs}, not {ours}")));
    }
    // A node that comes back with an empty disk has a new id, and takes the place that it had.
    if let Some(old) = others().find(|(_, other)| is_at_address(other)).map(|(&id, _)| id) {
        catalog.members.remove(&old);
        let shards = catalog.tables.values_mut().flat_map(|table| &mut table.shards);
        for shard in shards.filter(|shard| !shard.replicas.contains(&change.node)) {
            shard.replicas.iter_mut().filter(|node| **node == old).for_each(|node| *node = change.node);
        }
    }
    catalog.members.insert(change.node, member);
    placement::balance(catalog);
    Ok(())
}

pub(crate) fn mark_down(catalog: &mut Catalog, change: &NodeChange) -> Result<(), Refusal> {
    unchanged(catalog, change)?.is_down = true;
    Ok(())
}

pub(crate) fn remove(catalog: &mut Catalog, change: &NodeChange) -> Result<(), Refusal> {
    unchanged(catalog, change)?;
    catalog.members.remove(&change.node);
    placement::balance(catalog);
    Ok(())
}

fn unchanged<'c>(catalog: &'c mut Catalog, change: &NodeChange) -> Result<&'c mut Member, Refusal> {
    let member = catalog.members.get_mut(&change.node).filter(|member| Some(&**member) == change.member.as_ref());
    member.ok_or_else(|| Kind::Constraint.because(format!("the node {:016x} has changed meanwhile", change.node)))
}
