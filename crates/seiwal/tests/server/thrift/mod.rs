//! The two Thrift ports.

mod bad_input;
mod caller;
mod differences;
mod scanners;
mod stock_clients;
