//! Certificates and keys, as settings for TLS, and the connections that use them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::TcpStream;
pub use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
pub use tokio_util::either::Either;

/// A connection, with TLS or without. What is written must be flushed.
pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// The socket beneath a connection.
pub fn socket_of(stream: &Stream) -> &TcpStream {
    match stream {
        Either::Left(socket) => socket,
        Either::Right(tls) => tls.get_ref().0,
    }
}

/// PEM files. Each error names the one at fault.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files {
    /// The authorities to trust. For servers' certificates, the default is the system's.
    pub ca: Option<PathBuf>,
    /// One's own certificate, followed by any intermediate ones.
    pub cert: Option<PathBuf>,
    /// Its private key, not encrypted.
    pub key: Option<PathBuf>,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Files {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn client_config(&self) -> Result<ClientConfig, String> {
        let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = config.expect("the provider supports them").with_root_certificates(self.roots()?);
        match self.identity()? {
            Some((chain, key)) => config.with_client_auth_cert(chain, key).map_err(|error| self.misfit(error)),
            None => Ok(config.with_no_client_auth()),
        }
    }

    /// Without any file, it dials without TLS.
    pub fn dialer(&self) -> Result<Dialer, String> {
        (!self.is_empty()).then(|| self.client_config().map(Arc::new)).transpose().map(Dialer)
    }

    /// For a server, with the name in its own certificate. A client may have no certificate, but not a false one.
    pub fn acceptor(&self) -> Result<(Acceptor, String), String> {
        let (Some((chain, key)), Some(_)) = (self.identity()?, &self.ca) else {
            return Err("a server needs its certificate, its key, and the authority of its clients".to_owned());
        };
        let name = name_in(&chain[0]).ok_or_else(|| self.misfit("its subject must have one common name"))?;
        let clients = WebPkiClientVerifier::builder_with_provider(Arc::new(self.roots()?), provider());
        let clients = clients.allow_unauthenticated().build().map_err(|error| error.to_string())?;
        let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let config = config.expect("the provider supports them").with_client_cert_verifier(clients);
        let config = config.with_single_cert(chain, key).map_err(|error| self.misfit(error))?;
        Ok((Acceptor(Arc::new(config).into()), name))
    }

    fn roots(&self) -> Result<RootCertStore, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(roots)
    }

    fn identity(&self) -> Result<Option<Identity>, String> {
        match (&self.cert, &self.key) {
            (Some(cert), Some(path)) => {
                let key = PrivateKeyDer::from_pem_slice(read_text(path)?.as_bytes());
                let unusable = |_| format!("{} must hold a PEM private key that is not encrypted", path.display());
                Ok(Some((certificates(cert)?, key.map_err(unusable)?)))
            }
            (None, None) => Ok(None),
            _ => Err("a certificate and its key must be given together".to_owned()),
        }
    }

    fn misfit(&self, cause: impl std::fmt::Display) -> String {
        format!("cannot use the certificate {}: {cause}", self.cert.clone().unwrap_or_default().display())
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// A file of credentials, without the mark that some editors put first.
pub fn read_text(path: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| format!("{} must hold PEM certificates", path.display()))
}

/// The common name of its subject, if there is just one.
fn name_in(certificate: &CertificateDer<'_>) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let [name] = certificate.subject().iter_common_name().collect::<Vec<_>>()[..] else { return None };
    Some(name.as_str().ok()?.to_owned())
}

/// Opens connections. The default uses no TLS.
#[derive(Clone, Debug, Default)]
pub struct Dialer(Option<Arc<ClientConfig>>);

/// The port follows the last colon, whether or not an IPv6 address has brackets.
pub fn split_address(address: &str) -> io::Result<(&str, u16)> {
    let parts =
        address.rsplit_once(':').and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
    parts.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "an address is HOST:PORT"))
}

impl Dialer {
    /// With TLS, the server's certificate must be for `host`.
    pub async fn dial(&self, host: &str, port: u16) -> io::Result<Stream> {
        let socket = TcpStream::connect((host, port)).await?;
        socket.set_nodelay(true)?;
        let Some(config) = &self.0 else { return Ok(Either::Left(socket)) };
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let failed = |error: io::Error| io::Error::new(error.kind(), format!("TLS failed: {error}"));
        let tls = TlsConnector::from(config.clone()).connect(name, socket).await.map_err(failed)?;
        Ok(Either::Right(Box::new(tls.into())))
    }
}

impl From<ClientConfig> for Dialer {
    fn from(config: ClientConfig) -> Self {
        Self(Some(Arc::new(config)))
    }
}

#[derive(Clone)]
pub struct Acceptor(TlsAcceptor);

impl Acceptor {
    /// Returns the name in the client's certificate too, if it showed one.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<(Stream, Option<String>)> {
        let tls = self.0.accept(socket).await?;
        let name = tls.get_ref().1.peer_certificates().and_then(|chain| name_in(chain.first()?));
        Ok((Either::Right(Box::new(tls.into())), name))
    }
}
