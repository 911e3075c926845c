//! A log stretched over three sites, with a 2+2+1 quorum, and Seiwal nodes in the sites that hold data.

use std::net::Ipv4Addr;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail};

use crate::net::{self, Reserved};
use crate::pulsar::Place;
use crate::{Host, Kafka, KafkaOptions, Link, Network, Pulsar, PulsarOptions, Seiwal, SeiwalOptions, Tuning};

/// The last is a witness, unless it is given data.
pub const SITES: [&str; 3] = ["a", "b", "c"];
const HOSTS_PER_SITE: usize = 2;
/// The site of each Kafka node.
const KAFKA_SITES: [usize; 5] = [0, 0, 1, 1, 2];

/// What `seiwal doctor` advises, and quick elections.
const TUNED_KAFKA: [&str; 13] = [
    "broker.heartbeat.interval.ms=300",
    "broker.session.timeout.ms=1500",
    "controller.quorum.fetch.timeout.ms=1000",
    "controller.quorum.election.timeout.ms=500",
    "controller.quorum.request.timeout.ms=1000",
    "controller.socket.timeout.ms=1000",
    "socket.connection.setup.timeout.ms=1000",
    "socket.connection.setup.timeout.max.ms=2000",
    "replica.lag.time.max.ms=4000",
    "replica.fetch.wait.max.ms=20",
    "replica.fetch.backoff.ms=100",
    "replica.socket.receive.buffer.bytes=-1",
    "socket.send.buffer.bytes=-1",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Broker {
    Kafka,
    Pulsar,
}

impl FromStr for Broker {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "kafka" => Ok(Self::Kafka),
            "pulsar" => Ok(Self::Pulsar),
            _ => bail!("it takes kafka or pulsar"),
        }
    }
}

/// How to start [`Geo`].
#[derive(Clone, Copy, Debug)]
pub struct GeoOptions {
    pub broker: Broker,
    /// Two, or three.
    pub data_sites: usize,
    /// Puts the sites in network namespaces, with a [`Link`] between them: see [`Network::isolate`]. Otherwise all is on
    /// loopback.
    pub has_link: bool,
    pub tuning: Tuning,
}

#[derive(Debug)]
enum Log {
    Kafka(Kafka),
    Pulsar(Pulsar),
}

/// Sites are counted from 0.
#[derive(Debug)]
pub struct Geo {
    /// Each with its site.
    pub nodes: Vec<(usize, Seiwal)>,
    /// By site. The log runs on the first of each.
    pub hosts: Vec<Vec<Host>>,
    log: Log,
    data_sites: usize,
    link: Option<(Link, Network)>,
    _addresses: [Reserved<Ipv4Addr>; 3],
}

impl Geo {
    /// Starts the log.
    pub fn start(options: GeoOptions) -> Result<Self> {
        let GeoOptions { broker, data_sites, has_link, tuning } = options;
        let (mut hosts, mut link) = (vec![Vec::new(); SITES.len()], None);
        if has_link {
            let mut network = Network::new()?;
            for site in &mut hosts {
                *site = (0..HOSTS_PER_SITE).map(|_| network.add_host()).collect::<Result<_>>()?;
            }
            link = Some((Link::between(&hosts)?, network));
        }
        let addresses = [net::address()?, net::address()?, net::address()?];
        let log = match broker {
            Broker::Kafka => Log::Kafka(Kafka::start_with(KafkaOptions {
                brokers: 2 + data_sites,
                witnesses: SITES.len() - data_sites,
                racks: KAFKA_SITES.map(|site| SITES[site].to_owned()).into(),
                hosts: KAFKA_SITES.iter().filter_map(|&site| hosts[site].first().cloned()).collect(),
                settings: TUNED_KAFKA.map(str::to_owned).into(),
                tuning,
                ..KafkaOptions::default()
            })?),
            Broker::Pulsar => {
                let places = [0, 1, 2].map(|site| {
                    let host: Option<Host> = hosts[site].first().cloned();
                    Place {
                        site: SITES[site],
                        address: host.as_ref().map_or(addresses[site].value, Host::address),
                        host,
                    }
                });
                let options = PulsarOptions { ledger_entries: 50_000, tuning, ..PulsarOptions::default() };
                Log::Pulsar(Pulsar::start_stretched(&places, data_sites, options)?)
            }
        };
        Ok(Self { nodes: Vec::new(), hosts, log, data_sites, link, _addresses: addresses })
    }

