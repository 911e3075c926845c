//! Every door of two nodes, on a Kafka that wants TLS, a certificate and a password.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};

use prost::Message;
use seiwal_client::{Class, Client, TlsFiles, rpc};
use seiwal_testkit::{Authority, Fleet, Kafka, KafkaOptions, Seiwal, SeiwalOptions, run};
use seiwal_wire::frame::Payload;
use seiwal_wire::{PEER_SERVICE, pb};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::{Realm, assert_denied, read};
use crate::support::{BINARY, Commands, HANG, assert_names, assert_no_panic, block_on, failure_of, fetch, java};

const PASSWORD: &str = "sword fish";

/// Returns it, with the flags that a node needs for it.
fn secure_kafka(authority: &Authority) -> (Kafka, Vec<String>) {
    let (ca, own) = (authority.ca(), authority.issue("broker", Ipv4Addr::LOCALHOST).unwrap());
    let (secret, [ca, own]) = (authority.dir().join("password"), [ca.display(), own.display()]);
    let settings = format!(
        "listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAINTEXT
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
    username=\"ada\" password=\"{PASSWORD}\" user_ada=\"{PASSWORD}\";
listener.name.plaintext.ssl.client.auth=required
ssl.keystore.type=PEM\nssl.keystore.location={own}\nssl.truststore.type=PEM\nssl.truststore.location={ca}"
    );
    fs::write(&secret, format!("{PASSWORD}\r\n")).unwrap();
    let flags = format!(
        "--log-ca-file={ca} --log-cert-file={own} --log-key-file={own} --log-user=ada --log-secret-file={}",
        secret.display()
    );
    let kafka = Kafka::start_with(KafkaOptions { settings: vec![settings], ..Default::default() }).unwrap();
    (kafka, flags.split(' ').map(str::to_owned).collect())
}

#[test]
fn each_refuses_strangers_and_wrong_grants() {
    let realm = Realm::new();
    let (kafka, flags) = secure_kafka(&realm.authority);
    let log = Some(format!("kafka+ssl://{}?sasl=plain", kafka.bootstrap()));
    let options = SeiwalOptions { log, args: [realm.options().args, flags].concat(), ..realm.options() };
    let fleet = Fleet::start(BINARY, 2, options).unwrap();
    realm.furnish(&fleet[0]);
    let table = realm.client("root", fleet[0].rpc_address()).unwrap().table("t");
    let (region, owner) = block_on(table.raw_regions()).unwrap().remove(0);
    // Whatever is asked here is answered by the other node.
    let node = &fleet[1 - fleet.index_of(&owner).unwrap()];

    rpc_door(&realm, node, &pb::RegionRef::named(region.names().0));
    thrift_doors(&realm, node);
    http_doors(&realm, node);
    let mut program = java().command("Secure");
    program.args([fleet.quorum(), fleet.servers()]).arg(realm.authority.ca());
    run(program.args(["both", "reader", "stranger"].map(|user| realm.files(user).cert.unwrap()))).unwrap();

    let mut shown: Vec<_> = fleet.iter().flat_map(|node| [node.log(), node.stdout()]).collect();
    shown.extend(
        ["status --json", "log dump --control"].map(|line| run(&mut realm.command("root", node, line)).unwrap()),
    );
    assert_names(&shown[5], &["CreateTable"]);
    for secret in [PASSWORD, &realm.tokens[0], &realm.tokens[1], "PRIVATE KEY"] {
        assert!(shown.iter().all(|text| !text.contains(secret)), "{secret} is shown");
    }
    fleet.iter().for_each(assert_no_panic);
}

fn dial(files: &TlsFiles, address: SocketAddrV4) -> seiwal_tls::Stream {
    block_on(files.dialer().unwrap().dial(&address.ip().to_string(), address.port())).unwrap()
}

