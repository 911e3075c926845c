//! A certificate authority that lasts for one test.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::run;

#[derive(Debug)]
pub struct Authority(TempDir);

impl Authority {
    pub fn new() -> Result<Self> {
        let authority = Self(TempDir::with_prefix("seiwal-authority-")?);
        authority.certify("-subj /CN=authority -keyout ca.key -out ca.pem").map(|()| authority)
    }

    fn certify(&self, words: &str) -> Result<()> {
        let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split(' ');
        run(Command::new("openssl").current_dir(&self.0).args(common).args(words.split_whitespace())).map(drop)
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// Its own certificate.
    pub fn ca(&self) -> PathBuf {
        self.dir().join("ca.pem")
    }

    /// Returns a file with a key and its certificate, which serves at `address` too.
    pub fn issue(&self, name: &str, address: Ipv4Addr) -> Result<PathBuf> {
        let stem = format!("{name}-{address}");
        self.certify(&format!(
            "-subj /CN={name} -keyout {stem}.key -out {stem}.crt -CA ca.pem -CAkey ca.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{address}"
        ))?;
        let [key, certificate, both] = ["key", "crt", "pem"].map(|kind| self.dir().join(format!("{stem}.{kind}")));
        fs::write(&both, [fs::read(key)?, fs::read(certificate)?].concat())?;
        Ok(both)
    }

    /// The `--tls` flags for such a file.
    pub fn flags(&self, name: &str, address: Ipv4Addr) -> Result<[String; 3]> {
        let (ca, own) = (self.ca(), self.issue(name, address)?);
        Ok([("ca", &ca), ("cert", &own), ("key", &own)].map(|(flag, path)| format!("--tls-{flag}={}", path.display())))
    }
}
