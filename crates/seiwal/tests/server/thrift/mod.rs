//! The two Thrift ports.

mod bad_input;
mod caller;
mod differences;
mod failover;
mod scanners;
mod stock_clients;
