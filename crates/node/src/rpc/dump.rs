//! Reads a partition for `seiwal log dump`. It needs no replica, so it works where a shard has stopped.

use seiwal_log::{Bounds, Position};
use seiwal_model::dump::Entry;
use seiwal_model::{Dump, DumpCall};

use crate::follower::next;
use crate::{Fault, Node};

const PAGE_BYTES: usize = 8 << 20;

pub(super) async fn dump(node: &Node, call: DumpCall) -> Result<Dump, Fault> {
    let (context, config, routes) = (&node.context, &node.context.config, node.routes.load_full());
    let (log, name) = match call.shard {
        0 => (config.control_log(&context.log, &routes.catalog.sites), config.control_partition()),
        id => {
            let entry = &routes.placement(id)?.entry;
            (context.log_of(entry), config.shard_partition(entry.partition))
        }
    };
    let partition = log.open(&name).await?;
    let Bounds { trimmed, last } = partition.bounds().await?;
    let from = call.from.map(|from| Position(from.into()));
    let mut dump = Dump { entries: Vec::new(), last: last.map(|last| last.0.into()) };
    if last <= trimmed || from > last {
        return Ok(dump);
    }
    let (mut reader, mut bytes) = (partition.read(from).await?, 0);
    loop {
        let entry = next(&mut *reader).await?;
        bytes += entry.bytes.len() + 32;
        dump.entries.push(Entry { position: Some(entry.position.0.into()), bytes: entry.bytes });
        if bytes >= PAGE_BYTES || Some(entry.position) >= last {
            return Ok(dump);
        }
    }
}
