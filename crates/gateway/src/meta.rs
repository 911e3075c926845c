//! The gateway's `hbase:meta`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use seiwal_client::{Class, Error};
use seiwal_door::Request;
use seiwal_door::meta::{Listing, Location, Meta};
use seiwal_model::TableName;
use seiwal_model::schema::check_name;
use seiwal_wire::Exception;
use seiwal_wire::region::{Region, meta_order};

use crate::{Gateway, exception};

/// How long the clusters are given to say what has become of a table that is known.
const PATIENCE: Duration = Duration::from_millis(500);

/// Whether each table that has been asked for was disabled then. A logged write needs no more than that.
#[derive(Default)]
pub(crate) struct Tables(Mutex<BTreeMap<String, bool>>);

impl Gateway {
    /// Has the rows of the table that `start` and `stop` are both about, or else those of all tables.
    pub(crate) async fn meta(&self, request: &Request, start: &[u8], stop: &[u8]) -> Result<Arc<Meta>, Exception> {
        let table = String::from_utf8_lossy(meta_order(start).0).into_owned();
        // A client bounds a table's rows with its name and a space, or with the name before it.
        let is_one = !table.is_empty() && meta_order(stop).0.trim_ascii_end() == table.as_bytes();
        let names = match is_one {
            true => vec![table],
            false => {
                match self.client_for(request).with_timeout(self.patience(request, &table)).admin().tables(None).await {
                    Err(Error::Unavailable(_)) if self.tables.0.lock().contains_key(&table) => vec![table],
                    names => names.map_err(|error| exception(error, true))?,
                }
            }
        };
        let listings = try_join_all(names.into_iter().map(|name| self.listing(request, name))).await?;
        Ok(Arc::new(Meta::new(listings.into_iter().flatten())))
    }

    fn patience(&self, request: &Request, table: &str) -> Duration {
        let left = request.deadline.saturating_duration_since(tokio::time::Instant::now());
        if self.tables.0.lock().contains_key(table) { left.min(PATIENCE) } else { left }
    }

    async fn listing(&self, request: &Request, name: String) -> Result<Option<Listing>, Exception> {
        let table = TableName::parse(&name);
        if check_name(&table.namespace, &[]).and(check_name(&table.name, &['-', '.'])).is_err() {
            return Ok(None);
        }
        let state = self.client.with_timeout(self.patience(request, &name)).admin().is_enabled(&name).await;
        let mut known = self.tables.0.lock();
        let is_disabled = match state {
            Ok(is_enabled) => !is_enabled,
            Err(error) if error.class() == Some(Class::TableNotFound) => {
                known.remove(&name);
                return Ok(None);
            }
            Err(error) => *known.get(&name).ok_or_else(|| exception(error, true))?,
        };
        known.insert(name, is_disabled);
        let region = Region { table: table.clone(), id: 1, start: Bytes::new(), end: Bytes::new(), replica: 0 };
        let server = self.server.clone();
        let locate = move || Location { servers: vec![server.clone()], sequence: server.start_code(), replicas: None };
        Ok(Some(Listing { table, is_disabled, regions: vec![(region, Box::new(locate))] }))
    }
}
