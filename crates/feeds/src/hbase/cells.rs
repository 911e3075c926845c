//! The puts and markers that make a row in HBase what it is here. HBase goes by timestamps alone, where Seiwal also
//! knows the order of writes, and HBase brings a surplus version back when a newer one is deleted.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use seiwal_model::FedCell;
use seiwal_model::edit::Kind;
use seiwal_wire::mutation::SCOPES;
use seiwal_wire::pb;
use seiwal_wire::pb::mutation::Value;

/// A family or one of its columns, at a timestamp.
type Place = (Bytes, Option<Bytes>, i64);

fn column(cell: &FedCell) -> Place {
    (cell.family.clone(), Some(cell.qualifier.clone()), cell.timestamp)
}

fn family(cell: &FedCell) -> Place {
    (cell.family.clone(), None, cell.timestamp)
}

/// `changed` are a row's changes in order, and hold all of each millisecond. `live` has the live versions, newest first,
/// of each column that has been incremented, appended to, or has lost one version.
pub(super) fn settle(changed: Vec<FedCell>, live: &[FedCell]) -> Vec<FedCell> {
    let mut versions = HashMap::new();
    for version in live {
        let (newest, oldest) = versions.entry((&version.family, &version.qualifier)).or_insert((version, i64::MAX));
        *newest = if version.timestamp >= newest.timestamp { version } else { newest };
        *oldest = version.timestamp.min(*oldest);
    }
    let mut resolved = Vec::with_capacity(changed.len());
    for cell in changed {
        let live = versions.get(&(&cell.family, &cell.qualifier)).map(|&(newest, oldest)| (newest.clone(), oldest));
        match cell.kind() {
            Kind::Increment | Kind::Append => resolved.extend(live.map(|(newest, _)| newest)),
            Kind::DeleteVersion if cell.is_server_time => {
                let timestamp = live.map_or(cell.timestamp, |(_, oldest)| cell.timestamp.min(oldest - 1));
                let surplus =
                    FedCell { kind: Kind::DeleteColumn.into(), timestamp, is_server_time: false, ..cell.clone() };
                resolved.extend([cell].into_iter().chain((timestamp >= 0).then_some(surplus)));
            }
            _ => resolved.push(cell),
        }
    }
    if resolved.iter().all(|cell| cell.kind() == Kind::Put)
        && resolved.is_sorted_by(|one, next| column(one) < column(next))
    {
        return resolved;
    }
    untie(resolved)
}

/// Leaves one put for each column and timestamp. A marker that a put follows in its own millisecond stops short of that
/// millisecond, and the puts that it would have hidden there are left out.
fn untie(cells: Vec<FedCell>) -> Vec<FedCell> {
    let (mut replaced, mut outliving, mut kept) = (HashSet::new(), HashSet::new(), Vec::with_capacity(cells.len()));
    for mut cell in cells.into_iter().rev() {
        if cell.kind() == Kind::Put {
            if !replaced.contains(&family(&cell)) && replaced.insert(column(&cell)) {
                outliving.extend([family(&cell), column(&cell)].into_iter().filter(|_| cell.is_server_time));
                kept.push(cell);
            }
            continue;
        }
        let is_wide = matches!(cell.kind(), Kind::DeleteFamily | Kind::DeleteFamilyVersion);
        let scope = if is_wide { family(&cell) } else { column(&cell) };
        if cell.is_server_time && outliving.contains(&scope) {
            replaced.insert(scope);
            if matches!(cell.kind(), Kind::DeleteVersion | Kind::DeleteFamilyVersion) {
                continue;
            }
            cell.timestamp -= 1;
        }
        kept.push(cell);
    }
    kept.reverse();
    kept
}

/// One for each run of markers, and of puts with the same TTL.
pub(super) fn mutations(template: &pb::Mutation, cells: Vec<FedCell>) -> Vec<pb::Mutation> {
    let sort = |cell: &FedCell| (cell.kind() == Kind::Put, cell.ttl_ms);
    let mutation = |run: &[FedCell]| {
        let (mut mutation, (is_put, ttl_ms)) = (template.clone(), sort(&run[0]));
        mutation.set_kind(if is_put { pb::mutation::Kind::Put } else { pb::mutation::Kind::Delete });
        mutation.attributes.extend(ttl_ms.map(|ttl| pb::Named::new("_ttl", ttl.to_be_bytes().to_vec())));
        for cell in run {
            let value = Value {
                qualifier: Some(cell.qualifier.clone()),
                value: is_put.then(|| cell.value.clone()),
                timestamp: Some(cell.timestamp as u64),
                delete_scope: SCOPES.iter().position(|&scope| scope == cell.kind()).map(|scope| scope as i32),
            };
            mutation.add(&cell.family, value);
        }
        mutation
    };
    cells.chunk_by(|one, other| sort(one) == sort(other)).map(mutation).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cell(kind: Kind, qualifier: &'static str, timestamp: i64) -> FedCell {
        FedCell {
            kind: kind.into(),
            qualifier: qualifier.into(),
            timestamp,
            is_server_time: true,
            ..FedCell::default()
        }
    }

    fn settled(changed: &[FedCell], live: &[FedCell]) -> Vec<String> {
        let show = |cell: FedCell| format!("{:?} {}@{}", cell.kind(), cell.qualifier.escape_ascii(), cell.timestamp);
        settle(changed.to_vec(), live).into_iter().map(show).collect()
    }

    #[test]
    fn a_put_outlives_a_delete_of_its_own_millisecond() {
        let changed = [cell(Kind::Put, "a", 5), cell(Kind::DeleteFamily, "", 5), cell(Kind::Put, "b", 5)];
        assert_eq!(settled(&changed, &[]), ["DeleteFamily @4", "Put b@5"]);
        assert_eq!(settled(&changed[..2], &[]), ["Put a@5", "DeleteFamily @5"]);
    }

    #[test]
    fn deleting_the_newest_version_buries_the_surplus_ones() {
        let live = [cell(Kind::Put, "a", 7), cell(Kind::Put, "a", 4)];
        assert_eq!(settled(&[cell(Kind::DeleteVersion, "a", 9)], &live), ["DeleteVersion a@9", "DeleteColumn a@3"]);
        assert_eq!(settled(&[cell(Kind::Increment, "a", 6), cell(Kind::Increment, "a", 7)], &live), ["Put a@7"]);
    }
}
