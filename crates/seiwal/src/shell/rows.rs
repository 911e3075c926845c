//! The commands that read and write rows.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use seiwal_client::{Append, Client, Delete, Filter, Get, Increment, Put, Scan, Select, Table, WriteLevel};

use super::arguments::{Arguments, Options};
use super::output::{self, escaped};
use super::syntax::Value;

/// A family, and a qualifier if there is a colon.
fn column(value: Value) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
    let mut family = value.bytes()?;
    let qualifier = family.iter().position(|&byte| byte == b':').map(|colon| family.split_off(colon).split_off(1));
    Ok((family, qualifier))
}

/// The table, row, family and qualifier that a command starts with.
fn cell(client: &Client, arguments: &mut Arguments) -> Result<(Table, [Vec<u8>; 3])> {
    let (table, row) = (table(client, arguments)?, arguments.required("the row")?.bytes()?);
    let (family, qualifier) = column(arguments.required("the column")?)?;
    Ok((table, [row, family, qualifier.unwrap_or_default()]))
}

fn timestamp(arguments: &mut Arguments) -> Result<Option<i64>> {
    arguments.optional().map(Value::number).transpose().context("the timestamp")
}

/// Its writes are visible to the next command, even in another process.
fn table(client: &Client, arguments: &mut Arguments) -> Result<Table> {
    Ok(client.table(&arguments.table()?).with_write_level(WriteLevel::Visible))
}

pub(super) async fn put(client: &Client, mut arguments: Arguments) -> Result<()> {
    let (table, [row, family, qualifier]) = cell(client, &mut arguments)?;
    let mut put = Put::new(row).column(family, qualifier, arguments.required("the value")?.bytes()?);
    if let Some(timestamp) = timestamp(&mut arguments)? {
        put = put.at(timestamp);
    }
    let mut options = arguments.options()?;
    if let Some(ms) = options.take(&["TTL"], Value::number)? {
        put = put.ttl(Duration::from_millis(ms));
    }
    options.end()?;
    Ok(table.put(put).await.map(drop)?)
}

pub(super) async fn delete(client: &Client, mut arguments: Arguments) -> Result<()> {
    let (table, row) = (table(client, &mut arguments)?, arguments.required("the row")?.bytes()?);
    let (family, Some(qualifier)) = column(arguments.required("the column")?)? else {
        bail!("the column needs a colon; deleteall takes a whole family");
    };
    let delete = Delete::new(row).version(family, qualifier, timestamp(&mut arguments)?);
    arguments.end()?;
    Ok(table.delete(delete).await.map(drop)?)
}

pub(super) async fn delete_all(client: &Client, mut arguments: Arguments) -> Result<()> {
    let (table, rows) = (table(client, &mut arguments)?, arguments.0.pop_front().context("the row is missing")?);
    let column = arguments.optional().map(column).transpose()?.filter(|column| *column != (Vec::new(), None));
    let newest = timestamp(&mut arguments)?.unwrap_or(i64::MAX);
    arguments.end()?;
    let delete = |row: &[u8]| match (Delete::new(row).up_to(newest), &column) {
        (delete, None) => delete,
        (delete, Some((family, None))) => delete.family(family),
        (delete, Some((family, Some(qualifier)))) => delete.column(family, qualifier),
    };
    let Value::Hash(options) = rows else { return Ok(table.delete(delete(&rows.bytes()?)).await.map(drop)?) };

    let mut options = Options(options);
    let prefix = options.take(&["ROWPREFIXFILTER"], Value::bytes)?.context("ROWPREFIXFILTER is missing")?;
    ensure!(!prefix.is_empty(), "an empty ROWPREFIXFILTER would delete every row; use truncate for that");
    options.take(&["CACHE"], Value::number::<u32>)?;
    options.end()?;
    let (mut found, mut writer) =
        (table.scan(Scan::new().prefix(prefix).select(keys(Select::new()))), table.buffered_writer());
    while let Some(row) = found.try_next().await? {
        writer.write(delete(&row.key)).await?;
    }
    Ok(writer.flush().await.map(drop)?)
}

pub(super) async fn increment(client: &Client, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let (table, [row, family, qualifier]) = cell(client, &mut arguments)?;
    let amount = arguments.optional().map_or(Ok(1), Value::number)?;
    arguments.end()?;
    let row = table.increment(Increment::new(row).column(&family, &qualifier, amount)).await?.row;
    Ok(writeln!(out, "COUNTER VALUE = {}", row.counter(family, qualifier).context("no counter came back")?)?)
}

pub(super) async fn get_counter(client: &Client, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let (table, [row, family, qualifier]) = cell(client, &mut arguments)?;
    arguments.end()?;
    let Some(row) = table.get(Get::new(row).select(Select::new().column(&family, &qualifier))).await? else {
        return Ok(writeln!(out, "No counter found at specified coordinates")?);
    };
    Ok(writeln!(out, "COUNTER VALUE = {}", row.counter(family, qualifier).context("the value does not have 8 bytes")?)?)
}

