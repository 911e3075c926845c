use std::fmt::Display;

use seiwal_model::envelope;

/// Each message names the object or file concerned, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The store or the local disk failed, or a checkpoint was replaced while it was read. Another try may succeed.
    #[error("{0}")]
    Unavailable(String),
    /// An object is missing, or is not what was written.
    #[error("{0}")]
    Damaged(String),
    /// A URL, a setting, a folder or a format that this release cannot use.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn failed(verb: &str, object: impl Display, cause: impl Display) -> Self {
        Self::Unavailable(format!("cannot {verb} {object}: {}", without_s3_details(&cause.to_string())))
    }

    pub(crate) fn damaged(object: impl Display, why: impl Display) -> Self {
        Self::Damaged(format!("{object} is damaged: {why}"))
    }

    pub(crate) fn invalid(object: impl Display, why: impl Display) -> Self {
        Self::Invalid(format!("cannot use {object}: {why}"))
    }

    pub(crate) fn unreadable(object: impl Display, error: envelope::Error) -> Self {
        match error {
            envelope::Error::Version(_) => Self::invalid(object, error),
            _ => Self::damaged(object, error),
        }
    }
}

/// Reduces an S3 error document to its code, because the rest can quote the request and its session token.
fn without_s3_details(cause: &str) -> String {
    let Some((before, document)) = cause.split_once("<?xml").or_else(|| cause.split_once("<Error")) else {
        return cause.to_owned();
    };
    let code = document.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    format!("{before}{}", code.unwrap_or("an error without a code"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_request_is_left_out() {
        let cause = "403 Forbidden: <?xml version=\"1.0\"?>\n<Error><Code>SignatureDoesNotMatch</Code>\
            <CanonicalRequest>x-amz-security-token:hush</CanonicalRequest></Error>";
        let message = Error::failed("read", "s3://b/o", cause).to_string();
        assert_eq!(message, "cannot read s3://b/o: 403 Forbidden: SignatureDoesNotMatch");
    }
}
