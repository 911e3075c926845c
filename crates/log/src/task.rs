//! Keeps blocking calls off the async runtime's threads.

use crate::Error;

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
