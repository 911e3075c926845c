//! Thrift 1, the service `Hbase`. A column is `family:qualifier`, or a bare family for all of it.

mod admin;
mod reads;
mod writes;

pub(crate) use self::reads::answer;

/// The methods that declare the exception `IllegalArgument`.
pub(crate) const WITH_ILLEGAL_ARGUMENT: &[&str] = &[
    "createTable",
    "mutateRow",
    "mutateRowTs",
    "mutateRows",
    "mutateRowsTs",
    "atomicIncrement",
    "checkAndPut",
    "scannerGet",
    "scannerGetList",
    "scannerClose",
];
