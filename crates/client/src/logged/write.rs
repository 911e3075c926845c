//! Decides whether writes can go straight to the log, and takes them there.

use std::sync::Arc;
use std::time::Duration;

use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, timeout_at};

use super::appender::{Appender, Unlogged, size};
use super::map::Map;
use crate::part::Part;
use crate::retry::{Attempts, Failure};
use crate::{Error, Mutation, Outcome, Result, WriteLevel};

/// How long a write that a node could take instead waits for a map.
const MAP_PATIENCE: Duration = Duration::from_secs(2);

/// Writes that will share a record, with their places in the batch.
struct Load<'m> {
    appender: &'m Arc<Appender>,
    places: Vec<usize>,
    mutations: Vec<seiwal_model::Mutation>,
    bytes: usize,
}

impl Part {
    /// `None` if they are to go through a node. They all go the same way, which keeps those of one row in order.
    pub(crate) async fn log_first(
        self: &Arc<Self>,
        writes: &[Mutation],
        level: WriteLevel,
        deadline: Instant,
    ) -> Option<Vec<Result<Outcome>>> {
        let start = Instant::now();
        let limit = if level == WriteLevel::Logged { deadline } else { deadline.min(start + MAP_PATIENCE) };
        let is_loggable = !writes.iter().any(Mutation::is_command);
        let logged = match level {
            WriteLevel::Visible => return None,
            WriteLevel::ByTable if !is_loggable => return None,
            WriteLevel::Logged if !is_loggable => {
                Err(Error::invalid("only puts and deletes without a condition can be logged"))
            }
            _ => match self.log_map(limit).await {
                Ok(map) if map.appenders.is_err() && level == WriteLevel::ByTable => return None,
                Err(_) if level == WriteLevel::ByTable => return None,
                map => Box::pin(self.log_all(map, writes, level, start, limit, deadline)).await,
            },
        };
        logged.map_or_else(|error| (level == WriteLevel::Logged).then(|| vec![Err(error); writes.len()]), Some)
    }

    /// Keeps trying while no node or no broker answers.
    async fn await_log_map(self: &Arc<Self>, mut since: Instant, limit: Instant) -> Result<Arc<Map>> {
        let mut attempts = Attempts::new(limit);
        loop {
            let map = self.new_log_map(since, limit).await;
            match map.as_ref().and_then(|map| map.appenders.as_ref()) {
                Err(Error::Unavailable(cause)) => attempts.after(Failure::NotSent(cause.clone())).await?,
                _ => return map,
            }
            since = Instant::now();
        }
    }

    /// After an error none of them is in a log that still counts.
    async fn log_all(
        self: &Arc<Self>,
        map: Result<Arc<Map>>,
        writes: &[Mutation],
        level: WriteLevel,
        start: Instant,
        limit: Instant,
        deadline: Instant,
    ) -> Result<Vec<Result<Outcome>>> {
        let mut map = match map {
            Ok(map) if map.appenders.is_ok() && !map.is_disabled && !map.schema.is_read_only() => map,
            _ => self.await_log_map(start, limit).await?,
        };
        let mut has_asked = false;
        loop {
            let (loads, mut results) = self.plan(&map, writes, level)?;
            let may_be_outdated =
                |result: &Result<_>| result.as_ref().is_err_and(|error| error.class() == Some(Class::NoSuchFamily));
            if results.iter().any(may_be_outdated) && !std::mem::replace(&mut has_asked, true) {
                let newer = self.new_log_map(start, deadline.min(Instant::now() + MAP_PATIENCE)).await;
                map = newer.unwrap_or(map);
                continue;
            }
            let sent: Vec<_> =
                loads.into_iter().map(|load| (load.places, load.appender.append(load.mutations, load.bytes))).collect();
            let mut is_gone = false;
            for (places, answer) in sent {
                let result = match timeout_at(deadline, answer).await {
                    Ok(Ok(Ok(token))) => Ok(Outcome { is_applied: true, token, ..Outcome::default() }),
                    Ok(Ok(Err(Unlogged::Failed(error)))) => Err(error),
                    Ok(Ok(Err(Unlogged::Gone))) => {
                        is_gone = true;
                        Err(Error::Unavailable(format!("a partition of the log of table {} is gone", self.name)))
                    }
                    Ok(Err(_)) | Err(_) => Err(Error::InDoubt("the log did not answer in time".to_owned())),
                };
                places.into_iter().for_each(|place| results[place] = result.clone());
            }
            if !is_gone {
                return Ok(results);
            }
            // Only a table that has been replaced as a whole can take them all again.
            match self.new_log_map(Instant::now(), deadline).await {
                Ok(newer) if newer.schema.table != map.schema.table => map = newer,
                Err(gone @ Error::Refused { .. }) => return Err(gone),
                _ => return Ok(results),
            }
        }
    }

    /// Returns the records to append, in order, and the results so far: an error for each write that is at fault.
    fn plan<'m>(
        &self,
        map: &'m Map,
        writes: &[Mutation],
        level: WriteLevel,
    ) -> Result<(Vec<Load<'m>>, Vec<Result<Outcome>>)> {
        map.appenders.as_ref().map_err(Error::clone)?;
        if map.is_disabled {
            return Err(Class::TableNotEnabled.because(&self.name).into());
        }
        if map.schema.linkage.as_ref().is_some_and(|linkage| !linkage.takes_writes()) {
            return Err(Error::invalid(seiwal_model::linkage::standby_refusal(&self.name)));
        }
        if map.schema.is_read_only() {
            return Err(Exception::invalid(format!("table '{}' is read only", self.name)).into());
        }
        let (mut loads, mut results) = (Vec::<Load<'m>>::new(), Vec::with_capacity(writes.len()));
        for (place, write) in writes.iter().enumerate() {
            let parts: Vec<_> = write.parts.iter().map(|part| (part, &write.cells)).collect();
            let built = write.check().and_then(|()| Ok(seiwal_wire::mutation::build(&map.schema, &parts, None, 0)?));
            results.push(built.as_ref().map(|_| Outcome::default()).map_err(Error::clone));
            let Ok(mutation) = built else { continue };
            let appender = map.appender(&mutation.row).ok_or_else(|| Error::invalid("no partition has the row"))?;
            let bytes = size(&mutation);
            if bytes > appender.room {
                let too_large = Error::invalid(format!("a logged write may have {} bytes, not {bytes}", appender.room));
                if level == WriteLevel::ByTable {
                    return Err(too_large);
                }
                results[place] = Err(too_large);
                continue;
            }
            match loads
                .iter_mut()
                .rfind(|load| Arc::ptr_eq(load.appender, appender))
                .filter(|load| load.bytes + bytes <= appender.room)
            {
                Some(load) => {
                    load.places.push(place);
                    load.mutations.push(mutation);
                    load.bytes += bytes;
                }
                None => loads.push(Load { appender, places: vec![place], mutations: vec![mutation], bytes }),
            }
        }
        Ok((loads, results))
    }
}
