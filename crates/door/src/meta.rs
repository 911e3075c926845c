//! `hbase:meta`, which clients read to find regions and to learn a table's state.

use std::ops::{Bound, Range};
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use seiwal_model::edit::Kind;
use seiwal_model::page::{End, Limits, Pager, Sink, Source};
use seiwal_model::query::{self, Matcher, Next, Query};
use seiwal_model::row::Row;
use seiwal_model::{Family, Replicas, Schema, TableName};
use seiwal_wire::region::{REPLICAS_COLUMN, Region, meta_order, meta_table, replica_suffix, with_magic};
use seiwal_wire::{Exception, pb};

static FAMILIES: [Bytes; 2] = [Bytes::from_static(b"info"), Bytes::from_static(b"table")];
const INFO: usize = 0;
const TABLE: usize = 1;
/// Some clients ask only for cells older than their own clock, which may be behind ours.
const TIMESTAMP: i64 = 1;

pub fn refuse_write(region: &pb::RegionRef) -> Result<(), Exception> {
    if region.is_meta() { Err(Exception::unsupported("writing to hbase:meta")) } else { Ok(()) }
}

pub fn schema() -> Schema {
    let mut families = Vec::from(FAMILIES.clone().map(|name| Family { name, ..Family::default() }));
    families.iter_mut().for_each(Family::fill_defaults);
    Schema { name: Some(meta_table()), families, ..Schema::default() }
}

struct MetaRow {
    key: Bytes,
    /// An index into [`FAMILIES`].
    family: usize,
    /// Those that do not depend on who is alive.
    cells: Vec<(String, Vec<u8>)>,
    locate: Option<Locate>,
}

/// Where a region is served just now.
pub struct Location {
    /// By the replica's number.
    pub servers: Vec<pb::Server>,
    /// Of two locations a client keeps the one with the greater number.
    pub sequence: u64,
    /// For the Rust client.
    pub replicas: Option<Replicas>,
}

pub type Locate = Box<dyn Fn() -> Location + Send + Sync>;

pub struct Listing {
    pub table: TableName,
    pub is_disabled: bool,
    pub regions: Vec<(Region, Locate)>,
}

impl Location {
    fn cells(self) -> Vec<(String, Vec<u8>)> {
        let cells = (0..).zip(&self.servers).flat_map(|(replica, server)| {
            let cells = [
                ("seqnumDuringOpen", self.sequence.to_be_bytes().into()),
                ("server", server.address().into()),
                ("serverstartcode", server.start_code().to_be_bytes().into()),
            ];
            cells.map(|(name, value)| (format!("{name}{}", replica_suffix(replica)), value))
        });
        cells.chain(self.replicas.as_ref().map(|all| (REPLICAS_COLUMN.to_owned(), all.encode_to_vec()))).collect()
    }
}

impl MetaRow {
    fn offer(&self, matcher: &mut Matcher, row: &mut Row) -> Result<(), query::Error> {
        let Some(selected) = matcher.families().iter().position(|family| family.index == self.family) else {
            return Ok(());
        };
        matcher.begin_family(selected);
        let located = self.locate.as_ref().map(|locate| locate().cells()).unwrap_or_default();
        let mut cells: Vec<_> = self.cells.iter().chain(&located).collect();
        cells.sort_unstable();
        for (qualifier, value) in cells {
            if matcher.column(qualifier.as_bytes(), [(TIMESTAMP, Kind::Put, &value[..])].into_iter(), row)?
                == Next::Family
            {
                break;
            }
        }
        Ok(())
    }
}

pub struct Meta {
    /// In the order of [`meta_order`].
    rows: Vec<MetaRow>,
}

impl Meta {
    pub fn new(tables: impl IntoIterator<Item = Listing>) -> Self {
        let mut rows = Vec::new();
        for Listing { table, is_disabled, regions } in tables {
            let state = pb::State { value: is_disabled.into() }.encode_to_vec();
            let key = table.to_string().into();
            rows.push(MetaRow { key, family: TABLE, cells: vec![("state".to_owned(), state)], locate: None });
            for (region, locate) in regions {
                let cells = vec![
                    ("regioninfo".to_owned(), with_magic(&region.info())),
                    ("state".to_owned(), if is_disabled { "CLOSED" } else { "OPEN" }.into()),
                ];
                rows.push(MetaRow { key: region.names().0, family: INFO, cells, locate: Some(locate) });
            }
        }
        rows.sort_by(|one, other| meta_order(&one.key).cmp(&meta_order(&other.key)));
        Self { rows }
    }

    /// The number of rows that sort before `key`, or with `inclusive` no later than it.
    fn count_to(&self, key: &[u8], inclusive: bool) -> usize {
        self.rows.partition_point(|row| meta_order(&row.key) < meta_order(key) || (inclusive && row.key == key))
    }

    pub fn get(&self, get: &pb::Get) -> Result<Row, Exception> {
        let (mut matcher, mut row) = (matcher(get.query()?)?, Row::new(&get.row));
        if let Some(found) = self.rows.get(self.count_to(&get.row, false)).filter(|found| found.key == get.row)
            && matcher.begin_row(&get.row, false)?
        {
            found.offer(&mut matcher, &mut row)?;
            matcher.end_row(&mut row);
        }
        Ok(row)
    }

    pub fn scan(self: &Arc<Self>, scan: &pb::Scan) -> Result<MetaScanner, Exception> {
        let range = scan.range();
        let place = |bound: &Bound<Bytes>, is_high: bool| match bound {
            Bound::Included(key) => self.count_to(key, is_high),
            Bound::Excluded(key) => self.count_to(key, !is_high),
            Bound::Unbounded => usize::from(is_high) * self.rows.len(),
        };
        let left = place(&range.low, false)..place(&range.high, true);
        let pager = Pager::new(matcher(scan.query()?)?, range.reversed, scan.batch.map(|cells| cells as usize))?;
        Ok(MetaScanner { pager, rows: Rows { meta: self.clone(), left, reversed: range.reversed, current: 0 } })
    }
}

fn matcher(query: Query) -> Result<Matcher, query::Error> {
    Matcher::new(query, FAMILIES.iter())
}

pub struct MetaScanner {
    pager: Pager,
    rows: Rows,
}

impl MetaScanner {
    pub fn page(&mut self, limits: Limits, sink: &mut impl Sink) -> Result<End, query::Error> {
        self.pager.page(&mut self.rows, limits, sink)
    }

    pub fn last_row(&self) -> &[u8] {
        self.pager.last_row()
    }
}

struct Rows {
    meta: Arc<Meta>,
    left: Range<usize>,
    reversed: bool,
    current: usize,
}

impl Source for Rows {
    type Error = query::Error;

    fn advance(&mut self, row: &mut Row, _hint: Option<&[u8]>) -> Result<bool, query::Error> {
        let Some(next) = (if self.reversed { self.left.next_back() } else { self.left.next() }) else {
            return Ok(false);
        };
        self.current = next;
        row.reset(&self.meta.rows[next].key);
        Ok(true)
    }

    fn fill(&mut self, matcher: &mut Matcher, row: &mut Row) -> Result<bool, query::Error> {
        self.meta.rows[self.current].offer(matcher, row).map(|()| true)
    }
}
