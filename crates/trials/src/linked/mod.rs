//! Clients that write the same few rows in three linked clusters, while an [`operator`] changes the table and its links.
//! At the end each cluster must hold what the [model](expected) makes of the acknowledged mutations in stamp order.

mod expected;
mod operator;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use prost::Message;
use seiwal_model::edit::Kind;
use seiwal_model::outcome::Verdict;
use seiwal_model::{DecideCall, Edit, Linkage, Mutation, Nonce, Outcome, Schema, Stamp, Step, TableName};
use seiwal_node::World;
use seiwal_reference::Dice;
use seiwal_wire::PEER_SERVICE;
use tokio::sync::RwLock;
use tokio::time::sleep;

use crate::caller::{Caller, Failure};
use crate::workload::persist;

const TABLE: &str = "trial";
const WRITERS_PER_CLUSTER: u64 = 2;

/// What a trial did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub writes: usize,
    pub faults: usize,
    pub splits: usize,
    pub compactions: usize,
    pub alterations: usize,
    pub truncations: usize,
    pub promotions: usize,
    pub evictions: usize,
    /// The cells that were compared in each cluster.
    pub cells: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { writes, faults, splits, compactions, alterations, truncations, promotions, evictions, cells } = self;
        write!(
            f,
            "{writes} writes, {faults} faults, {splits} splits, {compactions} compactions, {alterations} alterations, "
        )?;
        write!(f, "{truncations} truncations, {promotions} promotions, {evictions} evictions, {cells} cells")
    }
}

pub(crate) struct Linked {
    world: Arc<dyn World>,
    /// By cluster.
    hosts: [Vec<String>; 3],
    seed: u64,
    /// Writers hold these, so that none is left in doubt when its cluster is evicted.
    gates: [RwLock<()>; 3],
    is_over: AtomicBool,
    /// The table, as its home last had it.
    schema: Mutex<Schema>,
    acknowledged: Mutex<Vec<(Stamp, Mutation)>>,
    /// The origin that was evicted, whose last writes may be lost.
    evicted: Mutex<Option<u32>>,
    tally: Mutex<Tally>,
}

fn table() -> TableName {
    TableName::parse(TABLE)
}

impl Linked {
    pub(crate) fn new(world: Arc<dyn World>, hosts: [Vec<String>; 3], seed: u64) -> Self {
        let (gates, is_over, schema, acknowledged, evicted, tally) = Default::default();
        Self { world, hosts, seed, gates, is_over, schema, acknowledged, evicted, tally }
    }

    pub(crate) async fn run(&self) -> Result<()> {
        let writers = (0..3 * WRITERS_PER_CLUSTER).map(|writer| self.write((writer % 3) as usize, writer + 1));
        tokio::try_join!(try_join_all(writers), self.operate(), self.churn())?;
        self.check().await
    }

    pub(crate) fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
    }

    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally { writes: self.acknowledged.lock().len(), ..self.tally.lock().clone() }
    }

    fn caller(&self, cluster: usize) -> Caller {
        let mut caller =
            Caller::new(self.world.clone(), &self.hosts[cluster][fastrand::usize(..self.hosts[cluster].len())], TABLE);
        caller.patience = Duration::from_secs(10);
        caller
    }

    async fn call<R: Message + Default>(
        &self,
        cluster: usize,
        method: &'static str,
        call: &impl Message,
    ) -> Result<R, Failure> {
        self.caller(cluster).call(PEER_SERVICE, method, call).await
    }

    /// `None` while the cluster has no such table.
    async fn schema_in(&self, cluster: usize) -> Result<Option<Schema>> {
        let status = persist("read a catalog", async || self.caller(cluster).status().await).await?;
        Ok(status.catalog.unwrap_or_default().tables.remove(&table().full()).and_then(|table| table.schema))
    }

    async fn linkage_in(&self, cluster: usize) -> Result<Linkage> {
        self.schema_in(cluster).await?.and_then(|schema| schema.linkage).context("the table is not linked")
    }

    async fn write(&self, cluster: usize, writer: u64) -> Result<()> {
        let (mut dice, mut caller) = (Dice::new(self.seed), self.caller(cluster));
        dice.rng = fastrand::Rng::with_seed(self.seed ^ writer);
        let mut has_table = false;
        for sequence in (1..).take_while(|_| !self.is_over()) {
            sleep(Duration::from_millis(dice.rng.u64(..40))).await;
            let _gate = self.gates[cluster].read().await;
            // The target of a one-way link would keep its writes to itself.
            has_table = has_table || self.linkage_in(cluster).await.is_ok_and(|linkage| linkage.own().sends());
            if !has_table {
                sleep(Duration::from_millis(200)).await;
                continue;
            }
            let schema = self.schema.lock().clone();
            let nonce = Some(Nonce { group: writer, nonce: sequence });
            let mutation =
                Mutation { writer, sequence, nonce, ..mutation(&mut dice, &schema, self.world.clock_ms() as i64) };
            let group = schema.linkage.unwrap_or_default().group;
            let call = DecideCall { table: Some(table()), group, mutation: Some(mutation.clone()), after: 0 };
            let send = async || {
                caller.patience = Duration::from_secs(2);
                let outcome = caller.call::<Outcome>(PEER_SERVICE, "Decide", &call).await;
                outcome.inspect_err(|_| caller = self.caller(cluster))
            };
            let outcome = persist("write", send).await?;
            if outcome.verdict() == Verdict::Applied {
                ensure!(outcome.stamp > 0, "a write has no stamp");
                self.acknowledged.lock().push((Stamp(outcome.stamp), mutation));
            }
        }
        Ok(())
    }

    /// Splits and compacts shards, in any cluster.
    async fn churn(&self) -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        while !self.is_over() {
            sleep(Duration::from_millis(rng.u64(200..2500))).await;
            let (mut caller, row) = (self.caller(rng.usize(..3)), ["\0", "a", "a\0", "a\0\x01", "b"][rng.usize(..5)]);
            caller.patience = Duration::from_secs(3);
            if rng.bool() {
                let is_done = caller.split(row).await.is_ok();
                self.tally.lock().splits += usize::from(is_done);
            } else {
                let is_done = caller.compact(row).await.is_ok();
                self.tally.lock().compactions += usize::from(is_done);
            }
        }
        Ok(())
    }
}

/// One whose meaning does not hang on what its own cluster held at the time, but for whether it applies at all.
fn mutation(dice: &mut Dice, schema: &Schema, now_ms: i64) -> Mutation {
    let id = |name: &[u8]| schema.family(name).map_or(1, |family| family.id);
    dice.family_ids = [id(b"f"), id(b"g")];
    if dice.one_in(3) {
        let value = dice.rng.i64(1..100).to_be_bytes().to_vec().into();
        let edit =
            Edit { kind: Kind::Increment.into(), family: id(b"f"), qualifier: "hot".into(), timestamp: None, value };
        return Mutation {
            row: "a".into(),
            steps: vec![Step { edits: vec![edit], ..Step::default() }],
            ..Mutation::default()
        };
    }
    let mut mutation = dice.mutation(now_ms);
    for step in &mut mutation.steps {
        // Some cells must outlive the trial.
        (step.time, step.ttl_ms) = (None, step.ttl_ms.map(|ttl| ttl * 7));
        for edit in
            step.edits.iter_mut().filter(|edit| mutation.condition.is_some() || edit.kind() == Kind::DeleteVersion)
        {
            edit.timestamp.get_or_insert(now_ms);
        }
    }
    mutation
}
