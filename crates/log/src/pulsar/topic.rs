//! One incarnation of a topic, as the admin API shows it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::frame::pb::Id;
use super::policies::Policies;
use super::stats::{FIRST_LEDGER, HOLD, Stats};
use super::{Cluster, Name};
use crate::{Bounds, Error, Incarnation, Position};

/// Pulsar's requests name a topic, so they would silently reach a successor of the same name. This checks.
pub(super) struct Topic {
    pub(super) cluster: Arc<Cluster>,
    pub(super) name: Name,
    pub(super) id: Incarnation,
    /// The latest look found it deleted or replaced.
    is_gone: AtomicBool,
    has_first_ledger: AtomicBool,
}

impl Topic {
    pub(super) async fn open(cluster: Arc<Cluster>, name: Name) -> Result<Self, Error> {
        let id = inspect(&cluster, &name).await?;
        Ok(Self { cluster, name, id, is_gone: AtomicBool::new(false), has_first_ledger: AtomicBool::new(false) })
    }

    pub(super) fn check_known(&self) -> Result<(), Error> {
        if self.is_gone.load(Ordering::Relaxed) { Err(self.name.missing()) } else { Ok(()) }
    }

    /// Notes whether the name still stands for this incarnation.
    fn note(&self, found: Result<Option<Incarnation>, &Error>) {
        match found {
            Ok(id) => self.is_gone.store(id != Some(self.id), Ordering::Relaxed),
            Err(Error::Missing(_)) => self.is_gone.store(true, Ordering::Relaxed),
            Err(_) => {}
        }
    }

    /// Checks the policies of the topic that has the name now, and returns its incarnation.
    pub(super) async fn audit(&self) -> Result<Incarnation, Error> {
        let found = inspect(&self.cluster, &self.name).await;
        self.note(found.as_ref().map(|&id| Some(id)));
        found
    }

    /// Fails unless the name still stands for this incarnation.
    pub(super) async fn look(&self) -> Result<(Stats, Bounds), Error> {
        let stats = self.cluster.ask::<Stats>(&self.name, "internalStats").await;
        self.note(stats.as_ref().map(Stats::incarnation));
        let stats = self.check_known().and(stats)?;
        self.has_first_ledger.fetch_or(stats.first_ledger().is_some(), Ordering::Relaxed);
        let bounds = stats.bounds().ok_or_else(|| unsafe_as_a_log(&self.name, &[no_hold()]))?;
        Ok((stats, bounds))
    }

    /// To be called before anyone learns that `position` holds a record.
    pub(super) async fn mark_start(&self, position: Position) -> Result<(), Error> {
        if self.has_first_ledger.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (stats, _) = self.look().await?;
        if stats.first_ledger().is_none() {
            let used = stats.ledgers.iter().filter(|ledger| ledger.entries > 0).map(|ledger| ledger.ledger_id);
            let first = used.fold(Id::at(position).ledger, i64::min);
            self.cluster.rest.put(&self.name.path("/properties"), json!({FIRST_LEDGER: first.to_string()})).await?;
        }
        self.has_first_ledger.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Pulsar itself would move the hold backwards, and would let go of everything for a position past the end.
    pub(super) async fn trim(&self, keep: Position) -> Result<(), Error> {
        let (_, Bounds { trimmed, last }) = self.look().await?;
        let last =
            last.filter(|&last| keep <= last).ok_or_else(|| self.out_of_range(keep, "lies past the last record"))?;
        if keep.0 <= trimmed.map_or(0, |trimmed| trimmed.0 + 1) {
            return Ok(());
        }
        self.mark_start(last).await?;
        let (Id { ledger, entry }, path) = (Id::at(keep), self.name.path(&format!("/subscription/{HOLD}/resetcursor")));
        self.cluster.rest.post(&path, json!({"ledgerId": ledger, "entryId": entry})).await
    }

    /// Pulsar would start a reader elsewhere without a word. One may start directly behind the last record.
    pub(super) fn check_start(&self, from: Position, bounds: Bounds) -> Result<(), Error> {
        if Some(from) <= bounds.trimmed {
            return Err(self.out_of_range(from, "was trimmed away"));
        }
        if from.0 > bounds.last.map_or(0, |last| last.0 + 1) {
            return Err(self.out_of_range(from, "lies past the end"));
        }
        Ok(())
    }

    fn out_of_range(&self, position: Position, why: &str) -> Error {
        Error::OutOfRange(format!("position {position} of {} {why}", self.name.url))
    }
}

/// Refuses an unsafe topic, naming every fault.
async fn inspect(cluster: &Cluster, name: &Name) -> Result<Incarnation, Error> {
    let stats: Stats = cluster.ask(name, "internalStats").await?;
    let namespace = format!("namespaces/{}", name.namespace);
    let (namespace, ttl, quotas, persistence) = tokio::try_join!(
        cluster.rest.get(&namespace),
        cluster.ask(name, "messageTTL?applied=true"),
        cluster.ask(name, "backlogQuotaMap?applied=true"),
        cluster.ask(name, "persistence?applied=true"),
    )?;
    let mut faults = Policies { namespace, ttl, quotas, persistence }.faults();
    faults.extend((!stats.has_hold()).then(no_hold));
    faults.extend(stats.incarnation().is_none().then(|| "another program created it".to_owned()));
    stats.incarnation().filter(|_| faults.is_empty()).ok_or_else(|| unsafe_as_a_log(name, &faults))
}

fn no_hold() -> String {
    format!("it lacks the subscription {HOLD}, which keeps its records; create that at the earliest position")
}

fn unsafe_as_a_log(name: &Name, faults: &[String]) -> Error {
    Error::Unsafe(format!("the Pulsar topic {} is unsafe as a log: {}", name.url, faults.join("; ")))
}
