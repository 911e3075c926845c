//! What a Pulsar URL says, and the credentials that go with it.

use std::path::PathBuf;

use seiwal_tls::{ClientConfig, read_text};

use crate::contract::is_address;
use crate::sites::host_of;
use crate::{Credentials, Error, Options, URL_FORMS};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub(super) is_tls: bool,
    /// These two hold `HOST:PORT`.
    pub(super) brokers: Vec<String>,
    pub(super) admins: Vec<String>,
    pub(super) tenant: String,
}

impl Address {
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let is_tls = scheme == "pulsar+ssl";
        let (web, web_port) = if is_tls { ("https://", 8443) } else { ("http://", 8080) };
        let (rest, admins) = rest.split_once("?admin=").map_or((rest, None), |(rest, admins)| (rest, Some(admins)));
        let (brokers, tenant) = rest.split_once('/').unwrap_or((rest, ""));
        let list = |text: &str, prefix: &str| {
            let bare = text.split(',').map(|one| one.trim().trim_start_matches(prefix).trim_end_matches('/'));
            bare.map(|one| is_address(one).then(|| one.to_owned())).collect::<Option<Vec<_>>>()
        };
        let brokers = list(brokers, "")?;
        let admins = match admins {
            Some(admins) => list(admins, web)?,
            None => brokers.iter().map(|broker| format!("{}:{web_port}", host_of(broker))).collect(),
        };
        let tenant = Some(tenant.trim_end_matches('/')).filter(|tenant| !tenant.is_empty()).unwrap_or("public");
        crate::contract::check_name(tenant).ok().map(|()| Self { is_tls, brokers, admins, tenant: tenant.to_owned() })
    }
}

pub(super) struct Access {
    pub(super) address: Address,
    pub(super) tls: Option<ClientConfig>,
    pub(super) has_certificate: bool,
    token_file: Option<PathBuf>,
}

impl Access {
    pub(super) fn new(url: &str, options: &Options) -> Result<Self, Error> {
        let address = Address::parse(url).ok_or_else(|| Error::Invalid(format!("{url:?} is not {URL_FORMS}")))?;
        let Credentials { tls, user: None, secret_file } = &options.credentials else {
            return Err(Error::Invalid("a user is for Kafka; Pulsar takes a token or a certificate".to_owned()));
        };
        options.credentials.check_tls(address.is_tls, "pulsar")?;
        let has_certificate = tls.cert.is_some();
        let tls = address.is_tls.then(|| tls.client_config()).transpose().map_err(Error::Invalid)?;
        Ok(Self { address, tls, has_certificate, token_file: secret_file.clone() })
    }

    pub(super) fn token(&self) -> Result<Option<String>, Error> {
        let Some(path) = &self.token_file else { return Ok(None) };
        match read_text(path).map_err(Error::Invalid)?.trim() {
            token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Some(token.to_owned()))
            }
            _ => Err(Error::Invalid(format!("{} must hold a token and nothing else", path.display()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_give_brokers_admin_servers_and_a_tenant() {
        let parts =
            |url| Address::parse(url).map(|it| format!("{} {:?} {:?} {}", it.is_tls, it.brokers, it.admins, it.tenant));
        let expect = |url, expected: &str| assert_eq!(parts(url).as_deref(), Some(expected));
        expect("pulsar://a:1, b:2/", r#"false ["a:1", "b:2"] ["a:8080", "b:8080"] public"#);
        expect("pulsar+ssl://[::1]:1/acme", r#"true ["[::1]:1"] ["[::1]:8443"] acme"#);
        expect("pulsar://a:1?admin=http://a:2/,b:3", r#"false ["a:1"] ["a:2", "b:3"] public"#);
        // The last would send the token in the clear.
        for bad in [
            "pulsar://",
            "pulsar://a",
            "pulsar://a:1/x/y",
            "pulsar://a:1?x=1",
            "pulsar://u:p@a:1",
            "pulsar+ssl://a:1?admin=http://a:2",
        ] {
            assert_eq!(parts(bad), None, "{bad}");
        }
    }
}
