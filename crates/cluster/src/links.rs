//! The rules by which a table's linkage changes. Only its home changes it, but for a forced promotion; the others follow.

use seiwal_model::linkage::term;
use seiwal_model::partner::State;
use seiwal_model::{Family, Link, Linkage, Partner, Rules, RulesChange, Schema, Stamp};

/// In the name under which an evicted table is kept.
const SET_ASIDE: &str = "-evicted-";

pub fn is_set_aside(schema: &Schema) -> bool {
    schema.table_name().name.contains(SET_ASIDE)
}

/// Makes it a later version. `is_shape` says that rows would mean something else without the change.
pub fn bump(linkage: &mut Linkage, is_shape: bool) {
    linkage.version += 1;
    linkage.shape = if is_shape { linkage.version } else { linkage.shape };
}

/// Changes a partner, if there is one of that id.
pub fn edit(linkage: &mut Linkage, id: u32, change: impl FnMut(&mut Partner)) {
    linkage.partners.iter_mut().filter(|partner| partner.id == id).for_each(change);
}

/// The linkage of a table that has no partner yet.
pub fn found(group: u64, home: Partner, families: &[Family], last_family: u32) -> Result<Linkage, String> {
    let partners = vec![Partner { id: 1, state: State::Active.into(), ..home }];
    let mut linkage = Linkage { group, partners, me: 1, home: 1, last_partner: 1, ..Linkage::default() };
    alter(&mut linkage, families, last_family).map(|()| linkage)
}

pub fn check_home(linkage: &Linkage) -> Result<(), String> {
    if !linkage.is_home() {
        return Err(format!("the table is linked, and is changed at its home, {}", linkage.partner(linkage.home)));
    }
    if linkage.heir != 0 {
        return Err(format!("the table's home is moving to {}", linkage.partner(linkage.heir)));
    }
    Ok(())
}

/// Returns the new partner's id. Ids go round, so that a cluster that returns is a new origin.
pub fn admit(linkage: &mut Linkage, cluster: &str, servers: Vec<String>, link: Link) -> Result<u32, String> {
    check_home(linkage)?;
    if let Some(known) = linkage.partners.iter().find(|partner| partner.cluster == cluster) {
        return Err(match &known.link {
            Some(link) => format!("that cluster has the table already, by the link {}", link.name),
            None => "that is this cluster".to_owned(),
        });
    }
    if linkage.named(&link.name).is_some() {
        return Err(format!("the link {} leads to another cluster", link.name));
    }
    let mut ids = (0..Stamp::MOST_ORIGINS).map(|step| (linkage.last_partner + step) % Stamp::MOST_ORIGINS + 1);
    let id = ids.find(|&id| linkage.partner(id).id == 0);
    let id = id.ok_or_else(|| format!("at most {} clusters can share a table", Stamp::MOST_ORIGINS))?;
    linkage.partners.push(Partner { id, cluster: cluster.to_owned(), servers, link: Some(link), ..Partner::default() });
    linkage.last_partner = id;
    bump(linkage, true);
    Ok(id)
}

/// Takes note of the table's new families. New rules for an old one wait for their [`stamp`].
pub(crate) fn alter(linkage: &mut Linkage, families: &[Family], last_family: u32) -> Result<(), String> {
    check_home(linkage)?;
    for changes in [&mut linkage.rules, &mut linkage.unstamped] {
        changes.retain(|change| families.iter().any(|family| family.id == change.family));
    }
    for family in families {
        let change = RulesChange { family: family.id, since: 0, rules: Some(family.rules()?) };
        match linkage.rules.iter().chain(&linkage.unstamped).rfind(|known| known.family == family.id) {
            None => linkage.rules.push(change),
            Some(latest) if latest.rules.map(|rules| Rules { empties: false, ..rules }) == change.rules => {}
            Some(_) => linkage.unstamped.push(change),
        }
    }
    linkage.last_family = last_family;
    bump(linkage, true);
    Ok(())
}

/// Empties every family, as of the next [`stamp`].
pub(crate) fn truncate(linkage: &mut Linkage, families: &[Family]) -> Result<(), String> {
    check_home(linkage)?;
    for family in families {
        linkage.unstamped.push(RulesChange {
            family: family.id,
            since: 0,
            rules: Some(Rules { empties: true, ..family.rules()? }),
        });
    }
    bump(linkage, true);
    Ok(())
}

pub(crate) fn is_truncating(schema: &Schema) -> bool {
    let unstamped = schema.linkage.iter().filter(|linkage| linkage.is_home()).flat_map(|linkage| &linkage.unstamped);
    unstamped.filter_map(|change| change.rules).any(|rules| rules.empties)
}

/// `since` must be later than the time of each of the home's shards when it learnt of the unstamped rules.
pub fn stamp(linkage: &mut Linkage, since: u64) {
    linkage.rules.extend(linkage.unstamped.drain(..).map(|change| RulesChange { since, ..change }));
    bump(linkage, true);
}

/// For one that has left already, it only changes whether that is to return.
pub fn leave(linkage: &mut Linkage, id: u32, is_evicted: bool) {
    bump(linkage, true);
    let left = linkage.version;
    edit(linkage, id, |partner| {
        partner.is_evicted = is_evicted;
        if partner.is_member() {
            (partner.state, partner.left) = (State::Leaving.into(), left);
        }
    });
    linkage.heir = if linkage.heir == id { 0 } else { linkage.heir };
}

