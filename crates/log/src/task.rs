//! Keeps blocking calls off the async runtime's threads.

use crate::Error;

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|cause| Error::Unavailable(format!("a call to the log was cut short: {cause}")))?
}
