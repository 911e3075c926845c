//! Where a table is kept: the attributes that ask for it, and what follows from them.

use std::fmt;

use crate::{Catalog, Outage, Schema, Setting, Settings, Zone, printable};

/// The attribute, of a table or a namespace, that names its sites.
pub const PLACEMENT: &str = "seiwal.placement";
/// The attribute that lets a table in two sites go on in one without being told to.
pub const DEGRADE: &str = "seiwal.degrade";
/// The attribute that gives a local table a replica in each of some other sites.
pub const READ_SITES: &str = "seiwal.read-sites";

/// Whether it may name a site or a cluster.
pub fn is_label(text: &str) -> bool {
    (1..=100).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Sorted, or `None` unless all are labels and differ.
fn site_list(text: &str) -> Option<Vec<String>> {
    let mut sites: Vec<_> = text.split(',').map(|site| site.trim().to_owned()).collect();
    sites.sort_unstable();
    (sites.iter().all(|site| is_label(site)) && sites.is_sorted_by(|one, other| one < other)).then_some(sites)
}

impl Settings {
    /// HBase's clients set some keys as attributes and some as configuration.
    fn either(&self, key: &str) -> Option<&[u8]> {
        self.attribute(key).or_else(|| Some(&self.configuration.iter().rfind(|setting| setting.key == key)?.value[..]))
    }

    pub(crate) fn parse<T>(
        &self,
        key: &str,
        forms: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(value) = self.either(key) else { return Ok(None) };
        let parsed = str::from_utf8(value).ok().and_then(|text| parse(text.trim()));
        parsed.map(Some).ok_or_else(|| format!("{key} takes {forms}, not '{}'", printable(value)))
    }

    /// The zone that these ask for, with what they leave out taken from `outer`.
    pub fn zone(&self, outer: &Zone) -> Result<Zone, String> {
        let sites = self.parse(PLACEMENT, "local:SITE, or sync: and two or three sites with commas", |text| {
            let (kind, sites) = text.split_once(':')?;
            site_list(sites).filter(|sites| {
                matches!((&kind.trim().to_lowercase()[..], sites.len()), ("local", 1) | ("sync", 2 | 3))
            })
        })?;
        let is_automatic = self.parse(DEGRADE, "auto or manual", |text| match &text.to_lowercase()[..] {
            "auto" => Some(true),
            "manual" => Some(false),
            _ => None,
        })?;
        Ok(Zone {
            sites: sites.unwrap_or_else(|| outer.sites.clone()),
            is_automatic: is_automatic.unwrap_or(outer.is_automatic),
        })
    }
}

impl Schema {
    /// The zone that it asks for, with what it leaves out taken from `outer`.
    pub fn zone(&self, outer: &Zone) -> Result<Zone, String> {
        let zone = self.settings.as_ref().unwrap_or(&Settings::default()).zone(outer)?;
        Ok(Zone { is_automatic: zone.is_automatic && zone.is_degradable(), ..zone })
    }

    /// Makes its attributes say all of `zone`, so that it does not depend on what it inherited.
    pub fn set_zone(&mut self, zone: &Zone) {
        if zone.sites.is_empty() {
            return;
        }
        let settings = self.settings.get_or_insert_default();
        for list in [&mut settings.attributes, &mut settings.configuration] {
            list.retain(|setting| setting.key != PLACEMENT && setting.key != DEGRADE);
        }
        settings.attributes.push(Setting { key: PLACEMENT.into(), value: zone.to_string().into() });
        settings.attributes.extend(zone.is_automatic.then(|| Setting { key: DEGRADE.into(), value: "auto".into() }));
    }

    /// Replaces what it says of sites with what `own` says, since each cluster places a linked table for itself.
    pub fn take_sites_from(&mut self, own: &Self) {
        self.take_from(own, &[PLACEMENT, DEGRADE, READ_SITES]);
    }

    pub fn read_sites(&self) -> Result<Vec<String>, String> {
        let Some(settings) = &self.settings else { return Ok(Vec::new()) };
        let parse = |text: &str| if text.is_empty() { Some(Vec::new()) } else { site_list(text) };
        Ok(settings.parse(READ_SITES, "sites with commas", parse)?.unwrap_or_default())
    }

    pub(crate) fn check_sites(&self) -> Result<(), String> {
        let (zone, readers) = (self.zone(&Zone::default())?, self.read_sites()?);
        if !readers.is_empty() && (zone.sites.len() != 1 || readers.contains(&zone.sites[0])) {
            return Err(format!("{READ_SITES} is for a local table, and names other sites than its own"));
        }
        Ok(())
    }
}

impl Zone {
    pub fn is_sync(&self) -> bool {
        self.sites.len() > 1
    }

    /// Whether the loss of one site stops its writes, and the other could go on alone.
    pub fn is_degradable(&self) -> bool {
        self.sites.len() == 2
    }

    /// Whether it may have replicas in a site.
    pub fn admits(&self, site: &str) -> bool {
        self.sites.is_empty() || self.sites.iter().any(|own| own == site)
    }

    /// What the log calls it.
    pub fn name(&self, cluster: &str) -> String {
        match (self.sites.len(), self.sites.join(":")) {
            (0, _) => cluster.to_owned(),
            (1, site) => format!("{cluster}:local:{site}"),
            (_, sites) => format!("{cluster}:sync{}:{sites}", if self.is_automatic { "-auto" } else { "" }),
        }
    }
}

/// As the attribute has it.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sites.len() {
            0 => f.write_str("none"),
            _ => write!(f, "{}:{}", if self.is_sync() { "sync" } else { "local" }, self.sites.join(",")),
        }
    }
}

impl Outage {
    /// Whether the zone goes on without the lost site.
    pub fn degrades(&self, zone: &Zone) -> bool {
        zone.is_degradable() && zone.admits(&self.site) && (self.is_for_all || zone.is_automatic)
    }
}

impl Catalog {
    /// That of the control partition, which is degraded whenever any table is.
    pub fn own_zone(&self) -> Zone {
        Zone { sites: self.sites.clone(), is_automatic: true }
    }

    /// What a new table of a namespace inherits.
    pub fn inherited_zone(&self, namespace: &str) -> Result<Zone, String> {
        let cluster = Zone { sites: self.sites.clone(), is_automatic: false };
        self.namespaces.get(namespace).unwrap_or(&Settings::default()).zone(&cluster)
    }

    /// The outage for which a zone is degraded, if it is.
    pub fn outage_of(&self, zone: &Zone) -> Option<&Outage> {
        self.outage.as_ref().filter(|outage| outage.degrades(zone))
    }

    /// Whether what these nodes hold would outlast the loss of a site, or the zone does not ask for that just now.
    pub fn is_safe_on(&self, zone: &Zone, nodes: impl IntoIterator<Item = u64>) -> bool {
        let mut sites = nodes.into_iter().filter_map(|node| Some(&self.members.get(&node)?.site));
        let is_waived = self.outage_of(zone).is_some_and(|outage| !outage.is_ending);
        !zone.is_sync() || is_waived || sites.next().is_some_and(|first| sites.any(|other| other != first))
    }
}
