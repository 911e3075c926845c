//! The REST door, through curl.

mod bad_input;
mod browsers;
mod curl;
mod differences;
mod forms;
mod long_scans;
mod stock_gateway;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use seiwal_client::Client;

use self::curl::Curl;
use crate::support::{Backend, Rig, block_on};

/// A node with a table `t` whose family is `f`.
fn start(args: &[&str]) -> (Rig, Curl) {
    let rig = Rig::start_with(Backend::Embedded, args);
    let curl = Curl::new(rig.node.rest_address());
    curl.put("/t/schema", "json", r#"{"ColumnSchema":[{"name":"f","VERSIONS":3}]}"#).expect(201, &[]);
    (rig, curl)
}

fn client(rig: &Rig) -> Client {
    block_on(Client::connect(&rig.node.rpc_address().to_string())).unwrap()
}

/// Puts what is between backticks into base64.
fn quoting(text: &str) -> String {
    let encode = |(at, part): (usize, &str)| if at % 2 == 1 { BASE64_STANDARD.encode(part) } else { part.to_owned() };
    text.split('`').enumerate().map(encode).collect()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut zipped = Vec::new();
    std::io::copy(&mut flate2::read::GzEncoder::new(plain, flate2::Compression::fast()), &mut zipped).unwrap();
    zipped
}
