//! Sends a read to one of several that can answer it, and to the next as well if that one is slow.
//!
//! Hedging alone would make every read wait out the delay while a server is frozen. So one that has been slow becomes
//! *suspect* and is asked last, until it wins one of the races that it is entered in now and then.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const FIRST_DELAY_MICROS: u32 = 10_000;
const LEAST_DELAY: Duration = Duration::from_millis(1);
const MOST_DELAY_MICROS: u32 = 1_000_000;
/// Each read earns one credit, so at most one in ten is hedged, after a burst of a hundred.
const HEDGE_COST: u32 = 10;
const MOST_CREDIT: u32 = 100 * HEDGE_COST;
/// Past the budget, a read goes elsewhere only when its server seems to have stopped altogether.
const LAST_RESORT: Duration = Duration::from_secs(1);
const PROBE_PERIOD: Duration = Duration::from_millis(100);

/// Reads of one kind take similar times.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Get,
    Gets,
    Scan,
    Admin,
}

/// While it is suspect, when it is next to be probed.
#[derive(Default)]
pub(crate) struct Health(Mutex<Option<Instant>>);

pub(crate) struct Hedger {
    is_race: bool,
    /// An estimate of the 95th percentile, by kind.
    usual_micros: [AtomicU32; 4],
    credit: AtomicU32,
}

impl Health {
    fn suspect(&self) {
        self.0.lock().get_or_insert_with(|| Instant::now() + PROBE_PERIOD);
    }

    fn take_probe(&self, now: Instant) -> bool {
        self.0.lock().as_mut().filter(|due| **due <= now).map(|due| *due = now + PROBE_PERIOD).is_some()
    }
}

impl Hedger {
    pub(crate) fn new(is_race: bool) -> Self {
        Self { is_race, usual_micros: [FIRST_DELAY_MICROS; 4].map(AtomicU32::new), credit: AtomicU32::new(MOST_CREDIT) }
    }

    fn delay(&self, kind: Kind) -> Duration {
        Duration::from_micros((self.usual_micros[kind as usize].load(Ordering::Relaxed) * 3 / 2).into())
            .max(LEAST_DELAY)
    }

    /// Steps up nineteen times as far as down, which balances where one read in twenty takes longer.
    fn learn(&self, kind: Kind, took: Duration) {
        let usual = &self.usual_micros[kind as usize];
        let micros = usual.load(Ordering::Relaxed).max(200);
        let next = if took.as_micros() > micros.into() { micros + micros * 19 / 200 } else { micros - micros / 200 };
        usual.store(next.min(MOST_DELAY_MICROS), Ordering::Relaxed);
    }

    fn adjust_credit(&self, change: impl Fn(u32) -> Option<u32>) -> bool {
        self.credit.try_update(Ordering::Relaxed, Ordering::Relaxed, change).is_ok()
    }

