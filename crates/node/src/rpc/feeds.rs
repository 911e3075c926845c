//! The part of Seiwal's own service that `seiwal feed` and `seiwal watch` call.

use seiwal_model::{Notes, SteerFeedCall};
use seiwal_wire::frame::Payload;

use super::{Call, Reply};

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let (node, payload, deadline) = (call.node, &call.payload, call.deadline);
    Ok(match &call.method[..] {
        b"Changes" => Payload::of(&node.watch(payload.decode()?, deadline).await?),
        b"Feeds" => Payload::of(&node.feed_reports(deadline).await),
        b"AddFeed" => Payload::of(&Notes { lines: node.add_feed(payload.decode()?, deadline).await? }),
        b"SteerFeed" => Payload::of(&Notes { lines: node.steer_feed(payload.decode()?, deadline).await? }),
        b"Refusals" => Payload::of(&node.refusals(&payload.decode::<SteerFeedCall>()?.name, deadline).await?),
        _ => return super::links::answer(call).await,
    })
}
