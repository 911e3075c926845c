//! The lines between the sites of a [`Network`](crate::Network), with delay and cuts.
//!
//! Not every kernel has `netem`, so packets between sites are routed into a TUN device, and this process hands them back
//! when they are due.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::Host;
use crate::network::{BRIDGE, MTU, ip};

const DEVICE: &str = "link0";

/// Sites are counted from 0. This process reaches each of them without delay.
#[derive(Debug)]
pub struct Link(Arc<Mutex<State>>);

/// Pairs of sites have the lower one first.
#[derive(Debug, Default)]
struct State {
    one_way: Duration,
    cuts: BTreeSet<(usize, usize)>,
    bytes: BTreeMap<(usize, usize), u64>,
}

fn pair(one: usize, other: usize) -> (usize, usize) {
    (one.min(other), one.max(other))
}

impl Link {
    /// Takes the hosts of each site. A process can have one link.
    pub fn between(sites: &[Vec<Host>]) -> Result<Self> {
        let mut device = open_device().context("cannot open /dev/net/tun")?;
        for (setting, value) in
            [("ip_forward", "1"), ("conf/all/rp_filter", "0"), (&format!("conf/{DEVICE}/rp_filter"), "0")]
        {
            fs::write(format!("/proc/sys/net/ipv4/{setting}"), value)?;
        }
        ip(Command::new("ip"), &format!("link set {DEVICE} mtu {MTU} txqueuelen 10000 up"))?;
        ip(Command::new("ip"), &format!("route add default dev {DEVICE} table 1"))?;
        ip(Command::new("ip"), "rule add iif bridge0 table 1")?;
        let hosts = || sites.iter().enumerate().flat_map(|(site, hosts)| hosts.iter().map(move |host| (site, host)));
        for (site, host) in hosts() {
            for (_, far) in hosts().filter(|&(other, _)| other != site) {
                // Linux's default, whatever this machine's is. BBR stalls a connection every ten seconds to measure it.
                ip(host.command("ip"), &format!("route add {} via {} congctl cubic", far.address(), BRIDGE.address()))?;
            }
        }

        let site_of: BTreeMap<_, _> = hosts().map(|(site, host)| (host.address().octets().to_vec(), site)).collect();
        let (link, mut output) = (Self(Arc::default()), device.try_clone()?);
        let (shared, (queue, packets)) = (Self(link.0.clone()), mpsc::channel::<(Instant, Vec<u8>)>());
        thread::spawn(move || {
            let mut buffer = [0; MTU];
            while let Ok(length) = device.read(&mut buffer) {
                // Where an IPv4 header has its source and its destination.
                let (Some(&from), Some(&to)) = (site_of.get(&buffer[12..16]), site_of.get(&buffer[16..20])) else {
                    continue;
                };
                let mut state = shared.state();
                if !state.cuts.contains(&pair(from, to)) {
                    *state.bytes.entry(pair(from, to)).or_default() += length as u64;
                    let _ = queue.send((Instant::now() + state.one_way, buffer[..length].to_vec()));
                }
            }
        });
        thread::spawn(move || {
            for (due, packet) in packets {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let _ = output.write(&packet);
            }
        });
        Ok(link)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under the lock")
    }

    /// Between any two sites.
    pub fn set_round_trip(&self, time: Duration) {
        self.state().one_way = time / 2;
    }

    /// Makes the packets between two sites vanish.
    pub fn set_cut(&self, one: usize, other: usize, is_cut: bool) {
        let cuts = &mut self.state().cuts;
        let _ = if is_cut { cuts.insert(pair(one, other)) } else { cuts.remove(&pair(one, other)) };
    }

    /// What has passed between two sites so far, both ways, IP headers included.
    pub fn bytes(&self, one: usize, other: usize) -> u64 {
        self.state().bytes.get(&pair(one, other)).copied().unwrap_or(0)
    }
}

#[allow(unsafe_code)]
fn open_device() -> io::Result<File> {
    let file = File::options().read(true).write(true).open("/dev/net/tun")?;
    // A `struct ifreq`: 16 bytes for the name, and then the flags.
    let mut request = [0_u8; size_of::<libc::ifreq>()];
    request[..DEVICE.len()].copy_from_slice(DEVICE.as_bytes());
    request[16..18].copy_from_slice(&((libc::IFF_TUN | libc::IFF_NO_PI) as u16).to_ne_bytes());
    // SAFETY: the kernel reads and writes only that many bytes, and keeps no pointer.
    match unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) } {
        0 => Ok(file),
        _ => Err(io::Error::last_os_error()),
    }
}
