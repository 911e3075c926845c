//! A cluster's log, opened behind its node's back.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use seiwal_log::{Bounds, EmbeddedLog, Position};
use seiwal_model::change::Action;
use seiwal_model::record::Body;
use seiwal_model::{Change, Record, envelope};

use super::{Backend, block_on};

pub(crate) struct Log {
    log: Arc<dyn seiwal_log::Log>,
    cluster: String,
}

pub(crate) struct Partition {
    pub(crate) name: String,
    partition: Arc<dyn seiwal_log::Partition>,
    log: Arc<dyn seiwal_log::Log>,
}

/// A record in Seiwal's format.
pub(crate) struct Written {
    pub(crate) position: Position,
    pub(crate) record: Record,
}

impl Written {
    pub(crate) fn changes(&self, row: &str) -> bool {
        matches!(&self.record.body, Some(Body::Batch(batch)) if batch.mutations.iter().any(|one| one.row == row))
    }
}

impl Log {
    pub(crate) fn open(backend: &Backend, data_dir: &Path, cluster: &str) -> Self {
        let log: Arc<dyn seiwal_log::Log> = match backend {
            Backend::Embedded => Arc::new(EmbeddedLog::open(&data_dir.join("log")).unwrap()),
            _ => block_on(seiwal_log::connect(&backend.url(), &Default::default())).unwrap(),
        };
        Self { log, cluster: cluster.to_owned() }
    }

    pub(crate) fn control(&self) -> Partition {
        self.partition("control")
    }

    /// The partition of a table that has one, and has never been split or truncated.
    pub(crate) fn shard(&self, table: &str) -> Partition {
        self.shards().remove(table).unwrap()
    }

    /// Each table's partition, by the table's name.
    pub(crate) fn shards(&self) -> BTreeMap<String, Partition> {
        let created = |written: Written| {
            let Some(Body::Change(change)) = written.record.body else { return None };
            let Some(Action::CreateTable(create)) = Change::decode(change).unwrap().action else { return None };
            Some((
                create.schema?.name?.name,
                self.partition(&format!("shard-{:016x}", create.shards.first()?.partition)),
            ))
        };
        self.control().records().into_iter().filter_map(created).collect()
    }

    pub(crate) fn has(&self, suffix: &str) -> bool {
        !matches!(
            block_on(self.zone(suffix).open(&format!("{}-{suffix}", self.cluster))),
            Err(seiwal_log::Error::Missing(_))
        )
    }

    pub(crate) fn partition(&self, suffix: &str) -> Partition {
        let name = format!("{}-{suffix}", self.cluster);
        let log = self.zone(suffix);
        Partition { partition: block_on(log.open(&name)).unwrap(), name, log }
    }

    fn zone(&self, suffix: &str) -> Arc<dyn seiwal_log::Log> {
        self.log.clone().zone(&format!("{}{}", self.cluster, if suffix == "control" { ":control" } else { "" }), &[])
    }
}

impl Partition {
    pub(crate) fn bounds(&self) -> Bounds {
        block_on(self.partition.bounds()).unwrap()
    }

    /// All that it keeps, less foreign records. If it is trimmed meanwhile, it is read again.
    pub(crate) fn records(&self) -> Vec<Written> {
        let Bounds { trimmed: mut position, last } = self.bounds();
        let (mut reader, mut records) = (block_on(self.partition.read(None)).unwrap(), Vec::new());
        while position < last {
            let Ok(entry) = block_on(reader.next()) else { return self.records() };
            records.extend(envelope::open(&entry.bytes).map(|record| Written { position: entry.position, record }));
            position = Some(entry.position);
        }
        records
    }

    /// The first record that changes `row`.
    pub(crate) fn record_of(&self, row: &str) -> Written {
        self.records().into_iter().find(|written| written.changes(row)).unwrap()
    }

    pub(crate) fn append(&self, record: &Record) -> Position {
        self.append_bytes(envelope::seal(record))
    }

    pub(crate) fn append_bytes(&self, bytes: impl Into<Bytes>) -> Position {
        block_on(self.partition.append(bytes.into())).unwrap().position
    }

    /// Lets go of all but the last record.
    pub(crate) fn trim(&self) {
        block_on(self.partition.trim(self.bounds().last.unwrap())).unwrap();
    }

    pub(crate) fn delete(&self) {
        block_on(self.log.delete(&self.name)).unwrap();
    }

    pub(crate) fn recreate(self) -> Self {
        self.delete();
        Self { partition: block_on(self.log.create(&self.name)).unwrap(), ..self }
    }
}
