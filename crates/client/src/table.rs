use std::sync::Arc;

use crate::batch::{self, Action};
use crate::regions::Regions;
use crate::{Append, BufferedWriter, Client, Delete, Get, Increment, Mutation, Outcome, Put, Result, Row, Rows, Scan};

pub(crate) const SERVICE: &str = "ClientService";

/// Reads and writes one table. Clones are cheap, and any number of calls may be under way at once.
#[derive(Clone)]
pub struct Table {
    pub(crate) client: Client,
    pub(crate) regions: Arc<Regions>,
}

impl Table {
    /// `None` if the row has none of the cells asked for.
    pub async fn get(&self, get: Get) -> Result<Option<Row>> {
        Ok(self.get_many([get]).await?.remove(0))
    }

    /// Reads many rows with one call to each server, and returns them in the order of `gets`.
    pub async fn get_many(&self, gets: impl IntoIterator<Item = Get>) -> Result<Vec<Option<Row>>> {
        let actions: Vec<_> = gets.into_iter().map(|get| Action::Get(get.0)).collect();
        let results = batch::run(self, actions.into_iter()).await.into_iter();
        results.map(|(_, result)| Ok(Some(result?.row).filter(|row| !row.cells.is_empty()))).collect()
    }

    /// Streams a range of rows.
    pub fn scan(&self, scan: Scan) -> Rows {
        Rows::new(self.clone(), scan)
    }

    /// Returns once the cells are durable and visible.
    pub async fn put(&self, put: Put) -> Result<()> {
        self.write(put).await.map(drop)
    }

    /// It is no error if there is nothing to delete.
    pub async fn delete(&self, delete: Delete) -> Result<()> {
        self.write(delete).await.map(drop)
    }

    /// Returns the counters' new values.
    pub async fn increment(&self, increment: Increment) -> Result<Row> {
        Ok(self.write(increment).await?.row)
    }

    /// Returns the columns' new values.
    pub async fn append(&self, append: Append) -> Result<Row> {
        Ok(self.write(append).await?.row)
    }

    /// Carries out any write, such as one with a condition.
    pub async fn write(&self, mutation: impl Into<Mutation>) -> Result<Outcome> {
        self.write_many([mutation.into()]).await.remove(0)
    }

    /// Carries out many writes with one call to each server. Each succeeds or fails by itself. On Seiwal, those of one
    /// row take effect in order; HBase does not promise that.
    pub async fn write_many(&self, mutations: impl IntoIterator<Item = impl Into<Mutation>>) -> Vec<Result<Outcome>> {
        let actions: Vec<_> = mutations.into_iter().map(|mutation| Action::Write(mutation.into())).collect();
        batch::run(self, actions.into_iter()).await.into_iter().map(|(_, result)| result).collect()
    }

    /// For loading many rows.
    pub fn buffered_writer(&self) -> BufferedWriter {
        BufferedWriter::new(self.clone())
    }
}
