//! The times of many calls.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// In milliseconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Latency {
    pub(super) calls: usize,
    pub(super) p50: f64,
    pub(super) p99: f64,
    pub(super) longest: f64,
}

impl Latency {
    pub(super) fn of(mut times: Vec<Duration>) -> Result<Self> {
        ensure!(!times.is_empty(), "no call was timed");
        times.sort_unstable();
        let at = |share: f64| times[((times.len() - 1) as f64 * share).ceil() as usize].as_secs_f64() * 1e3;
        Ok(Self { calls: times.len(), p50: at(0.5), p99: at(0.99), longest: at(1.0) })
    }

    /// Reads the times that a Java program printed, in microseconds.
    pub(super) fn parse(line: &str) -> Result<Self> {
        Self::of(line.split(' ').map(|micros| micros.parse().map(Duration::from_micros)).collect::<Result<_, _>>()?)
    }
}

/// Has `callers` each make one call after another for `length`, with `pause` between them. `call` returns the time to
/// count, and any error ends the run.
pub(super) async fn repeat<F: Future<Output = Result<Duration>>>(
    callers: usize,
    length: Duration,
    pause: Duration,
    call: impl Fn() -> F,
) -> Result<Latency> {
    let (end, call) = (Instant::now() + length, &call);
    let caller = |_| async move {
        let mut times = Vec::new();
        while Instant::now() < end {
            ensure!(!crate::interrupt::requested(), "interrupted");
            times.push(call().await?);
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        }
        Ok(times)
    };
    Latency::of(futures_util::future::try_join_all((0..callers).map(caller)).await?.concat())
}

pub(super) async fn timed<T, E: Into<anyhow::Error>>(call: impl Future<Output = Result<T, E>>) -> Result<Duration> {
    let start = Instant::now();
    call.await.map(|_| start.elapsed()).map_err(Into::into)
}
