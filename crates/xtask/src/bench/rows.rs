//! The table and the rows that the benchmarks of the Rust client use.

use anyhow::Result;
use seiwal_client::{Client, FamilySchema, Put, Table, TableSchema};

pub(super) const TABLE: &str = "bench";

pub(super) fn schema() -> TableSchema {
    TableSchema::new(TABLE).family(FamilySchema::new("f"))
}

/// Neighbours in number are far apart in the table.
pub(super) fn key(number: u64) -> String {
    format!("row{:016x}", number.wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

/// Letters and digits, which compress little.
pub(super) fn text(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(length).collect()
}

pub(super) fn put(number: u64, value: &str) -> Put {
    Put::new(key(number)).column("f", "v", value)
}

/// Creates the table with the rows `0..rows`.
pub(super) async fn load(client: &Client, schema: TableSchema, rows: u64, value_bytes: usize) -> Result<Table> {
    client.admin().create_table(schema).await?;
    let (table, text) = (client.table(TABLE), text(value_bytes + 100_000));
    let mut writer = table.buffered_writer();
    for number in 0..rows {
        writer.write(put(number, &text[fastrand::usize(..100_000)..][..value_bytes])).await?;
    }
    writer.flush().await?;
    Ok(table)
}

pub(super) async fn drop_table(client: &Client) -> Result<()> {
    client.admin().disable_table(TABLE).await?;
    Ok(client.admin().delete_table(TABLE).await?)
}
