//! Moves a table's home, with its leave or without.

use std::sync::Arc;

use seiwal_cluster::links;
use seiwal_model::{Linkage, Schema, TableName};
use seiwal_wire::Exception;
use tokio::time::Instant;

use super::at_home;
use crate::Node;
use crate::changes::wait_until;

impl Node {
    /// Makes `heir` the home once it has every write from here. With no heir, or once the time is up, this stays the home.
    pub(super) async fn hand_over(
        self: &Arc<Self>,
        name: &TableName,
        heir: u32,
        deadline: Instant,
    ) -> Result<String, Exception> {
        let name_heir = |heir| {
            at_home(move |linkage| {
                if heir != 0 {
                    links::check_heir(linkage, heir)?;
                    if linkage.partner(heir).is_paused() {
                        return Err("the link is paused".to_owned());
                    }
                }
                if std::mem::replace(&mut linkage.heir, heir) != heir {
                    links::bump(linkage, false);
                }
                Ok(())
            })
        };
        self.relink(name, name_heir(heir)).await?;
        if heir == 0 {
            return Ok(format!("Table {name}: this cluster is its home."));
        }
        let has_moved = || self.linkage_of(name).is_ok_and(|linkage| linkage.home == heir);
        let limit = deadline - (deadline - Instant::now()) / 4;
        if !wait_until(limit, has_moved).await {
            let undone = self.relink(name, name_heir(0)).await;
            if !has_moved() {
                let state = undone
                    .map_or_else(|error| format!("may yet move: {}", error.text), |()| "stays where it was".to_owned());
                return Err(Exception::invalid(format!("table {name} did not drain in time, and its home {state}")));
            }
        }
        let _ = self.meet(name, heir).await;
        Ok(format!("Table {name}: this cluster is now its home, and has every write of the old one."))
    }

    pub(super) async fn usurp(
        self: &Arc<Self>,
        name: &TableName,
        linkage: &Linkage,
        deadline: Instant,
    ) -> Result<String, Exception> {
        let reports = self.reports_of(name.clone(), linkage, deadline).await;
        let age = reports.iter().find(|report| report.is_partner_home).and_then(|report| report.ms_since_heard);
        let usurp =
            |schema: &mut Schema| schema.linkage.iter_mut().filter(|one| !one.is_home()).try_for_each(links::usurp);
        self.relink(name, usurp).await?;
        let span = age.map_or("at any time".to_owned(), |ms| format!("in the last {:.1} s", ms as f64 / 1e3));
        Ok(format!(
            "Table {name}: this cluster is now its home. What {} wrote {span}, or writes until it hears of this, may be \
             stranded there. It merges when that cluster returns, and `seiwal link stranded {name}` then lists it.",
            linkage.partner(linkage.home)
        ))
    }
}
