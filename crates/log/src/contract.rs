//! The parts of the contract that are the same for every backend.

use std::ops::Range;

use parking_lot::Mutex;

use crate::{AppendError, Appended, Bounds, Error, Position};

/// No backend takes a larger record.
pub(crate) const MAX_RECORD_BYTES: usize = 4 << 20;

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=200).contains(&name.len()) && name.bytes().all(allowed) && name != "." && name != ".." {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{name:?} cannot name a partition: use 1 to 200 ASCII letters, digits, '-', '_' and '.', but not . or .. alone"
    )))
}

/// Whether the text is `HOST:PORT`.
pub(crate) fn is_address(text: &str) -> bool {
    let is_host =
        |host: &str| !host.is_empty() && host.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:[]".contains(&b));
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    text.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && is_port(port))
}

pub(crate) fn check_size(name: &str, record: &[u8], limit: usize) -> Result<(), AppendError> {
    if record.len() <= limit {
        return Ok(());
    }
    let message = format!("a record of {} bytes is over the limit of {limit} for partition {name}", record.len());
    Err(AppendError::Rejected(Error::Invalid(message)))
}

/// The records that a partition holds, in a backend that counts them from 0.
pub(crate) struct Extent<'a> {
    pub(crate) name: &'a str,
    pub(crate) kept: Range<u64>,
}

impl Extent<'_> {
    pub(crate) fn bounds(&self) -> Bounds {
        let before = |offset: u64| offset.checked_sub(1).map(position);
        Bounds { trimmed: before(self.kept.start), last: before(self.kept.end) }
    }

    /// Where a reader starts. It may start directly behind the last record, and wait there.
    pub(crate) fn start(&self, from: Option<Position>) -> Result<u64, Error> {
        match from {
            None => Ok(self.kept.start),
            Some(from) if from < position(self.kept.start) => Err(self.out_of_range(from, "was trimmed away")),
            Some(from) if from > position(self.kept.end) => Err(self.out_of_range(from, "lies past the end")),
            Some(from) => Ok(from.0 as u64),
        }
    }

    /// The new first offset for a trim, or `None` if there is nothing to remove.
    pub(crate) fn trim(&self, keep: Position) -> Result<Option<u64>, Error> {
        if keep >= position(self.kept.end) {
            return Err(self.out_of_range(keep, "lies past the last record"));
        }
        Ok(Some(keep.0 as u64).filter(|&keep| keep > self.kept.start))
    }

    fn out_of_range(&self, position: Position, why: &str) -> Error {
        let Self { name, kept } = self;
        Error::OutOfRange(format!("position {position} of partition {name} {why}: it holds {kept:?}"))
    }
}

pub(crate) fn position(offset: u64) -> Position {
    Position(offset.into())
}

/// Works out [`Appended::follows`] for one handle.
///
/// A *stretch* is a backend's name for a time during which the log cannot have lost its tail.
#[derive(Default)]
pub(crate) struct Chain {
    last: Mutex<Option<(u64, u128)>>,
}

impl Chain {
    /// Takes the outcome of an append, as a stretch and a position, just before the caller sees it.
    pub(crate) fn extend(&self, outcome: Result<(u64, impl Into<u128>), AppendError>) -> Result<Appended, AppendError> {
        let outcome = outcome.map(|(stretch, position)| (stretch, position.into()));
        let last = std::mem::replace(&mut *self.last.lock(), outcome.as_ref().ok().copied());
        let (stretch, position) = outcome?;
        let follows = position.checked_sub(1).filter(|&before| last == Some((stretch, before)));
        Ok(Appended { position: Position(position), follows: follows.map(Position) })
    }
}
