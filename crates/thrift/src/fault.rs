//! Failures, sorted by the exception that the caller gets.

use seiwal_client::{Class, Error};
use seiwal_wire::Exception;
use thrift::ApplicationErrorKind;

use crate::Service;
use crate::wire::{Call, Malformed, structs};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum Fault {
    /// `IOError`. `can_retry` says that the same call is safe to make again, and may then succeed.
    Io { message: String, can_retry: bool },
    /// `IllegalArgument`, or `IOError` from a method that does not declare it.
    Illegal(String),
    /// `AlreadyExists`.
    Exists(String),
    /// Thrift's own exception, which any method may throw.
    Application(ApplicationErrorKind, String),
}

structs! {
    /// All the exceptions of both services have this shape.
    Thrown { 1 message: String, 2 can_retry: Option<bool> }
}

impl Fault {
    pub(crate) fn illegal(message: impl ToString) -> Self {
        Self::Illegal(message.to_string())
    }

    /// An `IOError` that is not to be retried.
    pub(crate) fn refusal(class: Class, message: impl ToString) -> Self {
        Error::Refused { class, message: message.to_string() }.into()
    }

    pub(crate) fn unsupported(what: impl std::fmt::Display) -> Self {
        Exception::unsupported(what).into()
    }

    pub(crate) fn unknown_method(service: Service, method: &str) -> Self {
        let (here, there) = (service as i32, 3 - service as i32);
        let message = format!("Thrift {here} has no method '{method}'; Thrift {there} has a port of its own");
        Self::Application(ApplicationErrorKind::UnknownMethod, message)
    }

    /// The same, for a call that is not safe to repeat or would fail again.
    pub(crate) fn without_retry(self) -> Self {
        if let Self::Io { message, .. } = self { Self::Io { message, can_retry: false } } else { self }
    }

    /// The same, for a method that declares no exception.
    pub(crate) fn undeclared(self) -> Self {
        match self {
            Self::Io { message, .. } => Self::Application(ApplicationErrorKind::InternalError, message),
            other => other,
        }
    }

    pub(crate) fn report(self, declares_illegal: bool, call: &mut Call<'_>) {
        match self {
            Self::Io { message, can_retry } => call.reply(1, &Thrown { message, can_retry: Some(can_retry) }),
            Self::Illegal(message) if declares_illegal => call.reply(2, &Thrown { message, can_retry: None }),
            Self::Illegal(message) => Self::refusal(Class::DoNotRetry, message).report(false, call),
            Self::Exists(message) => call.reply(3, &Thrown { message, can_retry: None }),
            Self::Application(kind, message) => call.reject(kind, message),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error.class() {
            // Applications look for the Java class in the message, where HBase has a stack trace.
            Some(class) => {
                Self::Io { message: format!("{}: {error}", class.java_name()), can_retry: class.is_retried() }
            }
            None => Self::Io { message: error.to_string(), can_retry: matches!(error, Error::Unavailable(_)) },
        }
    }
}

impl From<Exception> for Fault {
    fn from(exception: Exception) -> Self {
        Error::from(exception).into()
    }
}

impl From<Malformed> for Fault {
    fn from(Malformed(cause): Malformed) -> Self {
        Self::Application(ApplicationErrorKind::ProtocolError, format!("malformed request: {cause}"))
    }
}
