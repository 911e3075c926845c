//! Sends a shard's change feed to each partner. The partner says how far it has heard, so there is nothing to resume from
//! but that; the cursors in the log only hold the feed back.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use seiwal_model::errand::Kind as Errand;
use seiwal_model::partner::State;
use seiwal_model::shipment::Kind;
use seiwal_model::{
    Delivered, Deliveries, Lag, Landing, LinkState, Linkage, Partner, Progress, Rows, Shipment, Stamp, TableName,
};
use seiwal_store::{Export, Store};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep, sleep_until};

use super::flight::Flight;
use super::line::{BRIEF, Line};
use super::receive::pack;
use crate::fault::Complaints;
use crate::routes::Placement;
use crate::runtime::{briefly, offload};
use crate::shard::{Shard, not_owner};
use crate::{Fault, Node};

/// How often the cursors are logged. That record is also the tick of an idle shard.
const CURSOR_PERIOD: Duration = Duration::from_secs(1);
/// How often mere progress is sent: while anything changes, so that partners can fold, and otherwise.
const BUSY_PERIOD: Duration = Duration::from_millis(100);
const IDLE_PERIOD: Duration = Duration::from_millis(900);
/// Each shipment costs the partner a record, so those of a busy shard are this far apart. A lone write does not wait.
const SPACING: Duration = Duration::from_millis(2);
const RETRY: Duration = Duration::from_millis(250);
const ALARM_AFTER: Duration = Duration::from_secs(60);
const SHIPMENT_BYTES: usize = 256 << 10;

struct Shipper<'s> {
    node: &'s Arc<Node>,
    shard: &'s Shard,
    store: &'s Arc<Store>,
    name: TableName,
    rows: Rows,
    linkage: &'s Linkage,
    partner: &'s Partner,
}

impl Node {
    /// Runs under the linkage that the catalog has now, until the future is dropped.
    pub(crate) async fn ship(self: &Arc<Self>, id: u64) -> Result<(), Exception> {
        let placement = self.routes.load().placement(id)?.clone();
        let (Some(shard), Some(linkage)) = (placement.owned(), &placement.schema.linkage) else { return Ok(()) };
        shard.align(Instant::now() + BRIEF).await?;
        let (store, name) = (&shard.store().ok_or_else(not_owner)?, placement.schema.table_name());
        let shippers = linkage.addressees().filter(|partner| !linkage.is_paused_to(partner)).map(|partner| {
            Shipper { node: self, shard, store, name: name.clone(), rows: placement.entry.rows(), linkage, partner }
                .run()
        });
        let ship = async {
            join_all(shippers).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = self.log_cursors(&placement, shard, store, linkage) => result,
            never = ship => never,
        }
    }

    /// Returns if the replica is rebuilt.
    async fn log_cursors(
        &self,
        placement: &Placement,
        shard: &Shard,
        store: &Arc<Store>,
        linkage: &Linkage,
    ) -> Result<(), Exception> {
        while shard.store().is_some_and(|current| Arc::ptr_eq(&current, store)) {
            sleep(CURSOR_PERIOD).await;
            let link = store.state().map_err(Fault::from)?.link.unwrap_or_default();
            let cursors =
                linkage.receivers().filter_map(|partner| Some((partner.id, shard.lag(&link, partner.id).delivered?)));
            let deliveries = Deliveries { cursors: cursors.collect() };
            if !deliveries.cursors.is_empty() {
                // The shard reports its own faults.
                let _ = self.run_errand(placement, Errand::Deliveries(deliveries), Instant::now() + BRIEF).await;
            }
        }
        Ok(())
    }
}

