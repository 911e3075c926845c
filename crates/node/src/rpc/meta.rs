//! `hbase:meta`, computed from the catalog and from heartbeats. Clients read it to find regions and to learn a table's state.

use std::ops::{Bound, Range};
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use seiwal_model::page::{End, Limits, Pager, Sink, Source};
use seiwal_model::query::{self, Matcher, Next, Query};
use seiwal_model::row::Row;
use seiwal_model::{Catalog, Family, Schema};
use seiwal_wire::region::{META_ENCODED_NAME, META_NAME, meta_order, meta_table, replica_suffix, with_magic};
use seiwal_wire::{Exception, pb};

use crate::routes::{Placement, Placements, regions_of};

static FAMILIES: [Bytes; 2] = [Bytes::from_static(b"info"), Bytes::from_static(b"table")];
const INFO: usize = 0;
const TABLE: usize = 1;
/// Some clients ask only for cells older than their own clock, which may be behind ours.
const TIMESTAMP: i64 = 1;

pub(super) fn is_meta(region: &pb::RegionRef) -> bool {
    region.name == META_NAME || region.name == META_ENCODED_NAME
}

pub(super) fn refuse_write(region: &pb::RegionRef) -> Result<(), Exception> {
    if is_meta(region) { Err(Exception::unsupported("writing to hbase:meta")) } else { Ok(()) }
}

pub(super) fn schema() -> Schema {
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
    /// A region's shard.
    placement: Option<Arc<Placement>>,
}

/// The cells that say where a region's replicas are. They name only nodes that answer.
fn location_cells(placement: &Placement) -> Vec<(String, Vec<u8>)> {
    let (context, holders) = (&placement.context, placement.holders());
    // Any node takes any request, and will hold it or say what is wrong.
    let first = holders.server().map_or(context.peers.me, |holder| holder.node);
    let others = holders.followers().map(|holder| holder.node).filter(|&node| node != first);
    let nodes = [first].into_iter().chain(others).take(placement.schema.listed_replicas());
    let cells = (0..).zip(nodes).flat_map(|(replica, node)| {
        let server = context.peers.server_of(node);
        let cells = [
            // Of two locations a client keeps the one with the greater number.
            ("seqnumDuringOpen", context.peers.clock_ms().to_be_bytes().into()),
            ("server", format!("{}:{}", server.host, server.port()).into()),
            ("serverstartcode", server.start_code().to_be_bytes().into()),
        ];
        cells.map(|(name, value)| (format!("{name}{}", replica_suffix(replica)), value))
    });
    cells.collect()
}

impl MetaRow {
    fn offer(&self, matcher: &mut Matcher, row: &mut Row) -> Result<(), query::Error> {
        let Some(selected) = matcher.families().iter().position(|family| family.index == self.family) else {
            return Ok(());
        };
        matcher.begin_family(selected);
        let located = self.placement.as_deref().map(location_cells).unwrap_or_default();
        let mut cells: Vec<_> = self.cells.iter().chain(&located).collect();
        cells.sort_unstable();
        for (qualifier, value) in cells {
            if matcher.column(qualifier.as_bytes(), [(TIMESTAMP, &value[..])].into_iter(), row)? == Next::Family {
                break;
            }
        }
        Ok(())
    }
}

pub(crate) struct Meta {
    /// In the order of [`meta_order`].
    rows: Vec<MetaRow>,
}

impl Meta {
    pub(crate) fn new(catalog: &Catalog, placements: &Placements) -> Self {
        let mut rows = Vec::new();
        for table in catalog.tables.values() {
            let state = pb::State { value: table.disabled.into() }.encode_to_vec();
            let key = table.schema().table_name().to_string().into();
            rows.push(MetaRow { key, family: TABLE, cells: vec![("state".to_owned(), state)], placement: None });
            for (region, placement) in regions_of(table, placements) {
                let cells = vec![
                    ("regioninfo".to_owned(), with_magic(&region.info())),
                    ("state".to_owned(), if table.disabled { "CLOSED" } else { "OPEN" }.into()),
                ];
                rows.push(MetaRow { key: region.names().0, family: INFO, cells, placement: Some(placement.clone()) });
            }
        }
        rows.sort_by(|one, other| meta_order(&one.key).cmp(&meta_order(&other.key)));
        Self { rows }
    }

    /// The number of rows that sort before `key`, or with `inclusive` no later than it.
    fn count_to(&self, key: &[u8], inclusive: bool) -> usize {
        self.rows.partition_point(|row| meta_order(&row.key) < meta_order(key) || (inclusive && row.key == key))
    }

    pub(super) fn get(&self, get: &pb::Get) -> Result<Row, Exception> {
        let (mut matcher, mut row) = (matcher(get.query()?)?, Row::new(&get.row));
        if let Some(found) = self.rows.get(self.count_to(&get.row, false)).filter(|found| found.key == get.row)
            && matcher.begin_row(&get.row, false)?
        {
            found.offer(&mut matcher, &mut row)?;
            matcher.end_row(&mut row);
        }
        Ok(row)
    }

    pub(super) fn scan(self: &Arc<Self>, scan: &pb::Scan) -> Result<MetaScanner, Exception> {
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

pub(super) struct MetaScanner {
    pager: Pager,
    rows: Rows,
}

impl MetaScanner {
    pub(super) fn page(&mut self, limits: Limits, sink: &mut impl Sink) -> Result<End, query::Error> {
        self.pager.page(&mut self.rows, limits, sink)
    }

    pub(super) fn last_row(&self) -> &[u8] {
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

    fn advance(&mut self, row: &mut Row) -> Result<bool, query::Error> {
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
