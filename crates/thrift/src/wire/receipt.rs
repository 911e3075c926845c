//! Whether a reply reached its client, as far as TCP shows that.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout;

/// A reply that takes longer than this to write is not being read.
const WRITING_PATIENCE: Duration = Duration::from_secs(60);
/// Time for the reply's connection to notice a reset that has already arrived.
const READING_PATIENCE: Duration = Duration::from_millis(10);

/// The end that the reply's connection has. Dropping it says that the reply was lost.
pub(crate) struct Delivery(mpsc::Sender<()>);

pub(crate) struct Receipt(mpsc::Receiver<()>);

impl Delivery {
    pub(crate) fn new() -> (Self, Receipt) {
        let (sender, receiver) = mpsc::channel(2);
        (Self(sender), Receipt(receiver))
    }

    /// All of it went to a client that had not hung up.
    pub(crate) fn written(&self) {
        let _ = self.0.try_send(());
    }

    /// After that, the client called again or left in good order.
    pub(crate) fn read(self) {
        let _ = self.0.try_send(());
    }
}

impl Receipt {
    /// A reply that was written to a connection which is still open counts as read.
    pub(crate) async fn shows_loss(mut self) -> bool {
        timeout(WRITING_PATIENCE, self.0.recv()).await != Ok(Some(()))
            || timeout(READING_PATIENCE, self.0.recv()).await == Ok(None)
    }
}
