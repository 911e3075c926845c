//! The catalog, as the control partition has it. A copy is saved beside the data.

use std::sync::Arc;

use prost::Message;
use seiwal_checkpoints::Checkpoints;
use seiwal_cluster::catalog;
use seiwal_log::{Bounds, Entry, Partition};
use seiwal_model::change::Action;
use seiwal_model::record::Body;
use seiwal_model::refusal::Kind;
use seiwal_model::{Catalog, Change, Cursor, Nonce, Record, Refusal, SavedCatalog, envelope};

use crate::follower::{Follower, Machine, Submission, cursor_at_end, incarnation_bytes, next, position_of};
use crate::runtime::briefly;
use crate::sites::founding_sites;
use crate::{Config, DataDir, Fault, Surroundings, World};

const SUBJECT: &str = "the control partition";

/// The catalog version that a change brought about, or why it was refused.
pub(crate) type Verdict = Result<u64, Refusal>;

struct CatalogMachine {
    cursor: Cursor,
    catalog: Arc<Catalog>,
}

impl CatalogMachine {
    fn empty(partition: &dyn Partition) -> Self {
        Self {
            cursor: Cursor { incarnation: incarnation_bytes(partition), ..Cursor::default() },
            catalog: Arc::default(),
        }
    }
}

impl From<SavedCatalog> for CatalogMachine {
    fn from(saved: SavedCatalog) -> Self {
        Self { cursor: saved.cursor.unwrap_or_default(), catalog: Arc::new(saved.catalog.unwrap_or_default()) }
    }
}

impl Machine for CatalogMachine {
    type Effect = Verdict;

    fn cursor(&self) -> Cursor {
        self.cursor.clone()
    }

    fn apply(&mut self, entry: &Entry, _: Option<&Record>) -> Result<Option<Verdict>, Fault> {
        let position = entry.position;
        let record = envelope::open::<Record>(&entry.bytes);
        let is_tick = matches!(record, Ok(Record { body: Some(Body::Tick(_)), .. }));
        let found = match record {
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
        (self.cursor.position, self.cursor.checksum) = (Some(position.0.into()), envelope::checksum(&entry.bytes));
        Ok(Some(match found {
            Some((change, clock)) => catalog::apply(Arc::make_mut(&mut self.catalog), &change, clock),
            None => {
                if !is_tick {
                    tracing::warn!("{SUBJECT}: set aside the foreign record at position {position}");
                }
                Err(Kind::Invalid.because("the record holds no change"))
            }
        }))
    }
}

/// The control partition, and where its checkpoints go.
#[derive(Clone)]
pub(crate) struct Archive {
    partition: Arc<dyn Partition>,
    /// Named after the incarnation, since a node with an empty disk knows nothing else.
    checkpoints: Option<Checkpoints>,
}

impl Archive {
    /// Stores the catalog, and trims the records before it if every member can restore it. `holders` are the nodes
    /// that have it on their disks.
    pub(crate) async fn store(&self, cursor: &Cursor, catalog: &Catalog, holders: Vec<u64>) -> Result<(), Fault> {
        let (Some(store), Some(keep)) = (&self.checkpoints, position_of(cursor)) else { return Ok(()) };
        store.save_catalog(&SavedCatalog { cursor: Some(cursor.clone()), catalog: Some(catalog.clone()) }).await?;
        if catalog.members.values().all(|member| !member.checkpoints.is_empty())
            && catalog.is_safe_on(&catalog.own_zone(), holders)
        {
            self.partition.trim(keep).await?;
        }
        Ok(())
    }

    /// The catalog as of the oldest record kept, if that founds the cluster, or else as of the latest checkpoint.
    async fn restore(&self) -> Result<Option<CatalogMachine>, Fault> {
        let mut machine = CatalogMachine::empty(&*self.partition);
        let Bounds { trimmed, last } = self.partition.bounds().await?;
        if last > trimmed {
            let _ = machine.apply(&next(&mut *self.partition.read(None).await?).await?, None)?;
        }
        Ok(match &self.checkpoints {
            // An empty catalog could be from the loser of two founders.
            _ if !machine.catalog.cluster_id.is_empty() && machine.catalog.version > 1 => Some(machine),
            Some(store) => store.latest_catalog().await?.map(Into::into),
            None => None,
        })
    }
}

pub(crate) struct Control {
    follower: Follower<CatalogMachine>,
    pub(crate) archive: Archive,
    dir: Arc<DataDir>,
    world: Arc<dyn World>,
    /// That of the copy on disk.
    saved: Option<Cursor>,
}

impl Control {
    /// Catches up with the control partition, founding the cluster if this directory and the log are both new to it.
    pub(crate) async fn open(config: &Config, dir: &Arc<DataDir>, surroundings: &Surroundings) -> Result<Self, Fault> {
        let (name, log, saved) = (config.control_partition(), &surroundings.log, dir.load_catalog()?);
        let partition =
            match saved.as_ref().map(|saved| saved.catalog.as_ref().map_or(&[][..], |catalog| &catalog.sites)) {
                Some(sites) => config.control_log(log, sites).open(&name).await,
                None => config.control_log(log, &founding_sites(&**log, &config.site).await?).create(&name).await,
            };
        let mut control = Self::new(partition.map_err(|error| Fault::from(error).of(SUBJECT))?, dir, surroundings);
        if let Some(saved) = saved {
            (control.saved, control.follower.machine) = (saved.cursor.clone(), saved.into());
        }
        control.catch_up().await?;
        if control.catalog().cluster_id.is_empty() {
            // Of two founders one is refused, and has then applied the other's record.
            let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).into_uuid();
            let _ = control.change(None, Action::Found(catalog::empty(id.to_string()))).await?;
        }
        Ok(control)
    }

