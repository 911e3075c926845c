//! HBase's two Thrift services, as a client of the cluster.
//!
//! `wire` knows Thrift and nothing of HBase. `first` and `second` each declare one service's structs and methods, and
//! put them in terms of `reads`, `writes`, `scanners` and `catalog`, which know nothing of either.

mod catalog;
mod connection;
mod fault;
mod first;
mod operations;
mod reads;
mod scanners;
mod second;
mod wire;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use seiwal_access::Entrance;
use seiwal_bridge::{Clients, Cursors, Desks};
use seiwal_client::{Client, Table, WriteLevel};

use crate::fault::Result;
use crate::scanners::Scanner;
use crate::wire::Call;

/// Numbered as `getThriftServerType` reports them.
#[derive(Clone, Copy)]
enum Service {
    First = 1,
    Second = 2,
}

/// One service's port, as one user has it.
struct Door {
    service: Service,
    client: Client,
    scanners: Cursors<Scanner>,
}

/// Serves Thrift 1 and Thrift 2 until the future is dropped. As in HBase, an unused scanner is kept for `lease` by
/// Thrift 2 and for twice that by Thrift 1.
pub async fn serve(clients: Clients, first: Entrance, second: Entrance, lease: Duration) {
    let serve = |entrance: Entrance, service, lease| {
        let furnish = move |client| Door { service, client, scanners: Cursors::new(lease) };
        let doors = Arc::new(Desks::new(clients.clone(), furnish));
        entrance.serve(move |stream, origin| connection::serve(doors.clone(), stream, origin))
    };
    tokio::join!(serve(first, Service::First, lease.saturating_mul(2)), serve(second, Service::Second, lease));
}

impl Door {
    async fn answer(&self, call: &mut Call<'_>) {
        let (result, with_illegal) = match self.service {
            Service::First => (first::answer(self, call).await, first::WITH_ILLEGAL_ARGUMENT),
            Service::Second => (second::answer(self, call).await, second::WITH_ILLEGAL_ARGUMENT),
        };
        if let Err(fault) = result {
            fault.report(with_illegal.contains(&call.method()), call);
        }
    }

    fn table(&self, name: &[u8]) -> Result<Table> {
        // An HBase application counts on every reader seeing a write that has been acknowledged.
        Ok(self.client.table(catalog::checked_name(name)?).with_write_level(WriteLevel::Visible))
    }
}
