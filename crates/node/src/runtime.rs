//! The wall clock, the network, and work that blocks.
//!
//! On a runtime with one thread, such work runs in place. A node there does nothing that a simulation cannot repeat.

use std::io;

use futures_util::future::BoxFuture;
use seiwal_client::rpc::Socket;
use seiwal_tls::Dialer;
use tokio::runtime::{Handle, RuntimeFlavor};

pub trait World: Send + Sync {
    /// Milliseconds since 1970.
    fn clock_ms(&self) -> u64;

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>>;
}

#[derive(Default)]
pub struct RealWorld(pub Dialer);

impl World for RealWorld {
    fn clock_ms(&self) -> u64 {
        seiwal_model::now_ms()
    }

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move { Ok(Box::new(self.0.dial(host, port).await?) as Box<dyn Socket>) })
    }
}

pub(crate) fn has_one_thread() -> bool {
    Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread
}

/// Runs work that may block for a moment, without holding up the other tasks of this thread.
pub(crate) fn briefly<T>(work: impl FnOnce() -> T) -> T {
    if has_one_thread() { work() } else { tokio::task::block_in_place(work) }
}

/// Runs work that blocks on another thread. It finishes even if the future is dropped.
pub(crate) async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    if has_one_thread() {
        return work();
    }
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}
