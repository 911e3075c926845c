use std::sync::Arc;

use seiwal_wire::level::Freshness;
use seiwal_wire::mutation::SOURCE;
use seiwal_wire::pb;

use crate::hedge::Kind;
use crate::part::Part;
use crate::{
    Append, BufferedWriter, Client, Delete, Error, Get, Increment, Mutation, Outcome, Put, ReadLevel, Result, Row,
    Rows, Scan, Token, WriteLevel, owned,
};

/// Reads and writes one table. Clones are cheap, and any number of calls may be under way at once.
#[derive(Clone)]
pub struct Table {
    pub(crate) client: Client,
    /// One for each cluster.
    pub(crate) parts: Arc<[Arc<Part>]>,
    pub(crate) write_level: WriteLevel,
    freshness: Freshness,
}

impl Table {
    pub(crate) fn new(client: Client, parts: Arc<[Arc<Part>]>) -> Self {
        Self { client, parts, write_level: WriteLevel::default(), freshness: Freshness::default() }
    }

    /// A clone whose gets and scans have this level.
    #[must_use]
    pub fn with_read_level(&self, level: ReadLevel) -> Self {
        Self { freshness: level.into(), ..self.clone() }
    }

    /// A clone whose writes have this level.
    #[must_use]
    pub fn with_write_level(&self, write_level: WriteLevel) -> Self {
        Self { write_level, ..self.clone() }
    }

    /// `None` if the row has none of the cells asked for.
    pub async fn get(&self, get: Get) -> Result<Option<Row>> {
        Ok(self.get_many([get]).await?.remove(0))
    }

    /// Reads many rows with one call to each server, and returns them in the order of `gets`.
    pub async fn get_many(&self, gets: impl IntoIterator<Item = Get>) -> Result<Vec<Option<Row>>> {
        let mut gets: Vec<_> = gets.into_iter().map(|get| get.0).collect();
        gets.iter_mut().for_each(|get| self.freshness.write(&mut get.consistency, &mut get.attributes));
        let results = self.raw_get(gets).await.into_iter();
        results.map(|result| Ok(Some(result?.row).filter(|row| !row.cells.is_empty()))).collect()
    }

    /// For the gateway: gets as they came, each with its own level.
    #[doc(hidden)]
    pub async fn raw_get(&self, gets: Vec<pb::Get>) -> Vec<Result<Outcome>> {
        let (deadline, count) = (self.client.deadline(), gets.len());
        if gets.is_empty() {
            return Vec::new();
        }
        if let [part] = &self.parts[..] {
            return part.get(gets, deadline).await;
        }
        let read = async |at: usize| {
            let results = self.parts[at].get(gets.clone(), deadline).await;
            // A get that is at fault would be so in any cluster, and must not fail the others.
            match results.iter().find_map(|result| result.as_ref().err().filter(|error| !error.is_final())) {
                Some(error) => Err(error.clone()),
                None => Ok(results),
            }
        };
        let results = self.client.first_answer(if count == 1 { Kind::Get } else { Kind::Gets }, read).await;
        results.unwrap_or_else(|error| vec![Err(error); count])
    }

    /// Streams a range of rows.
    pub fn scan(&self, scan: Scan) -> Rows {
        let mut message = scan.message();
        self.freshness.write(&mut message.consistency, &mut message.attributes);
        Rows::new(self.clone(), message, scan.limit)
    }

    /// Returns once the cells are durable.
    pub async fn put(&self, put: Put) -> Result<Token> {
        Ok(self.write(put).await?.token)
    }

    /// It is no error if there is nothing to delete.
    pub async fn delete(&self, delete: Delete) -> Result<Token> {
        Ok(self.write(delete).await?.token)
    }

    /// The outcome has the counters' new values.
    pub async fn increment(&self, increment: Increment) -> Result<Outcome> {
        self.write(increment).await
    }

    /// The outcome has the columns' new values.
    pub async fn append(&self, append: Append) -> Result<Outcome> {
        self.write(append).await
    }

    /// Carries out any write, such as one with a condition.
    pub async fn write(&self, mutation: impl Into<Mutation>) -> Result<Outcome> {
        self.write_many([mutation.into()]).await.remove(0)
    }

    /// Carries out many writes with one call to each server. Each succeeds or fails by itself. On Seiwal, those of one
    /// row take effect in order; HBase does not promise that.
    pub async fn write_many(&self, mutations: impl IntoIterator<Item = impl Into<Mutation>>) -> Vec<Result<Outcome>> {
        let (writes, deadline) = (mutations.into_iter().map(Into::into).collect(), self.client.deadline());
        match &self.parts[..] {
            _ if Vec::is_empty(&writes) => Vec::new(),
            [part] => part.write(writes, self.write_level, deadline).await,
            // It goes on if the caller gives up, or the clusters would be left different.
            _ => {
                let table = self.clone();
                tokio::spawn(async move { table.write_composite(writes, deadline).await })
                    .await
                    .expect("it does not panic")
            }
        }
    }

    /// For loading many rows.
    pub fn buffered_writer(&self) -> BufferedWriter {
        BufferedWriter::new(self.clone())
    }

    /// The offset from which a stream job should read a [source](crate::Source) again: the greatest that one of its
    /// writes has given as [`resume_at`](crate::Source::resume_at), or else 0.
    pub async fn resume_point(&self, source: &str) -> Result<u64> {
        let get =
            pb::Get { row: owned([0]), attributes: vec![pb::Named::new(SOURCE, owned(source))], ..Default::default() };
        let row = self.raw_get(vec![get]).await.remove(0)?.row;
        row.counter("seiwal", "resume").map(|offset| offset as u64).ok_or_else(Error::needs_seiwal)
    }
}
