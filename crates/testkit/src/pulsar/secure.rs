//! A certificate authority and a token, made afresh for one Pulsar.

use std::fs;
use std::net::SocketAddrV4;
use std::process::Command;

use anyhow::Result;

use super::{Place, Pulsar};
use crate::run;

/// Returns the settings that make a broker use them, and serve TLS on these two ports.
pub(super) fn prepare(pulsar: &Pulsar, [binary, admin]: [SocketAddrV4; 2]) -> Result<String> {
    let dir = pulsar.dir();
    let certify = |words: &str| {
        let common = "req -x509 -newkey rsa:2048 -nodes -days 2".split(' ');
        run(Command::new("openssl").current_dir(dir).args(common).args(words.split_whitespace()))
    };
    certify("-subj /CN=authority -keyout ca.key -out ca.pem")?;
    certify(&format!(
        "-subj /CN=broker -keyout broker.key -out broker.pem -CA ca.pem -CAkey ca.key \
         -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{}",
        binary.ip()
    ))?;

    fs::write(dir.join("secret"), std::iter::repeat_with(|| fastrand::u8(..)).take(32).collect::<Vec<_>>())?;
    let (place, dir) = (Place { site: "", address: *binary.ip(), host: None }, dir.display());
    let words = format!(
        "org.apache.pulsar.utils.auth.tokens.TokensCliUtils create --secret-key file://{dir}/secret --subject admin"
    );
    let token = run(&mut pulsar.java(&place, &words)?)?;
    fs::write(format!("{dir}/token"), &token)?;
    fs::write(format!("{dir}/authorization"), format!("Authorization: Bearer {token}"))?;
    Ok(format!(
        "
brokerServicePortTls={}
webServicePortTls={}
tlsCertificateFilePath={dir}/broker.pem
tlsKeyFilePath={dir}/broker.key
tlsTrustCertsFilePath={dir}/ca.pem
brokerClientTrustCertsFilePath={dir}/ca.pem
authenticationEnabled=true
authorizationEnabled=true
superUserRoles=admin
authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken
tokenSecretKey=file://{dir}/secret
brokerClientAuthenticationPlugin=org.apache.pulsar.client.impl.auth.AuthenticationToken
brokerClientAuthenticationParameters=file://{dir}/token",
        binary.port(),
        admin.port()
    ))
}
