//! The catalog, as the control partition has it. A copy is saved beside the data after every record.

use std::sync::Arc;

use prost::Message;
use seiwal_cluster::catalog::{self, Refusal};
use seiwal_log::{Entry, Log};
use seiwal_model::change::Action;
use seiwal_model::record::Body;
use seiwal_model::{Catalog, Change, Cursor, Nonce, Record, SavedCatalog, envelope};

use crate::follower::{Follower, Machine, Submission, cursor_at_end, incarnation_bytes};
use crate::runtime::clock_ms;
use crate::{Config, DataDir, Fault};

/// The catalog version that a change brought about, or why it was refused.
pub(crate) type Verdict = Result<u64, Refusal>;

pub(crate) struct CatalogMachine {
    dir: Arc<DataDir>,
    cursor: Cursor,
    catalog: Arc<Catalog>,
}

impl Machine for CatalogMachine {
    type Effect = Verdict;

    fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }

    fn apply(&mut self, entry: &Entry, _: Option<&Record>) -> Result<Verdict, Fault> {
        let position = entry.position;
        let mut catalog = Catalog::clone(&self.catalog);
        let found = match envelope::open::<Record>(&entry.bytes) {
            Ok(Record { incarnation, clock, body: Some(Body::Change(change)), .. })
                if incarnation == self.cursor.incarnation =>
            {
                Change::decode(change).ok().map(|change| (change, clock))
            }
            Ok(_) | Err(envelope::Error::Foreign | envelope::Error::Malformed(_)) => None,
            Err(cause) => {
                return Err(Fault::Lasting(format!("the record at position {position} cannot be read: {cause}")));
            }
        };
        let verdict = match found {
            Some((change, clock)) => catalog::apply(&mut catalog, &change, clock),
            None => {
                tracing::warn!("the control partition: set aside the foreign record at position {position}");
                Err(Refusal::Invalid("the record holds no change".to_owned()))
            }
        };
        let checksum = envelope::checksum(&entry.bytes);
        self.save(Cursor { position: Some(position.0.into()), checksum, ..self.cursor() }, catalog)?;
        Ok(verdict)
    }
}

impl CatalogMachine {
    fn save(&mut self, cursor: Cursor, catalog: Catalog) -> Result<(), Fault> {
        let saved = SavedCatalog { cursor: Some(cursor.clone()), catalog: Some(catalog) };
        self.dir.save_catalog(&saved)?;
        (self.cursor, self.catalog) = (cursor, Arc::new(saved.catalog.unwrap_or_default()));
        Ok(())
    }
}

pub(crate) struct Control {
    follower: Follower<CatalogMachine>,
}

impl Control {
    const SUBJECT: &str = "the control partition";

    /// Catches up with the control partition, founding the cluster if this directory and the log are both new to it.
    pub(crate) async fn open(config: &Config, dir: &Arc<DataDir>, log: &dyn Log) -> Result<Self, Fault> {
        let (name, saved) = (config.control_partition(), dir.load_catalog()?);
        let open = async {
            let partition = if saved.is_some() { log.open(&name).await? } else { log.create(&name).await? };
            let SavedCatalog { cursor, catalog } = saved.unwrap_or_default();
            let cursor = cursor.unwrap_or(Cursor { incarnation: incarnation_bytes(&*partition), ..Cursor::default() });
            let machine = CatalogMachine { dir: dir.clone(), cursor, catalog: Arc::new(catalog.unwrap_or_default()) };
            let mut follower = Follower { partition, machine };
            follower.catch_up().await.map(|()| Self { follower })
        };
        let mut control = open.await.map_err(|fault| fault.of(Self::SUBJECT))?;
        if control.catalog().cluster_id.is_empty() {
            // Of two founders one is refused, and has then applied the other's record.
            let _ = control.change(None, Action::Found(catalog::empty(uuid::Uuid::new_v4().to_string()))).await?;
        }
        Ok(control)
    }

    /// Starts a new control partition from the saved catalog, in place of one that does not match it.
    pub(crate) async fn refound(config: &Config, dir: &Arc<DataDir>, log: &dyn Log) -> Result<Self, Fault> {
        let catalog = dir.load_catalog()?.and_then(|saved| saved.catalog).unwrap_or_default();
        let partition = log.create(&config.control_partition()).await?;
        // The saved file stays as it is until the record that holds its catalog has been applied.
        let machine =
            CatalogMachine { dir: dir.clone(), cursor: cursor_at_end(&*partition).await?, catalog: Arc::default() };
        let mut control = Self { follower: Follower { partition, machine } };
        control.change(None, Action::Found(catalog)).await?.map_err(|refusal| Fault::Lasting(refusal.to_string()))?;
        Ok(control)
    }

    pub(crate) fn catalog(&self) -> &Arc<Catalog> {
        &self.follower.machine.catalog
    }

    /// After a fault the change may still take effect; asking again with the same nonce then gets its answer.
    pub(crate) async fn change(&mut self, nonce: Option<Nonce>, action: Action) -> Result<Verdict, Fault> {
        // The log may store a record twice, so every change has a nonce.
        let nonce = nonce.unwrap_or_else(|| Nonce { group: fastrand::u64(..), nonce: fastrand::u64(..) });
        let change = Change { nonce: Some(nonce), action: Some(action) };
        let mut submission = Submission::new(Record {
            incarnation: self.follower.machine.cursor.incarnation.clone(),
            clock: clock_ms(),
            epoch: None,
            body: Some(Body::Change(change.encode_to_vec().into())),
        });
        self.follower.submit(&mut submission).await.map_err(|fault| fault.of(Self::SUBJECT))
    }
}
