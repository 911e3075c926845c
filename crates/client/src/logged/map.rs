//! Which partitions a table's rows go to. The map is read again and again if the table allows logged writes, and
//! otherwise while it is written to. The last map that a node gave stays in use while none answers.

use std::sync::{Arc, Weak};

use futures_util::future::try_join_all;
use seiwal_model::limits::LOG_MAP_PERIOD as PERIOD;
use seiwal_model::{LogMap, Schema, Token};
use seiwal_wire::PEER_SERVICE;
use seiwal_wire::frame::Payload;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::appender::Appender;
use crate::cluster::CONNECT_TIMEOUT;
use crate::part::Part;
use crate::{Class, Error, Result};

pub(super) struct Map {
    pub(super) schema: Schema,
    pub(super) is_disabled: bool,
    /// In the order of their rows, or why there are none.
    pub(super) appenders: Result<Vec<Arc<Appender>>>,
}

#[derive(Default)]
struct State {
    map: Option<Arc<Map>>,
    /// When the last load began, and what went wrong with it.
    last: Option<(Instant, Option<Error>)>,
    is_loading: bool,
    is_watched: bool,
}

#[derive(Default)]
pub(crate) struct Logs(watch::Sender<State>);

impl Map {
    pub(super) fn appender(&self, row: &[u8]) -> Option<&Arc<Appender>> {
        let appenders = self.appenders.as_ref().ok()?;
        appenders[..appenders.partition_point(|appender| *appender.rows.start <= *row)].last()
    }
}

impl Logs {
    /// Adds this client's logged writes to a row, or to any.
    pub(crate) fn add_own_writes(&self, row: Option<&[u8]>, token: &mut Token) {
        let state = self.0.borrow();
        let Some(map) = &state.map else { return };
        match row {
            Some(row) => map
                .appender(row)
                .and_then(|appender| appender.last_write(Some(row)))
                .into_iter()
                .for_each(|mark| token.add(mark)),
            None => map
                .appenders
                .iter()
                .flatten()
                .filter_map(|appender| appender.last_write(None))
                .for_each(|mark| token.add(mark)),
        }
    }
}

impl Part {
    /// The map in hand. Without one it waits for the first, unless no node answered the last time.
    pub(super) async fn log_map(self: &Arc<Self>, limit: Instant) -> Result<Arc<Map>> {
        let now = Instant::now();
        let (map, last) = {
            let state = self.logs.0.borrow();
            (state.map.clone(), state.last.clone())
        };
        let is_due = last.as_ref().is_none_or(|(began, _)| now - *began > PERIOD);
        let known = match (map, last) {
            (Some(map), _) => Ok(map),
            (None, Some((_, Some(error @ Error::Unavailable(_))))) => Err(error),
            (None, _) => return self.new_log_map(now, limit).await,
        };
        if is_due {
            self.start_loading();
        }
        known
    }

    /// Waits for a load that began no sooner than `since`, or for the very first.
    pub(super) async fn new_log_map(self: &Arc<Self>, since: Instant, limit: Instant) -> Result<Arc<Map>> {
        let mut changes = self.logs.0.subscribe();
        let is_first = changes.borrow().last.is_none();
        loop {
            match &*changes.borrow_and_update() {
                State { last: Some((began, error)), map, .. } if is_first || *began >= since => {
                    return error
                        .clone()
                        .map_or_else(|| Ok(map.clone().expect("a load that succeeds leaves a map")), Err);
                }
                _ => {}
            }
            self.start_loading();
            let late = |_| Error::Unavailable("no node has said where the table's log is".to_owned());
            let _ = timeout_at(limit, changes.changed()).await.map_err(late)?;
        }
    }

    fn start_loading(self: &Arc<Self>) {
        let mut was_loading = false;
        self.logs.0.send_if_modified(|state| {
            was_loading = std::mem::replace(&mut state.is_loading, true);
            false
        });
        if !was_loading {
            tokio::spawn(self.clone().load_log_map());
        }
    }

    async fn load_log_map(self: Arc<Self>) {
        let (began, old) = (Instant::now(), self.logs.0.borrow().map.clone());
        let loaded = self.read_log_map(old.as_deref()).await;
        self.logs.0.send_modify(|state| {
            match &loaded {
                Ok(map) => state.map = Some(map.clone()),
                Err(error) if error.class() == Some(Class::TableNotFound) => state.map = None,
                Err(_) => {}
            }
            if loaded.as_ref().is_ok_and(|map| map.appenders.is_ok()) && !std::mem::replace(&mut state.is_watched, true)
            {
                tokio::spawn(watch_over(Arc::downgrade(&self)));
            }
            (state.last, state.is_loading) = (Some((began, loaded.err())), false);
        });
    }

    async fn read_log_map(&self, old: Option<&Map>) -> Result<Arc<Map>> {
        let limit = Instant::now() + CONNECT_TIMEOUT;
        let found = async {
            if !self.cluster.identity(limit).await?.is_seiwal {
                return Ok(None);
            }
            self.cluster.discover::<LogMap>(PEER_SERVICE, "LogMap", Payload::of(&self.name), limit).await.map(Some)
        };
        let found = match found.await {
            Ok(Some(found)) => found,
            Ok(None) => {
                return Ok(Arc::new(Map {
                    schema: Schema::default(),
                    is_disabled: false,
                    appenders: Err(Error::needs_seiwal()),
                }));
            }
            Err(failure) => return Err(Error::Unavailable(failure.into_cause()?)),
        };
        let appenders = self.open_appenders(&found, old).await;
        if let Err(error @ Error::Unavailable(_)) = &appenders
            && old.is_none_or(|old| !matches!(old.appenders, Err(Error::Unavailable(_))))
        {
            tracing::warn!("table {}: no logged writes for now: {error}", self.name);
        }
        Ok(Arc::new(Map { appenders, is_disabled: found.is_disabled, schema: found.schema.unwrap_or_default() }))
    }

    async fn open_appenders(&self, found: &LogMap, old: Option<&Map>) -> Result<Vec<Arc<Appender>>> {
        let Some(schema) = found.schema.as_ref().filter(|schema| schema.allows_logged()) else {
            return Err(Error::invalid(format!(
                "table {} takes logged writes only with seiwal.logged set to true",
                self.name
            )));
        };
        if found.log.is_empty() {
            return Err(Error::invalid("only its node can append to an embedded log, so it takes no logged writes"));
        }
        let unavailable = |error: seiwal_log::Error| Error::Unavailable(error.to_string());
        let log = self.cluster.log.get_or_try_init(|| seiwal_log::connect(&found.log, &self.cluster.log_options)).await;
        let log = &log.map_err(unavailable)?.clone().zone(&found.zone, &found.sites);
        let mut appenders = Vec::new();
        for target in &found.targets {
            let mut known = old.into_iter().flat_map(|old| old.appenders.iter().flatten());
            let known = known.find(|appender| appender.is_for(target)).cloned();
            appenders.push(async move {
                match known {
                    Some(appender) => Ok(appender),
                    None => Appender::open(&**log, target, schema.table).await.map_err(unavailable),
                }
            });
        }
        try_join_all(appenders).await
    }
}

/// A writer that has been idle must not append by a map from long ago.
async fn watch_over(part: Weak<Part>) {
    loop {
        sleep(PERIOD).await;
        let Some(part) = part.upgrade() else { return };
        if part.logs.0.borrow().map.as_ref().is_some_and(|map| map.appenders.is_ok()) {
            part.start_loading();
        }
    }
}
