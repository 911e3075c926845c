//! The same requests go to the door and to HBase's own gateway in front of another node, and get the same answers.

use std::net::SocketAddrV4;

use seiwal_testkit::{GatewayKind, Tools, Tuning};

use super::curl::{Answer, Curl, media};
use super::quoting;
use crate::support::{Backend, Rig};

const REQUESTS: &str = include_str!("requests.txt");
const HEADERS: [&str; 6] = ["Content-Type", "Content-Encoding", "Location", "X-Row", "X-Column", "X-Timestamp"];

#[test]
fn the_door_answers_as_hbases_gateway_does() {
    let [ours, theirs] = [(); 2].map(|()| Rig::start(Backend::Embedded));
    let tools = Tools::new(&theirs.node.quorum(), Tuning::FastStart).unwrap();
    let gateway = tools.gateway(GatewayKind::Rest, &[]).unwrap();
    compare([ours.node.rest_address(), gateway.address()], [ours.node.rpc_address(), theirs.node.rpc_address()]);
}

/// `servers` are the RPC addresses behind `doors`.
fn compare(doors: [SocketAddrV4; 2], servers: [SocketAddrV4; 2]) {
    let mut sides = [0, 1].map(|at| Side {
        curl: Curl::new(doors[at]),
        server: servers[at],
        last: Answer::default(),
        scanner: String::new(),
    });
    let (mut wrong, mut count) = (Vec::new(), 0);
    for line in REQUESTS.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (status, request) = line.split_once(' ').unwrap();
        let [ours, theirs] = sides.each_mut().map(|side| side.ask(&quoting(request)));
        if ours != theirs || !ours.starts_with(status) {
            wrong.push(format!("{line}\n   ours: {ours:.1500}\n theirs: {theirs:.1500}"));
        }
        count += 1;
    }
    assert!(count > 0 && wrong.is_empty(), "{} of {count} differ:\n{}", wrong.len(), wrong.join("\n"));
}

struct Side {
    curl: Curl,
    server: SocketAddrV4,
    last: Answer,
    /// The URL of the newest.
    scanner: String,
}

impl Side {
    /// Returns what should be the same in both sides' answers.
    fn ask(&mut self, request: &str) -> String {
        if let Some(filter) = request.strip_prefix("FILTER ") {
            self.scanner = self.curl.scanner("s", &serde_json::json!({ "filter": filter }).to_string());
            return self.ask("GET @ json");
        }
        let (request, body) = request.split_once(" < ").map_or((request, None), |(head, body)| (head, Some(body)));
        let [method, target, form, more @ ..] = &request.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{request}")
        };
        let body = body.map(|body| match (body, body.strip_prefix("0x")) {
            ("@", _) => self.last.body.clone(),
            (_, Some(digits)) => hex::decode(digits).unwrap(),
            _ => body.into(),
        });
        let body = body.map(|body| if more.contains(&"-HContent-Encoding:gzip") { super::gzip(&body) } else { body });
        let [accept, content] = ["Accept", "Content-Type"].map(|name| format!("-H{name}:{}", media(form)));
        let mut args = [&["-X", method, &accept], more].concat();
        args.extend(body.is_some().then_some(&content[..]));
        args.retain(|&arg| arg != "~");
        self.last = self.curl.run(&target.replace('@', &self.scanner), &args, body.as_deref());
        if let Some(url) = self.last.header("Location").filter(|url| url.contains("/scanner/")) {
            self.scanner = url.to_owned();
        }
        self.essence(more.contains(&"~"))
    }

    fn essence(&self, is_unordered: bool) -> String {
        let Answer { status, body, .. } = &self.last;
        if *status != 200 && *status != 201 {
            return status.to_string();
        }
        let headers = HEADERS.map(|name| self.last.header(name).unwrap_or_default()).join("|");
        let body = match self.last.header("Content-Type").unwrap_or_default() {
            "application/json" if !body.is_empty() => self.last.json().to_string(),
            _ => body.escape_ascii().to_string(),
        };
        let mut text = format!("{headers} {body}").replace(&self.curl.address.to_string(), "DOOR");
        text = text.replace(&self.server.to_string(), "SERVER");
        if let Some((_, id)) = self.scanner.rsplit_once('/') {
            text = text.replace(&format!("scanner/{id}"), "scanner/ID");
        }
        let is_clock_or_hash =
            |word: &str| [13, 32].contains(&word.len()) && word.bytes().all(|b| b.is_ascii_hexdigit());
        let words = text.split_inclusive(|character: char| !character.is_alphanumeric());
        text = words.filter(|word| !is_clock_or_hash(word.trim_end_matches(|c: char| !c.is_alphanumeric()))).collect();
        if is_unordered {
            let mut words: Vec<_> = text.split([' ', ',', '/', '>']).collect();
            words.sort_unstable();
            text = words.join(" ");
        }
        format!("{status} {text}")
    }
}
