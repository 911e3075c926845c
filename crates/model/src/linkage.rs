//! What follows from a table's linkage: who sends to whom, and who may write what.

use std::fmt;

use crate::link::Mode;
use crate::partner::State;
use crate::{Link, Linkage, Partner, TableName};

/// How a standby's refusal of a write starts.
pub const STANDBY: &str = "this cluster is a standby";

pub fn standby_refusal(table: &TableName) -> String {
    format!("{STANDBY} for table {table}, and takes writes only after `seiwal promote`")
}

impl Partner {
    /// The home's is that of a mesh.
    pub fn mode(&self) -> Mode {
        self.link.as_ref().map_or(Mode::Mesh, Link::mode)
    }

    pub fn is_member(&self) -> bool {
        matches!(self.state(), State::Joining | State::Active)
    }

    /// Whether the others get its writes.
    pub fn sends(&self) -> bool {
        self.mode() != Mode::OneWay
    }

    pub fn is_paused(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_paused)
    }
}

impl fmt::Display for Partner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the cluster at {}", self.servers.join(","))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.as_str_name().to_lowercase().replace('_', "-"))
    }
}

/// The term of a linkage's version.
pub fn term(version: u64) -> u32 {
    (version >> 32) as u32
}

impl Linkage {
    /// One that has every default, if there is no such partner.
    pub fn partner(&self, id: u32) -> &Partner {
        static NOBODY: Partner = Partner {
            id: 0,
            cluster: String::new(),
            servers: Vec::new(),
            link: None,
            state: State::Gone as i32,
            is_evicted: false,
            left: 0,
        };
        self.partners.iter().find(|partner| partner.id == id).unwrap_or(&NOBODY)
    }

    pub fn own(&self) -> &Partner {
        self.partner(self.me)
    }

    pub fn is_home(&self) -> bool {
        self.me == self.home
    }

    pub fn others(&self) -> impl Iterator<Item = &Partner> {
        self.partners.iter().filter(|partner| partner.id != self.me)
    }

    /// Those that this cluster's writes go to.
    pub fn receivers(&self) -> impl Iterator<Item = &Partner> {
        self.others().filter(|partner| partner.is_member() && self.own().sends())
    }

    /// Those that it has anything to ship to. Even the target of a one-way link passes on the writes of one that is leaving.
    pub fn addressees(&self) -> impl Iterator<Item = &Partner> {
        let ships = self.own().sends() || self.origins().any(|origin| !origin.is_member());
        self.others().filter(move |partner| partner.is_member() && ships)
    }

    /// Those whose writes may yet arrive here.
    pub fn origins(&self) -> impl Iterator<Item = &Partner> {
        self.others().filter(|partner| partner.state() != State::Gone && partner.sends())
    }

    pub fn hears(&self, origin: u32) -> bool {
        self.origins().any(|partner| partner.id == origin)
    }

    /// The link by which this cluster knows another partner. That of the home is this cluster's own.
    pub fn link_to<'l>(&'l self, partner: &'l Partner) -> Option<&'l Link> {
        partner.link.as_ref().or(self.own().link.as_ref())
    }

    /// The other partner that a link of this name leads to.
    pub fn named(&self, name: &str) -> Option<&Partner> {
        self.others().find(|partner| self.link_to(partner).is_some_and(|link| link.name == name))
    }

    pub fn is_paused_to(&self, partner: &Partner) -> bool {
        partner.is_paused() || self.own().is_paused()
    }

    /// Whether it has every change up to that version.
    pub fn includes(&self, version: u64) -> bool {
        self.lineage.iter().chain([&self.version]).any(|&last| term(last) == term(version) && version <= last)
    }

    pub fn is_joining(&self) -> bool {
        self.own().state() == State::Joining
    }

    /// A home is one from the moment that it begins to hand over to its standby.
    pub fn is_standby(&self) -> bool {
        self.own().mode() == Mode::Failover || (self.is_home() && self.partner(self.heir).mode() == Mode::Failover)
    }

    pub fn takes_writes(&self) -> bool {
        !self.is_standby() && !self.is_joining()
    }

    /// The target of a one-way link decides for itself, since its writes stay there.
    pub fn decides_conditions(&self) -> bool {
        (self.is_home() && self.heir == 0) || !self.own().sends()
    }
}
