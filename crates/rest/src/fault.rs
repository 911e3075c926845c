//! Why a request failed, as a status and in words.

use std::fmt;

use hyper::StatusCode;
use seiwal_client::{Class, Error};
use seiwal_model::printable;
use seiwal_wire::Exception;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) status: StatusCode,
    /// Empty if the status says it all.
    cause: String,
    /// The methods that would have been allowed.
    pub(crate) allow: Option<&'static str>,
}

impl Fault {
    pub(crate) fn new(status: StatusCode, cause: impl ToString) -> Self {
        /// A parser's message may quote any amount of its input.
        const MOST_BYTES: usize = 2000;
        let mut cause = cause.to_string();
        cause.truncate(cause.floor_char_boundary(MOST_BYTES));
        Self { status, cause, allow: None }
    }

    pub(crate) fn bad(cause: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    /// `what` is `found`, and not `expected`.
    pub(crate) fn not_a(expected: &str, what: &str, found: impl AsRef<[u8]>) -> Self {
        Self::bad(format!("{what} must be {expected}, not '{}'", printable(found.as_ref())))
    }

    pub(crate) fn missing(cause: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    pub(crate) fn too_large(cause: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
    }

    pub(crate) fn only(methods: &'static str) -> Self {
        Self { allow: Some(methods), ..Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("this path takes {methods}")) }
    }

    /// Says where in the request the cause lies.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.status, format!("{place}: {}", self.cause))
    }
}

/// The first line is the one that HBase's gateway gives.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = match self.status {
            StatusCode::BAD_REQUEST => "Bad request",
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::SERVICE_UNAVAILABLE => "Unavailable",
            other => other.canonical_reason().unwrap_or_default(),
        };
        [title, &self.cause].iter().filter(|line| !line.is_empty()).try_for_each(|line| write!(f, "{line}\r\n"))
    }
}

impl std::error::Error for Fault {}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let status = match error.class() {
            Some(Class::TableNotFound | Class::NamespaceNotFound | Class::NoSuchFamily) => StatusCode::NOT_FOUND,
            Some(Class::NamespaceExists | Class::AccessDenied) => StatusCode::FORBIDDEN,
            Some(Class::RequestTooBig) => StatusCode::PAYLOAD_TOO_LARGE,
            Some(
                Class::DoNotRetry
                | Class::RowTooBig
                | Class::FailedSanityCheck
                | Class::InvalidFamilyOperation
                | Class::Constraint,
            ) => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

/// The cluster's reply cannot be read.
impl From<Exception> for Fault {
    fn from(exception: Exception) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, exception.text)
    }
}

impl From<prost::DecodeError> for Fault {
    fn from(error: prost::DecodeError) -> Self {
        Self::bad(format!("the body is not the protobuf message that this path takes: {error}"))
    }
}
