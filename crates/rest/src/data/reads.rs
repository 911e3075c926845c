//! Reads that keep no state: of a row, of several, and of a range.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;
use seiwal_bridge::Cursor;
use seiwal_client::{Filter, Row, Table};
use seiwal_wire::pb;

use super::sending::{send, send_one};
use super::spec::{self, Keys, Spec, selection, time_range};
use crate::codec::base64;
use crate::codec::cells_out::CellWriter;
use crate::fault::{Fault, Result};
use crate::http::{Call, Media, Reply};

/// How many rows of a multiget are asked for, and held, at once.
const GETS_AT_ONCE: usize = 100;
/// A multiget's rows times the columns in its path.
const MOST_COLUMNS: usize = 1_000_000;

pub(crate) async fn get(table: &Table, call: &Call, path: &str) -> Result<Reply> {
    const RAW_OR_MODELS: &[Media] = &[Media::Raw, Media::Xml, Media::Json, Media::Protobuf, Media::IetfProtobuf];
    let (spec, versions) = (Spec::parse(path.as_bytes(), Keys::of(call)?)?, versions(call, "v")?);
    let is_one_cell = spec.end.is_none() && matches!(&spec.columns[..], [column] if column.contains(&b':'));
    let media = call.accepted(if is_one_cell { RAW_OR_MODELS } else { Media::MODELS_OR_RAW })?;
    if media == Media::Raw && spec.columns.len() != 1 {
        return Err(Fault::bad("a raw value is that of exactly one column; ask for JSON, XML or protobuf to get more"));
    }
    let row = match &spec.end {
        None => table.raw_get(vec![get_of(&spec, versions)?]).await.remove(0)?.row,
        Some(end) => {
            let (start, stop, columns) = (Some(spec.row.clone()), Some(end.clone()), selection(&spec.columns));
            let scan =
                pb::Scan { start, stop, columns, times: spec.times, max_versions: versions, ..Default::default() };
            if media != Media::Raw {
                let rows = table.raw_scan(scan, None).err_into().boxed();
                return send(CellWriter::new(media), rows).await?.ok_or_else(|| Fault::missing(""));
            }
            table.raw_scan(scan, Some(1)).try_next().await?.unwrap_or_default()
        }
    };
    match row.cells.first() {
        None => Err(Fault::missing("")),
        Some(cell) if media == Media::Raw => {
            Reply::whole(media, cell.value.clone()).with("x-timestamp", cell.timestamp.to_string())
        }
        Some(_) => send_one(CellWriter::new(media), &row),
    }
}

/// `columns` are read of every row, beside any that a row names itself.
pub(crate) async fn multiget(table: Table, call: &Call, columns: &str) -> Result<Reply> {
    let (media, keys, versions) = (call.accepted(Media::MODELS)?, Keys::of(call)?, versions(call, "v")?);
    let (columns, filter) = (unescape_path(columns.trim_end_matches('/')), filter(call)?.map(Filter::into_raw));
    if call.parameters("row").count() * spec::list(&columns).count() > MOST_COLUMNS {
        return Err(Fault::bad(format!("a multiget's rows times its columns may be {MOST_COLUMNS} at most")));
    }
    let get = |row: Bytes| {
        // As in HBase, each is a path, and so is unescaped a second time.
        let mut spec = Spec::parse(&row, keys)?;
        spec.add_columns(spec::list(&columns).map(|column| columns.slice_ref(column)));
        Ok(pb::Get { filter: filter.clone(), ..get_of(&spec, versions)? })
    };
    let gets = call.parameters("row").map(get).collect::<Result<Vec<_>>>()?;
    let outcomes = stream::iter(gets).chunks(GETS_AT_ONCE).then(move |gets| {
        let table = table.clone();
        async move { stream::iter(table.raw_get(gets).await) }
    });
    let found = |row: &Row| std::future::ready(!row.cells.is_empty());
    let rows = outcomes.flatten().map_ok(|outcome| outcome.row).try_filter(found).err_into().boxed();
    send(CellWriter::new(media), rows).await?.ok_or_else(|| Fault::missing("none of the rows has such cells"))
}

/// `path` is a prefix and a `*`.
pub(crate) async fn scan(table: &Table, call: &Call, path: &str) -> Result<Reply> {
    let media = call.accepted(Media::MODELS)?;
    let prefix = unescape_path(path.split('*').next().unwrap_or_default());
    let columns: Vec<_> = call.parameters("column").map(|column| column.slice_ref(column.trim_ascii())).collect();
    let filters = filter(call)?.into_iter().chain((!prefix.is_empty()).then(|| Filter::row_prefix(&prefix)));
    let scan = pb::Scan {
        filter: filters.reduce(Filter::and).map(Filter::into_raw),
        start: call.parameter("startrow").filter(|row| !row.is_empty()).or(Some(prefix)),
        stop: call.parameter("endrow"),
        include_start: call.flag("includeStartRow")?,
        include_stop: call.flag("includeStopRow")?,
        reversed: call.flag("reversed")?,
        columns: selection(&columns),
        times: time_range(call.number("starttime")?, call.number("endtime")?)?,
        max_versions: versions(call, "maxversions")?,
        batch: call.number::<i32>("batchsize")?.and_then(|cells| cells.try_into().ok()),
        ..Default::default()
    };
    // It counts the pieces into which a batch size cuts rows.
    let limit = call.number::<i64>("limit")?.map(|limit| limit.max(0) as u64);
    let rows = stream::try_unfold(Cursor::new(table, scan, limit), |mut cursor| async {
        Ok::<_, Fault>(cursor.next().await?.map(|row| (row, cursor)))
    });
    let rows = rows.take(limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)).boxed();
    let reply = send(CellWriter::framed(media), rows).await?;
    Ok(reply.unwrap_or_else(|| Reply::whole(media, CellWriter::framed(media).finish())))
}

fn get_of(spec: &Spec, max_versions: Option<u32>) -> Result<pb::Get> {
    let (row, columns) = (spec.key()?, selection(&spec.columns));
    Ok(pb::Get { row, columns, times: spec.times, max_versions, ..Default::default() })
}

fn versions(call: &Call, parameter: &str) -> Result<Option<u32>> {
    call.number(parameter)?.map(spec::versions).transpose()
}

fn filter(call: &Call) -> Result<Option<Filter>> {
    let encoded = call.parameter("filter_b64").map(|text| base64::decode_url("filter_b64", &text)).transpose()?;
    let text = encoded.or_else(|| call.parameter("filter")).filter(|text| !text.trim_ascii().is_empty());
    Ok(text.map(Filter::parse).transpose()?)
}

/// Where HBase leaves a `+` as it is.
fn unescape_path(part: &str) -> Bytes {
    percent_decode_str(part).collect()
}
