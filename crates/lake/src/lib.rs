//! The sinks that write Parquet: [`Delta`] and [`Hive`]. Each commits its position with its files, and so takes every
//! change exactly once.

mod delta;
mod hive;
mod parquet;
mod place;
mod records;

pub use delta::Delta;
pub use hive::Hive;

/// How many bytes of changes make a batch.
const BATCH_BYTES: u32 = 48 << 20;

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
