//! Requests made by curl.

use std::fs;
use std::net::SocketAddrV4;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::support::{HANG, assert_names};

pub(super) struct Curl {
    pub(super) address: SocketAddrV4,
}

#[derive(Default)]
pub(super) struct Answer {
    pub(super) status: u16,
    head: String,
    pub(super) body: Vec<u8>,
}

/// A media type by its short name.
pub(super) fn media(name: &str) -> &str {
    match name {
        "any" => "*/*",
        "text" => "text/plain",
        "xml" => "text/xml",
        "json" => "application/json",
        "protobuf" => "application/x-protobuf",
        "raw" => "application/octet-stream",
        other => other,
    }
}

impl Curl {
    pub(super) fn new(address: SocketAddrV4) -> Self {
        Self { address }
    }

    /// `target` is a path, or a URL that the server has given.
    pub(super) fn command(&self, target: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--show-error", "--globoff", "--path-as-is", "--noproxy", "*"]);
        let root = format!("http://{}", self.address);
        curl.args(["--max-time", &HANG.as_secs().to_string()]).arg(root.clone() + target.trim_start_matches(&root));
        curl
    }

    /// The reply must arrive whole.
    #[track_caller]
    pub(super) fn run(&self, target: &str, args: &[&str], body: Option<&[u8]>) -> Answer {
        let (dir, mut curl) = (tempfile::tempdir().unwrap(), self.command(target));
        curl.current_dir(&dir).args(args).args(["--dump-header", "head"]);
        if let Some(body) = body {
            fs::write(dir.path().join("body"), body).unwrap();
            curl.args(["--data-binary", "@body"]);
        }
        let output = curl.output().expect("curl must be installed");
        assert!(output.status.success(), "{target}: {}", String::from_utf8_lossy(&output.stderr));
        // A 100 may come first.
        let heads = fs::read_to_string(dir.path().join("head")).unwrap();
        let head = heads.trim_end().rsplit("\r\n\r\n").next().unwrap().to_owned();
        Answer { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, body: output.stdout }
    }

    #[track_caller]
    pub(super) fn get(&self, target: &str, form: &str) -> Answer {
        self.run(target, &["-H", &format!("Accept: {}", media(form))], None)
    }

    #[track_caller]
    pub(super) fn put(&self, target: &str, form: &str, body: impl AsRef<[u8]>) -> Answer {
        let [content, accept] = ["Content-Type", "Accept"].map(|name| format!("{name}: {}", media(form)));
        self.run(target, &["-X", "PUT", "-H", &content, "-H", &accept], Some(body.as_ref()))
    }

    #[track_caller]
    pub(super) fn delete(&self, target: &str) -> Answer {
        self.run(target, &["-X", "DELETE"], None)
    }

    /// Returns its URL.
    #[track_caller]
    pub(super) fn scanner(&self, table: &str, json: &str) -> String {
        self.put(&format!("/{table}/scanner"), "json", json).expect(201, &[]).header("Location").unwrap().to_owned()
    }
}

impl Answer {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Each cell's row and column, with a space between.
    pub(super) fn cells(&self) -> Vec<String> {
        let text = |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
        let cells = |row: &Value| -> Vec<_> {
            let cells = row["Cell"].as_array().unwrap().iter();
            cells.map(|cell| format!("{} {}", text(&row["key"]), text(&cell["column"]))).collect()
        };
        self.json()["Row"].as_array().unwrap().iter().flat_map(cells).collect()
    }

    /// Requires the status, and these words in the body.
    #[track_caller]
    pub(super) fn expect(self, status: u16, words: &[&str]) -> Self {
        assert_eq!(self.status, status, "{:.1000}", self.text());
        if !words.is_empty() {
            assert_names(self.text(), words);
        }
        self
    }
}
