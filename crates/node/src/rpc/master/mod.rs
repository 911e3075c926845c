//! MasterService. There is no master: any node answers from the catalog, and changes it through the control partition.

mod changes;
mod listings;

use seiwal_cluster::catalog::{self, Refusal};
use seiwal_model::TableName;
use seiwal_wire::frame::Payload;
use seiwal_wire::pb::cluster_status_reply::{Live, Status};
use seiwal_wire::{Class, Exception, HBASE_VERSION, pb};

use super::{Call, Reply};

// The states of a procedure.
const UNKNOWN: i32 = 0;
const FINISHED: i32 = 2;

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let catalog = call.node.routes.load().catalog.clone();
    if let Some((nonce, action)) = changes::parse(&call.method, &call.payload)? {
        let verdict = call.node.change(nonce, action).await.map_err(|fault| match Exception::from(fault) {
            busy if busy.class.is_retried() => Class::PleaseHold.because(busy.text),
            other => other,
        })?;
        return Ok(scalar(verdict.map_err(refused)?));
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
        b"GetClusterStatus" => {
            let server = &call.node.server;
            let status = Status {
                version: Some(pb::Text { value: HBASE_VERSION.to_owned() }),
                live: vec![Live { server: server.clone(), load: pb::Empty {} }],
                cluster_id: Some(pb::Text { value: catalog.cluster_id.clone() }),
                master: Some(server.clone()),
                servers: vec![server.clone()],
            };
            Payload::of(&pb::ClusterStatusReply { status })
        }
        _ => return listings::answer(call, &catalog),
    })
}

fn scalar(value: u64) -> Payload {
    Payload::of(&pb::Scalar { value })
}

async fn flush(call: &Call<'_>, name: &TableName) -> Result<(), Exception> {
    let routes = call.node.routes.load_full();
    let table = catalog::table(&routes.catalog, name).map_err(refused)?;
    match routes.shard_of(table).filter(|_| !table.disabled) {
        Some(shard) => Ok(shard.flush(call.deadline).await?),
        None => Err(refused(Refusal::TableNotEnabled(name.clone()))),
    }
}

fn refused(refusal: Refusal) -> Exception {
    let class = match refusal {
        Refusal::TableNotFound(_) => Class::TableNotFound,
        Refusal::TableExists(_) => Class::TableExists,
        Refusal::TableNotEnabled(_) => Class::TableNotEnabled,
        Refusal::TableNotDisabled(_) => Class::TableNotDisabled,
        Refusal::NamespaceNotFound(_) => Class::NamespaceNotFound,
        Refusal::NamespaceExists(_) => Class::NamespaceExists,
        Refusal::Family(_) => Class::InvalidFamilyOperation,
        Refusal::Constraint(_) => Class::Constraint,
        Refusal::Invalid(_) => Class::DoNotRetry,
    };
    class.because(refusal)
}