pub(super) async fn append(client: &Client, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let (table, [row, family, qualifier]) = cell(client, &mut arguments)?;
    let append = Append::new(row).column(&family, &qualifier, arguments.required("the value")?.bytes()?);
    arguments.end()?;
    let row = table.append(append).await?.row;
    Ok(writeln!(out, "CURRENT VALUE = {}", escaped(row.value(family, qualifier).context("no value came back")?))?)
}

pub(super) async fn get(client: &Client, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let (table, row) = (table(client, &mut arguments)?, arguments.required("the row")?.bytes()?);
    let lists = std::iter::from_fn(|| arguments.optional()).map(Value::list).collect::<Result<Vec<_>>>()?;
    let mut options = arguments.options()?;
    let select = select(lists.concat(), &mut options)?;
    options.end()?;
    let found = table.get(Get::new(row).select(select)).await?;
    output::two_columns(out, "COLUMN", "CELL")?;
    for cell in found.iter().flat_map(|row| &row.cells) {
        output::two_columns(out, &format!(" {}", output::column(cell)), &output::content(cell))?;
    }
    output::total(out, found.is_some().into())
}

pub(super) async fn scan(client: &Client, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let (table, mut options) = (table(client, &mut arguments)?, arguments.options()?);
    let select = select(Vec::new(), &mut options)?;
    let (mut rows, mut count) = (table.scan(range(options)?.select(select)), 0);
    let mut next = rows.try_next().await?;
    output::two_columns(out, "ROW", "COLUMN+CELL")?;
    while let Some(row) = next {
        let key = format!(" {}", escaped(&row.key));
        for cell in &row.cells {
            output::two_columns(out, &key, &format!("column={}, {}", output::column(cell), output::content(cell)))?;
        }
        (next, count) = (rows.try_next().await?, count + 1);
    }
    output::total(out, count)
}

pub(super) async fn count(client: &Client, mut arguments: Arguments, out: &mut dyn Write) -> Result<()> {
    let (table, interval) = (table(client, &mut arguments)?, arguments.optional().map(Value::number).transpose()?);
    let mut options = arguments.options()?;
    let interval: u64 = options.take(&["INTERVAL"], Value::number)?.or(interval).unwrap_or(1000);
    // A filter may need to see more of a row than its first cell.
    let has_filter = options.0.iter().any(|(key, _)| key == "FILTER");
    let select = select(Vec::new(), &mut options)?;
    let (mut rows, mut count) =
        (table.scan(range(options)?.select(if has_filter { select } else { keys(select) })), 0_u64);
    while let Some(row) = rows.try_next().await? {
        count += 1;
        if count.is_multiple_of(interval) {
            writeln!(out, "Current count: {count}, row: {}", escaped(&row.key))?;
            out.flush()?;
        }
    }
    output::total(out, count)
}

fn keys(select: Select) -> Select {
    select.filter(Filter::first_cell()).filter(Filter::keys_only())
}

fn select(mut columns: Vec<Value>, options: &mut Options) -> Result<Select> {
    columns.extend(options.take(&["COLUMNS", "COLUMN"], Value::list)?.unwrap_or_default());
    let mut select = Select::new();
    for value in columns {
        select = match column(value)? {
            (family, None) => select.family(family),
            (family, Some(qualifier)) => select.column(family, qualifier),
        };
    }
    let span = |value: Value| match &value.list()?.into_iter().map(Value::number).collect::<Result<Vec<i64>>>()?[..] {
        &[from, to] if from <= to => Ok(from..to),
        _ => bail!("expected [FROM, TO], the earlier first"),
    };
    let instant = |value: Value| value.number().map(|time: i64| time..time.saturating_add(1));
    match (options.take(&["TIMERANGE"], span)?, options.take(&["TIMESTAMP"], instant)?) {
        (Some(_), Some(_)) => bail!("give TIMERANGE or TIMESTAMP, not both"),
        (Some(times), _) | (_, Some(times)) => select = select.times(times),
        (None, None) => {}
    }
    if let Some(versions) = options.take(&["VERSIONS"], Value::number::<std::num::NonZeroU32>)? {
        select = select.versions(versions.get());
    }
    if let Some(text) = options.take(&["FILTER"], Value::bytes)? {
        select = select.filter(Filter::parse(text)?);
    }
    Ok(select)
}

fn range(mut options: Options) -> Result<Scan> {
    let mut key = |keys| options.take(keys, Value::bytes).map(Option::unwrap_or_default);
    let (start, stop, prefix) = (key(&["STARTROW"])?, key(&["STOPROW", "ENDROW"])?, key(&["ROWPREFIXFILTER"])?);
    let scan = match options.take(&["REVERSED"], Value::flag)? {
        Some(true) => Scan::new().reversed().through(start).after(stop),
        _ => Scan::new().from(start).before(stop),
    };
    let limit = options.take(&["LIMIT"], Value::number::<i64>)?.and_then(|limit| u64::try_from(limit).ok());
    // These tune HBase's own client.
    options.take(&["CACHE"], Value::number::<u32>)?;
    options.take(&["CACHE_BLOCKS"], Value::flag)?;
    options.end().map(|()| scan.prefix(prefix).limit(limit.filter(|&limit| limit > 0).unwrap_or(u64::MAX)))
}
