//! Appends one client's writes to one partition.
//!
//! It has one record in flight, which takes all writes that have queued up. If the outcome of an append is unknown it
//! sends the same bytes again and nothing else meanwhile, so a copy that lands late is a repeat and overwrites nothing.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prost::Message;
use seiwal_log::{AppendError, Log, Partition};
use seiwal_model::log_map::Target;
use seiwal_model::record::Body;
use seiwal_model::{Batch, Mark, Mutation, Record, Rows, envelope};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::composite::now_ms;
use crate::{Error, Token};

/// Room in a record for all but its mutations, and beside each mutation for its writer and sequence number.
const RECORD_OVERHEAD: usize = 256;
const MUTATION_OVERHEAD: usize = 32;
/// Rows share these by their hash.
const SLOTS: usize = 1024;

#[derive(Clone)]
pub(super) enum Unlogged {
    /// The partition is gone, so the table has been truncated or deleted.
    Gone,
    Failed(Error),
}

struct Order {
    mutations: Vec<Mutation>,
    bytes: usize,
    reply: oneshot::Sender<Result<Token, Unlogged>>,
}

/// The position of the last write to the rows of each slot.
type Written = Arc<Mutex<Vec<Option<u128>>>>;

pub(super) struct Appender {
    pub(super) rows: Rows,
    /// What one record holds, in the measure of [`size`].
    pub(super) room: usize,
    mark: Mark,
    written: Written,
    orders: mpsc::UnboundedSender<Order>,
}

pub(super) fn size(mutation: &Mutation) -> usize {
    mutation.encoded_len() + MUTATION_OVERHEAD
}

fn slot(row: &[u8]) -> usize {
    foldhash::fast::FixedState::default().hash_one(row) as usize % SLOTS
}

impl Appender {
    pub(super) async fn open(log: &dyn Log, target: &Target, table: u64) -> Result<Arc<Self>, seiwal_log::Error> {
        let (partition, mark) = (log.open(&target.partition).await?, target.mark.clone().unwrap_or_default());
        if partition.incarnation().as_bytes()[..] != mark.incarnation {
            return Err(seiwal_log::Error::Unsafe(format!("the partition {} has been recreated", target.partition)));
        }
        let (room, written) =
            (partition.max_record_bytes().saturating_sub(RECORD_OVERHEAD), Arc::new(Mutex::new(vec![None; SLOTS])));
        let (orders, queue) = mpsc::unbounded_channel();
        let writer = Writer {
            partition,
            table,
            mark: mark.clone(),
            written: written.clone(),
            id: fastrand::u64(1..),
            sequence: 0,
        };
        tokio::spawn(writer.run(queue, room));
        Ok(Arc::new(Self { rows: target.rows.clone().unwrap_or_default(), room, mark, written, orders }))
    }

    pub(super) fn is_for(&self, target: &Target) -> bool {
        target.mark.as_ref().is_some_and(|mark| mark.incarnation == self.mark.incarnation)
    }

    /// Queues writes that fit in one record. They are dropped unappended if the receiver is before their turn.
    pub(super) fn append(&self, mutations: Vec<Mutation>, bytes: usize) -> oneshot::Receiver<Result<Token, Unlogged>> {
        let (reply, answer) = oneshot::channel();
        let _ = self.orders.send(Order { mutations, bytes, reply });
        answer
    }

    /// At or behind the last acknowledged write to a row, or to any.
    pub(super) fn last_write(&self, row: Option<&[u8]>) -> Option<Mark> {
        let written = self.written.lock();
        let position = row.map_or_else(|| written.iter().copied().max().flatten(), |row| written[slot(row)])?;
        Some(Mark { position: Some(position.into()), ..self.mark.clone() })
    }
}

struct Writer {
    partition: Arc<dyn Partition>,
    table: u64,
    mark: Mark,
    written: Written,
    id: u64,
    sequence: u64,
}

impl Writer {
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Order>, room: usize) {
        let mut held = None;
        while let Some(first) = if held.is_some() { held.take() } else { queue.recv().await } {
            let (mut bytes, mut orders) = (first.bytes, vec![first]);
            while held.is_none()
                && let Ok(order) = queue.try_recv()
            {
                bytes += order.bytes;
                if bytes <= room { orders.push(order) } else { held = Some(order) }
            }
            orders.retain(|order| !order.reply.is_closed());
            if !orders.is_empty() {
                let result = self.append(&mut orders).await;
                if result.is_err() {
                    // The numbers that never land would be a gap for the shard to remember.
                    (self.id, self.sequence) = (fastrand::u64(1..), 0);
                }
                orders.into_iter().for_each(|order| drop(order.reply.send(result.clone())));
            }
        }
    }

    async fn append(&mut self, orders: &mut [Order]) -> Result<Token, Unlogged> {
        let mut mutations: Vec<_> = orders.iter_mut().flat_map(|order| std::mem::take(&mut order.mutations)).collect();
        for mutation in mutations.iter_mut().filter(|mutation| mutation.writer == 0) {
            self.sequence += 1;
            (mutation.writer, mutation.sequence) = (self.id, self.sequence);
        }
        let slots: Vec<_> = mutations.iter().map(|mutation| slot(&mutation.row)).collect();
        let body = Some(Body::Batch(Batch { table: self.table, mutations }));
        let record = envelope::seal(&Record {
            incarnation: self.mark.incarnation.clone(),
            clock: now_ms() as u64,
            body,
            ..Record::default()
        });
        let mut may_have_landed = false;
        let position = loop {
            let failure = match self.partition.append(record.clone()).await {
                Ok(appended) => break appended.position.0,
                Err(failure) => failure,
            };
            may_have_landed |= matches!(failure, AppendError::Unknown(_));
            match failure {
                AppendError::Rejected(seiwal_log::Error::Missing(_))
                | AppendError::Unknown(seiwal_log::Error::Missing(_)) => {
                    return Err(Unlogged::Gone);
                }
                AppendError::Rejected(seiwal_log::Error::Unavailable(_)) | AppendError::Unknown(_)
                    if orders.iter().any(|order| !order.reply.is_closed()) =>
                {
                    sleep(Duration::from_millis(20)).await;
                }
                _ if may_have_landed => return Err(Unlogged::Failed(Error::InDoubt(failure.to_string()))),
                _ => return Err(Unlogged::Failed(Error::invalid(failure))),
            }
        };
        let mut written = self.written.lock();
        slots.into_iter().for_each(|slot| written[slot] = Some(position));
        let marks = vec![Mark { position: Some(position.into()), ..self.mark.clone() }];
        Ok(Token(seiwal_model::Token { marks }.encode_to_vec().into()))
    }
}
