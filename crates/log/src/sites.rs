//! Where a log keeps its copies, and what is done when it loses a site.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::Error;

/// Where a partition's records really go. A broker or bookie without a label is in the site `""`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Copies {
    /// The site of the broker that takes its appends, if one does.
    pub leader: Option<String>,
    /// How many copies of a new record each site gets, as far as is known.
    pub sites: BTreeMap<String, usize>,
    /// How many more go to brokers that are away, and whose site is not known.
    pub unknown: usize,
    /// How many of them an acknowledgement waits for.
    pub acks: usize,
    /// Some records that it keeps were acknowledged by one site, and no other will get them.
    pub has_lone_records: bool,
}

impl Copies {
    /// Whether it is certain that no site can acknowledge a record by itself.
    pub fn spans_sites(&self) -> bool {
        self.sites.values().all(|&copies| copies + self.unknown < self.acks)
    }

    /// How it is known to fall short of a zone with these sites.
    pub fn shortfall(&self, sites: &[String]) -> Option<String> {
        let place = |site: &String| if site.is_empty() { "no known site".to_owned() } else { format!("site {site}") };
        if let Some(stray) = self.sites.keys().chain(&self.leader).find(|site| !sites.contains(site)) {
            return Some(format!("its records go to a broker or bookie in {}", place(stray)));
        }
        let (site, _) = self.sites.iter().find(|&(_, &copies)| sites.len() > 1 && copies >= self.acks)?;
        Some(format!("{} copies acknowledge a record, and all can be in {}", self.acks, place(site)))
    }
}

/// A member of the quorum that keeps the log's own metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Voter {
    pub address: String,
    /// `None` if the log has no label for it.
    pub site: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Deployment {
    pub voters: Vec<Voter>,
    /// Settings that make a site's loss or a read cost more than it must, each with its remedy.
    pub advice: Vec<String>,
}

/// A [zone](crate::Log::zone) of a log whose brokers carry site labels.
#[async_trait]
pub trait Sites: Send + Sync {
    /// How many brokers the log's quorum counts as alive, by site.
    async fn brokers(&self) -> Result<BTreeMap<String, usize>, Error>;

    async fn copies(&self, name: &str) -> Result<Copies, Error>;

    /// In a zone of two sites, lets the other one acknowledge alone. `names` are all the zone's partitions.
    async fn degrade(&self, names: &[String], lost: &str) -> Result<(), Error>;

    /// Makes acknowledgements wait for two sites, wherever that would not stop writes just now.
    async fn protect(&self, names: &[String]) -> Result<(), Error>;

    /// How well the log is set up for this zone.
    async fn examine(&self) -> Result<Deployment, Error>;
}

/// Passes over a partition that is gone, so that it does not hold up the rest of its zone.
pub fn unless_missing<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    result.map(Some).or_else(|error| if let Error::Missing(_) = error { Ok(None) } else { Err(error) })
}

pub(crate) fn tally<'s>(sites: impl IntoIterator<Item = &'s str>) -> BTreeMap<String, usize> {
    let mut tally = BTreeMap::new();
    for site in sites {
        *tally.entry(site.to_owned()).or_default() += 1;
    }
    tally
}

/// The part of `HOST:PORT` before the port, or all of a bare `HOST`.
pub(crate) fn host_of(address: &str) -> &str {
    address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(address, |(host, _)| host)
}
