//! Calls in HBase's own messages, for the doors and commands that are built on this client.

use bytes::Bytes;
use seiwal_wire::frame::Payload;
use seiwal_wire::region::Region;
use seiwal_wire::{PEER_SERVICE, pb};

use crate::regions::Map;
use crate::retry::{Attempts, Failure};
use crate::{Builder, Client, Error, Filter, Result, Rows, Table};

#[doc(hidden)]
impl Builder {
    /// Asks HBase for the cells' tags, which raw pages then have.
    pub fn with_tags(mut self) -> Self {
        self.wants_tags = true;
        self
    }
}

#[doc(hidden)]
impl Client {
    /// The first cluster's id, and whether it is Seiwal.
    pub async fn raw_identity(&self) -> Result<(String, bool)> {
        match self.shared.clusters[0].identity(self.deadline()).await {
            Ok(identity) => Ok((identity.id.clone(), identity.is_seiwal)),
            Err(failure) => Err(Error::Unavailable(failure.into_cause()?)),
        }
    }

    /// Calls a method of Seiwal's own service, once, on the server that was given first.
    pub async fn raw_own_call(&self, method: &'static str, call: Payload) -> Result<Payload> {
        let answer = self.shared.clusters[0].first_server().call(PEER_SERVICE, method, call, self.deadline()).await;
        answer.map_err(|failure| match failure {
            Failure::Answered(refusal) => refusal.into(),
            Failure::NotSent(cause) | Failure::Unanswered(cause) => Error::Unavailable(cause),
        })
    }
}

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
        Ok(self
            .whole_regions()
            .await?
            .0
            .iter()
            .map(|one| (one.region.clone(), one.replicas[0].server.address.clone()))
            .collect())
    }

    /// The same, each with bytes that change whenever HBase opens it.
    pub async fn raw_openings(&self) -> Result<Vec<(Region, Bytes)>> {
        Ok(self.whole_regions().await?.0.iter().map(|one| (one.region.clone(), one.opening.clone())).collect())
    }

    async fn whole_regions(&self) -> Result<Map> {
        let (part, mut attempts) = (&self.parts[0], Attempts::new(self.client.deadline()));
        loop {
            match part.whole_regions(attempts.limit()).await {
                Ok(map) => return Ok(map),
                Err(failure) => attempts.after(failure).await?,
            }
        }
    }

    /// Whether this very call has flushed the region. It has not if the region is empty, busy or gone.
    pub async fn raw_flush(&self, region: &Region) -> Result<bool> {
        let (part, mut attempts) = (&self.parts[0], Attempts::patient(self.client.deadline()));
        loop {
            let limit = attempts.limit();
            let flush = async {
                let map = part.map(false, limit).await?;
                let location = map.holding(&region.start).inspect_err(|_| part.regions.distrust(&map))?;
                if location.region.id != region.id {
                    part.regions.distrust(&map);
                    return Ok(false);
                }
                let (owner, call) =
                    (&location.replicas[0], pb::RegionCall { region: location.replicas[0].name.clone() });
                let reply = owner.server.call("AdminService", "FlushRegion", Payload::of(&call), limit).await;
                Ok::<_, Failure>(
                    reply.inspect_err(|_| part.regions.distrust(&map))?.decode::<pb::FlushReply>()?.flushed(),
                )
            };
            match flush.await {
                Ok(is_flushed) => return Ok(is_flushed),
                Err(failure) => attempts.after(failure).await?,
            }
        }
    }

    /// Has Seiwal store cells as HBase's replication would. They go to the server of `row`, which passes on the rest.
    pub async fn raw_replicate(&self, row: &[u8], count: u32, cells: Bytes) -> Result<()> {
        let (part, mut attempts) = (&self.parts[0], Attempts::new(self.client.deadline()));
        let key = pb::replicate_call::Key { table: part.name.to_string(), ..Default::default() };
        let entry = pb::replicate_call::Entry { key, inline_cells: Vec::new(), cells_in_block: Some(count) };
        let payload = Payload { cells, ..Payload::of(&pb::ReplicateCall { entries: vec![entry] }) };
        loop {
            let limit = attempts.limit();
            let send = async {
                let map = part.map(false, limit).await?;
                let server = &map.holding(row)?.replicas[0].server;
                let sent = server.call("AdminService", "ReplicateWALEntry", payload.clone(), limit).await;
                sent.inspect_err(|_| part.regions.distrust(&map))
            };
            match send.await {
                Ok(_) => return Ok(()),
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
                for location in part.whole_regions(limit).await?.0.iter().filter(|one| is_meant(&one.region)) {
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
