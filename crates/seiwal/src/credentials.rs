//! The flags that name certificates and secrets. None takes a secret itself, which would show in the list of processes.

use std::path::PathBuf;

use seiwal_tls::Files;
use serde::Deserialize;

#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[command(next_help_heading = "TLS")]
pub(crate) struct Tls {
    /// The PEM certificates of the authorities to trust
    #[arg(long, env = "SEIWAL_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// One's own PEM certificate, whose common name is the user
    #[arg(long, env = "SEIWAL_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, env = "SEIWAL_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl Tls {
    /// With what these leave out taken from `other`.
    pub(crate) fn or(self, other: Self) -> Files {
        Files {
            ca: self.tls_ca.or(other.tls_ca),
            cert: self.tls_cert.or(other.tls_cert),
            key: self.tls_key.or(other.tls_key),
        }
    }

    pub(crate) fn files(&self) -> Files {
        self.clone().or(Self::default())
    }
}

#[derive(clap::Args, Debug, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[command(next_help_heading = "Towards the brokers")]
pub(crate) struct ForLog {
    /// The PEM certificates to trust [default: the system's]
    #[arg(long, env = "SEIWAL_LOG_CA_FILE", value_name = "FILE")]
    log_ca_file: Option<PathBuf>,
    /// A PEM certificate to show
    #[arg(long, env = "SEIWAL_LOG_CERT_FILE", value_name = "FILE")]
    log_cert_file: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, env = "SEIWAL_LOG_KEY_FILE", value_name = "FILE")]
    log_key_file: Option<PathBuf>,
    /// The user for Kafka's SASL
    #[arg(long, env = "SEIWAL_LOG_USER", value_name = "NAME")]
    log_user: Option<String>,
    /// A file with that user's password, or with a token for Pulsar
    #[arg(long, env = "SEIWAL_LOG_SECRET_FILE", value_name = "FILE")]
    log_secret_file: Option<PathBuf>,
}

impl ForLog {
    /// With what these leave out taken from `other`.
    pub(crate) fn or(self, other: Self) -> seiwal_log::Credentials {
        let tls = Files {
            ca: self.log_ca_file.or(other.log_ca_file),
            cert: self.log_cert_file.or(other.log_cert_file),
            key: self.log_key_file.or(other.log_key_file),
        };
        let (user, secret_file) = (self.log_user.or(other.log_user), self.log_secret_file.or(other.log_secret_file));
        seiwal_log::Credentials { tls, user, secret_file }
    }
}
