//! Applies what comes of links: other clusters' shipments, the feed's cursors, and holds. It moves the stable stamp.

use seiwal_model::errand::Kind as Errand;
use seiwal_model::linkage::term;
use seiwal_model::outcome::Verdict;
use seiwal_model::shipment::Kind;
use seiwal_model::{Landing, LinkState, Linkage, Outcome, Progress, RowChange, Rows, Shipment, Stamp, Stranded};

use super::draft::Draft;
use super::{Staged, feeds, rejects};
use crate::layout::Layout;
use crate::packed::Packed;
use crate::{Error, keys};

/// Makes the state follow the linkage of a schema that is being applied.
pub(super) fn follow(staged: &mut Staged, linkage: Option<&Linkage>) {
    let state = &mut staged.state;
    state.link.take_if(|link| linkage.is_none_or(|linkage| linkage.group != link.group));
    let Some(linkage) = linkage else { return };
    let newest_rules = linkage.rules.iter().map(|change| Stamp(change.since)).max().unwrap_or_default();
    state.time = Stamp(state.time).of_origin(linkage.me).past(newest_rules).0;
    let link = state.link.get_or_insert_with(|| {
        let is_joining = linkage.is_joining();
        // Writes of any age are on their way to a cluster that joins.
        state.stable = if is_joining { Some(0) } else { state.stable };
        LinkState { group: linkage.group, seeded: (!is_joining).then(|| Progress::level(1, 1)), ..LinkState::default() }
    });
    (link.version, link.altered) = (linkage.version, state.time);
    link.heard.retain(|&origin, _| linkage.hears(origin));
    link.cursors.retain(|&id, _| linkage.receivers().any(|partner| partner.id == id));
}

/// Moves the stable stamp as far as the record that has been staged allows.
pub(super) fn stabilise(staged: &mut Staged, layout: &Layout, rows: &Rows) {
    let (state, linkage) = (&mut staged.state, layout.linkage());
    let is_held =
        Stamp(state.time).ms() < state.held_until as i64 || linkage.is_some_and(|one| !one.unstamped.is_empty());
    let origins = linkage.into_iter().flat_map(Linkage::origins);
    let settled = state.link.as_ref().and_then(|link| origins.map(|origin| link.progress(origin.id, rows).1).min());
    let before = state.stable.unwrap_or(state.time);
    state.stable = if is_held { Some(before) } else { settled.map(|settled| settled.min(state.time).max(before)) };
}

fn refused(reason: &str) -> Outcome {
    Outcome { verdict: Verdict::Invalid.into(), reason: reason.to_owned(), ..Outcome::default() }
}

/// `rows` are the shard's.
pub(super) fn run<'a>(
    staged: &mut Staged,
    draft: &mut Draft<'a>,
    errand: &'a Errand,
    rows: &Rows,
) -> Result<Outcome, Error> {
    draft.advance(Stamp::default());
    match errand {
        Errand::Hold(hold) => {
            draft.advance(Stamp(hold.stamp));
            staged.state.held_until = staged.state.held_until.max(draft.time.ms() as u64 + u64::from(hold.length_ms));
            staged.state.link.iter_mut().for_each(|link| link.changed = draft.time.0);
        }
        Errand::Deliveries(deliveries) => {
            let Some(linkage) = draft.layout.linkage() else { return Ok(refused("the table is not linked")) };
            for (partner, new) in linkage.receivers().filter_map(|one| Some((one.id, deliveries.cursors.get(&one.id)?)))
            {
                let cursor = staged.state.link.get_or_insert_default().cursors.entry(partner).or_default();
                (cursor.stamp, cursor.shape) =
                    (cursor.stamp.max(new.stamp.min(draft.time.0)), cursor.shape.max(new.shape));
            }
            feeds::trim(staged, Some(linkage));
        }
        Errand::Feed(errand) => {
            if !feeds::run(staged, draft, errand, rows)? {
                return Ok(refused("the table has no such feed"));
            }
        }
        Errand::Shipment(shipment) => return land(staged, draft, shipment, rows),
    }
    Ok(Outcome { stamp: draft.time.0, ..Outcome::default() })
}

fn objection(linkage: Option<&Linkage>, shipment: &Shipment) -> Option<&'static str> {
    match linkage {
        // A repair may come from another replica of the shard.
        _ if shipment.kind() == Kind::Repair && shipment.group == 0 => None,
        Some(linkage) if (linkage.group, linkage.me) != (shipment.group, shipment.addressee) => {
            Some("its table is not the one that was linked")
        }
        Some(linkage) if !linkage.includes(shipment.shape) => Some("it has yet to hear of a change to the table"),
        Some(linkage) if !linkage.partner(shipment.sender).is_member() => {
            Some("this cluster has been evicted or removed")
        }
        Some(linkage) if shipment.kind() == Kind::Changes && !shipment.progress.keys().all(|&id| linkage.hears(id)) => {
            Some("it takes no more changes of that origin")
        }
        Some(_) => None,
        None => Some("its table is not linked"),
    }
}

