//! The part of Seiwal's own service that linked clusters call, and the commands that steer them.

use seiwal_model::shard_call::Order;
use seiwal_model::{Notes, Signal, StrandedList};
use seiwal_wire::frame::Payload;

use super::{Call, Reply};

pub(super) async fn answer(call: &Call<'_>) -> Reply {
    let (node, payload, deadline) = (call.node, &call.payload, call.deadline);
    Ok(match &call.method[..] {
        b"Ship" => Payload::of(&node.receive(payload.decode()?, deadline).await?),
        b"Meet" => Payload::of(&node.be_met(payload.decode()?).await?),
        b"Decide" => Payload::of(&node.decide(payload.decode()?, deadline).await?),
        b"Standings" => Payload::of(&node.standings(&payload.decode()?, deadline).await?),
        b"Hold" => Payload::of(&node.hold(&payload.decode()?, deadline).await?),
        b"Digest" => Payload::of(&node.digest(&payload.decode()?, deadline).await?),
        b"Verify" => Payload::of(&node.verify(&payload.decode()?, deadline).await?),
        b"Links" => Payload::of(&node.link_reports(deadline).await),
        b"AddLink" => Payload::of(&Notes { lines: node.add_link(payload.decode()?, deadline).await? }),
        b"Steer" => Payload::of(&Notes { lines: node.steer(payload.decode()?, deadline).await? }),
        b"Stranded" => {
            let replies = node.order_all(&payload.decode()?, Order::Stranded(Signal::default()), deadline).await?;
            let mut all = StrandedList::default();
            for one in replies.into_iter().filter_map(|reply| reply.stranded) {
                all.count += one.count;
                all.latest.extend(one.latest);
            }
            Payload::of(&all)
        }
        _ => return Err(call.unknown()),
    })
}
