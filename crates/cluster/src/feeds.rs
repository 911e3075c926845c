//! The rules by which a table's feeds change. They are part of its schema, so they reach its shards and its partners.

use seiwal_mapping::Projection;
use seiwal_model::feed::Sink;
use seiwal_model::schema::check_name;
use seiwal_model::{Catalog, Feed, Schema};

use crate::links;

const MOST_FEEDS: usize = 64;
const MOST_URL_BYTES: usize = 4096;
const MOST_MAPPING_BYTES: usize = 256 << 10;

/// The table's schema with one more feed.
pub fn add(catalog: &Catalog, schema: &Schema, feed: &Feed) -> Result<Schema, String> {
    check_name(&feed.name, &['-', '.'])?;
    if let Some((table, _)) = catalog.feed(&feed.name) {
        return Err(format!("there is a feed {} already, of table {}", feed.name, table.schema().table_name()));
    }
    let is_lake = matches!(feed.sink(), Sink::Delta | Sink::Hive);
    let mut rivals = catalog.feeds().filter(|(table, _)| is_lake || table.schema().table == schema.table);
    if let Some((_, rival)) = rivals.find(|(_, other)| other.url == feed.url) {
        return Err(format!("the feed {} writes there already", rival.name));
    }
    match () {
        () if schema.feeds.len() >= MOST_FEEDS => return Err(format!("a table has at most {MOST_FEEDS} feeds")),
        () if feed.url.len() > MOST_URL_BYTES || feed.url.contains(char::is_control) => {
            return Err(format!("a URL has at most {MOST_URL_BYTES} bytes, and no control characters"));
        }
        () if feed.mapping.len() > MOST_MAPPING_BYTES => {
            return Err(format!("a mapping has at most {MOST_MAPPING_BYTES} bytes"));
        }
        () if feed.sink() == Sink::Hbase && !feed.mapping.is_empty() => {
            return Err("a feed to HBase carries cells as they are, and takes no mapping".to_owned());
        }
        () if feed.sink() != Sink::Hbase && feed.flush_ms > 0 => return Err("only HBase has a WAL to skip".to_owned()),
        () => Projection::of(feed, schema).map(drop)?,
    }
    let mut schema = schema.clone();
    schema.feeds.push(feed.clone());
    // No change may reach a partner before that knows to keep it for the feed.
    announce(&mut schema, true).map(|()| schema)
}

/// Pauses a feed, resumes it, or with `None` removes it.
pub fn steer(schema: &mut Schema, id: u64, is_paused: Option<bool>) -> Result<(), String> {
    match is_paused {
        Some(is_paused) => schema.feeds.iter_mut().filter(|one| one.id == id).for_each(|one| one.is_paused = is_paused),
        None => schema.feeds.retain(|feed| feed.id != id),
    }
    announce(schema, false)
}

fn announce(schema: &mut Schema, is_shape: bool) -> Result<(), String> {
    let Some(linkage) = &mut schema.linkage else { return Ok(()) };
    links::check_home(linkage).map(|()| links::bump(linkage, is_shape))
}

/// Refuses what would remove rows or cells behind the back of a feed.
pub(crate) fn check_unfed(schema: &Schema, deed: &str) -> Result<(), String> {
    schema.feeds.first().map_or(Ok(()), |Feed { name, .. }| {
        let table = schema.table_name();
        Err(format!(
            "table {table} has the feed {name}, whose sink cannot follow {deed}; `seiwal feed remove` it first"
        ))
    })
}
