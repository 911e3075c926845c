//! A simulated process: a runtime of its own, whose clock moves only when it is told to.

use std::future::Future;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, advance, sleep_until};

/// Dropping it kills the process.
pub(super) struct Host {
    runtime: Runtime,
    /// Its monotonic clock when it started, and the true time then.
    origin: (Instant, u64),
    /// How fast that clock runs, in thousandths.
    rate: u64,
    pub(super) is_frozen: bool,
}

impl Host {
    pub(super) fn new(now_ms: u64, rate: u64) -> Self {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().expect("it needs no IO");
        Self { origin: (runtime.block_on(async { Instant::now() }), now_ms), runtime, rate, is_frozen: false }
    }

    fn clock_at(&self, now_ms: u64) -> Instant {
        self.origin.0 + Duration::from_millis((now_ms - self.origin.1) * self.rate / 1000)
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        self.runtime.spawn(task)
    }

    /// Runs its tasks, and `main`, until `main` ends or the time has come.
    pub(super) fn run_until<T>(&self, now_ms: u64, main: impl Future<Output = T>) -> Option<T> {
        let then = self.clock_at(now_ms);
        let run = async {
            tokio::select! {
                biased;
                result = main => Some(result),
                () = sleep_until(then) => None,
            }
        };
        if self.is_frozen { None } else { self.runtime.block_on(run) }
    }

    /// Its clock has gone on meanwhile.
    pub(super) fn thaw(&mut self, now_ms: u64) {
        let then = self.clock_at(now_ms);
        self.runtime.block_on(async { advance(then - Instant::now()).await });
        self.is_frozen = false;
    }
}