impl Shipper<'_> {
    async fn run(self) -> Infallible {
        let (mut complaints, mut has_alarmed, start) =
            (Complaints::default(), false, self.node.context.peers.clock_ms());
        let subject = format!("table {}: cannot ship to {}", self.name, self.partner);
        loop {
            let Err(mut error) = self.session().await;
            // One of the two may be behind on the table's schema, or it may have gone another way.
            if !error.class.is_retried()
                && let Err(cause) = self.node.meet(&self.name, self.partner.id).await
            {
                error = cause;
            }
            let fault = Fault::from(error);
            let contact_ms = self.note(|lag| lag.fault = fault.to_string()).max(start);
            let silence = Duration::from_millis(self.node.context.peers.clock_ms().saturating_sub(contact_ms));
            if !std::mem::replace(&mut has_alarmed, silence > ALARM_AFTER) && has_alarmed {
                tracing::error!(
                    "{subject} for {} s; its changes pile up until it returns or is evicted: {fault}",
                    silence.as_secs()
                );
            }
            if silence > BRIEF {
                complaints.note(&subject, Err::<(), _>(fault));
            }
            sleep(RETRY).await;
        }
    }

    /// Returns when the partner last answered.
    fn note(&self, change: impl FnOnce(&mut Lag)) -> u64 {
        let mut lags = self.shard.lags.lock();
        let lag = lags.entry((self.linkage.group, self.partner.id)).or_default();
        change(lag);
        lag.contact_ms
    }

    fn note_contact(&self, change: impl FnOnce(&mut Lag)) {
        self.note(|lag| {
            (lag.contact_ms, lag.fault) = (self.node.context.peers.clock_ms(), String::new());
            change(lag);
        });
    }

    fn shipment(&self, kind: Kind, progress: BTreeMap<u32, Progress>) -> Shipment {
        let Linkage { group, shape, me: sender, .. } = *self.linkage;
        let (addressee, rows) = (self.partner.id, Some(self.rows.clone()));
        Shipment { kind: kind.into(), group, shape, sender, addressee, rows, progress, ..Shipment::default() }
    }

    /// What was read under another linkage must not go out under this one.
    fn check(&self, link: Option<&LinkState>) -> Result<(), Exception> {
        let is_same = link.is_some_and(|link| (link.group, link.version) == (self.linkage.group, self.linkage.version));
        if is_same { Ok(()) } else { Err(Class::TooBusy.because("the table's links are changing")) }
    }

    async fn session(&self) -> Result<Infallible, Exception> {
        let line = self.node.dial(self.partner).await?;
        loop {
            let own = self.linkage.own().sends().then(|| (self.linkage.me, Progress::default()));
            let probe = self.shipment(Kind::Changes, own.into_iter().collect());
            let landing: Landing = line.call("Ship", &pack(self.name.clone(), &probe)?, Instant::now() + BRIEF).await?;
            match landing.unseeded {
                Some(start) if self.linkage.is_home() => {
                    self.copy(&line, Rows { start, ..self.rows.clone() }, None).await?
                }
                Some(_) => {
                    self.note_contact(|_| {});
                    sleep(RETRY).await;
                }
                None => {
                    let link = self.store.state().map_err(Fault::from)?.link.unwrap_or_default();
                    let passed_on = self.shard.lag(&link, self.partner.id).delivered.unwrap_or_default().shape;
                    for leaving in
                        self.linkage.origins().filter(|one| one.state() == State::Leaving && one.left > passed_on)
                    {
                        self.copy(&line, self.rows.clone(), Some(leaving.id)).await?;
                    }
                    if !self.linkage.own().sends() {
                        self.note_contact(|lag| {
                            lag.delivered = Some(Delivered { stamp: 0, shape: self.linkage.shape })
                        });
                        return std::future::pending().await;
                    }
                    self.stream(&line, landing.heard).await?;
                }
            }
        }
    }

    /// Sends `rows` from a snapshot: all of them as a seed, or what an origin that is leaving may not have delivered.
    async fn copy(&self, line: &Line, mut rows: Rows, origin: Option<u32>) -> Result<(), Exception> {
        let export: Arc<Export> = self.store.export().map_err(Fault::from)?.into();
        self.check(export.state.link.as_ref())?;
        let mut heard = export.state.link.clone().unwrap_or_default().heard;
        let template = match origin {
            Some(origin) => self.shipment(Kind::Changes, [(origin, heard.remove(&origin).unwrap_or_default())].into()),
            None => {
                heard.insert(self.linkage.me, Progress::level(export.state.time, 0));
                self.shipment(Kind::Seed, heard)
            }
        };
        let (mut flight, mut is_read) = (Flight::new(line, &self.name), false);
        while !is_read || !flight.is_empty() {
            let landed =
                if is_read || !flight.has_room() { Some(flight.next().await) } else { flight.next().now_or_never() };
            if let Some(landed) = landed {
                let (size, ..) = landed?;
                self.note_contact(|lag| lag.seeded_bytes += size as u64);
                continue;
            }
            let (export, rest) = (export.clone(), rows.clone());
            let (changes, next) =
                offload(move || export.copy(&rest, origin, SHIPMENT_BYTES)).await.map_err(Fault::from)?;
            is_read = next.is_none();
            let end = next.unwrap_or_else(|| rows.end.clone());
            let start = std::mem::replace(&mut rows.start, end.clone());
            flight.send(&Shipment { rows: Some(Rows { start, end }), changes, ..template.clone() }, 0)?;
        }
        Ok(())
    }

    /// Sends the feed after the stamp `sent`. Returns if a shipment has overtaken another, and left a hole.
    async fn stream(&self, line: &Line, mut sent: u64) -> Result<(), Exception> {
        let (mut flight, mut sent_at, mut is_behind) = (Flight::new(line, &self.name), None, true);
        let mut feeds_due = Instant::now();
        loop {
            let (advanced, mut due) =
                (self.shard.advanced.notified(), sent_at.map_or_else(Instant::now, |at| at + SPACING));
            let is_early = !is_behind && Instant::now() < due;
            if flight.has_room() && !is_early {
                let read = || self.store.written(sent, &self.rows, SHIPMENT_BYTES);
                let feed = if is_behind { briefly(read) } else { read() }.map_err(Fault::from)?;
                self.check(Some(&feed.link))?;
                if sent < feed.trimmed {
                    return Err(Exception::invalid(
                        "it has lost changes that it had taken; evict it to have it seeded anew",
                    ));
                }
                let is_busy = self.node.context.peers.clock_ms() < Stamp(feed.link.changed).ms() as u64 + 1000;
                let period = if is_busy { BUSY_PERIOD } else { IDLE_PERIOD };
                due = sent_at.map_or(due, |at| at + period);
                is_behind = feed.to < feed.link.written;
                if sent < feed.link.written || due <= Instant::now() {
                    let others = self.linkage.receivers().filter(|other| other.id != self.partner.id);
                    let others =
                        others.map(|other| self.shard.lag(&feed.link, other.id).delivered.unwrap_or_default().stamp);
                    let progress = Progress::level(feed.to, others.fold(feed.to, u64::min));
                    let mut shipment = self.shipment(Kind::Changes, [(self.linkage.me, progress)].into());
                    if self.linkage.is_home() && feeds_due <= Instant::now() {
                        shipment.feeds = self.store.feed_positions().map_err(Fault::from)?;
                        feeds_due = Instant::now() + BUSY_PERIOD;
                    }
                    flight.send(&Shipment { after: sent, changes: feed.changes, ..shipment }, feed.to)?;
                    (sent, sent_at) = (sent.max(feed.to), Some(Instant::now()));
                    due = Instant::now() + if is_behind { Duration::ZERO } else { period };
                }
            }
            let has_room = flight.has_room();
            tokio::select! {
                biased;
                landed = flight.next() => {
                    let (_, goal, Landing { heard, shape, .. }) = landed?;
                    // A partner that knows of a newcomer may have seeded it with less than it has now.
                    if !self.linkage.includes(shape) {
                        return Err(Exception::invalid("it has a change to the table that this cluster lacks"));
                    }
                    let delivered = Some(Delivered { stamp: heard, shape: self.linkage.shape });
                    self.note_contact(|lag| (lag.delivered, lag.seeded_bytes) = (delivered, 0));
                    if heard < goal {
                        return Ok(());
                    }
                }
                () = tokio::task::yield_now(), if has_room && is_behind => {}
                () = advanced, if has_room && !is_early => {}
                () = sleep_until(due), if has_room => {}
            }
        }
    }
}
