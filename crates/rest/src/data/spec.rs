//! What a path says of rows, columns and times: `ROW[,END | *][/COLUMN,...[/[FROM,]TO]]`.

use std::collections::BTreeMap;

use bytes::Bytes;
use seiwal_bridge::{select, split_column};
use seiwal_model::limits::ROW_KEY_BYTES;
use seiwal_wire::pb;

use crate::codec::{base64, number, unescape};
use crate::fault::{Fault, Result};
use crate::http::Call;

pub(super) struct Spec {
    pub(super) row: Bytes,
    /// For a range of rows, the one after it. Empty for no bound.
    pub(super) end: Option<Bytes>,
    /// Sorted and distinct.
    pub(super) columns: Vec<Bytes>,
    pub(super) times: Option<pb::Times>,
}

/// How keys and columns are written, beneath the URL's own escapes.
#[derive(Clone, Copy)]
pub(super) struct Keys(fn(&str, Bytes) -> Result<Bytes>);

impl Keys {
    pub(super) fn of(call: &Call) -> Result<Self> {
        let parameter = call.parameter("e");
        Ok(Self(match call.header("encoding").or(parameter.as_deref()) {
            None => |_, key| Ok(key),
            Some(b"b64" | b"base64" | b"b64url" | b"base64url") => |what, key| base64::decode_url(what, &key),
            Some(b"b64basic" | b"base64basic") => |what, key| base64::decode(what, &key),
            Some(other) => return Err(Fault::not_a("b64, b64url or b64basic", "the key encoding", other)),
        }))
    }
}

impl Spec {
    pub(super) fn parse(path: &[u8], Keys(decode): Keys) -> Result<Self> {
        let mut segments = path.split(|&byte| byte == b'/');
        let [rows, columns, times] = [(); 3].map(|()| segments.next().unwrap_or_default());
        if segments.any(|segment| !segment.is_empty()) {
            return Err(Fault::not_a("ROW/COLUMNS/TIMES, with any other slash as %2F", "a row's path", path));
        }
        let (start, end) = pair(rows);
        let (start, end) = (unescape(start), end.map(|end| decode("the end row", unescape(end))).transpose()?);
        let (row, end) = match (start.strip_suffix(b"*"), end) {
            (Some(_), Some(_)) => return Err(Fault::bad("rows may be given by a * or by an end, but not by both")),
            (Some(prefix), None) => {
                let prefix = decode("the row", start.slice_ref(prefix))?;
                (prefix.clone(), Some(after_all_with(&prefix)))
            }
            (None, end) => (decode("the row", start)?, end),
        };
        if !columns.is_empty() && list(columns).next().is_none() {
            return Err(Fault::not_a("a list of columns", "a part of the path", columns));
        }
        let columns = list(columns).map(|column| decode("a column", unescape(column)));
        let mut spec = Self { row, end, columns: Vec::new(), times: parse_times(times)? };
        spec.add_columns(columns.collect::<Result<Vec<_>>>()?);
        Ok(spec)
    }

    pub(super) fn add_columns(&mut self, columns: impl IntoIterator<Item = Bytes>) {
        self.columns.extend(columns);
        self.columns.sort_unstable();
        self.columns.dedup();
    }

    /// Its one row.
    pub(super) fn key(&self) -> Result<Bytes> {
        if self.end.is_some() {
            return Err(Fault::bad("this takes one row, not a range; give a key with , or * in base64, with ?e=b64"));
        }
        check_key(self.row.clone())
    }
}

pub(super) fn check_key(key: Bytes) -> Result<Bytes> {
    if !(1..=ROW_KEY_BYTES).contains(&key.len()) {
        return Err(Fault::bad(format!("a row key has 1 to {ROW_KEY_BYTES} bytes, not {}", key.len())));
    }
    Ok(key)
}

pub(super) fn list(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b',').filter(|item| !item.is_empty())
}

pub(super) fn selection(columns: &[Bytes]) -> Vec<pb::Columns> {
    // Each by itself, because `select` searches what it is given.
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for (family, qualifier) in columns.iter().map(split_column) {
        select(families.entry(family.clone()).or_default(), family, qualifier);
    }
    families.into_values().flatten().collect()
}

pub(super) fn time_range(from: Option<i64>, to: Option<i64>) -> Result<Option<pb::Times>> {
    match (from.unwrap_or(0), to.unwrap_or(i64::MAX)) {
        (0, i64::MAX) => Ok(None),
        (from, to) if (0..=to).contains(&from) => Ok(Some(pb::Times { from: Some(from as u64), to: Some(to as u64) })),
        (from, to) => Err(Fault::bad(format!("the times from {from} to {to} are negative or in the wrong order"))),
    }
}

pub(super) fn versions(most: i32) -> Result<u32> {
    if most > 0 { Ok(most as u32) } else { Err(Fault::not_a("1 or more", "the number of versions", most.to_string())) }
}

fn parse_times(text: &[u8]) -> Result<Option<pb::Times>> {
    if text.is_empty() {
        return Ok(None);
    }
    let (first, second) = pair(text);
    let time = |text| number::<i64>("a timestamp", &unescape(text));
    match (time(first)?, second.map(time).transpose()?) {
        (to, None | Some(0)) => time_range(None, Some(to)),
        (from, to) => time_range(Some(from), to),
    }
}

fn pair(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == b',');
    (parts.next().unwrap_or_default(), parts.next())
}

fn after_all_with(prefix: &[u8]) -> Bytes {
    let Some(last) = prefix.iter().rposition(|&byte| byte < u8::MAX) else { return Bytes::new() };
    [&prefix[..last], &[prefix[last] + 1]].concat().into()
}
