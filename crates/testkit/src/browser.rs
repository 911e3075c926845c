//! Headless Chromium, through ChromeDriver.

use std::net::SocketAddrV4;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::net::{self, Reserved};
use crate::process::Server;
use crate::run;

/// It finds no name but `localhost`, and ends when its pipe to the driver does.
const FLAGS: [&str; 9] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--remote-debugging-pipe",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE localhost",
    "--window-size=1280,1500",
];

#[derive(Debug)]
pub struct Browser {
    session: String,
    _driver: Server,
    _port: Reserved<SocketAddrV4>,
    _dir: TempDir,
}

fn call(method: &str, url: &str, body: &Value) -> Result<Value> {
    let mut curl = Command::new("curl");
    curl.args([
        "-sS",
        "--fail-with-body",
        "--noproxy",
        "*",
        "-m",
        "120",
        "-X",
        method,
        url,
        "--json",
        &body.to_string(),
    ]);
    Ok(serde_json::from_str::<Value>(&run(&mut curl)?)?["value"].take())
}

impl Browser {
    pub fn start() -> Result<Self> {
        let (dir, port) = (TempDir::with_prefix("seiwal-browser-")?, net::port()?);
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={}", port.value.port())).env("HOME", dir.path()).env("TMPDIR", dir.path());
        let mut driver = Server::spawn("chromedriver", dir.path(), command).context("`./run test` installs it")?;
        driver.await_ready(Duration::from_secs(60), |logs| logs.stdout.text().contains("started successfully"))?;
        let wishes = json!({"goog:chromeOptions": {"args": FLAGS}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let sessions = format!("http://{}/session", port.value);
        let made = call("POST", &sessions, &json!({"capabilities": {"alwaysMatch": wishes}}))?;
        let session = format!("{sessions}/{}", made["sessionId"].as_str().context("the session has no id")?);
        Ok(Self { session, _driver: driver, _port: port, _dir: dir })
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        call("POST", &format!("{}/{path}", self.session), &body)
    }

    pub fn open(&self, url: &str) -> Result<()> {
        self.post("url", json!({"url": url})).map(drop)
    }

    /// The value of a JavaScript expression in the page, once that is no promise.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What the element with this id shows.
    pub fn text(&self, id: &str) -> Result<String> {
        Ok(self
            .evaluate(&format!("document.getElementById('{id}').innerText"))?
            .as_str()
            .unwrap_or_default()
            .to_owned())
    }

    /// What it has logged as errors since the last call.
    pub fn errors(&self) -> Result<Value> {
        self.post("se/log", json!({"type": "browser"}))
    }

    /// A PNG file, in base64.
    pub fn screenshot(&self) -> Result<String> {
        let picture = call("GET", &format!("{}/screenshot", self.session), &json!({}))?;
        Ok(picture.as_str().context("there is no picture")?.to_owned())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = call("DELETE", &self.session, &json!({}));
    }
}
