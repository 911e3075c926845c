//! Repeats calls, and keeps blocking ones off the async runtime's threads.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::Error;

/// How long a call to a broker keeps trying.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// Repeats `attempt` while the log is unavailable, for up to [`PATIENCE`]. `explain` puts a cause in context.
pub(crate) async fn persist<T, F: Future<Output = Result<T, Error>>>(
    explain: impl Fn(&str) -> String,
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let mut cause = String::new();
    let attempts = async {
        let mut pause = Duration::from_millis(5);
        loop {
            match attempt().await {
                Err(Error::Unavailable(latest)) => cause = latest,
                Err(Error::Invalid(cause)) => return Err(Error::Invalid(explain(&cause))),
                outcome => return outcome,
            }
            sleep(pause).await;
            pause = Duration::from_millis(250).min(pause * 2);
        }
    };
    let outcome = timeout(PATIENCE, attempts).await;
    outcome.unwrap_or_else(|_| Err(Error::Unavailable(explain(if cause.is_empty() { "no answer" } else { &cause }))))
}

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|cause| Error::Unavailable(format!("a call to the log was cut short: {cause}")))?
}

/// Holds a value whose `drop` blocks, and drops it on a thread of its own.
pub(crate) struct Background<T: Send + 'static>(Option<T>);

impl<T: Send> Background<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> std::ops::Deref for Background<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only drop takes the value")
    }
}

impl<T: Send> Drop for Background<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        // If no thread can be started, the value is dropped here.
        let _ = std::thread::Builder::new().name("log-close".into()).spawn(move || drop(value));
    }
}
