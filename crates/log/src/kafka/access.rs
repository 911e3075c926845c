//! What a Kafka URL says, and the credentials that go with it.

use std::fmt;
use std::path::PathBuf;

use crate::contract::is_address;
use crate::{Credentials, Error};

const MECHANISMS: [&str; 3] = ["plain", "scram-sha-256", "scram-sha-512"];

/// It shows as its addresses, and has no `Debug`, because of the password.
pub(super) struct Brokers {
    pub(super) list: String,
    /// What every client must be given.
    pub(super) settings: Vec<(&'static str, String)>,
}

impl Brokers {
    pub(super) fn new(url: &str, credentials: &Credentials) -> Result<Self, Error> {
        let invalid = |text: &str| Err(Error::Invalid(text.to_owned()));
        let (scheme, rest) = url.split_once("://").unwrap_or(("kafka", url));
        let (list, sasl) = rest.split_once("?sasl=").map_or((rest, None), |(list, sasl)| (list, Some(sasl)));
        let (list, sasl) = (list.trim_end_matches('/'), sasl.map(str::to_lowercase));
        if !list.split(',').map(str::trim).all(is_address) {
            return invalid(&format!("{list:?} is not a list of Kafka brokers: expected HOST:PORT[,HOST:PORT]"));
        }
        let (is_tls, mut settings) = (scheme == "kafka+ssl", Vec::new());
        credentials.check_tls(is_tls, "kafka")?;
        let Credentials { tls, user, secret_file } = credentials;
        if is_tls {
            // The library's own complaints do not name the file.
            tls.client_config().map_err(Error::Invalid)?;
            let named = |key, path: &Option<PathBuf>| Some((key, path.as_ref()?.display().to_string()));
            settings.extend(named("ssl.ca.location", &tls.ca));
            settings.extend(named("ssl.certificate.location", &tls.cert));
            settings.extend(named("ssl.key.location", &tls.key));
        }
        let protocol = match (sasl.as_deref(), user, secret_file) {
            (None, None, None) => ["plaintext", "ssl"],
            (Some("plain"), ..) if !is_tls => {
                return invalid("sasl=plain sends the password, so it needs kafka+ssl://");
            }
            (Some(mechanism), Some(user), Some(path)) if MECHANISMS.contains(&mechanism) => {
                let password = seiwal_tls::read_text(path).map_err(Error::Invalid)?;
                let password = password.trim_end_matches(['\r', '\n']).to_owned();
                if password.is_empty() || password.contains(char::is_control) {
                    return invalid(&format!("{} must hold a password on one line", path.display()));
                }
                settings.push(("sasl.mechanism", mechanism.to_uppercase()));
                settings.extend([("sasl.username", user.clone()), ("sasl.password", password)]);
                ["sasl_plaintext", "sasl_ssl"]
            }
            _ => {
                let all = MECHANISMS.join(", ");
                return invalid(&format!("SASL takes a user, a file with the password, and ?sasl= with one of {all}"));
            }
        };
        settings.push(("security.protocol", protocol[usize::from(is_tls)].to_owned()));
        Ok(Self { list: list.to_owned(), settings })
    }
}

impl fmt::Display for Brokers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.list)
    }
}
