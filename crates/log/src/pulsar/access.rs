//! What a Pulsar URL says, and the credentials that go with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::contract::is_address;
use crate::sites::host_of;
use crate::{Error, Options, URL_FORMS};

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
    pub(super) tls: Arc<ClientConfig>,
    token_file: Option<PathBuf>,
}

impl Access {
    pub(super) fn new(url: &str, options: &Options) -> Result<Self, Error> {
        let address = Address::parse(url).ok_or_else(|| Error::Invalid(format!("{url:?} is not {URL_FORMS}")))?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match (&options.ca_file, address.is_tls) {
            (Some(path), true) => certificates(path)?,
            (Some(_), false) => return Err(Error::Invalid("a CA file needs a pulsar+ssl:// URL".to_owned())),
            (None, true) => rustls_native_certs::load_native_certs().certs,
            (None, false) => Vec::new(),
        });
        let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .expect("the provider supports them");
        let tls = Arc::new(tls.with_root_certificates(roots).with_no_client_auth());
        Ok(Self { address, tls, token_file: options.token_file.clone() })
    }

    pub(super) fn token(&self) -> Result<Option<String>, Error> {
        let Some(path) = &self.token_file else { return Ok(None) };
        match read_text(path)?.trim() {
            token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Ok(Some(token.to_owned()))
            }
            _ => Err(Error::Invalid(format!("{} must hold a token and nothing else", path.display()))),
        }
    }
}

fn read_text(path: &Path) -> Result<String, Error> {
    let text = std::fs::read_to_string(path);
    let text = text.map_err(|cause| Error::Invalid(format!("cannot read {}: {cause}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let unusable = || Error::Invalid(format!("{} must hold PEM certificates", path.display()));
    found.ok().filter(|found| !found.is_empty()).ok_or_else(unusable)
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
