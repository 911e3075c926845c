//! When a write is acknowledged, and what a read is sure to see.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use seiwal_wire::level::{Freshness, Level};

use crate::{Error, Result};

/// When a write is acknowledged. Either way it is then durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WriteLevel {
    /// [`Logged`](Self::Logged) wherever that is possible, and otherwise [`Visible`](Self::Visible).
    #[default]
    ByTable,
    /// When the shard's owner has applied it.
    Visible,
    /// When the log has it, even if every node is down. Other clients see it some milliseconds later. It takes the
    /// feature `logged`, a table with `seiwal.logged`, and puts and deletes that fit in a record; anything else is refused.
    Logged,
}

/// What a read is sure to see. All but the first can be served by any replica, and are hedged. HBase serves the middle
/// two as strong reads.
///
/// ```
/// use seiwal_client::{Client, FamilySchema, Get, Put, ReadLevel, TableSchema};
///
/// # pub async fn example(address: &str) -> Result<(), seiwal_client::Error> {
/// # let client = Client::connect(address).await?;
/// # client.admin().create_table(TableSchema::new("carts").family(FamilySchema::new("f"))).await?;
/// let token = client.table("carts").put(Put::new("ada").column("f", "item", "tea")).await?;
///
/// // As text, the token can go to another process.
/// let token = token.to_string().parse()?;
/// let carts = client.table("carts").with_read_level(ReadLevel::After(token));
/// assert!(carts.get(Get::new("ada")).await?.is_some());
/// # Ok(()) }
/// # let server = seiwal_testkit::Seiwal::serve_built().unwrap();
/// # tokio::runtime::Runtime::new().unwrap().block_on(example(&server.rpc_address().to_string())).unwrap();
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ReadLevel {
    /// Every visible write that has been acknowledged, and this client's own logged ones.
    #[default]
    Strong,
    /// At least the writes that the token stands for.
    After(Token),
    /// Everything that was written longer ago than this. With zero that includes every logged write so far, and every
    /// event of the topic that the table is over.
    Bounded(Duration),
    /// The table as it was at some time. It works with the log down.
    Any,
}

impl From<ReadLevel> for Freshness {
    fn from(level: ReadLevel) -> Self {
        let (level, after) = match level {
            ReadLevel::Strong => (Level::Strong, Token::default()),
            // Such a token is what HBase gives.
            ReadLevel::After(token) if token.0.is_empty() => (Level::Strong, token),
            ReadLevel::After(token) => (Level::Any, token),
            ReadLevel::Bounded(age) => (Level::Bounded(age), Token::default()),
            ReadLevel::Any => (Level::Any, Token::default()),
        };
        Self { level, after: after.marks() }
    }
}

/// Stands for one or more writes, so that a [read](ReadLevel::After) can wait for them. It converts to and from text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Token(pub(crate) Bytes);

impl Token {
    /// Makes it stand for the writes of `other` too. Its size grows only with the number of partitions.
    pub fn merge(&mut self, other: &Self) {
        if self.0.is_empty() {
            self.0 = other.0.clone();
        } else if !other.0.is_empty() && self != other {
            let mut merged = self.marks();
            other.marks().marks.into_iter().for_each(|mark| merged.add(mark));
            self.0 = merged.encode_to_vec().into();
        }
    }

    pub(crate) fn marks(&self) -> seiwal_model::Token {
        seiwal_model::Token::decode(self.0.clone()).unwrap_or_default()
    }
}

/// In hexadecimal. The bytes are what the attribute `seiwal.after` takes.
impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let token = hex::decode(text.trim()).ok().map(|bytes| Self(bytes.into()));
        let is_whole = |token: &Self| token.marks().encoded_len() == token.0.len();
        token
            .filter(is_whole)
            .ok_or_else(|| Error::invalid(format!("'{}' is not a token", seiwal_model::printable(text.as_bytes()))))
    }
}
