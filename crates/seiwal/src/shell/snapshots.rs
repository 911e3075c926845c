//! The commands about snapshots.

use anyhow::{Context, Result, ensure};
use seiwal_client::Client;

use super::arguments::Arguments;
use crate::snapshots::PATIENCE;

pub(super) const NAME: &str = "the snapshot's name";

pub(super) async fn take(client: &Client, mut arguments: Arguments) -> Result<()> {
    let (table, name) = (arguments.table()?, arguments.only(NAME)?);
    Ok(client.with_timeout(PATIENCE).admin().snapshot(&name, &table, None).await?)
}

pub(super) async fn clone(client: &Client, mut arguments: Arguments) -> Result<()> {
    let (name, table) = (arguments.required(NAME)?.text()?, arguments.only("the new table's name")?);
    ensure!(client.admin().describe(&table).await?.is_none(), "there is a table {table} already");
    Ok(client.with_timeout(PATIENCE).admin().restore_snapshot(&name, &table).await?)
}

pub(super) async fn restore(client: &Client, name: &str) -> Result<()> {
    let snapshot = client.admin().snapshots().await?.into_iter().find(|snapshot| snapshot.name == name);
    let table = snapshot.with_context(|| format!("there is no snapshot '{name}'"))?.table;
    Ok(client.with_timeout(PATIENCE).admin().restore_snapshot(name, &table).await?)
}
