//! Opening, flushing and compacting a replica.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use prost::Message;
use rocksdb::checkpoint::Checkpoint;
use rocksdb::properties::{self, PropName};
use rocksdb::{
    BottommostLevelCompaction, BoundColumnFamily, ColumnFamilyDescriptor, CompactOptions, DEFAULT_COLUMN_FAMILY_NAME,
    FlushOptions, ReadOptions, ReadTier,
};
use seiwal_mapping::Mapping;
use seiwal_model::{Cursor, Linkage, ShardState, Stamp, envelope};

use crate::engine::{SWEEP_PERIOD_S, file_options};
use crate::layout::{Layout, Shared};
use crate::read::{Tier, View};
use crate::tidy::Horizon;
use crate::{Db, Engine, Error, keys};

/// The side of a replica that any thread may read. Its [`Applier`](crate::Applier) is the one writer.
pub struct Store {
    pub(crate) db: Arc<Db>,
    pub(crate) shared: Arc<Shared>,
    engine: Engine,
    /// Shard time.
    pub(crate) time: AtomicU64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

pub(crate) fn flushed_only() -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_read_tier(ReadTier::Persisted);
    options
}

fn read_sealed<M: Message + Default>(db: &Db, key: &[u8], options: &ReadOptions) -> Result<M, Error> {
    Ok(db.get_opt(key, options)?.map(|value| envelope::open(&value.into())).transpose()?.unwrap_or_default())
}

pub(crate) fn read_state(db: &Db, options: &ReadOptions) -> Result<ShardState, Error> {
    read_sealed(db, keys::STATE, options)
}

pub(crate) fn read_resume_point(view: &View<'_>, source: &[u8]) -> Result<u64, Error> {
    let malformed = |_| Error::Damaged("a source's offset is malformed".to_owned());
    view.db
        .get_pinned_opt(keys::resume(source), &view.options())?
        .map_or(Ok(0), |value| value[..].try_into().map(u64::from_be_bytes).map_err(malformed))
}

impl Store {
    pub(crate) fn open(engine: &Engine, dir: &Path) -> Result<Self, Error> {
        let shared = Arc::new(Shared::default());
        let options = engine.database_options()?;
        let is_new = !dir.join("CURRENT").exists();
        let names = if is_new { vec![DEFAULT_COLUMN_FAMILY_NAME.to_owned()] } else { Db::list_cf(&options, dir)? };
        let describe =
            |name: &String| Ok(ColumnFamilyDescriptor::new(name, engine.family_options(&shared, name.parse().ok())?));
        let families = names.iter().map(describe).collect::<Result<Vec<_>, Error>>()?;
        let db = Arc::new(Db::open_cf_descriptors(&options, dir, families)?);
        let time = AtomicU64::new(read_state(&db, &ReadOptions::default())?.time);
        let layout = Layout::new(read_sealed(&db, keys::SCHEMA, &ReadOptions::default())?);
        let store = Self { db, shared, engine: engine.clone(), time };
        store.prepare(&layout)?;
        *store.shared.layout.write() = Arc::new(layout);
        store.drop_unused(&names)?;
        store.shared.db.get_or_init(|| Arc::downgrade(&store.db));
        Ok(store)
    }

    /// Gives each family of `layout` its storage.
    pub(crate) fn prepare(&self, layout: &Layout) -> Result<(), Error> {
        let current = self.shared.layout();
        for family in &layout.families {
            if self.db.cf_handle(&family.storage).is_none() {
                self.db.create_cf(&family.storage, &self.engine.family_options(&self.shared, Some(family.id))?)?;
            }
            if family.files != current.family(family.id).map(|known| known.files).unwrap_or_default() {
                let options = file_options(family.files);
                let options = options.each_ref().map(|(name, value)| (*name, value.as_str()));
                self.db.set_options_cf(&family.handle(&self.db)?, &options)?;
            }
            if let Some(ttl_ms) = family.rules.last().and_then(|(_, rules)| rules.ttl_ms) {
                let period = (ttl_ms / 2000).clamp(3600, SWEEP_PERIOD_S).to_string();
                self.db.set_options_cf(&family.handle(&self.db)?, &[("periodic_compaction_seconds", &period)])?;
            }
        }
        Ok(())
    }

