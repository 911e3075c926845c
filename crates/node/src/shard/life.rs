//! The task of a replica: it opens or seeds its files, follows the log, and claims the shard when that falls to it.

use std::sync::Arc;
use std::time::Duration;

use seiwal_cluster::ownership::Knowledge;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::group::Inbox;
use super::replica::Replica;
use super::{Request, Shard, owner, seed, upkeep};
use crate::Fault;
use crate::data_dir::Scratch;
use crate::follower::Follower;

pub(super) async fn run(shard: Arc<Shard>, requests: mpsc::UnboundedReceiver<Request>) {
    let (mut inbox, mut replacement) = (Inbox::new(requests), None);
    loop {
        let mut follower = match seed::open(&shard, replacement.take()).await {
            Ok(follower) => follower,
            Err(fault) => {
                back_off(&shard, &mut inbox, fault).await;
                continue;
            }
        };
        let (partition, store) = (follower.partition.clone(), follower.machine.store().clone());
        *shard.partition.lock() = Some(partition.clone());
        replacement = tokio::select! {
            biased;
            // First, or a backlog in the log would use up the task's every turn.
            never = upkeep::run(&shard, &store, &*partition) => match never {},
            files = live(&shard, &mut inbox, &mut follower) => Some(files),
        };
    }
}

/// Even a lasting fault is looked at again, since an operator may mend its cause.
pub(super) async fn back_off(shard: &Shard, inbox: &mut Inbox, fault: Fault) {
    let pause = Duration::from_millis(if fault.is_passing() { 200 } else { 2000 });
    shard.set_fault(fault);
    inbox.turn_away();
    sleep(pause).await;
}

/// Returns only if the log has been trimmed past this replica, with the files of one that is further on.
async fn live(shard: &Shard, inbox: &mut Inbox, follower: &mut Follower<Replica>) -> Scratch {
    loop {
        if follower.machine.state().is_sealed {
            // It only keeps its files for its children.
            shard.context.sealed.notify_one();
            match inbox.decline_all().await {}
        }
        if !follower.is_tailing() {
            let caught_up = tokio::select! {
                biased;
                never = inbox.decline_all() => match never {},
                caught_up = follower.catch_up() => caught_up,
            };
            if let Err(mut fault) = caught_up {
                shard.progress.lock().is_ready = false;
                if follower.is_overtaken {
                    match seed::fetch(shard, &*follower.partition, follower.unreplayable).await {
                        Ok(files) => return files,
                        Err(Fault::Mismatch(_)) => {}
                        Err(cause) => fault = cause,
                    }
                }
                back_off(shard, inbox, fault).await;
                continue;
            }
            shard.recover();
            let mut progress = shard.progress.lock();
            (progress.is_ready, progress.has_been_ready) = (true, true);
        }
        let result = match follow(shard, inbox, follower).await {
            Ok(true) => owner::lead(shard, inbox, follower).await,
            Ok(false) => Ok(()),
            // Catching up names the cause, if the fault lasts.
            Err(Fault::Mismatch(_)) => Ok(()),
            Err(fault) => Err(fault),
        };
        if let Err(fault) = result {
            follower.stop_tailing();
            back_off(shard, inbox, fault).await;
        }
    }
}

/// Applies the log until the shard is sealed, or until this replica should claim it, which is `true`.
async fn follow(shard: &Shard, inbox: &mut Inbox, follower: &mut Follower<Replica>) -> Result<bool, Fault> {
    let gist = |replica: &Replica| (replica.state().epoch, replica.state().claim, replica.state().is_sealed);
    // The claim under which the shard has had no owner, and since when.
    let mut vacancy = None;
    while !follower.machine.state().is_sealed {
        follower.machine.tidy();
        follower.hurry(shard.is_awaited());
        let seen = gist(&follower.machine);
        let due = claim_delay(shard, &follower.machine).map(|delay| {
            let since = vacancy.filter(|&(under, _)| under == seen).map_or_else(Instant::now, |(_, since)| since);
            (since, since + delay)
        });
        vacancy = due.map(|(since, _)| (seen, since));
        if due.is_some_and(|(_, due)| due <= Instant::now()) {
            return Ok(true);
        }
        while gist(&follower.machine) == seen {
            tokio::select! {
                biased;
                () = inbox.decline_next() => break,
                () = sleep_until(due.map_or_else(Instant::now, |(_, due)| due)), if due.is_some() => break,
                advanced = follower.advance() => advanced?,
            }
        }
    }
    Ok(false)
}

fn claim_delay(shard: &Shard, replica: &Replica) -> Option<Duration> {
    let (peers, state) = (&shard.context.peers, replica.state());
    if peers.is_leaving() || shard.fault().is_some() {
        return None;
    }
    if shard.context.log.is_exclusive() {
        return Some(Duration::ZERO);
    }
    let deposer = state.claim.filter(|_| replica.was_deposed).and_then(|claim| peers.get(claim.node));
    let is_contested = deposer.is_some_and(|peer| !peer.was_heard_after(replica.claim_read));
    shard.holders().claim_delay(peers.me, Knowledge { state, claim_age: replica.claim_read.elapsed(), is_contested })
}
