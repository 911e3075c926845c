//! Calls in HBase's own messages, for the doors and commands that are built on this client.

use seiwal_wire::frame::Payload;
use seiwal_wire::pb;
use seiwal_wire::region::Region;

use crate::retry::{Attempts, Failure};
use crate::{Filter, Result, Rows, Table};

#[doc(hidden)]
impl Filter {
    pub fn into_raw(self) -> pb::Named {
        self.0
    }
}

#[doc(hidden)]
impl Table {
    /// Its rows are whole, whatever `scan` says of batches.
    pub fn raw_scan(&self, scan: pb::Scan, limit: Option<u64>) -> Rows {
        Rows::new(self.clone(), scan, limit)
    }

    /// Its regions in the first cluster as they are now, in order, each with its server's `HOST:PORT`.
    pub async fn raw_regions(&self) -> Result<Vec<(Region, String)>> {
        let (part, mut attempts) = (&self.parts[0], Attempts::new(self.client.deadline()));
        loop {
            match part.load_map(attempts.limit()).await {
                Ok(map) => {
                    return Ok(map
                        .0
                        .iter()
                        .map(|one| (one.region.clone(), one.replicas[0].server.address.clone()))
                        .collect());
                }
                Err(failure) => attempts.after(failure).await?,
            }
        }
    }

    /// Starts a compaction of each region for which `is_meant` holds.
    pub async fn raw_compact(&self, is_major: bool, is_meant: impl Fn(&Region) -> bool) -> Result<()> {
        let (part, mut attempts) = (&self.parts[0], Attempts::new(self.client.deadline()));
        loop {
            let limit = attempts.limit();
            let compact_all = async {
                for location in part.load_map(limit).await?.0.iter().filter(|one| is_meant(&one.region)) {
                    let owner = &location.replicas[0];
                    let call = pb::CompactCall { region: owner.name.clone(), major: Some(is_major) };
                    owner.server.call("AdminService", "CompactRegion", Payload::of(&call), limit).await?;
                }
                Ok::<_, Failure>(())
            };
            match compact_all.await {
                Ok(()) => return Ok(()),
                Err(failure) => attempts.after(failure).await?,
            }
        }
    }
}