    /// Returns the first success or final error, and drops the other attempts. If all fail, it returns the first error.
    /// `candidates` are in order of preference, and there is at least one.
    pub(crate) async fn run<C: Copy, T, E, F: Future<Output = Result<T, E>>>(
        &self,
        kind: Kind,
        mut candidates: Vec<(&Health, C)>,
        attempt: impl Fn(C) -> F,
        is_final: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        let now = Instant::now();
        self.adjust_credit(|credit| (credit < MOST_CREDIT).then_some(credit + 1));
        candidates.sort_by_cached_key(|(health, _)| health.0.lock().is_some());
        let start = |at: usize| {
            let (attempt, start) = (attempt(candidates[at].1), Instant::now());
            async move { (at, attempt.await, start.elapsed()) }
        };
        let (at_once, waiting): (Vec<_>, Vec<_>) =
            (0..candidates.len()).partition(|&at| at == 0 || self.is_race || candidates[at].0.take_probe(now));
        let (mut running, mut waiting): (FuturesUnordered<_>, _) =
            (at_once.into_iter().map(start).collect(), waiting.into_iter());
        let (mut latest, mut hedge_at, mut is_overdue, mut first_error) = (0, now + self.delay(kind), false, None);
        loop {
            tokio::select! {
                biased;
                Some((at, result, took)) = running.next() => match result {
                    Ok(answer) => {
                        *candidates[at].0.0.lock() = None;
                        self.learn(kind, took);
                        return Ok(answer);
                    }
                    Err(error) if is_final(&error) => return Err(error),
                    Err(error) if running.is_empty() && waiting.len() == 0 => return Err(first_error.unwrap_or(error)),
                    Err(error) => {
                        candidates[at].0.suspect();
                        first_error.get_or_insert(error);
                        if at != latest && !running.is_empty() {
                            continue;
                        }
                    }
                },
                () = sleep_until(hedge_at), if waiting.len() > 0 => {
                    candidates[latest].0.suspect();
                    if !std::mem::take(&mut is_overdue) && !self.adjust_credit(|credit| credit.checked_sub(HEDGE_COST)) {
                        (hedge_at, is_overdue) = (hedge_at + LAST_RESORT, true);
                        continue;
                    }
                }
            }
            if let Some(next) = waiting.next() {
                running.push(start(next));
                (latest, hedge_at) = (next, Instant::now() + self.delay(kind));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::sleep;

    use super::*;

    /// Two servers, on a paused clock.
    #[derive(Default)]
    struct Pair {
        health: [Health; 2],
        latency_ms: Cell<[u64; 2]>,
        asked: [Cell<u32>; 2],
    }

    impl Pair {
        /// Returns who answered, and after how many milliseconds.
        async fn read(&self, hedger: &Hedger) -> (usize, u128) {
            let start = Instant::now();
            let attempt = async |at: usize| {
                self.asked[at].set(self.asked[at].get() + 1);
                sleep(Duration::from_millis(self.latency_ms.get()[at])).await;
                Ok::<_, ()>(at)
            };
            let winner = hedger.run(Kind::Get, self.health.iter().zip(0..).collect(), attempt, |()| false).await;
            (winner.unwrap(), start.elapsed().as_millis())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_frozen_server_delays_one_read_and_is_taken_back_when_it_thaws() {
        let (pair, hedger) = (Pair { latency_ms: Cell::new([2, 3]), ..Pair::default() }, Hedger::new(false));
        for _ in 0..1000 {
            assert_eq!(pair.read(&hedger).await, (0, 2));
        }
        assert_eq!(pair.asked[1].get(), 0);

        pair.latency_ms.set([1_000_000, 3]);
        assert!(matches!(pair.read(&hedger).await, (1, 5..=8)));
        for _ in 0..1000 {
            assert_eq!(pair.read(&hedger).await, (1, 3));
        }
        assert!((1020..1040).contains(&pair.asked[0].get()));

        pair.latency_ms.set([2, 3]);
        sleep(PROBE_PERIOD).await;
        assert_eq!([pair.read(&hedger).await, pair.read(&hedger).await], [(0, 2); 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn hedges_stay_within_the_budget_and_a_race_has_none() {
        let pair = Pair { latency_ms: Cell::new([50, 50]), ..Pair::default() };
        for (is_race, asked) in [(false, 1000..=1100), (true, 2000..=2000)] {
            let hedger = Hedger::new(is_race);
            futures_util::future::join_all((0..1000).map(|_| pair.read(&hedger))).await;
            assert!(asked.contains(&pair.asked.iter().map(Cell::take).sum::<u32>()));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_moves_on_at_once_unless_it_is_final() {
        let (health, hedger, start) = (<[Health; 2]>::default(), Hedger::new(false), Instant::now());
        let run = |results: [Result<u8, bool>; 2]| {
            health.iter().for_each(|health| *health.0.lock() = None);
            hedger.run(Kind::Get, health.iter().zip(results).collect(), async |result| result, |&is_final| is_final)
        };
        assert_eq!(run([Err(false), Ok(7)]).await, Ok(7));
        assert_eq!(run([Err(true), Ok(7)]).await, Err(true));
        assert_eq!(run([Err(false), Err(false)]).await, Err(false));
        assert_eq!(start.elapsed(), Duration::ZERO);
    }
}
