//! Scanners, which stay open between requests and hand out a page of cells at a time.
//!
//! A request does not say which page it wants, so a repeat cannot be told from a request for the next. A scanner whose
//! page was begun and not finished is therefore spoiled, and fails from then on.

use std::vec;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::StatusCode;
use seiwal_bridge::{Cursor, column_name};
use seiwal_client::{Cell, Class, Row, Table};
use seiwal_model::printable;
use seiwal_wire::pb;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;

use super::filter_model;
use super::sending::send;
use super::spec::{selection, time_range, versions};
use crate::Door;
use crate::bodies::ScanOrder;
use crate::codec::cells_out::CellWriter;
use crate::codec::{Fields, Model, base64};
use crate::fault::{Fault, Result};
use crate::http::{Call, Media, Reply};

const FIELDS: &[&str] = &[
    "startRow",
    "endRow",
    "includeStartRow",
    "includeStopRow",
    "column",
    "batch",
    "startTime",
    "endTime",
    "maxVersions",
    "filter",
    "labels",
    "caching",
    "cacheBlocks",
];

pub(crate) struct Scanner {
    cursor: Cursor,
    page_cells: usize,
    /// The key and the remaining cells of a row in which a page has ended.
    rest: (Bytes, vec::IntoIter<Cell>),
    /// Whether cells have been taken for a page that has not been finished.
    is_in_page: bool,
}

impl Model for ScanOrder {
    const ROOT: &str = "Scanner";

    fn from_fields(fields: Fields<'_>, media: Media) -> Result<Self> {
        if media == Media::Json {
            fields.allow_only(FIELDS)?;
        }
        let labels = fields.list("labels").iter().chain(fields.list("label"));
        Ok(Self {
            start: fields.bytes("startRow")?,
            stop: fields.bytes("endRow")?,
            include_start: fields.flag("includeStartRow")?,
            include_stop: fields.flag("includeStopRow")?,
            columns: fields.all_bytes("column")?,
            page_cells: fields.number("batch")?,
            from: fields.number("startTime")?,
            to: fields.number("endTime")?,
            versions: fields.number("maxVersions")?,
            filter: fields.one("filter")?.map(|json| json.as_str().map_or_else(|| json.to_string(), str::to_owned)),
            labels: labels.map(Value::to_string).collect(),
        })
    }
}

/// As in HBase, the table is first asked for the first page.
pub(crate) fn open(door: &Door, table: &Table, call: &Call) -> Result<Reply> {
    let mut order = ScanOrder::read(call)?;
    if !order.labels.is_empty() {
        return Err(Fault::bad("visibility labels are not supported by Seiwal"));
    }
    order.columns.sort_unstable();
    let filter = order.filter.filter(|json| !json.trim().is_empty());
    let scan = pb::Scan {
        start: order.start,
        stop: order.stop,
        include_start: order.include_start,
        include_stop: order.include_stop,
        columns: selection(&order.columns),
        times: time_range(order.from, order.to)?,
        max_versions: Some(versions(order.versions.unwrap_or(i32::MAX))?),
        filter: filter.map(|json| filter_model::parse(&json)).transpose()?,
        ..Default::default()
    };
    let page_cells = order.page_cells.map_or(usize::MAX, |cells| cells.max(1) as usize);
    let scanner =
        Scanner { cursor: Cursor::new(table, scan, None), page_cells, rest: Default::default(), is_in_page: false };
    Reply::created(format!("{}/{}", call.url().trim_end_matches('/'), door.scanners.add(scanner)?))
}

/// A page is short only at the scan's end, however large it is.
pub(crate) async fn next(door: &Door, call: &Call, id: &str) -> Result<Reply> {
    let media = call.accepted(Media::MODELS_OR_RAW)?;
    let limit = |name| Ok::<_, Fault>(call.number::<i64>(name)?.filter(|&most| most > 0).map(|most| most as usize));
    let (cells, rows) = if media == Media::Raw { (Some(1), None) } else { (limit("c")?, limit("n")?) };
    let scanner = parse_id(id).and_then(|id| door.scanners.get(id)).ok_or_else(|| unknown(door, id))?;
    let busy = |_| Fault::new(StatusCode::SERVICE_UNAVAILABLE, "another request is still reading this scanner");
    let scanner = tokio::time::timeout(door.lease, scanner.lock_owned()).await.map_err(busy)?;
    if scanner.is_in_page {
        let cause = "a page of this scanner was not delivered; open another after the last cell that you have";
        return Err(Fault::new(StatusCode::GONE, cause));
    }
    let mut page = Page { cells: cells.unwrap_or(scanner.page_cells), rows: rows.unwrap_or(usize::MAX), scanner };
    let reply = if media == Media::Raw {
        let row = page.next().await?;
        page.scanner.is_in_page = false;
        row.map(|row| raw(&row.key, &row.cells[0])).transpose()?
    } else {
        let rows = stream::try_unfold(page, |mut page| async { Ok(page.next().await?.map(|row| (row, page))) });
        send(CellWriter::new(media), rows.boxed()).await?
    };
    Ok(reply.unwrap_or_else(|| Reply::empty(StatusCode::NO_CONTENT)).uncached())
}

pub(crate) fn close(door: &Door, id: &str) -> Result<Reply> {
    if parse_id(id).is_some_and(|id| door.scanners.close(id)) { Ok(Reply::ok()) } else { Err(unknown(door, id)) }
}

/// What may still go into one reply.
struct Page {
    scanner: OwnedMutexGuard<Scanner>,
    cells: usize,
    rows: usize,
}

impl Page {
    /// A row, or as much of it as the page has room for.
    async fn next(&mut self) -> Result<Option<Row>> {
        let scanner = &mut *self.scanner;
        let has_room = self.cells > 0 && self.rows > 0;
        while has_room && scanner.rest.1.len() == 0 {
            let row = scanner.cursor.next().await.map_err(|error| match error.class() {
                Some(Class::TableNotEnabled) => Fault::new(StatusCode::GONE, error),
                _ => error.into(),
            });
            let Some(Row { key, cells }) = row? else { break };
            scanner.rest = (key, cells.into_iter());
        }
        let (key, rest) = &mut scanner.rest;
        scanner.is_in_page = has_room && rest.len() > 0;
        if !scanner.is_in_page {
            return Ok(None);
        }
        let cells: Vec<_> =
            if rest.len() <= self.cells { std::mem::take(rest).collect() } else { rest.take(self.cells).collect() };
        (self.cells, self.rows) = (self.cells - cells.len(), self.rows - 1);
        Ok(Some(Row { key: key.clone(), cells }))
    }
}

fn raw(key: &[u8], cell: &Cell) -> Result<Reply> {
    Reply::whole(Media::Raw, cell.value.clone())
        .with("x-row", base64::encode(key))?
        .with("x-column", base64::encode(&column_name(&cell.family, &cell.qualifier)))?
        .with("x-timestamp", cell.timestamp.to_string())
}

fn parse_id(id: &str) -> Option<i32> {
    id.trim_end_matches('/').parse().ok()
}

fn unknown(door: &Door, id: &str) -> Fault {
    let (id, lease) = (printable(id.as_bytes()), door.lease);
    Fault::missing(format!("this node has no scanner {id}: it was closed, or it expired after {lease:?} without use"))
}