fn rpc_door(realm: &Realm, node: &Seiwal, region: &pb::RegionRef) {
    let address = node.rpc_address();
    assert_eq!(read(&realm.client("reader", address).unwrap()).unwrap(), "hidden");
    assert_denied(realm.client("", address), &["credentials are needed"]);
    assert_denied(realm.client("stranger", address), &["'stranger' is not in the access file"]);
    assert_names(failure_of(&mut node.command("status")), &["takes only TLS"]);
    let elsewhere = Realm::new();
    let forged = TlsFiles { ca: Some(realm.authority.ca()), ..elsewhere.files("root") };
    let builder = |files| Client::builder().tls(files).unwrap().cluster(&address.to_string());
    assert!(block_on(builder(&forged).connect()).is_err());
    assert_denied(block_on(builder(&realm.files("writer")).acting_for("root").connect()), &["'writer' has no admin"]);

    let call = |user: &str, service, method, message: Vec<u8>| {
        let (socket, payload) =
            (dial(&realm.files(user), address), Payload { message: message.into(), ..Default::default() });
        let answer = block_on(async {
            rpc::Connection::new(socket, service, false).call(method, payload, Instant::now() + HANG).await
        });
        answer.map_err(|error| if let rpc::Error::Refused(refusal) = error { refusal.class } else { panic!("{error}") })
    };
    let get = pb::GetCall { region: region.clone(), get: pb::Get { row: "r".into(), ..Default::default() } };
    let reply = call("reader", "ClientService", "Get", get.encode_to_vec()).unwrap();
    assert_names(reply.message.escape_ascii(), &["hidden"]);
    assert_eq!(call("writer", "ClientService", "Get", get.encode_to_vec()).err(), Some(Class::AccessDenied));
    assert_eq!(call("writer", PEER_SERVICE, "Get", get.encode_to_vec()).err(), Some(Class::AccessDenied));

    let scan = pb::ScanCall {
        region: Some(region.clone()),
        scan: Some(Default::default()),
        results: Some(0),
        ..Default::default()
    };
    let scanner = call("reader", "ClientService", "Scan", scan.encode_to_vec())
        .unwrap()
        .decode::<pb::ScanReply>()
        .unwrap()
        .scanner;
    let next = pb::ScanCall { scanner, results: Some(1), ..Default::default() }.encode_to_vec();
    assert_eq!(call("writer", "ClientService", "Scan", next.clone()).err(), Some(Class::UnknownScanner));
    assert_names(call("reader", "ClientService", "Scan", next).unwrap().message.escape_ascii(), &["hidden"]);
}

/// What comes first in answer to `request`.
fn exchange(files: &TlsFiles, address: SocketAddrV4, request: &[u8]) -> String {
    let (mut stream, mut reply) = (dial(files, address), Vec::with_capacity(4096));
    block_on(async {
        stream.write_all(request).await.and(stream.flush().await).unwrap();
        let _ = stream.read_buf(&mut reply).await;
    });
    String::from_utf8_lossy(&reply).into_owned()
}

fn thrift_doors(realm: &Realm, node: &Seiwal) {
    let first = b"\x80\x01\0\x01\0\0\0\x06getRow\0\0\0\x01\x0b\0\x01\0\0\0\x01t\x0b\0\x02\0\0\0\x01r\0";
    let second = b"\x80\x01\0\x01\0\0\0\x03get\0\0\0\x01\x0b\0\x01\0\0\0\x01t\x0c\0\x02\x0b\0\x01\0\0\0\x01r\0\0";
    for (address, request) in [(node.thrift_address(), &first[..]), (node.thrift2_address(), second)] {
        for (user, words) in [("reader", "hidden"), ("writer", "no read grant"), ("", "credentials are needed")] {
            assert_names(exchange(&realm.files(user), address, request), &[words]);
        }
        assert_names(exchange(&TlsFiles::default(), address, request), &["takes only TLS"]);
    }
    let (zookeeper, session) = (node.quorum().parse().unwrap(), [&[0, 0, 0, 28][..], &[0; 28]].concat());
    assert_eq!(["reader", ""].map(|user| exchange(&realm.files(user), zookeeper, &session).is_empty()), [false, true]);
}

fn http_doors(realm: &Realm, node: &Seiwal) {
    let (ca, [reader, tenant]) = (realm.authority.ca(), &realm.tokens);
    let get = |url: &str, more: &[&str]| {
        fetch(&format!("https://{url}"), &[&["--cacert", ca.to_str().unwrap()], more].concat())
    };
    let [both, watcher] = ["both", "watcher"].map(|user| realm.files(user).cert.unwrap().display().to_string());
    let (rest, console) = (node.rest_address(), node.console_address());
    for url in [format!("{rest}/t/r/f:q"), format!("{console}/api/rows?table=t")] {
        for (more, status, words) in [
            (&["--oauth2-bearer", reader][..], 200, "hidden"),
            (&["-u", &format!("reader:{reader}")], 200, "hidden"),
            (&["--cert", &both], 200, "hidden"),
            (&[], 401, "credentials are needed"),
            (&["-u", &format!("root:{reader}")], 401, "no user has that token"),
            (&["--oauth2-bearer", &reader[1..]], 401, "no user has that token"),
            (&["--oauth2-bearer", tenant], 403, "'tenant' has no read grant for the table t"),
            (&["--cert", &both, "-HOrigin: https://page.example"], 403, "web pages"),
        ] {
            let found = get(&url, more);
            assert!(found.0 == status && found.1.contains(words), "{url} {more:?}: {found:?}");
        }
        assert_eq!(fetch(&format!("http://{url}"), &[]).0, 400);
    }
    let put = |more: &[&str]| get(&format!("{rest}/t/w/f:q"), &[&["-HContent-Type:", "-dv"], more].concat()).0;
    assert_eq!([put(&["--oauth2-bearer", reader]), put(&["--cert", &both])], [403, 200]);
    for path in ["metrics", "api/cluster", "api/doctor"] {
        let statuses =
            [&[][..], &["--cert", &both], &["--cert", &watcher]].map(|more| get(&format!("{console}/{path}"), more).0);
        assert_eq!(statuses, [401, 403, 200], "{path}");
    }
    assert_eq!(get(&format!("{console}/readyz"), &[]).0, 200);
}