    /// Starts a cluster with one or two nodes in each site that holds data, in place of any earlier one.
    pub fn serve(&mut self, binary: &Path, nodes_per_site: usize, args: &[String]) -> Result<()> {
        self.nodes.clear();
        for (site, name) in SITES.iter().enumerate().take(self.data_sites) {
            for node in 0..nodes_per_site {
                let (args, host) = ([args, &[format!("--site={name}")]].concat(), self.hosts[site].get(node).cloned());
                let options = SeiwalOptions { log: Some(self.url()), host, args, ..SeiwalOptions::default() };
                self.nodes.push((site, Seiwal::serve_with(binary, options)?));
            }
        }
        Ok(())
    }

    /// The value for `--log`.
    pub fn url(&self) -> String {
        match &self.log {
            Log::Kafka(kafka) => kafka.url(),
            Log::Pulsar(pulsar) => pulsar.url(),
        }
    }

    /// The directory with the log's settings, output and data.
    pub fn dir(&self) -> &Path {
        match &self.log {
            Log::Kafka(kafka) => kafka.dir(),
            Log::Pulsar(pulsar) => pulsar.dir(),
        }
    }

    pub fn pulsar(&self) -> Option<&Pulsar> {
        if let Log::Pulsar(pulsar) = &self.log { Some(pulsar) } else { None }
    }

    pub fn link(&self) -> Result<&Link> {
        Ok(&self.link.as_ref().context("the sites are on loopback")?.0)
    }

    /// The value for `--connect` in a site.
    pub fn servers(&self, site: usize) -> String {
        let nodes = self.nodes.iter().filter(|(its, _)| *its == site);
        nodes.map(|(_, node)| node.rpc_address().to_string()).collect::<Vec<_>>().join(",")
    }

    /// Ends every process of a site with SIGKILL. Behind a link it goes silent first, so no peer sees a socket close.
    pub fn kill(&mut self, site: usize) -> Result<()> {
        self.set_isolated(site, true);
        self.nodes.iter_mut().filter(|(its, _)| *its == site).try_for_each(|(_, node)| node.kill())?;
        match &mut self.log {
            Log::Kafka(kafka) => kafka_nodes(site).into_iter().try_for_each(|node| kafka.kill(node)),
            Log::Pulsar(pulsar) => pulsar.kill(SITES[site]),
        }
    }

    /// Brings a site back, with the data that it had.
    pub fn revive(&mut self, site: usize) -> Result<()> {
        self.set_isolated(site, false);
        match &mut self.log {
            Log::Kafka(kafka) => kafka.restart_together(&kafka_nodes(site))?,
            Log::Pulsar(pulsar) => pulsar.restart(SITES[site])?,
        }
        // A node exits if the log does not answer for a while, and a service manager would start it again.
        let mut nodes = self.nodes.iter_mut().filter(|(its, _)| *its == site);
        nodes.try_for_each(|(_, node)| (0..5).fold(node.start(), |started, _| started.or_else(|_| node.start())))
    }

    fn set_isolated(&self, site: usize, is_isolated: bool) {
        if let Ok(link) = self.link() {
            (0..SITES.len()).for_each(|other| link.set_cut(site, other, is_isolated));
        }
    }
}

fn kafka_nodes(site: usize) -> Vec<usize> {
    (0..KAFKA_SITES.len()).filter(|&node| KAFKA_SITES[node] == site).collect()
}
