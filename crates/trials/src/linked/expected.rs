//! Holds each node of each cluster to the model.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use seiwal_model::query::{Query, RowRange};
use seiwal_model::{Hold, HoldCall, LinkReports, Mutation, Schema, Stamp, VerifyCall, VerifyReply};
use seiwal_reference::{Cell, Model};
use seiwal_wire::pb;
use tokio::time::sleep;

use super::{Linked, TABLE, table};
use crate::caller::Caller;
use crate::workload::persist;

/// Shard time is set this far ahead of the true time, and so of every clock. All nodes then judge TTLs alike.
const LEAD_MS: u64 = 8000;

impl Linked {
    pub(super) async fn check(&self) -> Result<()> {
        let (home, linkages) = self.settle().await?;
        let schema = self.schema_in(home).await?.context("the table is gone")?;
        for cluster in 0..3 {
            let drain = async || {
                let reports = self.call::<LinkReports>(cluster, "Links", &pb::Empty {}).await.map(|all| all.reports);
                ensure!(
                    reports.as_ref().is_ok_and(|all| all.iter().all(|one| one.state == "up" && one.bytes_behind == 0)),
                    "{reports:?}"
                );
                Ok(())
            };
            persist("drain the links", drain).await?;
        }
        for link in linkages[home].others().filter_map(|partner| partner.link.as_ref()) {
            let mut call = VerifyCall { table: Some(table()), link: link.name.clone(), ..VerifyCall::default() };
            loop {
                let page: VerifyReply = persist("verify", async || self.call(home, "Verify", &call).await).await?;
                ensure!(page.differences.is_empty(), "verify finds {:?}", page.differences);
                call.start = page.next;
                if call.start.is_empty() {
                    break;
                }
            }
        }

        let rows: BTreeSet<_> = self.acknowledged.lock().iter().map(|(_, mutation)| mutation.row.clone()).collect();
        let (now_ms, found) = persist("read every node", async || self.read_all(&rows).await).await?;
        for (index, row) in rows.iter().enumerate() {
            let (first, cells) = (&found[0].0, &found[0].1[index]);
            for (host, theirs) in &found {
                ensure!(
                    theirs[index] == *cells,
                    "{first} has {}, but {host} has {}",
                    brief(cells),
                    brief(&theirs[index])
                );
            }
            // An evicted cluster's writes to a row count up to some point.
            let evicted = *self.evicted.lock();
            let own = |(stamp, mutation): &(Stamp, Mutation)| {
                (Some(stamp.origin()) == evicted && mutation.row == row).then_some(*stamp)
            };
            let mut cuts: Vec<_> = self.acknowledged.lock().iter().filter_map(own).chain([Stamp(0)]).collect();
            cuts.sort_unstable();
            let expect = |cut| self.expected(&schema, row, cut, now_ms);
            let whole = cuts[cuts.len() - 1];
            ensure!(
                cuts.iter().rev().any(|&cut| expect(cut).contains(cells)),
                "all have {}, but the model has {}",
                brief(cells),
                brief(&expect(whole)[0])
            );
            self.tally.lock().cells += cells.len();
        }
        Ok(())
    }

    /// Returns the time of the reads, and the cells of each row by host.
    async fn read_all(&self, rows: &BTreeSet<Bytes>) -> Result<(u64, Vec<(String, Vec<Vec<Cell>>)>)> {
        let (start_ms, failed) = (self.world.clock_ms(), |failure| anyhow::anyhow!("{failure:?}"));
        let hold = Some(Hold { length_ms: 0, stamp: Stamp::from_ms(start_ms + LEAD_MS).0 });
        for cluster in 0..3 {
            self.call::<Hold>(cluster, "Hold", &HoldCall { table: Some(table()), rows: None, hold })
                .await
                .map_err(failed)?;
        }
        sleep(Duration::from_millis(500)).await;
        let mut found = Vec::new();
        for host in self.hosts.iter().flatten() {
            let (mut caller, mut cells) = (Caller::new(self.world.clone(), host, TABLE), Vec::new());
            for row in rows {
                let cell = |cell: pb::Cell| {
                    let bytes = Bytes::copy_from_slice;
                    (
                        row.clone(),
                        bytes(cell.family()),
                        bytes(cell.qualifier()),
                        cell.timestamp() as i64,
                        bytes(cell.value()),
                    )
                };
                cells.push(caller.versions(row).await.map_err(failed)?.into_iter().map(cell).collect());
            }
            found.push((host.clone(), cells));
        }
        ensure!(self.world.clock_ms() < start_ms + LEAD_MS / 2, "the reads took too long");
        Ok((start_ms + LEAD_MS, found))
    }

    /// The row at `now_ms` and a millisecond later, without the evicted cluster's writes after `cut`.
    fn expected(&self, schema: &Schema, row: &Bytes, cut: Stamp, now_ms: u64) -> [Vec<Cell>; 2] {
        let (mut acknowledged, evicted) = (self.acknowledged.lock(), *self.evicted.lock());
        acknowledged.sort_by_key(|(stamp, _)| *stamp);
        let counts = |(stamp, mutation): &&(Stamp, Mutation)| {
            mutation.row == row && (Some(stamp.origin()) != evicted || *stamp <= cut)
        };
        let mut changes = schema.linkage.clone().unwrap_or_default().rules;
        changes.sort_by_key(|change| change.since);
        let (mut model, mut changes) = (Model::default(), changes.into_iter().peekable());
        let mut advance = |model: &mut Model, to: Stamp| {
            while let Some(change) = changes.next_if(|change| change.since <= to.0) {
                model.advance(Stamp(change.since).ms() as u64);
                schema
                    .family_by_id(change.family)
                    .inspect(|family| model.set_rules(family, change.rules.unwrap_or_default()));
            }
            model.advance(to.ms() as u64);
        };
        for (stamp, mutation) in acknowledged.iter().filter(counts) {
            advance(&mut model, *stamp);
            model.merge(mutation);
        }
        [now_ms, now_ms + 1].map(|ms| {
            advance(&mut model, Stamp::from_ms(ms));
            model.read(&RowRange::ALL, &Query { max_versions: usize::MAX, ..Query::default() })
        })
    }
}

fn brief(cells: &[Cell]) -> String {
    let brief = |(row, family, qualifier, timestamp, value): &Cell| {
        format!("{row:?}/{family:?}:{qualifier:?}@{timestamp}={:?}+{}", value.slice(..value.len().min(8)), value.len())
    };
    cells.iter().map(brief).collect::<Vec<_>>().join(" ")
}
