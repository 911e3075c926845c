//! Keeps web pages out. The door has no authentication, and a browser on its machine can reach loopback.
//!
//! A page of another origin gives itself away by `Origin`, which browsers add to everything but a plain GET, or by
//! `Sec-Fetch-Site`. A plain GET without either changes no data, and the headers of every reply keep the page from
//! reading it. A page that has pointed its own name at this machine (DNS rebinding) gives itself away by `Host`.

use std::net::IpAddr;

use hyper::StatusCode;
use hyper::header::{HOST, ORIGIN};
use hyper::http::request::Parts;
use seiwal_model::printable;
use tokio::net::TcpListener;

use crate::fault::{Fault, Result};

pub(crate) struct Guard {
    /// The node's own name. `None` if the door is open to a network, where it may have any.
    name: Option<String>,
}

impl Guard {
    pub(crate) fn new(listener: &TcpListener, host: String) -> Self {
        let is_open = listener.local_addr().is_ok_and(|address| !address.ip().is_loopback());
        Self { name: (!is_open).then_some(host) }
    }

    pub(super) fn admit(&self, head: &Parts) -> Result<()> {
        let refuse = |cause: String| Err(Fault::new(StatusCode::FORBIDDEN, cause));
        // `none` is an address that the user has typed.
        if head.headers.contains_key(ORIGIN) || head.headers.get("sec-fetch-site").is_some_and(|site| site != "none") {
            return refuse("web pages may not call this server, and Origin or Sec-Fetch-Site says that one did".into());
        }
        match (&self.name, head.headers.get(HOST)) {
            (Some(name), Some(host)) if !host.to_str().is_ok_and(|host| is_own(host, name)) => refuse(format!(
                "on loopback, Host must be an IP address, localhost or the name given to --advertise, not '{}'",
                printable(host.as_bytes())
            )),
            _ => Ok(()),
        }
    }
}

/// Whether no stranger can have made `host` lead here.
fn is_own(host: &str, name: &str) -> bool {
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    let host = without_port.map_or(host, |(host, _)| host);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || ["localhost", name].iter().any(|own| host.eq_ignore_ascii_case(own))
}
