use seiwal_wire::{Class, Exception};

/// The outcome of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A write has had no effect, unless the error is [`InDoubt`](Self::InDoubt) or
/// [`Partial`](Self::Partial).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is at fault, and would fail again.
    #[error("{message}")]
    Refused {
        /// What kind of fault it is.
        class: Class,
        /// The cause, in words.
        message: String,
    },
    /// No server could answer before the deadline. This has the last failure.
    #[error("the cluster did not answer in time: {0}")]
    Unavailable(String),
    /// The write may or may not have taken effect.
    #[error("the write may or may not have taken effect: {0}")]
    InDoubt(String),
    /// Of a composite connection's clusters, only some are known to have the write.
    #[error("the write is in {}, but failed in {failed}: {cause}", have.join(" and "))]
    Partial {
        /// The clusters that have it, as they were given.
        have: Vec<String>,
        /// The first of the others.
        failed: String,
        /// What went wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    /// The kind of refusal, if this is one.
    pub fn class(&self) -> Option<Class> {
        if let Self::Refused { class, .. } = self { Some(*class) } else { None }
    }

    /// Whether another cluster with the same tables would fail too.
    pub(crate) fn is_final(&self) -> bool {
        self.class().is_some_and(|class| ![Class::TableNotFound, Class::TableNotEnabled].contains(&class))
    }

    /// Whether HBase or a gateway may have carried out the write that it answered so.
    pub(crate) fn leaves_doubt(exception: &Exception) -> bool {
        // A gateway passes on the text of the last two kinds, which both start so.
        [Class::Other, Class::ServerAborted].contains(&exception.class)
            || ["the write may ", "the write is in "].iter().any(|start| exception.text.starts_with(start))
    }

    pub(crate) fn needs_seiwal() -> Self {
        Self::invalid("logged writes and sources need Seiwal, and this cluster is HBase")
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Exception::invalid(message).into()
    }
}

impl From<Exception> for Error {
    fn from(Exception { class, text }: Exception) -> Self {
        // HBase sends a stack trace, which starts with the class.
        let line = text.split("\n\tat ").next().unwrap_or_default();
        let cause = line.strip_prefix(class.java_name()).map_or(line, |rest| rest.trim_start_matches(": "));
        // These have only a name for their text.
        let message = match class {
            Class::TableNotFound => format!("there is no table {cause}"),
            Class::TableExists => format!("the table {cause} exists already"),
            Class::TableNotDisabled => format!("the table is not disabled: {cause}"),
            Class::TableNotEnabled => format!("the table is not enabled: {cause}"),
            Class::NamespaceNotFound => format!("there is no namespace {cause}"),
            Class::NamespaceExists => format!("the namespace exists already: {cause}"),
            _ => cause.to_owned(),
        };
        Self::Refused { class, message }
    }
}
