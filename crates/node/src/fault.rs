//! Why the log or a replica cannot go on, sorted by who can mend it.

use seiwal_wire::{Class, Exception};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It may go away by itself.
    #[error("{0}")]
    Passing(String),
    /// The log is not the one that was left: it is trimmed, truncated or recreated.
    #[error("{0}. Restore the log, or keep the flushed rows and go on with `seiwal log adopt`")]
    Mismatch(String),
    /// It needs an operator.
    #[error("{0}")]
    Lasting(String),
}

impl Fault {
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, Self::Passing(_))
    }

    /// Says what it is about.
    pub(crate) fn of(mut self, subject: &str) -> Self {
        let (Self::Passing(text) | Self::Mismatch(text) | Self::Lasting(text)) = &mut self;
        *text = format!("{subject}: {text}");
        self
    }
}

impl From<seiwal_log::Error> for Fault {
    fn from(error: seiwal_log::Error) -> Self {
        use seiwal_log::Error;
        match error {
            Error::Unavailable(_) => Self::Passing(error.to_string()),
            Error::Missing(_) | Error::OutOfRange(_) => Self::Mismatch(error.to_string()),
            Error::Unsafe(_) | Error::Damaged(_) | Error::Invalid(_) => Self::Lasting(error.to_string()),
        }
    }
}

impl From<seiwal_store::Error> for Fault {
    fn from(error: seiwal_store::Error) -> Self {
        match error {
            seiwal_store::Error::Io(_) => Self::Passing(error.to_string()),
            _ => Self::Lasting(error.to_string()),
        }
    }
}

impl From<Fault> for Exception {
    fn from(fault: Fault) -> Self {
        if fault.is_passing() { Class::TooBusy.because(fault) } else { Self::invalid(fault) }
    }
}

/// For a read, whose query may be what is at fault.
pub(crate) fn read_exception(error: seiwal_store::Error) -> Exception {
    match error {
        seiwal_store::Error::Query(error) => error.into(),
        other => Fault::from(other).into(),
    }
}
