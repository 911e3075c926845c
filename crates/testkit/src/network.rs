//! Hosts in network namespaces, on a bridge that has no way out. It needs `ip`, `unshare`, `nsenter` and user namespaces.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::Server;
use crate::run;

/// Large, since a [`Link`](crate::Link) pays for each packet.
pub(crate) const MTU: usize = 9000;
/// Set in a process that [`Network::isolate`] has started.
const ISOLATED: &str = "SEIWAL_TESTKIT_ISOLATED";
pub(crate) const BRIDGE: Host = Host { number: 1, holder: 0 };

/// This process is on the bridge too, and reaches every host at all times.
#[derive(Debug)]
pub struct Network {
    holders: Vec<Server>,
    dir: TempDir,
}

/// It lasts as long as its [`Network`].
#[derive(Clone, Debug)]
pub struct Host {
    number: u8,
    /// A process that keeps the namespace.
    holder: u32,
}

impl Network {
    /// Replaces this process with a new run of it in a network namespace of its own, unless it is that run.
    pub fn isolate() -> Result<()> {
        if env::var_os(ISOLATED).is_some() {
            return Ok(());
        }
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--net"]).arg(env::current_exe()?).args(env::args_os().skip(1));
        Err(unshare.env(ISOLATED, "1").exec()).context("cannot run unshare")
    }

    pub fn new() -> Result<Self> {
        ensure!(env::var_os(ISOLATED).is_some(), "a test network must not be built in the machine's own namespace");
        ip(Command::new("ip"), &format!("link add name bridge0 mtu {MTU} type bridge"))?;
        BRIDGE.bring_up(|| Command::new("ip"), "bridge0")?;
        Ok(Self { holders: Vec::new(), dir: TempDir::with_prefix("seiwal-network-")? })
    }

    pub fn add_host(&mut self) -> Result<Host> {
        let number = u8::try_from(self.holders.len() + 2)?;
        let mut command = Command::new("unshare");
        command.args(["--net", "sleep", "infinity"]);
        let mut holder = Server::spawn(&format!("host{number}"), self.dir.path(), command)?;
        let host = Host { number, holder: holder.pid() };
        let own = fs::read_link("/proc/self/ns/net")?;
        holder.await_ready(Duration::from_secs(30), |_| fs::read_link(host.namespace()).is_ok_and(|its| its != own))?;
        self.holders.push(holder);
        ip(
            Command::new("ip"),
            &format!("link add name port{number} mtu {MTU} type veth peer name eth0 mtu {MTU} netns {}", host.holder),
        )?;
        ip(Command::new("ip"), &format!("link set port{number} master bridge0 up"))?;
        host.bring_up(|| host.command("ip"), "eth0").map(|()| host.clone())
    }
}

impl Host {
    /// In the range that is set aside for benchmarks.
    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, 0, self.number)
    }

    /// A process in its namespace.
    pub fn pid(&self) -> u32 {
        self.holder
    }

    /// Makes the packets between two hosts vanish, by sending them to a hardware address that nobody has.
    pub fn set_cut(&self, other: &Self, is_cut: bool) -> Result<()> {
        [(self, other), (other, self)].into_iter().try_for_each(|(from, to)| {
            let hardware = if is_cut { hardware_address(0) } else { hardware_address(to.number) };
            ip(from.command("ip"), &format!("neigh replace {} lladdr {hardware} dev eth0 nud permanent", to.address()))
        })
    }

    /// The same command, to be run on this host as the same process.
    pub(crate) fn wrap(&self, command: &Command) -> Command {
        let mut wrapped = self.command(command.get_program());
        wrapped.args(command.get_args()).envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.get_current_dir().map(|dir| wrapped.current_dir(dir));
        wrapped
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.namespace())).arg(program);
        command
    }

    fn namespace(&self) -> String {
        format!("/proc/{}/ns/net", self.holder)
    }

    fn bring_up(&self, command: impl Fn() -> Command, device: &str) -> Result<()> {
        ip(command(), "link set lo up")?;
        ip(command(), &format!("address add {}/24 dev {device}", self.address()))?;
        ip(command(), &format!("link set {device} address {} up", hardware_address(self.number)))
    }
}

fn hardware_address(number: u8) -> String {
    format!("02:00:00:00:00:{number:02x}")
}

pub(crate) fn ip(mut command: Command, words: &str) -> Result<()> {
    run(command.args(words.split(' '))).map(drop)
}
