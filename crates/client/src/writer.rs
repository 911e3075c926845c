use std::collections::HashSet;

use bytes::Bytes;
use prost::Message;
use seiwal_model::printable;
use tokio::task::JoinHandle;

use crate::{Error, Mutation, Table, Token};

const BATCH_BYTES: usize = 2 << 20;
/// HBase warns of larger batches.
const BATCH_WRITES: usize = 5000;

/// The writes of a batch that failed, by the keys of their rows. The others have taken effect.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} writes failed, the first to row '{}': {}", .0.len(), printable(&.0[0].0), .0[0].1)]
pub struct Unwritten(pub Vec<(Bytes, Error)>);

/// Gathers writes into batches of 2 MiB, and sends one while the next fills. Batches take effect in order.
///
/// Writes that are still in the buffer are lost when this is dropped, so end with [`flush`](Self::flush).
///
/// ```
/// use seiwal_client::{Client, FamilySchema, Get, Put, TableSchema};
///
/// # pub async fn example(address: &str) -> Result<(), Box<dyn std::error::Error>> {
/// # let client = Client::connect(address).await?;
/// # client.admin().create_table(TableSchema::new("squares").family(FamilySchema::new("f"))).await?;
/// let mut writer = client.table("squares").buffered_writer();
/// for n in 0..10_000_u64 {
///     writer.write(Put::new(format!("{n:05}")).column("f", "square", (n * n).to_string())).await?;
/// }
/// writer.flush().await?;
/// # assert!(client.table("squares").get(Get::new("09999")).await?.is_some());
/// # Ok(()) }
/// # let server = seiwal_testkit::Seiwal::serve_built().unwrap();
/// # tokio::runtime::Runtime::new().unwrap().block_on(example(&server.rpc_address().to_string())).unwrap();
/// ```
#[must_use]
pub struct BufferedWriter {
    table: Table,
    buffer: Vec<Mutation>,
    bytes: usize,
    sending: Option<JoinHandle<Sent>>,
    /// For the batches that have been answered.
    token: Token,
}

type Sent = (Token, Vec<(Bytes, Error)>);

impl BufferedWriter {
    pub(crate) fn new(table: Table) -> Self {
        Self { table, buffer: Vec::new(), bytes: 0, sending: None, token: Token::default() }
    }

    /// Adds a write. An error is about earlier ones, and the writer can go on being used.
    pub async fn write(&mut self, mutation: impl Into<Mutation>) -> Result<(), Unwritten> {
        let mutation = mutation.into();
        self.bytes += mutation.parts.iter().map(Message::encoded_len).sum::<usize>();
        self.buffer.push(mutation);
        if self.bytes >= BATCH_BYTES || self.buffer.len() >= BATCH_WRITES { self.send().await } else { Ok(()) }
    }

    /// Returns once every write so far is durable or in the error. The token stands for them all.
    pub async fn flush(&mut self) -> Result<Token, Unwritten> {
        let failed: Vec<_> =
            [self.send().await, self.send().await].into_iter().filter_map(Result::err).flat_map(|all| all.0).collect();
        if failed.is_empty() { Ok(self.token.clone()) } else { Err(Unwritten(failed)) }
    }

    /// Waits for the batch that is under way, and starts the next.
    async fn send(&mut self) -> Result<(), Unwritten> {
        let (token, failed) = match &mut self.sending {
            Some(sending) => sending.await.expect("a batch does not panic, and its runtime is running this"),
            None => Sent::default(),
        };
        self.token.merge(&token);
        let (table, writes) = (self.table.clone(), std::mem::take(&mut self.buffer));
        let send = async move {
            let rows: Vec<_> = writes.iter().map(|write| write.row().clone()).collect();
            let (mut tokens, mut failed) = (HashSet::new(), Vec::new());
            for (row, result) in rows.into_iter().zip(table.write_many(writes).await) {
                match result {
                    Ok(outcome) => drop(tokens.insert(outcome.token)),
                    Err(error) => failed.push((row, error)),
                }
            }
            let mut all = Token::default();
            tokens.iter().for_each(|token| all.merge(token));
            (all, failed)
        };
        (self.bytes, self.sending) = (0, Some(tokio::spawn(send)));
        if failed.is_empty() { Ok(()) } else { Err(Unwritten(failed)) }
    }
}
