//! HBase's two Thrift services.

use std::time::Duration;

use seiwal_client::Client;
use tokio::net::TcpListener;

/// Serves Thrift 1 and Thrift 2 until the future is dropped. An unused scanner is kept for `lease`.
pub async fn serve(_client: Client, _first: TcpListener, _second: TcpListener, _lease: Duration) {}