    /// Drops those of `names` that no family uses. The schema must have been flushed.
    pub(crate) fn drop_unused(&self, names: &[String]) -> Result<(), Error> {
        let layout = self.shared.layout();
        let is_unused = |name: &&String| name.parse().is_ok_and(|id| layout.family(id).is_none());
        Ok(names.iter().filter(is_unused).try_for_each(|name| self.db.drop_cf(name))?)
    }

    fn handles(&self) -> Vec<Arc<BoundColumnFamily<'_>>> {
        let layout = self.shared.layout();
        let names = layout.families.iter().map(|family| family.storage.as_str()).chain([DEFAULT_COLUMN_FAMILY_NAME]);
        names.filter_map(|name| self.db.cf_handle(name)).collect()
    }

    pub(crate) fn now(&self, clock_ms: u64) -> Stamp {
        Stamp::from_ms(clock_ms).max(Stamp(self.time.load(Ordering::Relaxed)))
    }

    /// Zero until it has applied a schema.
    pub fn schema_version(&self) -> u64 {
        self.shared.layout.read().history.schema.as_ref().map_or(0, |schema| schema.version)
    }

    pub fn linkage(&self) -> Option<Linkage> {
        self.shared.layout.read().linkage().cloned()
    }

    pub fn allows_logged(&self) -> bool {
        self.shared.layout.read().allows_logged
    }

    /// Present if its table is over a topic.
    pub fn mapping(&self) -> Option<Arc<Mapping>> {
        self.shared.layout.read().mapping.clone()
    }

    pub fn state(&self) -> Result<ShardState, Error> {
        read_state(&self.db, &ReadOptions::default())
    }

    /// The greatest offset that a mutation has named as the one at which its source can resume.
    pub fn resume_point(&self, source: &[u8]) -> Result<u64, Error> {
        read_resume_point(&View::latest(&self.db, Tier::Disk), source)
    }

    /// Whether reads or compactions have found rows for [`Applier::tidy`](crate::Applier::tidy).
    pub fn is_untidy(&self) -> bool {
        self.shared.has_nominated()
    }

    /// Whether a truncation has become stable between two of its states, so that a compaction would free the rows.
    pub fn is_emptied_between(&self, earlier: &ShardState, later: &ShardState) -> bool {
        let [earlier, later] = [earlier, later].map(|state| Horizon::new(state.time, state.stable).stable);
        let layout = self.shared.layout();
        let mut changes = layout.families.iter().flat_map(|family| &family.rules);
        changes.any(|&(since, rules)| rules.empties && earlier < since && since <= later)
    }

    /// The state that a restart would begin from.
    pub fn flushed_state(&self) -> Result<ShardState, Error> {
        read_state(&self.db, &flushed_only())
    }

    /// Writes all that has been applied to disk, and waits for it.
    pub fn flush(&self) -> Result<(), Error> {
        // Given no families, an atomic flush takes all that exist at its own moment, which a list made here could miss.
        Ok(self.db.flush_cfs_opt(&[] as &[&Arc<BoundColumnFamily<'_>>], &FlushOptions::default())?)
    }

    /// Flushes, and links the files into `dir`, which must not exist yet. The copy opens as a replica that has applied
    /// at least the cursor returned.
    pub fn copy_to(&self, dir: &Path) -> Result<Cursor, Error> {
        let cursor = self.state()?.cursor.unwrap_or_default();
        Checkpoint::new(&*self.db)?.create_checkpoint(dir)?;
        Ok(cursor)
    }

    /// Flushes, then rewrites every file.
    pub fn compact(&self) -> Result<(), Error> {
        self.flush()?;
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        for handle in self.handles() {
            self.db.compact_range_cf_opt(&handle, None::<&[u8]>, None::<&[u8]>, &options);
        }
        Ok(())
    }

    pub fn usage(&self) -> Usage {
        let handles = self.handles();
        let total = |property: &PropName| {
            handles.iter().filter_map(|handle| self.db.property_int_value_cf(handle, property).ok()?).sum()
        };
        Usage {
            memory_bytes: total(properties::CUR_SIZE_ALL_MEM_TABLES),
            disk_bytes: total(properties::LIVE_SST_FILES_SIZE),
        }
    }

    /// Ends flushes and compactions for good. Reads go on working.
    pub fn stop_background_work(&self) {
        self.db.cancel_all_background_work(true);
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // A compaction's filter holds the database too. Were it the last to, it would close it and wait for itself.
        self.stop_background_work();
    }
}
