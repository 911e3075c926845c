//! Nodes with TLS and an access file.

mod doors;
mod grants;

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use seiwal_client::{Class, Client, Error, FamilySchema, Get, Put, TableSchema, TlsFiles};
use seiwal_testkit::{Authority, Seiwal, SeiwalOptions, run};

use crate::support::{
    BINARY, Backend, Commands, Connection, Rig, assert_fails, assert_names, block_on, eventually, failure_of, seiwal,
};

const USERS: &str = "
[users.reader]
tokens = ['READER']
read = ['t']
[users.writer]
write = ['t']
[users.both]
read = ['t']
write = ['t']
[users.tenant]
tokens = ['TENANT']
admin = ['shop:*']
[users.watcher]
monitor = true
[users.root]
admin = ['*']
";

struct Realm {
    authority: Arc<Authority>,
    /// Those of `reader` and `tenant`.
    tokens: [String; 2],
}

impl Realm {
    fn new() -> Self {
        let mut users = USERS.to_owned();
        let tokens = ["READER", "TENANT"].map(|place| {
            let printed = run(&mut seiwal(&["token"])).unwrap();
            let [_, token, _, hash] = printed.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{printed}") };
            users = users.replace(place, hash);
            token.to_owned()
        });
        let realm = Self { authority: Arc::new(Authority::new().unwrap()), tokens };
        fs::write(realm.access(), users).unwrap();
        realm
    }

    fn access(&self) -> PathBuf {
        self.authority.dir().join("access.toml")
    }

    fn options(&self) -> SeiwalOptions {
        let args = vec![format!("--access={}", self.access().display())];
        SeiwalOptions { args, authority: Some(self.authority.clone()), ..Default::default() }
    }

    /// With no name, it has no certificate.
    fn files(&self, user: &str) -> TlsFiles {
        let own = (!user.is_empty()).then(|| self.authority.issue(user, Ipv4Addr::LOCALHOST).unwrap());
        TlsFiles { ca: Some(self.authority.ca()), cert: own.clone(), key: own }
    }

    fn client(&self, user: &str, address: SocketAddrV4) -> Result<Client, Error> {
        block_on(Client::builder().tls(&self.files(user))?.cluster(&address.to_string()).connect())
    }

    /// Makes the table `t`, whose row `r` holds `hidden`.
    fn furnish(&self, node: &Seiwal) {
        let client = self.client("root", node.rpc_address()).unwrap();
        block_on(client.admin().create_table(schema("t"))).unwrap();
        block_on(client.table("t").put(Put::new("r").column("f", "q", "hidden"))).unwrap();
    }

    fn node(&self) -> Rig {
        let rig = Rig::start_from(Backend::Embedded, self.options());
        self.furnish(&rig.node);
        rig
    }

    fn command(&self, user: &str, node: &Seiwal, line: &str) -> Command {
        let mut command = node.command(line);
        command.args(self.authority.flags(user, Ipv4Addr::LOCALHOST).unwrap());
        command
    }
}

fn schema(name: &str) -> TableSchema {
    TableSchema::new(name).family(FamilySchema::new("f"))
}

fn read(client: &Client) -> Result<String, Error> {
    let row = block_on(client.table("t").get(Get::new("r")))?;
    Ok(row.and_then(|row| Some(row.value("f", "q")?.escape_ascii().to_string())).unwrap_or_default())
}

#[track_caller]
fn assert_denied<T>(result: Result<T, Error>, words: &[&str]) {
    let error = result.err().expect("it was allowed");
    assert_eq!(error.class(), Some(Class::AccessDenied), "{error}");
    assert_names(error, words);
}

#[test]
fn a_change_to_the_file_holds_for_open_connections_and_a_faulty_one_for_none() {
    let realm = Realm::new();
    let rig = realm.node();
    let [reader, both] = ["reader", "both"].map(|user| realm.client(user, rig.node.rpc_address()).unwrap());
    assert_eq!(read(&reader).unwrap(), "hidden");
    fs::write(realm.access(), "\u{feff}[users.both]\r\nread = ['t']\r\n[users.anonymous]\r\nread = ['t']").unwrap();
    eventually("the reader is gone", || read(&reader).is_err());
    assert_eq!(read(&realm.client("", rig.node.rpc_address()).unwrap()).unwrap(), "hidden");
    fs::write(realm.access(), "[users.both]\nreed = []").unwrap();
    eventually("the fault is reported", || rig.node.log().contains("line 2"));
    assert_eq!(read(&both).unwrap(), "hidden");
}

#[test]
fn clusters_are_linked_over_tls_and_a_gateway_checks_grants_too() {
    let realm = Realm::new();
    let (home, other) = (realm.node(), Rig::start_from(Backend::Embedded, realm.options()));
    let line = format!("link add b --peer={} --mode=mesh --table=t", other.node.rpc_address());
    run(&mut realm.command("root", &home.node, &line)).unwrap();
    let options = SeiwalOptions { clusters: vec![other.node.address()], ..realm.options() };
    let gateway = Seiwal::serve_with(BINARY, options).unwrap();
    let through = |user| realm.client(user, gateway.rpc_address()).and_then(|client| read(&client));
    eventually("the row has arrived", || through("reader").is_ok_and(|value| value == "hidden"));
    assert_denied(through("writer"), &["'writer' has no read grant"]);
    assert_denied(through(""), &["credentials are needed"]);
}

#[test]
fn half_of_what_security_needs_is_refused() {
    let (realm, data) = (Realm::new(), tempfile::tempdir().unwrap());
    let [ca, cert, key] = realm.authority.flags("node", Ipv4Addr::LOCALHOST).unwrap();
    let (access, other_key) =
        (&realm.options().args[0], &realm.authority.flags("other", Ipv4Addr::LOCALHOST).unwrap()[2]);
    let failure = |args: &[&str]| failure_of(seiwal(&["serve", "--data"]).arg(data.path()).args(args));
    assert_names(failure(&[access, &cert, &key]), &["--access needs --tls-ca"]);
    assert_names(failure(&[&ca, &cert, &key]), &["needs --access"]);
    assert_names(failure(&[access, &ca, &cert, other_key]), &["cannot use the certificate", "node-127.0.0.1.pem"]);
    assert_names(failure(&["--log=kafka://127.0.0.1:1?sasl=plain"]), &["needs kafka+ssl://"]);
    let refusal = failure(&["--log=kafka://ada:swordfish@127.0.0.1:1"]);
    assert!(refusal.contains("--log-secret-file") && !refusal.contains("swordfish"), "{refusal}");
}

#[test]
fn a_connection_too_many_is_told_so() {
    let rig = Rig::start_with(Backend::Embedded, &["--max-connections=2"]);
    let open = || Connection::open(rig.node.rpc_address(), "MasterService");
    let ask = |connection: &mut Connection| connection.call::<seiwal_wire::pb::Scalar>("IsMasterRunning", &());
    let mut held = [open(), open()];
    held.iter_mut().for_each(|connection| assert_eq!(ask(connection).unwrap().value, 1));
    assert_fails(open().receive().unwrap().1, Class::FatalConnection, &["2 connections", "--max-connections"]);

    let _held = [(); 2].map(|()| std::net::TcpStream::connect(rig.node.rest_address()).unwrap());
    let (status, text) = crate::support::fetch(&format!("http://{}/", rig.node.rest_address()), &[]);
    assert!(status == 503 && text.contains("--max-connections"), "{status} {text}");
    drop(held);
    eventually("there is room again", || run(&mut rig.node.command("status")).is_ok());
}
