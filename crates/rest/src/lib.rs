//! HBase's REST API.

use std::time::Duration;

use seiwal_client::Client;
use tokio::net::TcpListener;

/// Serves until the future is dropped. An unused scanner is kept for `lease`.
pub async fn serve(_client: Client, _listener: TcpListener, _lease: Duration) {}
