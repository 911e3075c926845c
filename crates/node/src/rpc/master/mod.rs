//! MasterService. There is no master: any node answers from the catalog, and changes it through the control partition.

mod changes;
mod listings;
mod regions;
mod snapshots;

use seiwal_cluster::catalog;
use seiwal_model::change::Action;
use seiwal_model::shard_call::Order;
use seiwal_model::{Nonce, Signal, TableName};
use seiwal_wire::frame::Payload;
use seiwal_wire::procedure::{FINISHED, UNKNOWN};
use seiwal_wire::{Class, Exception, pb};

use super::{Call, Reply, loads};
use crate::fault::refused;

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let catalog = call.node.routes.load().catalog.clone();
    if let Some((nonce, action)) = changes::parse(&call.method, &call.payload)? {
        return change(call, nonce, action).await.map(scalar);
    }
    Ok(match &call.method[..] {
        b"IsMasterRunning" | b"IsProcedureDone" => scalar(1),
        // A change is finished before its call returns, and its id is the catalog version that it brought about.
        b"getProcedureResult" => {
            let id = call.payload.decode::<pb::Scalar>()?.value;
            Payload::of(&pb::State { value: if id <= catalog.version { FINISHED } else { UNKNOWN } })
        }
        b"FlushTable" => {
            flush(call, &changes::subject(&call.payload)?).await?;
            scalar(catalog.version)
        }
        b"ExecProcedure" => {
            let procedure = call.payload.decode::<pb::ProcedureCall>()?.procedure;
            if procedure.kind != "flush-table-proc" {
                return Err(Exception::unsupported(format_args!("the procedure {}", procedure.kind)));
            }
            flush(call, &TableName::parse(procedure.table())).await?;
            // How long the client should be prepared to poll.
            scalar(60_000)
        }
        b"Snapshot" | b"IsSnapshotDone" | b"RestoreSnapshot" | b"DeleteSnapshot" => {
            snapshots::answer(call, &catalog).await?
        }
        b"GetCompletedSnapshots" => snapshots::list(call, &catalog),
        b"GetClusterStatus" => loads::cluster_status(call).await?,
        b"SplitRegion" => scalar(regions::split(call).await?),
        b"MergeTableRegions" => scalar(regions::merge(call).await?),
        b"IsSplitOrMergeEnabled" => scalar(regions::is_on(&catalog, call.payload.decode::<pb::Scalar>()?.value as i32)),
        b"SetSplitOrMergeEnabled" => Payload::of(&regions::switch(call, &catalog).await?),
        b"IsNormalizerEnabled" | b"IsMasterInMaintenanceMode" => scalar(0),
        // Simple authentication, and nothing else.
        b"getSecurityCapabilities" => Payload::of(&pb::Scalars { values: vec![0] }),
        b"MoveRegion" => regions::move_to(call).await.map(|()| Payload::of(&pb::Empty {}))?,
        b"Balance" => {
            change(call, None, Action::Balance(Signal::default())).await?;
            scalar((!catalog.is_balancer_off).into())
        }
        b"SetBalancerRunning" => {
            change(call, None, Action::SwitchBalancer(call.payload.decode::<pb::Scalar>()?.value != 0)).await?;
            scalar((!catalog.is_balancer_off).into())
        }
        b"IsBalancerEnabled" => scalar((!catalog.is_balancer_off).into()),
        _ => return listings::answer(call, &catalog),
    })
}

async fn change(call: &Call<'_>, nonce: Option<Nonce>, action: Action) -> Result<u64, Exception> {
    let version =
        call.node.change(nonce, action).await.map_err(|fault| hold_if_busy(fault.into()))?.map_err(refused)?;
    call.node.await_stamped(version, call.deadline).await.map(|()| version).map_err(hold_if_busy)
}

/// A client of the master retries only one kind of error.
fn hold_if_busy(exception: Exception) -> Exception {
    if exception.class.is_retried() { Class::PleaseHold.because(exception.text) } else { exception }
}

fn scalar(value: u64) -> Payload {
    Payload::of(&pb::Scalar { value })
}

async fn flush(call: &Call<'_>, name: &TableName) -> Result<(), Exception> {
    let routes = call.node.routes.load_full();
    let table = catalog::table(&routes.catalog, name).map_err(refused)?;
    if table.disabled {
        return Err(Class::TableNotEnabled.because(name));
    }
    call.node.order_all(name, Order::Flush(Signal::default()), call.deadline).await.map(drop).map_err(hold_if_busy)
}
