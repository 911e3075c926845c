//! Has the kernel close a connection whose far machine has gone silent.
//!
//! librdkafka prefers the broker that it used last, and would keep asking a dead one for a long time. Its own timeouts
//! cannot be that short, since a live broker may be slow to answer.

use std::ffi::{c_int, c_void};

use rdkafka::bindings as sys;
use rdkafka::client::Client;

use super::{Failure, c_name};

const OPTIONS: [(c_int, c_int); 3] =
    [(libc::TCP_KEEPIDLE, 1), (libc::TCP_KEEPINTVL, 1), (libc::TCP_USER_TIMEOUT, 1500)];

pub(super) unsafe extern "C" fn open(domain: c_int, kind: c_int, protocol: c_int, _: *mut c_void) -> c_int {
    // SAFETY: each option is read from an integer of the stated size.
    unsafe {
        let socket = libc::socket(domain, kind | libc::SOCK_CLOEXEC, protocol);
        for (option, value) in OPTIONS.iter().filter(|_| socket >= 0) {
            libc::setsockopt(
                socket,
                libc::IPPROTO_TCP,
                *option,
                std::ptr::from_ref(value).cast(),
                size_of::<c_int>() as _,
            );
        }
        socket
    }
}

/// Connects a client that `rdkafka` has started without brokers, since it has no way to pass on a hook for sockets.
pub(in crate::kafka) fn add_brokers(client: &Client, brokers: &str) -> Result<(), Failure> {
    let brokers = c_name(brokers)?;
    // SAFETY: the configuration is a field of the client. Only brokers' threads read the hook, and there are none yet.
    unsafe {
        sys::rd_kafka_conf_set_socket_cb(sys::rd_kafka_conf(client.native_ptr()).cast_mut(), Some(open));
        sys::rd_kafka_brokers_add(client.native_ptr(), brokers.as_ptr());
    }
    Ok(())
}
