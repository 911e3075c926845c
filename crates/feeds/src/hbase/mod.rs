//! Applies a table's changes to an HBase table, with their timestamps and delete markers. Applying one twice does no harm.

mod cells;
mod unflushed;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use seiwal_client::{Class, Client, Error, FamilySchema, Mutation, Settings, TableSchema};
use seiwal_model::changes_call::Form;
use seiwal_model::edit::Kind;
use seiwal_model::row_event::Op;
use seiwal_model::{Changes, FedCell, Feed, FeedCursor, FeedPosition, RefusedRow, Schema, TableName};
use seiwal_wire::pb;
use uuid::Uuid;

use self::unflushed::Unflushed;
use crate::{Sink, Table, Terms};

const TIMEOUT: Duration = Duration::from_secs(20);
/// The settings that decide which cells live.
const COPIED: [&str; 5] = ["VERSIONS", "MIN_VERSIONS", "TTL", "KEEP_DELETED_CELLS", "NEW_VERSION_BEHAVIOR"];
/// The attribute that lists the clusters which have a mutation. HBase's replication sends it to none of them.
const SEEN_BY: &str = "_cs.id";
// Values of a mutation's durability.
const SKIP_WAL: i32 = 1;
const SYNC_WAL: i32 = 3;

pub struct HBase {
    servers: String,
    /// What it creates if there is no such table.
    schema: TableSchema,
    target: Option<seiwal_client::Table>,
    /// Present if the WAL is skipped.
    unflushed: Option<Unflushed>,
}

fn seen_by(clusters: &[String]) -> pb::Named {
    let ids: Vec<_> = clusters.iter().filter_map(|id| Uuid::parse_str(id).ok()).map(Uuid::into_bytes).collect();
    pb::Named::new(SEEN_BY, [&(ids.len() as u32).to_be_bytes()[..], ids.as_flattened()].concat())
}

impl HBase {
    pub fn new(feed: &Feed, schema: &Schema) -> Result<Self> {
        let rest = feed.url.strip_prefix("hbase://").filter(|rest| !rest.contains(['@', '?', '#']));
        let rest =
            rest.context("HBase's URL is hbase://HOST:PORT[,HOST:PORT][/TABLE], with region servers' RPC ports")?;
        let (servers, name) = rest.split_once('/').unwrap_or((rest, ""));
        let mut own =
            TableSchema::new(&if name.is_empty() { schema.table_name().to_string() } else { name.to_owned() });
        for family in &schema.families {
            let setting = |key: &&'static str| {
                Some((Bytes::from(*key), Bytes::copy_from_slice(family.settings.as_ref()?.attribute(key)?)))
            };
            let mut copy = FamilySchema::new(&family.name);
            copy.attributes.extend(COPIED.iter().filter_map(setting));
            own.families.push(copy);
        }
        let unflushed = (feed.flush_ms > 0).then(|| Unflushed::new(Duration::from_millis(feed.flush_ms.into())));
        Ok(Self { servers: servers.to_owned(), schema: own, target: None, unflushed })
    }

    async fn create(&self, client: &Client) -> Result<()> {
        let (admin, namespace) = (client.admin(), TableName::parse(&self.schema.name).namespace);
        if !admin.namespaces().await?.contains(&namespace) {
            admin.create_namespace(&namespace, Settings::new()).await?;
        }
        Ok(admin.create_table(self.schema.clone()).await?)
    }
}

#[async_trait]
impl Sink for HBase {
    fn terms(&self) -> Terms {
        Terms { form: Form::Versions, columns: Vec::new(), batch_bytes: 2 << 20, spacing: Duration::from_millis(20) }
    }

    async fn open(&mut self, table: &dyn Table) -> Result<Option<FeedPosition>> {
        if self.target.is_none() {
            let client = Client::connect(&self.servers).await?.with_timeout(TIMEOUT);
            let (id, is_seiwal) = client.raw_identity().await?;
            anyhow::ensure!(!is_seiwal && !table.clusters().contains(&id), "that is Seiwal, for which there are links");
            // A table that has been fed and then dropped must not come back with only the later changes.
            if table.position().await?.batches == 0 && client.admin().describe(&self.schema.name).await?.is_none() {
                self.create(&client).await.context("cannot create the table in HBase")?;
            }
            self.target = Some(client.table(&self.schema.name));
        }
        Ok(None)
    }

    async fn write(&mut self, batch: Changes, table: &dyn Table) -> Result<()> {
        let mut rows = BTreeMap::<Bytes, (Vec<FedCell>, Vec<FedCell>)>::new();
        for event in batch.events {
            let (changed, live) = rows.entry(event.row.clone()).or_default();
            if event.op() == Op::Snapshot && event.cells.iter().any(|cell| cell.kind() == Kind::DeleteVersion) {
                live.extend(event.cells.iter().filter(|cell| cell.kind() == Kind::Put).cloned());
            }
            changed.extend(event.cells);
        }
        batch.images.into_iter().for_each(|image| rows.entry(image.row).or_default().1.extend(image.cells));
        let durability = Some(if self.unflushed.is_some() { SKIP_WAL } else { SYNC_WAL });
        let template = pb::Mutation { durability, attributes: vec![seen_by(&table.clusters())], ..Default::default() };
        let mut mutations = Vec::with_capacity(rows.len());
        for (row, (changed, live)) in rows {
            self.unflushed.iter_mut().for_each(|unflushed| unflushed.note_write(&row));
            let template = pb::Mutation { row: Some(row), ..template.clone() };
            mutations.extend(cells::mutations(&template, cells::settle(changed, &live)));
        }
        let rows: Vec<_> = mutations.iter().filter_map(|mutation| mutation.row.clone()).collect();
        let writes: Vec<_> = mutations.into_iter().map(|mutation| Mutation::raw(vec![mutation], None, None)).collect();
        let mut refused = Vec::new();
        for (row, result) in
            rows.into_iter().zip(self.target.as_ref().context("it is not open")?.write_many(writes).await)
        {
            match result {
                Err(Error::Refused { class, message })
                    if ![Class::TableNotFound, Class::TableNotEnabled].contains(&class) =>
                {
                    refused.push(RefusedRow { row, reason: message });
                }
                other => drop(other?),
            }
        }
        table.set_aside(refused).await
    }

    async fn settle(&mut self, cursor: &mut FeedCursor, _: &dyn Table) -> Result<()> {
        match (&mut self.unflushed, &self.target) {
            (Some(unflushed), Some(target)) => unflushed.settle(cursor, target).await,
            _ => Ok(()),
        }
    }
}
