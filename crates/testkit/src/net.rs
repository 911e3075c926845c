//! Loopback ports and addresses that no other user of this crate, in any process, is given at the same time.
//!
//! A reservation is a name in the abstract Unix socket namespace. The kernel frees it when its holder exits, and
//! it stays held while the server that uses it is down for a restart.

use std::fmt;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Result, bail};

/// A port or an address, held until it is dropped.
#[derive(Debug)]
pub(crate) struct Reserved<T> {
    pub(crate) value: T,
    _name: UnixDatagram,
}

impl<T: fmt::Display> fmt::Display for Reserved<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

/// A free port on 127.0.0.1, below the range from which Linux numbers outgoing connections.
pub(crate) fn port() -> Result<Reserved<SocketAddrV4>> {
    reserve(
        || SocketAddrV4::new(Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000)),
        |address| TcpListener::bind(address).is_ok(),
    )
}

/// A loopback address outside 127.0.0.0/16, which is left to servers started by hand.
pub(crate) fn address() -> Result<Reserved<Ipv4Addr>> {
    let octet = || fastrand::u8(1..=254);
    reserve(|| Ipv4Addr::new(127, octet(), octet(), octet()), |_| true)
}

fn reserve<T: fmt::Display>(pick: impl Fn() -> T, usable: impl Fn(&T) -> bool) -> Result<Reserved<T>> {
    for _ in 0..1000 {
        let value = pick();
        match UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("seiwal-testkit/{value}"))?) {
            Ok(name) if usable(&value) => return Ok(Reserved { value, _name: name }),
            Err(error) if error.kind() != ErrorKind::AddrInUse => return Err(error.into()),
            _ => {}
        }
    }
    bail!("found no free loopback port or address")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_reservation_is_not_given_out_again() {
        let held = address().unwrap();
        assert!(held.value.is_loopback());
        assert!(reserve(|| held.value, |_| true).is_err());
    }
}
