//! The grant that each call needs. Every door's calls come through here, and one that is not listed needs `admin` for
//! the whole cluster, which nodes have.

use bytes::Bytes;
use prost::Message;
use seiwal_access::Right::{self, Admin, Monitor, Read, Write};
use seiwal_access::{Scope, User};
use seiwal_model::steer_feed_call::Verb;
use seiwal_model::{ChangesCall, Schema, SteerFeedCall, TableName};
use seiwal_wire::region::meta_order;
use seiwal_wire::{Class, Exception, pb};

use crate::{LISTINGS, Request, Service};

type Need = (Right, Scope);

pub(crate) fn check(user: &User, request: &Request) -> Result<(), Exception> {
    if user.may(Admin, &Scope::Cluster) {
        return Ok(());
    }
    let denied = |text| Class::AccessDenied.because(text);
    needs(request)?.iter().try_for_each(|(right, scope)| user.check(*right, scope).map_err(denied))
}

pub(crate) fn needs(request: &Request) -> Result<Vec<Need>, Exception> {
    let payload = &request.payload;
    let on = |right, table: TableName| vec![(right, Scope::Table(table))];
    Ok(match (request.caller.service, &request.method[..]) {
        (Service::Registry, _) => Vec::new(),
        (Service::Client, b"Get") => on_region(&payload.decode::<pb::GetCall>()?.region, [Read]),
        (Service::Client, b"Scan") => match payload.decode()? {
            // A scanner answers only the user who opened it.
            pb::ScanCall { scanner: None, region: Some(region), .. } => on_region(&region, [Read]),
            _ => Vec::new(),
        },
        (Service::Client, b"Mutate") => {
            let pb::MutateCall { region, mutation, condition, .. } = payload.decode()?;
            on_region(&region, for_write(&mutation).chain(condition.map(|_| Read)))
        }
        (Service::Client, b"Multi") => {
            let call: pb::MultiCall = payload.decode()?;
            let of_group = |group: &pb::multi_call::Group| {
                let writes = group.actions.iter().flat_map(|action| &action.mutation).flat_map(for_write);
                let gets = group.actions.iter().any(|action| action.get.is_some());
                let reads = gets || group.condition.is_some() || call.condition.is_some();
                on_region(&group.region, writes.chain(reads.then_some(Read)))
            };
            call.groups.iter().flat_map(of_group).collect()
        }
        (Service::Client, _) => return Err(request.unknown()),

        (Service::Master, method) if LISTINGS.iter().chain(&HARMLESS).any(|one| one.as_bytes() == method) => Vec::new(),
        (Service::Master, b"CreateTable") => {
            let schema = Schema::from(pb::TableSchema::decode(payload.decode::<pb::BinaryChange>()?.subject)?);
            // With the node's credentials it could read any topic, other tables' logs too.
            if schema.mapping().is_some() { vec![(Admin, Scope::Cluster)] } else { on(Admin, schema.table_name()) }
        }
        (Service::Master, b"ModifyTable" | b"AddColumn" | b"ModifyColumn" | b"DeleteColumn" | b"FlushTable")
        | (Service::Master, b"DisableTable" | b"EnableTable" | b"DeleteTable") => {
            let mut first = payload.decode::<pb::filters::Wrapper>()?.parts;
            on(Admin, pb::TableName::decode(first.pop().unwrap_or_default())?.into())
        }
        (Service::Master, b"truncateTable") => on(Admin, payload.decode::<pb::TruncateCall>()?.table.into()),
        (Service::Master, b"ExecProcedure") => {
            on(Admin, TableName::parse(payload.decode::<pb::ProcedureCall>()?.procedure.table()))
        }
        (Service::Master, b"Snapshot") => {
            on(Admin, TableName::parse(payload.decode::<pb::SnapshotCall>()?.snapshot.table()))
        }
        (Service::Master, b"SplitRegion") => on(Admin, payload.decode::<pb::SplitCall>()?.region.table.into()),
        (Service::Master, b"ModifyNamespace") => {
            let subject: Bytes = payload.decode::<pb::UnaryChange>()?.subject;
            vec![(Admin, Scope::Namespace(pb::Namespace::decode(subject)?.name))]
        }

        (Service::Admin, b"FlushRegion" | b"CompactRegion" | b"GetRegionInfo") => {
            on_region(&payload.decode::<pb::RegionCall>()?.region, [Admin])
        }
        (Service::Admin, b"ReplicateWALEntry") => {
            let entries = payload.decode::<pb::ReplicateCall>()?.entries;
            entries.iter().flat_map(|entry| on(Write, TableName::parse(&entry.key.table))).collect()
        }

        // MapReduce asks for this in order to divide its input.
        (Service::Admin, b"GetRegionLoad") if let Some(table) = payload.decode::<pb::TableNames>()?.names.pop() => {
            on(Read, table.into())
        }
        (Service::Master, b"GetClusterStatus") if !payload.decode::<pb::Scalars>()?.asks_for_loads() => Vec::new(),
        (Service::Master, b"GetClusterStatus")
        | (Service::Admin, b"GetOnlineRegion" | b"GetRegionLoad" | b"GetServerInfo")
        | (Service::Peer, b"Status" | b"Links" | b"Feeds" | b"Doctor" | b"Vitals" | b"AllVitals") => {
            vec![(Monitor, Scope::Cluster)]
        }
        (Service::Peer, b"LogMap") => on(Write, payload.decode()?),
        (Service::Peer, b"Rejects") => on(Read, payload.decode()?),
        (Service::Peer, b"Changes") => on(Read, payload.decode::<ChangesCall>()?.table.unwrap_or_default()),
        (Service::Peer, b"SteerFeed") if payload.decode::<SteerFeedCall>()?.verb() == Verb::Wait => Vec::new(),
        _ => vec![(Admin, Scope::Cluster)],
    })
}

/// What else any user may ask the master.
const HARMLESS: [&str; 8] = [
    "IsMasterRunning",
    "IsProcedureDone",
    "getProcedureResult",
    "getSecurityCapabilities",
    "IsBalancerEnabled",
    "IsSplitOrMergeEnabled",
    "IsMasterInMaintenanceMode",
    "IsSnapshotDone",
];

/// Increments and appends show what the row held.
fn for_write(mutation: &pb::Mutation) -> impl Iterator<Item = Right> + use<> {
    mutation.accumulates().then_some(Read).into_iter().chain([Write])
}

/// A region's full name starts with its table's. Its encoded name could be of any table.
fn on_region(region: &pb::RegionRef, rights: impl IntoIterator<Item = Right>) -> Vec<Need> {
    let scope = match meta_order(&region.name) {
        _ if region.is_meta() => return Vec::new(),
        (table, Some(_), _) => Scope::Table(TableName::parse(&String::from_utf8_lossy(table))),
        _ => Scope::Cluster,
    };
    let mut needs = Vec::<Need>::new();
    for right in rights {
        if needs.iter().all(|(known, _)| *known != right) {
            needs.push((right, scope.clone()));
        }
    }
    needs
}
