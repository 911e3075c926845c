//! Scans that are read a page at a time.
//!
//! A page says nothing of what follows it, and clients take an empty or a short one for the end. So a page is short
//! only at the real end, and whatever else keeps it from being filled is an error.

use std::collections::VecDeque;

use seiwal_bridge::Cursor;
use seiwal_client::{Class, Row, Table};
use seiwal_wire::pb;

use crate::Door;
use crate::fault::{Fault, Result};
use crate::reads::Budget;
use crate::wire::{Call, Delivery, Receipt};

/// What a service needs to know of a scan in order to present its rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Form {
    pub(crate) is_sorted: bool,
    pub(crate) is_stale: bool,
    pub(crate) batch: Option<u32>,
}

pub(crate) struct Scanner {
    table: Table,
    scan: pb::Scan,
    limit: Option<u64>,
    pub(crate) form: Form,
    /// Made for the first page, whose size says how much to fetch.
    cursor: Option<Cursor>,
    /// The rows of a page that was refused for its size.
    held: VecDeque<Row>,
    /// For the last page.
    receipt: Option<Receipt>,
    has_lost_page: bool,
}

impl Scanner {
    pub(crate) fn new(table: Table, scan: pb::Scan, limit: Option<u64>, form: Form) -> Self {
        Self { table, scan, limit, form, cursor: None, held: VecDeque::new(), receipt: None, has_lost_page: false }
    }

    pub(crate) async fn page(&mut self, wanted: i32) -> Result<Vec<Row>> {
        let wanted = u32::try_from(wanted).map_err(|_| Fault::illegal(format!("a page cannot have {wanted} rows")))?;
        let (mut rows, mut budget) = (Vec::new(), Budget::default());
        while rows.len() < wanted as usize {
            let Some(row) = self.next(wanted).await? else { break };
            let spent = budget.spend(&row);
            rows.push(row);
            if let Err(too_large) = spent {
                rows.into_iter().rev().for_each(|row| self.held.push_front(row));
                return Err(too_large);
            }
        }
        Ok(rows)
    }

    async fn next(&mut self, wanted: u32) -> Result<Option<Row>> {
        if let Some(row) = self.held.pop_front() {
            return Ok(Some(row));
        }
        let scan = || pb::Scan { caching: Some(wanted), ..self.scan.clone() };
        Ok(self.cursor.get_or_insert_with(|| Cursor::new(&self.table, scan(), self.limit)).next().await?)
    }

    /// Thrift does not number pages, so a caller that missed one and asks again would be given the next.
    async fn check_receipt(&mut self) -> Result<()> {
        if let Some(receipt) = self.receipt.take() {
            self.has_lost_page = receipt.shows_loss().await;
        }
        if self.has_lost_page {
            let message = "the scanner's last page was lost with its connection; scan again from the last row received";
            return Err(Fault::refusal(Class::OutOfOrderScan, message));
        }
        Ok(())
    }
}

impl Door {
    pub(crate) async fn page(&self, id: i32, wanted: i32, call: &mut Call<'_>) -> Result<(Vec<Row>, Form)> {
        let scanner = self.scanners.get(id).ok_or_else(|| unknown_scanner(id))?;
        let mut scanner = scanner.lock().await;
        scanner.check_receipt().await?;
        // A cursor that has failed stays so.
        let rows = scanner.page(wanted).await.map_err(Fault::without_retry)?;
        if !rows.is_empty() {
            (call.delivery, scanner.receipt) = Some(Delivery::new()).unzip();
        }
        Ok((rows, scanner.form))
    }
}

pub(crate) fn unknown_scanner(id: i32) -> Fault {
    let class = Class::UnknownScanner.java_name();
    Fault::illegal(format!("{class}: scanner ID is invalid: {id} has expired, was closed, or is another node's"))
}