    /// Starts a new control partition from the saved catalog, in place of one that does not match it. If another node
    /// of the cluster has done so already, follows that.
    pub(crate) async fn refound(
        config: &Config,
        dir: &Arc<DataDir>,
        surroundings: &Surroundings,
    ) -> Result<Self, Fault> {
        let catalog = dir.load_catalog()?.and_then(|saved| saved.catalog).unwrap_or_default();
        let partition =
            config.control_log(&surroundings.log, &catalog.sites).create(&config.control_partition()).await?;
        let mut control = Self::new(partition.clone(), dir, surroundings);
        let is_followed = control.catch_up().await.is_ok();
        if !is_followed
            || control.catalog().cluster_id != catalog.cluster_id
            || control.catalog().version < catalog.version
        {
            let machine = CatalogMachine { cursor: cursor_at_end(&*partition).await?, catalog: Arc::default() };
            control.follower = Follower::new(partition.clone(), machine);
            control.change(None, Action::Found(catalog)).await?.map_err(|refusal| Fault::Lasting(refusal.text))?;
            // A node that read the older records first would refuse this one.
            partition.trim(control.follower.position().expect("a record has been applied")).await?;
        }
        control.save().map(|()| control)
    }

    fn new(partition: Arc<dyn Partition>, dir: &Arc<DataDir>, surroundings: &Surroundings) -> Self {
        let checkpoints =
            surroundings.checkpoints.as_ref().map(|all| all.of_cluster(&partition.incarnation().to_string()));
        Self {
            follower: Follower::new(partition.clone(), CatalogMachine::empty(&*partition)),
            archive: Archive { partition, checkpoints },
            dir: dir.clone(),
            world: surroundings.world.clone(),
            saved: None,
        }
    }

    pub(crate) fn catalog(&self) -> &Arc<Catalog> {
        &self.follower.machine.catalog
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.follower.machine.cursor()
    }

    pub(crate) fn is_tailing(&self) -> bool {
        self.follower.is_tailing()
    }

    /// Starts from the catalog's checkpoint if the records that it needs have been trimmed.
    pub(crate) async fn catch_up(&mut self) -> Result<(), Fault> {
        let mut result = self.follower.catch_up().await;
        let mut tried = None;
        // Another node may store a newer checkpoint, and trim behind it, just after this one has read the older.
        while self.follower.is_overtaken
            && let Some(machine) = self.archive.restore().await?
            && tried.replace(machine.cursor.clone()).is_none_or(|tried| tried != machine.cursor)
        {
            self.follower.machine = machine;
            result = self.follower.catch_up().await;
        }
        result.map_err(|fault| fault.of(SUBJECT))
    }

    /// Waits for changes and applies them. Dropping the future loses none.
    pub(crate) async fn advance(&mut self) -> Result<(), Fault> {
        self.follower.advance().await
    }

    /// After a fault the change may still take effect; asking again with the same nonce then gets its answer.
    pub(crate) async fn change(&mut self, nonce: Option<Nonce>, action: Action) -> Result<Verdict, Fault> {
        // The log may store a record twice, so every change has a nonce.
        let nonce = nonce.unwrap_or_else(|| Nonce { group: fastrand::u64(..), nonce: fastrand::u64(..) });
        let change = Change { nonce: Some(nonce), action: Some(action) };
        let mut submission = Submission::new(Record {
            incarnation: self.cursor().incarnation,
            clock: self.world.clock_ms(),
            body: Some(Body::Change(change.encode_to_vec().into())),
            ..Record::default()
        });
        self.follower.submit(&mut submission).await.map_err(|fault| fault.of(SUBJECT))
    }

    /// Brings the copy on disk up to date.
    pub(crate) fn save(&mut self) -> Result<(), Fault> {
        let cursor = Some(self.cursor());
        if self.saved != cursor {
            let saved = SavedCatalog { cursor, catalog: Some(Catalog::clone(self.catalog())) };
            briefly(|| self.dir.save_catalog(&saved))?;
            self.saved = saved.cursor;
        }
        Ok(())
    }
}
