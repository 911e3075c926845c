//! Errors as HBase clients know them. A client picks its next move by the Java class, so the class is the error's kind.

use seiwal_model::query;

use crate::pb;

macro_rules! classes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $retried:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class {
            $($(#[$doc])* $variant,)*
        }

        impl Class {
            const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn java_name(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!("org.apache.hadoop.hbase.", $name),)*
                }
            }

            /// Whether a client may try the call again.
            pub fn is_retried(self) -> bool {
                match self {
                    $(Self::$variant => $retried,)*
                }
            }
        }
    };
}

classes! {
    DoNotRetry = "DoNotRetryIOException", false;
    /// A class that is not known here. The call may have taken effect.
    Other = "DoNotRetryIOException", false;
    /// The client looks the region up again.
    NotServingRegion = "NotServingRegionException", true;
    /// The client takes the new address from the text.
    RegionMoved = "exceptions.RegionMovedException", true;
    /// The client drops the location.
    ServerStopped = "regionserver.RegionServerStoppedException", true;
    // Only HBase sends these six.
    RegionOpening = "exceptions.RegionOpeningException", true;
    ServerStarting = "ipc.ServerNotRunningYetException", true;
    ServerAborted = "regionserver.RegionServerAbortedException", true;
    QueueFull = "CallQueueTooBigException", true;
    Dropped = "CallDroppedException", true;
    Throttled = "quotas.RpcThrottlingException", true;
    UnknownRegion = "UnknownRegionException", false;
    WrongRegion = "regionserver.WrongRegionException", true;
    /// The client backs off, and keeps the location.
    TooBusy = "RegionTooBusyException", true;
    /// The same, for calls to the master.
    PleaseHold = "PleaseHoldException", true;
    ResultTooLarge = "MultiActionResultTooLarge", true;
    UnknownScanner = "UnknownScannerException", false;
    ScannerReset = "exceptions.ScannerResetException", false;
    OutOfOrderScan = "exceptions.OutOfOrderScannerNextException", false;
    NoSuchFamily = "regionserver.NoSuchColumnFamilyException", false;
    RowTooBig = "regionserver.RowTooBigException", false;
    FailedSanityCheck = "exceptions.FailedSanityCheckException", false;
    RequestTooBig = "exceptions.RequestTooBigException", false;
    UnknownProtocol = "exceptions.UnknownProtocolException", false;
    TableNotFound = "TableNotFoundException", false;
    TableExists = "TableExistsException", false;
    TableNotEnabled = "TableNotEnabledException", false;
    TableNotDisabled = "TableNotDisabledException", false;
    NamespaceNotFound = "NamespaceNotFoundException", false;
    NamespaceExists = "NamespaceExistException", false;
    InvalidFamilyOperation = "InvalidFamilyOperationException", false;
    Constraint = "constraint.ConstraintException", false;
    AccessDenied = "security.AccessDeniedException", false;
    NoSuchSnapshot = "snapshot.SnapshotDoesNotExistException", false;
    SnapshotExists = "snapshot.SnapshotExistsException", false;
    FatalConnection = "ipc.FatalConnectionException", false;
    WrongVersion = "ipc.WrongVersionException", false;
    BadAuth = "ipc.BadAuthException", false;
    SecurityNotEnabled = "ipc.SecurityNotEnabledException", false;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {text}", class.java_name())]
pub struct Exception {
    pub class: Class,
    pub text: String,
}

impl Class {
    pub fn because(self, text: impl ToString) -> Exception {
        Exception { class: self, text: text.to_string() }
    }
}

impl Exception {
    /// The request is at fault.
    pub fn invalid(text: impl ToString) -> Self {
        Class::DoNotRetry.because(text)
    }

    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::invalid(format!("{what} is not supported by Seiwal"))
    }

    /// Java parses this text. It keeps the location with the greatest `sequence`.
    pub fn moved(to: &pb::Server, sequence: u64) -> Self {
        let (host, port, start) = (&to.host, to.port(), to.start_code());
        Class::RegionMoved
            .because(format!("go to hostname={host} port={port} startCode={start}. locationSeqNum={sequence}."))
    }

    /// Reads one that a server sent. A class that is not known here counts as final.
    pub fn from_java(name: &str, text: &str) -> Self {
        match Class::ALL.iter().find(|class| class.java_name() == name) {
            Some(class) => class.because(text),
            None if text.starts_with(name) => Class::Other.because(text),
            None => Class::Other.because(format!("{name}: {text}")),
        }
    }
}

impl From<Exception> for pb::Named {
    fn from(exception: Exception) -> Self {
        Self { name: exception.class.java_name().to_owned(), value: Some(exception.text.into()) }
    }
}

impl From<pb::Named> for Exception {
    fn from(named: pb::Named) -> Self {
        Self::from_java(&named.name, &String::from_utf8_lossy(named.value()))
    }
}

impl From<prost::DecodeError> for Exception {
    fn from(error: prost::DecodeError) -> Self {
        Self::invalid(format!("malformed request: {error}"))
    }
}

impl From<query::Error> for Exception {
    fn from(error: query::Error) -> Self {
        match error {
            query::Error::NoSuchFamily(_) => Class::NoSuchFamily.because(error),
            query::Error::RowTooBig(_) => Class::RowTooBig.because(error),
            query::Error::BatchWithRowFilter | query::Error::Comparator(_) => Self::invalid(error),
        }
    }
}
