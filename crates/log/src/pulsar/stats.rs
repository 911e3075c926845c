//! What a topic's owner says of its ledgers, its subscriptions and its properties.

use std::collections::HashMap;

use serde::{Deserialize, Deserializer};

use super::frame::pb::Id;
use crate::{Bounds, Incarnation, Position};

/// The durable subscription that keeps a topic's messages. Trimming moves it.
pub(super) const HOLD: &str = "seiwal-hold";
/// The topic property with its incarnation.
pub(super) const INCARNATION: &str = "seiwal.incarnation";
/// The topic property with the first ledger that had an entry. Pulsar moves a subscription past empty ledgers by
/// itself, so nothing else tells a topic that was never trimmed from one trimmed to the start of a ledger.
pub(super) const FIRST_LEDGER: &str = "seiwal.first-ledger";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stats {
    #[serde(deserialize_with = "id")]
    last_confirmed_entry: Id,
    /// Oldest first.
    pub(super) ledgers: Vec<Ledger>,
    cursors: HashMap<String, Cursor>,
    #[serde(default)]
    properties: HashMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ledger {
    pub(super) ledger_id: i64,
    /// Zero for as long as it is open.
    pub(super) entries: i64,
    /// BookKeeper's description, if that was asked for.
    metadata: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cursor {
    /// The last entry that it has let go of.
    #[serde(deserialize_with = "id")]
    mark_delete_position: Id,
}

fn id<'d, D: Deserializer<'d>>(deserializer: D) -> Result<Id, D::Error> {
    let text = String::deserialize(deserializer)?;
    let id = text
        .split_once(':')
        .and_then(|(ledger, entry)| Some(Id { ledger: ledger.parse().ok()?, entry: entry.parse().ok()? }));
    id.ok_or_else(|| serde::de::Error::custom(format!("{text:?} is not LEDGER:ENTRY")))
}

fn start_of(ledger: i64) -> Position {
    Id { ledger, entry: -1 }.following()
}

impl Stats {
    pub(super) fn incarnation(&self) -> Option<Incarnation> {
        self.properties.get(INCARNATION)?.parse().ok()
    }

    pub(super) fn first_ledger(&self) -> Option<i64> {
        self.properties.get(FIRST_LEDGER)?.parse().ok()
    }

    pub(super) fn has_hold(&self) -> bool {
        self.cursors.contains_key(HOLD)
    }

    /// `None` without the hold, since nothing then says what is kept.
    pub(super) fn bounds(&self) -> Option<Bounds> {
        let released = self.cursors.get(HOLD)?.mark_delete_position;
        let kept =
            released.following().max(self.ledgers.first().map_or(Position(0), |oldest| start_of(oldest.ledger_id)));
        let is_trimmed = self.first_ledger().map_or(released.entry >= 0, |first| kept > start_of(first));
        let trimmed = is_trimmed.then(|| Position(kept.0 - 1));
        let last = self.last_confirmed_entry.position().or(trimmed);
        Some(Bounds { trimmed: trimmed.min(last), last })
    }

    /// Whether a closed ledger has an entry from `from` on, and before `ledger`.
    pub(super) fn has_entries_between(&self, from: Position, ledger: i64) -> bool {
        let lasts = self.ledgers.iter().filter(|one| one.ledger_id < ledger);
        lasts.filter_map(|one| Id { ledger: one.ledger_id, entry: one.entries - 1 }.position()).any(|last| last >= from)
    }

    /// The ledgers with entries that are kept, and the newest in any case.
    pub(super) fn kept_ledgers(&self) -> impl Iterator<Item = &Ledger> {
        let trimmed = self.bounds().and_then(|bounds| bounds.trimmed);
        let (newest, closed) =
            self.ledgers.split_last().map_or((None, &[][..]), |(newest, closed)| (Some(newest), closed));
        closed
            .iter()
            .filter(move |one| Id { ledger: one.ledger_id, entry: one.entries - 1 }.position() > trimmed)
            .chain(newest)
    }
}

/// Where a ledger's entries are.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Ensembles<'l> {
    pub(super) acks: usize,
    /// Lists of bookies. A new one begins whenever a bookie is replaced.
    pub(super) lists: Vec<Vec<&'l str>>,
}

impl Ledger {
    pub(super) fn ensembles(&self) -> Option<Ensembles<'_>> {
        let field = |name: &str, end: &str| Some(self.metadata.as_deref()?.split_once(name)?.1.split_once(end)?.0);
        let lists = field(" ensembles={", "]}")?.split("=[").skip(1);
        let lists = lists.map(|list| list.split(']').next().unwrap_or_default().split(", ").collect());
        Some(Ensembles { acks: field(" ackQuorumSize=", ",")?.parse().ok()?, lists: lists.collect() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn empty_ledgers_that_were_dropped_do_not_count_as_a_trim() {
        let bounds = |first: Option<&str>, oldest: i64, released: &str, last: &str| {
            let properties: HashMap<_, _> = first.map(|first| (FIRST_LEDGER, first)).into_iter().collect();
            let (ledgers, cursors) =
                (json!([{"ledgerId": oldest, "entries": 0}]), json!({HOLD: {"markDeletePosition": released}}));
            let stats =
                json!({"lastConfirmedEntry": last, "ledgers": ledgers, "cursors": cursors, "properties": properties});
            let Bounds { trimmed, last } = serde_json::from_value::<Stats>(stats).unwrap().bounds().unwrap();
            [trimmed, last].map(|position| position.map(|position| position.0))
        };
        assert_eq!(bounds(None, 9, "9:-1", "9:-1"), [None, None]);
        assert_eq!(bounds(Some("9"), 9, "9:-1", "9:3"), [None, Some(9 << 64 | 3)]);
        assert_eq!(bounds(Some("5"), 9, "9:-1", "9:3"), [Some((9 << 64) - 1), Some(9 << 64 | 3)]);
        assert_eq!(bounds(Some("5"), 9, "5:0", "9:3"), [Some((9 << 64) - 1), Some(9 << 64 | 3)]);
        assert_eq!(bounds(Some("5"), 9, "9:-1", "9:-1"), [Some((9 << 64) - 1); 2]);
    }

    #[test]
    fn every_ensemble_of_a_ledger_is_read() {
        let metadata =
            "Metadata{ensembleSize=2, ackQuorumSize=2, ensembles={0=[a:1, b:1], 17=[a:1, a:2]}, custom={x=y}}";
        let ledger = Ledger { ledger_id: 1, entries: 0, metadata: Some(metadata.to_owned()) };
        assert_eq!(
            ledger.ensembles(),
            Some(Ensembles { acks: 2, lists: vec![vec!["a:1", "b:1"], vec!["a:1", "a:2"]] })
        );
    }
}
