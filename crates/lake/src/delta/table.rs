//! One Delta table, through the kernel. Every call blocks.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use delta_kernel::arrow::array::RecordBatch;
use delta_kernel::arrow::datatypes::SchemaRef;
use delta_kernel::committer::FileSystemCommitter;
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::schema::StructType;
use delta_kernel::transaction::create_table::create_table;
use delta_kernel::transaction::{CommitResult, Transaction, UpdateTableOperation};
use delta_kernel::{FilteredEngineData, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngine;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use tokio::runtime::Handle;

use super::files::{self, DataFile, Span};
use super::sweep::{Live, PROPERTIES};
use crate::place::Place;

const WRITER: &str = concat!("seiwal/", env!("CARGO_PKG_VERSION"));
/// Names the table's note among its domain metadata.
const DOMAIN: &str = "seiwal.position";
const COMMITS_PER_CHECKPOINT: u64 = 10;
/// Files below this size are merged, once there are that many which differ by less than that factor.
const SMALL_BYTES: i64 = 8 << 20;
const MERGED_FILES: usize = 8;

pub(super) struct DeltaTable {
    place: Place,
    schema: SchemaRef,
    engine: DefaultEngine<TokioMultiThreadExecutor>,
    snapshot: SnapshotRef,
    /// The row keys of the files that have been looked at.
    spans: HashMap<String, Span>,
    unchecked_commits: u64,
}

/// The live files, as the log has them.
struct Listing(Vec<(FilteredEngineData, Vec<ScanFile>)>);

impl Listing {
    fn files(&self) -> impl Iterator<Item = &ScanFile> {
        self.0.iter().flat_map(|(_, files)| files)
    }

    fn remove(self, transaction: &mut Transaction, paths: &HashSet<String>) -> Result<()> {
        for (actions, files) in
            self.0.into_iter().filter(|(_, files)| files.iter().any(|file| paths.contains(&file.path)))
        {
            let ((data, mut selected), mut files) = (actions.into_parts(), files.iter());
            selected.resize(data.len(), true);
            for is_selected in selected.iter_mut().filter(|is_selected| **is_selected) {
                *is_selected = files.next().is_some_and(|file| paths.contains(&file.path));
            }
            transaction.remove_files(FilteredEngineData::try_new(data, selected)?);
        }
        Ok(())
    }
}

impl DeltaTable {
    /// Creates it if there is none.
    pub(super) fn open(place: Place, schema: SchemaRef) -> Result<Self> {
        let executor = Arc::new(TokioMultiThreadExecutor::new(Handle::current()));
        let engine = DefaultEngine::builder(place.store.clone()).with_task_executor(executor).build();
        let columns = Arc::new(StructType::try_from_arrow(&*schema)?);
        if Handle::current().block_on(place.folder("_delta_log")?.files())?.is_empty() {
            let is_empty = Handle::current().block_on(place.files())?.is_empty();
            ensure!(is_empty, "{} holds files, and is not a Delta table", place.url);
            if let ("file", Ok(dir)) = (place.url.scheme(), place.url.to_file_path()) {
                std::fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
            }
            let properties = PROPERTIES.into_iter().chain([("delta.feature.domainMetadata", "supported")]);
            let creation = create_table(&place.url, columns.clone(), WRITER, true).with_table_properties(properties);
            // If another node was first, that does as well.
            let _ = creation.build(&engine, Box::new(FileSystemCommitter::new()))?.commit(&engine)?;
        }
        let snapshot = Snapshot::builder_for(&place.url).build(&engine)?;
        ensure!(snapshot.schema() == columns, "the Delta table {} has other columns than the feed", place.url);
        Ok(Self { place, schema, engine, snapshot, spans: HashMap::new(), unchecked_commits: 0 })
    }

    /// What the last [`write`](Self::write) noted.
    pub(super) fn note(&self) -> Result<Option<String>> {
        Ok(self.snapshot.get_domain_metadata(DOMAIN, &self.engine)?)
    }

    fn list(&self) -> Result<Listing> {
        let (scan, mut listing) = (self.snapshot.clone().scan_builder().build()?, Vec::new());
        for part in scan.scan_metadata(&self.engine)? {
            let part = part?;
            let files = part.visit_scan_files(Vec::new(), |files, file| files.push(file))?;
            ensure!(!files.iter().any(|file| file.dv_info.has_vector()), "another program has deleted rows of it");
            listing.push((part.scan_files, files));
        }
        Ok(Listing(listing))
    }

    /// In one commit, removes the records with these row keys and adds new ones.
    pub(super) fn write(&mut self, replaced: &BTreeSet<String>, records: RecordBatch, note: &str) -> Result<()> {
        let builder = self.snapshot.clone().update_table(UpdateTableOperation::StreamingUpdate, WRITER, true);
        let builder = builder.with_domain_metadata(DOMAIN, note);
        let mut transaction = builder.build(&self.engine, Box::new(FileSystemCommitter::new()))?;
        if !replaced.is_empty() {
            let (listing, mut rewritten, mut spans) = (self.list()?, HashSet::new(), HashMap::new());
            for ScanFile { path, .. } in listing.files() {
                let mut span = self.spans.remove(path);
                if span.as_ref().is_none_or(|span| span.may_have(replaced)) {
                    let file = DataFile::fetch(&self.place, path, &self.schema)?;
                    let (found, has_any) = file.look_for(replaced)?;
                    if has_any {
                        files::add(&self.place, &mut transaction, &self.schema, file.without(replaced)?)?;
                        rewritten.insert(path.clone());
                    }
                    span = found;
                }
                spans.extend(span.map(|span| (path.clone(), span)));
            }
            self.spans = spans;
            listing.remove(&mut transaction, &rewritten)?;
        }
        files::add(&self.place, &mut transaction, &self.schema, [Ok(records)].into_iter())?;
        self.commit(transaction)
    }

    fn commit(&mut self, transaction: Transaction) -> Result<()> {
        match transaction.commit(&self.engine)? {
            CommitResult::Committed(done) => {
                self.snapshot = done.post_commit_snapshot().context("the commit left no snapshot")?.clone();
                self.unchecked_commits = done.post_commit_stats().commits_since_checkpoint;
                Ok(())
            }
            CommitResult::Conflicted(_) => bail!("another writer has committed to {}", self.place.url),
            CommitResult::Retryable(failed) => Err(failed.error.into()),
        }
    }

    /// Merges small files, and checkpoints the log, if either is due.
    pub(super) fn tidy(&mut self) -> Result<()> {
        let (listing, mut classes) = (self.list()?, BTreeMap::<u32, Vec<String>>::new());
        for file in listing.files().filter(|file| file.size < SMALL_BYTES) {
            classes.entry(file.size.max(1).ilog(MERGED_FILES as i64)).or_default().push(file.path.clone());
        }
        let groups: Vec<_> = classes.values().flat_map(|paths| paths.as_chunks::<MERGED_FILES>().0).collect();
        if !groups.is_empty() {
            let builder = self.snapshot.clone().update_table(UpdateTableOperation::Optimize, WRITER, false);
            let mut transaction = builder.build(&self.engine, Box::new(FileSystemCommitter::new()))?;
            for group in &groups {
                let read = |path: &String| DataFile::fetch(&self.place, path, &self.schema)?.records();
                let readers = group.iter().map(read).collect::<Result<Vec<_>>>()?;
                files::add(&self.place, &mut transaction, &self.schema, readers.into_iter().flatten())?;
            }
            listing.remove(&mut transaction, &groups.into_iter().flatten().cloned().collect())?;
            self.commit(transaction)?;
        }
        if self.unchecked_commits >= COMMITS_PER_CHECKPOINT {
            (self.snapshot, self.unchecked_commits) = (self.snapshot.checkpoint(&self.engine, None)?.1, 0);
        }
        Ok(())
    }

    /// Fails if there has been another writer, whose files would be missing.
    pub(super) fn live(&self) -> Result<Live> {
        let latest = Snapshot::builder_for(&self.place.url).build(&self.engine)?.version();
        ensure!(latest == self.snapshot.version(), "another writer has committed to {}", self.place.url);
        let files = self.list()?.files().map(|file| self.place.path(&file.path)).collect::<Result<_>>()?;
        Ok(Live { place: self.place.clone(), files })
    }
}