/// Drops a partner that has left. A table that has no other is no longer linked.
pub fn forget(schema: &mut Schema, id: u32) {
    if let Some(linkage) = &mut schema.linkage {
        linkage.partners.retain(|partner| partner.id != id);
        bump(linkage, false);
    }
    schema.linkage.take_if(|linkage| linkage.partners.len() == 1);
}

pub fn check_heir(linkage: &Linkage, id: u32) -> Result<(), String> {
    match linkage.partner(id) {
        partner if !partner.sends() => Err("the target of a one-way link cannot be promoted".to_owned()),
        partner if partner.state() != State::Active => Err("the cluster has not been seeded, or has left".to_owned()),
        _ => Ok(()),
    }
}

/// Makes a partner the home. The old home takes over its link, and so becomes a standby if that was one.
pub fn crown(linkage: &mut Linkage, id: u32) {
    let (old, mut link) = (linkage.home, None);
    edit(linkage, id, |partner| link = partner.link.take());
    edit(linkage, old, |partner| partner.link = link.take());
    (linkage.home, linkage.heir) = (id, 0);
    bump(linkage, false);
}

/// Makes this cluster the home without the old one's leave. Two that do so at once get different terms.
pub fn usurp(linkage: &mut Linkage) -> Result<(), String> {
    check_heir(linkage, linkage.me)?;
    const ID_BITS: u32 = 6;
    let term = ((term(linkage.version) >> ID_BITS) + 1) << ID_BITS | linkage.me;
    linkage.lineage.push(linkage.version);
    (linkage.version, linkage.deposed) = (u64::from(term) << 32, linkage.home);
    crown(linkage, linkage.me);
    Ok(())
}

/// What this cluster's schema becomes, given the one that a partner has. A table that has been evicted, or never got all
/// its rows, is kept under another name.
pub fn follow(own: &Schema, offered: &Schema) -> Result<Schema, String> {
    let (Some(mine), Some(theirs)) = (&own.linkage, &offered.linkage) else { return Ok(own.clone()) };
    if mine.group != theirs.group || mine.version >= theirs.version {
        return Ok(own.clone());
    }
    let (me, their_home) = (theirs.partner(mine.me), mine.partner(theirs.home));
    if their_home.id != 0 && !their_home.is_member() {
        return Err(format!("{their_home} was promoted after it had been evicted or removed"));
    }
    if !me.is_member() || me.cluster != mine.own().cluster {
        let mut name = own.table_name();
        if me.is_evicted || mine.is_joining() {
            name.name = format!("{}{SET_ASIDE}{}", name.name, own.version);
        }
        return Ok(Schema { name: Some(name), linkage: None, feeds: Vec::new(), ..own.clone() });
    }
    if !theirs.includes(mine.shape) {
        if mine.is_home() && mine.heir != their_home.id {
            // It cannot follow, but it must stop acting as the home. No shipment of its own is taken, so it never drains.
            return Ok(Schema { linkage: Some(Linkage { heir: their_home.id, ..mine.clone() }), ..own.clone() });
        }
        let (here, home) = (mine.own(), theirs.partner(theirs.home));
        return Err(format!(
            "{here} changed the table while {home} had been promoted by force; evict the former there"
        ));
    }
    let linkage = Some(Linkage { me: mine.me, ..theirs.clone() });
    let mut schema = Schema { table: own.table, version: own.version, linkage, ..offered.clone() };
    schema.take_sites_from(own);
    Ok(schema)
}

#[cfg(test)]
mod tests {
    use seiwal_model::TableName;
    use seiwal_model::link::Mode;

    use super::*;

    /// A home and its standby.
    fn pair() -> [Schema; 2] {
        let mut linkage = found(7, Partner { cluster: "a".to_owned(), ..Partner::default() }, &[], 0).unwrap();
        let link = Link { name: "dr".to_owned(), mode: Mode::Failover.into(), is_paused: false };
        let id = admit(&mut linkage, "b", Vec::new(), link).unwrap();
        edit(&mut linkage, id, |partner| partner.set_state(State::Active));
        let name = Some(TableName::parse("t"));
        [1, id].map(|me| Schema {
            name: name.clone(),
            linkage: Some(Linkage { me, ..linkage.clone() }),
            ..Schema::default()
        })
    }

    #[test]
    fn a_deposed_home_becomes_the_standby_unless_it_has_changed_the_table() {
        let [mut home, mut standby] = pair();
        usurp(standby.linkage.as_mut().unwrap()).unwrap();
        assert!(follow(&home, &standby).unwrap().linkage.unwrap().is_standby());
        alter(home.linkage.as_mut().unwrap(), &[], 0).unwrap();
        assert_eq!(follow(&standby, &home).unwrap(), standby);
        home = follow(&home, &standby).unwrap();
        assert!(!home.linkage.as_ref().unwrap().decides_conditions());
        assert!(follow(&home, &standby).unwrap_err().contains("evict"));
        leave(standby.linkage.as_mut().unwrap(), 1, true);
        assert_eq!(follow(&home, &standby).unwrap().table_name().name, "t-evicted-0");
    }

    #[test]
    fn an_evicted_standby_cannot_take_the_table_over() {
        let [mut home, mut standby] = pair();
        leave(home.linkage.as_mut().unwrap(), 2, true);
        usurp(standby.linkage.as_mut().unwrap()).unwrap();
        assert!(follow(&home, &standby).is_err());
    }
}