fn land<'a>(staged: &mut Staged, draft: &mut Draft<'a>, shipment: &'a Shipment, own: &Rows) -> Result<Outcome, Error> {
    let linkage = draft.layout.linkage();
    if let Some(reason) = objection(linkage, shipment) {
        return Ok(refused(reason));
    }
    let decode = |change: &'a RowChange| Ok((change, Packed::decode(Some(&change.entries))?));
    let Ok(changes) = shipment.changes.iter().map(decode).collect::<Result<Vec<_>, Error>>() else {
        return Ok(refused("a change is malformed"));
    };
    let Some(rows) = shipment.rows.as_ref().and_then(|rows| rows.overlap(own)) else {
        return Ok(refused("the rows are not the shard's"));
    };
    if shipment.kind() == Kind::Repair {
        if staged.state.stable.is_none_or(|stable| stable > shipment.after) {
            return Ok(refused("the repair came too late"));
        }
        for (change, packed) in changes.into_iter().filter(|(change, _)| rows.contains(&change.row)) {
            draft.replace(change, packed.entries, Stamp(shipment.after));
        }
        return Ok(Outcome::default());
    }

    if let Some(linkage) = linkage.filter(|linkage| linkage.home == shipment.sender && !shipment.feeds.is_empty()) {
        feeds::hear(draft.view.db, staged, linkage, &shipment.feeds, &rows, own)?;
    }
    let (Some(linkage), Some(link)) = (linkage, &mut staged.state.link) else { return Ok(refused("it is not linked")) };
    let (is_seed, gap) = (shipment.kind() == Kind::Seed, link.unseeded(&rows));
    let least_heard = |link: &LinkState| shipment.progress.keys().map(|&origin| link.progress(origin, &rows).0).min();
    // A shipment that would leave a hole is not taken; its sender goes back to where the landing says.
    let taken =
        if is_seed { gap } else { (gap.is_none() && least_heard(link) >= Some(shipment.after)).then(|| rows.clone()) };
    if let Some(taken) = taken {
        for (change, mut packed) in changes.into_iter().filter(|(change, _)| taken.contains(&change.row)) {
            if is_seed {
                link.seeded_bytes += (change.row.len() + change.entries.len()) as u64;
            } else {
                let heard = |origin| link.heard.get(&origin).map_or(0, |progress| progress.at(&change.row).0);
                packed.entries.retain(|entry| entry.stamp.0 > heard(entry.stamp.origin()));
            }
            let Some(newest) = packed.entries.iter().map(|entry| entry.stamp).max() else { continue };
            if !is_seed && newest.origin() == linkage.deposed && change.term < term(linkage.version) {
                let stable = Stamp(staged.state.stable.unwrap_or_default());
                if let Some(stranded) = stranded(draft, change, newest, stable)? {
                    rejects::list(&mut staged.batch, keys::STRANDED, &mut link.stranded, &stranded);
                }
            }
            draft.import(change, packed.entries, newest);
            link.changed = draft.time.0;
        }
        for (&origin, progress) in shipment.progress.iter().filter(|&(&origin, _)| origin != linkage.me) {
            let mut progress = progress.clone();
            if shipment.shape != linkage.shape {
                // The sender may not know of a newcomer, and so cannot say what every partner has.
                progress.stretches.iter_mut().for_each(|stretch| stretch.settled = 0);
            }
            link.heard.entry(origin).or_default().raise(&taken, &progress);
        }
        if is_seed {
            // This cluster's own writes must come after whatever any partner has folded.
            draft.advance(Stamp(shipment.newest()));
            if let Some((feed, own)) = staged.state.feed.as_mut().zip(shipment.progress.get(&shipment.sender)) {
                feeds::seed(feed, own.least(&taken).0);
            }
            link.seeded.get_or_insert_default().raise(&taken, &Progress::level(1, 1));
        }
    }
    let unseeded = link.unseeded(&rows).map(|gap| gap.start);
    let landing = Landing { heard: least_heard(link).unwrap_or(0), unseeded, shape: linkage.shape };
    Ok(Outcome { landing: Some(Box::new(landing)), ..Outcome::default() })
}

/// `None` if the change's family has been deleted.
fn stranded(draft: &Draft<'_>, change: &RowChange, stamp: Stamp, stable: Stamp) -> Result<Option<Stranded>, Error> {
    let Some(family) = draft.layout.family(change.family) else { return Ok(None) };
    let stored = draft.view.db.get_pinned_cf(&family.handle(draft.view.db)?, keys::head(&change.row))?;
    let head = Packed::decode(stored.as_deref())?;
    let is_contested = head.entries.iter().any(|entry| entry.stamp > stable && entry.stamp.origin() != stamp.origin())
        || (head.spread.is_some() && head.last > stable);
    let (row, family, is_conditional) = (change.row.clone(), family.name.clone(), change.is_conditional);
    Ok(Some(Stranded { row, family, stamp: stamp.0, is_conditional, is_contested }))
}
