//! The way out when the log is not the one that was left: keep what is on disk, and go on from the log's end.

use std::sync::Arc;

use seiwal_log::Log;
use seiwal_model::change::Action;
use seiwal_model::{Shard, Table};
use seiwal_store::{Applier, Engine};

use crate::control::Control;
use crate::follower::{Follower, cursor_at_end, incarnation_bytes};
use crate::shard::Replica;
use crate::{Config, DataDir, Fault};

/// Adopts each partition that does not match the directory, creating those that are missing, and says what it did.
/// Writes that were only in the lost part of a log are gone.
pub async fn adopt(config: &Config, dir: DataDir, log: &dyn Log) -> Result<Vec<String>, Fault> {
    let dir = Arc::new(dir);
    let mut report = Vec::new();
    if dir.load_catalog()?.is_none() {
        return Err(Fault::Lasting("the data directory holds no catalog, so there is nothing to keep".to_owned()));
    }
    let mut control = match Control::open(config, &dir, log).await {
        Err(Fault::Mismatch(cause)) => {
            report.push(cause);
            Control::refound(config, &dir, log).await?
        }
        other => other?,
    };
    let engine = Engine::new(config.memory_bytes);
    for table in control.catalog().clone().tables.values() {
        let name = format!("table {}", table.schema().table_name());
        let adopted = adopt_table(config, &dir, log, &engine, &mut control, table).await;
        report.extend(adopted.map_err(|fault| fault.of(&name))?.map(|cause| format!("{name}: {cause}")));
    }
    Ok(report)
}

/// Returns what was wrong, if anything was.
async fn adopt_table(
    config: &Config,
    dir: &DataDir,
    log: &dyn Log,
    engine: &Engine,
    control: &mut Control,
    table: &Table,
) -> Result<Option<String>, Fault> {
    let Shard { id, incarnation } = table.shard.clone().unwrap_or_default();
    let partition = log.create(&config.shard_partition(id)).await?;
    let applier = Applier::open(engine, &dir.create_shard(id)?, &incarnation)?;
    let mut follower = Follower { partition, machine: Replica { applier, name: config.shard_partition(id) } };
    let Err(fault) = follower.catch_up().await else { return Ok(None) };
    let Fault::Mismatch(cause) = fault else { return Err(fault) };
    // The catalog's record of it comes first, so that a crash in between leaves the adoption to be done again.
    let adopted = Shard { id, incarnation: incarnation_bytes(&*follower.partition) };
    control.change(None, Action::Adopt(adopted)).await?.map_err(|refusal| Fault::Lasting(refusal.to_string()))?;
    follower.machine.applier.adopt(cursor_at_end(&*follower.partition).await?)?;
    Ok(Some(cause))
}
