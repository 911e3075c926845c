//! Why the log or a replica cannot go on, sorted by who can mend it.

use seiwal_model::refusal::Kind;
use seiwal_model::{Refusal, envelope};
use seiwal_wire::{Class, Exception};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It may go away by itself.
    #[error("{0}")]
    Passing(String),
    /// A reader has lost its place. Starting again at its anchor shows what has happened.
    #[error("{0}")]
    OutOfRange(String),
    /// This replica does not own the shard, or no longer does.
    #[error("{0}")]
    NotOwner(String),
    /// The log is not the one that was left: it is trimmed, truncated, damaged or recreated.
    #[error("{0}. Check --log and --cluster. If the log is lost, `seiwal log adopt` goes on with the flushed rows")]
    Mismatch(String),
    /// It needs an operator.
    #[error("{0}")]
    Lasting(String),
}

impl Fault {
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Passing(_) | Self::OutOfRange(_) | Self::NotOwner(_))
    }

    /// Says what it is about.
    pub(crate) fn of(mut self, subject: &str) -> Self {
        let (Self::Passing(text)
        | Self::OutOfRange(text)
        | Self::NotOwner(text)
        | Self::Mismatch(text)
        | Self::Lasting(text)) = &mut self;
        *text = format!("{subject}: {text}");
        self
    }
}

impl From<seiwal_log::Error> for Fault {
    fn from(error: seiwal_log::Error) -> Self {
        use seiwal_log::Error;
        match error {
            Error::Unavailable(text) => Self::Passing(text),
            Error::OutOfRange(text) => Self::OutOfRange(text),
            Error::Missing(_) => Self::Mismatch(error.to_string()),
            Error::Unsafe(_) | Error::Damaged(_) | Error::Invalid(_) => Self::Lasting(error.to_string()),
        }
    }
}

impl From<seiwal_store::Error> for Fault {
    fn from(error: seiwal_store::Error) -> Self {
        match error {
            seiwal_store::Error::Io(_) => Self::Passing(error.to_string()),
            seiwal_store::Error::UnreadableRecord { cause: cause @ envelope::Error::Damaged, position } => {
                let position = seiwal_log::Position(position);
                Self::Mismatch(format!("the log record at position {position} cannot be read: {cause}"))
            }
            _ => Self::Lasting(error.to_string()),
        }
    }
}

impl From<seiwal_checkpoints::Error> for Fault {
    fn from(error: seiwal_checkpoints::Error) -> Self {
        match error {
            seiwal_checkpoints::Error::Unavailable(text) => Self::Passing(text),
            _ => Self::Lasting(error.to_string()),
        }
    }
}

impl From<Fault> for Exception {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Passing(text) | Fault::OutOfRange(text) => Class::TooBusy.because(text),
            Fault::NotOwner(text) => Class::NotServingRegion.because(text),
            Fault::Mismatch(_) | Fault::Lasting(_) => Self::invalid(fault),
        }
    }
}

impl From<Exception> for Fault {
    fn from(exception: Exception) -> Self {
        let is_retried = exception.class.is_retried();
        let text = seiwal_client::Error::from(exception).to_string();
        if is_retried { Self::Passing(text) } else { Self::Lasting(text) }
    }
}

/// Logs the faults of a task that keeps trying, each once.
#[derive(Default)]
pub(crate) struct Complaints(Option<Fault>);

impl Complaints {
    pub(crate) fn note<T>(&mut self, subject: impl std::fmt::Display, result: Result<T, Fault>) {
        let fault = result.err();
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.0) {
            tracing::warn!("{subject}: {fault}");
        }
        self.0 = fault;
    }
}

/// For a read, whose query may be what is at fault.
pub(crate) fn read_exception(error: seiwal_store::Error) -> Exception {
    match error {
        seiwal_store::Error::Query(error) => error.into(),
        other => Fault::from(other).into(),
    }
}

pub(crate) fn refused(refusal: Refusal) -> Exception {
    let class = match refusal.kind() {
        Kind::TableNotFound => Class::TableNotFound,
        Kind::TableExists => Class::TableExists,
        Kind::TableNotEnabled => Class::TableNotEnabled,
        Kind::TableNotDisabled => Class::TableNotDisabled,
        Kind::NamespaceNotFound => Class::NamespaceNotFound,
        Kind::NamespaceExists => Class::NamespaceExists,
        Kind::Family => Class::InvalidFamilyOperation,
        Kind::Constraint => Class::Constraint,
        Kind::Busy => Class::PleaseHold,
        Kind::SnapshotNotFound => Class::NoSuchSnapshot,
        Kind::SnapshotExists => Class::SnapshotExists,
        Kind::Invalid => Class::DoNotRetry,
    };
    class.because(refusal)
}
