//! An S3 server: SeaweedFS, from conda-forge.

use std::fs;
use std::net::SocketAddrV4;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::net::{self, Reserved};
use crate::process::Server;
use crate::{conda_program, run};

const PACKAGE: &str = "seaweedfs=4.18";
const START_TIMEOUT: Duration = Duration::from_secs(120);
const BUCKET: &str = "seiwal";
const KEY_ID: &str = "test-key";
const SECRET: &str = "test-secret";

/// A running S3 server with one empty bucket. It refuses requests that are not signed with [`S3::variables`].
#[derive(Debug)]
pub struct S3 {
    server: Server,
    endpoint: SocketAddrV4,
    _ports: Vec<Reserved<SocketAddrV4>>,
    _dir: TempDir,
}

impl S3 {
    /// Returns when objects can be written.
    pub fn start() -> Result<Self> {
        let dir = TempDir::with_prefix("seiwal-s3-")?;
        let credentials = format!(r#"[{{"accessKey": "{KEY_ID}", "secretKey": "{SECRET}"}}]"#);
        let identity = format!(r#"{{"name": "test", "credentials": {credentials}, "actions": ["Admin"]}}"#);
        fs::write(dir.path().join("s3.json"), format!(r#"{{"identities": [{identity}]}}"#))?;

        // It takes settings from the environment and the home directory too.
        let mut command = Command::new(conda_program(PACKAGE, "weed")?);
        command.current_dir(&dir).env_clear().env("HOME", dir.path()).env("TMPDIR", dir.path());
        command.args(["-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        command.args(["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1000"]);
        command.args(["-volume.max=32", "-volume.minFreeSpace=0", "-filer", "-filer.localSocket=filer.sock"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
        let mut ports = Vec::new();
        let mut listen = |part: &str| -> Result<SocketAddrV4> {
            let (http, grpc) = (net::port()?, net::port()?);
            let address = http.value;
            command.arg(format!("-{part}.port={}", address.port()));
            command.arg(format!("-{part}.port.grpc={}", grpc.value.port()));
            ports.extend([http, grpc]);
            Ok(address)
        };
        let (master, volume, filer, endpoint) = (listen("master")?, listen("volume")?, listen("filer")?, listen("s3")?);

        let mut server = Server::spawn("seaweedfs", dir.path(), command)?;
        // A bucket is a folder of the filer, which asks for no signature.
        for (address, request, expected) in [
            (master, "GET /dir/status".to_owned(), volume.to_string()),
            (filer, format!("POST /buckets/{BUCKET}/"), "201 Created".to_owned()),
            (endpoint, format!("GET /{BUCKET}"), "403 Forbidden".to_owned()),
        ] {
            server
                .await_ready(START_TIMEOUT, |_| http(address, &request).is_ok_and(|text| text.contains(&expected)))?;
        }
        Ok(Self { server, endpoint, _ports: ports, _dir: dir })
    }

    /// Sends SIGKILL, and starts it again on its data.
    pub fn crash(&mut self) -> Result<()> {
        self.server.crash()?;
        let request = format!("GET /{BUCKET}");
        self.server.await_ready(START_TIMEOUT, |_| http(self.endpoint, &request).is_ok_and(|text| text.contains("403")))
    }

    /// `s3://BUCKET`, to which a prefix may be added.
    pub fn url(&self) -> String {
        format!("s3://{BUCKET}")
    }

    /// The `AWS_*` variables for a client. They name the endpoint and the credentials, so it looks for neither.
    pub fn variables(&self) -> Vec<(String, String)> {
        let endpoint = format!("http://{}", self.endpoint);
        let variables = [
            ("AWS_ENDPOINT_URL", endpoint.as_str()),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
        ];
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }
}

/// Sends a request without a body, and returns the whole response.
fn http(address: SocketAddrV4, request: &str) -> Result<String> {
    let (method, path) = request.split_once(' ').context("a request is a method and a path")?;
    run(Command::new("curl").args([
        "-si",
        "--noproxy",
        "*",
        "-m",
        "30",
        "-X",
        method,
        &format!("http://{address}{path}"),
    ]))
}
