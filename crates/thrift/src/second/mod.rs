//! Thrift 2, the service `THBaseService`, which mirrors the Java client.

mod admin;
mod descriptors;
mod reads;
mod writes;

pub(crate) use self::reads::answer;

/// The methods that declare the exception `TIllegalArgument`.
pub(crate) const WITH_ILLEGAL_ARGUMENT: &[&str] = &["getScannerRows", "closeScanner"];
