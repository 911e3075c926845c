//! Bounded reads. No wall clock is compared: a replica asks the owner where the log stands, and once it has come that far
//! it holds all that was written before it asked.

use std::sync::Arc;
use std::time::Duration;

use seiwal_model::Signal;
use seiwal_model::shard_call::Order;
use seiwal_wire::{Class, Exception};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout_at};

use crate::Node;
use crate::routes::Placement;
use crate::shard::Shard;

/// What a replica has shown of its freshness.
#[derive(Default)]
pub(crate) struct Proof {
    /// It holds everything that was written before this.
    as_of: parking_lot::Mutex<Option<Instant>>,
    /// Held while it asks, so that reads share the answer.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Proof {
    fn holds(&self, arrived: Instant, age: Duration) -> bool {
        self.as_of.lock().is_some_and(|as_of| arrived.saturating_duration_since(as_of) <= age)
    }
}

impl Node {
    /// Returns once `shard` holds every write that is older than `age` now.
    pub(crate) async fn freshen(
        self: &Arc<Self>,
        placement: &Arc<Placement>,
        shard: &Arc<Shard>,
        age: Duration,
        deadline: Instant,
    ) -> Result<(), Exception> {
        let (arrived, proof) = (Instant::now(), &shard.proof);
        if proof.holds(arrived, age) {
            // Asking early keeps a steady stream of reads from ever waiting.
            if !proof.holds(arrived, age / 2)
                && let Ok(turn) = proof.turn.clone().try_lock_owned()
            {
                let (node, placement, shard) = (self.clone(), placement.clone(), shard.clone());
                tokio::spawn(async move { node.prove(&placement, &shard, turn, deadline).await });
            }
            return Ok(());
        }
        let late = |_| Class::TooBusy.because("the replica could not be shown to be fresh enough in time");
        let turn = timeout_at(deadline, proof.turn.clone().lock_owned()).await.map_err(late)?;
        if proof.holds(arrived, age) { Ok(()) } else { self.prove(placement, shard, turn, deadline).await }
    }

    async fn prove(
        &self,
        placement: &Placement,
        shard: &Shard,
        _turn: OwnedMutexGuard<()>,
        deadline: Instant,
    ) -> Result<(), Exception> {
        let asked = Instant::now();
        let head = self.order(placement, Order::Head(Signal::default()), deadline).await?.head;
        shard.reach(head.map(u128::from), deadline).await?;
        *shard.proof.as_of.lock() = Some(asked);
        Ok(())
    }
}
