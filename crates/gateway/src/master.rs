//! MasterService. A change goes to every cluster, and a question to the first that answers.

use seiwal_door::{LISTINGS, Reply, Request};
use seiwal_model::printable;
use seiwal_wire::frame::Payload;
use seiwal_wire::procedure::FINISHED;
use seiwal_wire::{Class, Exception, pb};

use crate::{Gateway, exception};

const CHANGES: [&str; 13] = [
    "CreateTable",
    "ModifyTable",
    "AddColumn",
    "ModifyColumn",
    "DeleteColumn",
    "DisableTable",
    "EnableTable",
    "DeleteTable",
    "truncateTable",
    "CreateNamespace",
    "ModifyNamespace",
    "DeleteNamespace",
    "FlushTable",
];

/// Calls about regions and servers make sense only to the cluster that has them.
pub(crate) fn not_here(request: &Request) -> Exception {
    if request.method.starts_with(b"Exec") && request.method.ends_with(b"Service") {
        return request.unknown();
    }
    Exception::invalid(format!(
        "{} is not supported by Seiwal's gateway; ask the cluster itself",
        printable(&request.method)
    ))
}

impl Gateway {
    pub(crate) async fn call_master(&self, request: &Request) -> Reply {
        let (admin, call) = (self.client_for(request).admin(), request.payload.clone());
        let among =
            |methods: &[&'static str]| methods.iter().copied().find(|method| method.as_bytes() == request.method);
        let answer = match (&request.method[..], among(&CHANGES), among(&LISTINGS).or(among(&["GetClusterStatus"]))) {
            (b"IsMasterRunning", ..) => Ok(Payload::of(&pb::Scalar { value: 1 })),
            // A change has been made when its call returns.
            (b"getProcedureResult", ..) => Ok(Payload::of(&pb::State { value: FINISHED })),
            (_, Some(method), _) => {
                admin.raw_change(method, call).await.map(|()| Payload::of(&pb::Scalar { value: 1 }))
            }
            (_, _, Some(method)) => admin.raw_ask(method, call).await,
            _ => return Err(not_here(request)),
        };
        answer.map_err(|error| match exception(error, true) {
            // A client of the master retries only this kind of error.
            busy if busy.class.is_retried() => Class::PleaseHold.because(busy.text),
            other => other,
        })
    }
}
