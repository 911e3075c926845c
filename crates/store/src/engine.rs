//! What all shards of a node share, and how RocksDB is set up for each.

use std::sync::Arc;

use rocksdb::{BlockBasedOptions, Cache, DBCompressionType, LogLevel, Options, WriteBufferManager};
use seiwal_model::files::{Compression, Files};

use crate::Error;
use crate::layout::Shared;
use crate::merge;
use crate::sweep::Sweepers;

/// Every file is compacted at least this often, so that expired cells and markers leave the disk.
pub(crate) const SWEEP_PERIOD_S: u64 = 7 * 24 * 3600;
/// As `cargo xtask bench shards` finds them.
const PROCESS_BYTES: usize = 48 << 20;
const REPLICA_BYTES: usize = 1280 << 10;

/// One memory budget for the block cache and the write buffers of all shards.
#[derive(Clone)]
pub struct Engine {
    memory_bytes: usize,
    cache: Cache,
    buffers: WriteBufferManager,
    compacts_unasked: bool,
}

impl Engine {
    /// Write buffers may take a third of `memory_bytes`; the cache has what they leave.
    pub fn new(memory_bytes: usize) -> Self {
        let cache = Cache::new_lru_cache(memory_bytes);
        // Stalling is off: with many databases it can deadlock. The node flushes the largest buffer instead.
        let buffers = WriteBufferManager::new_write_buffer_manager_with_cache(memory_bytes / 3, false, cache.clone());
        Self { memory_bytes, cache, buffers, compacts_unasked: true }
    }

    /// Shrinks the cache by what the process and this many open replicas take beside it, down to half of the budget.
    pub fn make_room_for(&self, replicas: usize) {
        let others = PROCESS_BYTES + replicas * REPLICA_BYTES;
        self.cache.clone().set_capacity(self.memory_bytes - others.min(self.memory_bytes / 2));
    }

    /// Compacts only on request, so that a shard's files do not depend on the timing of background threads.
    pub fn repeatable(self) -> Self {
        Self { compacts_unasked: false, ..self }
    }

    /// The share of the write buffers' allowance that is in use. It can pass 1.
    pub fn buffer_pressure(&self) -> f64 {
        self.buffers.get_usage() as f64 / self.buffers.get_buffer_size() as f64
    }

    pub(crate) fn database_options(&self) -> Result<Options, Error> {
        // Closing never flushes by itself, so a shard that is about to be deleted closes at once.
        let mut options = Options::default().get_options_from_string("avoid_flush_during_shutdown=true")?;
        options.create_if_missing(true);
        // The cursor and the data that it covers reach the disk in one step.
        options.set_atomic_flush(true);
        options.set_write_buffer_manager(&self.buffers);
        options.set_allow_concurrent_memtable_write(false);
        options.set_avoid_unnecessary_blocking_io(true);
        options
            .set_max_background_jobs(std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2)) as i32);
        options.set_max_file_opening_threads(4);
        options.set_manifest_preallocation_size(0);
        options.set_log_level(LogLevel::Warn);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(1 << 20);
        options.set_stats_dump_period_sec(0);
        options.set_stats_persist_period_sec(0);
        Ok(options)
    }

    /// `family` is `None` for the default column family, which holds the shard's own state. The others start with the
    /// default [`Files`].
    pub(crate) fn family_options(&self, shared: &Arc<Shared>, family: Option<u32>) -> Result<Options, Error> {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&self.cache);
        table.set_block_size(Files::default().block_bytes);
        table.set_bloom_filter(10.0, false);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        let mut options = Options::default();
        options.set_block_based_table_factory(&table);
        // Rows that were in memory stay there through a flush. An insert searches from the last one of its kind of key.
        let mut options = options.get_options_from_string(
            "block_based_table_factory={prepopulate_block_cache=kFlushOnly};\
             memtable_insert_with_hint_prefix_extractor=rocksdb.CappedPrefix.1",
        )?;
        options.set_disable_auto_compactions(!self.compacts_unasked);
        options.set_write_buffer_size(128 << 20);
        options.set_max_write_buffer_number(3);
        options.set_arena_block_size(128 << 10);
        // Each compaction of flushed files rewrites the level below, so twice the default halves those bytes.
        options.set_level_zero_file_num_compaction_trigger(8);
        options.set_max_bytes_for_level_base(1 << 30);
        options.set_compression_type(if family.is_some() { DBCompressionType::None } else { DBCompressionType::Lz4 });
        options.set_periodic_compaction_seconds(SWEEP_PERIOD_S);
        options.set_compaction_filter_factory(Sweepers { shared: shared.clone(), family });
        if let Some(family) = family {
            merge::install(&mut options, shared, family);
        }
        Ok(options)
    }
}

/// The options that give a column family's later files this shape.
pub(crate) fn file_options(files: Files) -> [(&'static str, String); 2] {
    let compression = match files.compression {
        Compression::None => "kNoCompression",
        Compression::Fast => "kLZ4Compression",
        Compression::Dense => "kZSTD",
    };
    let filter = if files.has_bloom_filter { "bloomfilter:10:false" } else { "nullptr" };
    let table = format!("{{block_size={};filter_policy={filter}}}", files.block_bytes);
    [("compression", compression.to_owned()), ("block_based_table_factory", table)]
}
