//! A feed to Solr. The cases share one, and so run in turn.

use std::io::{Read, Write};
use std::net::{SocketAddrV4, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use seiwal_client::{Delete, Mutation, WriteLevel};
use seiwal_mapping::as_text;
use seiwal_testkit::{Solr, Tuning, run};
use serde_json::{Value, json};

use super::{Source, put, schema};
use crate::support::requests::key;
use crate::support::{Backend, Commands, Rig, assert_names, block_on};

#[test]
fn documents_follow_rows() {
    let mut solr = Solr::start(Tuning::FastStart).unwrap();
    queries_match_a_scan_after_kills_of_both(&mut solr);
    partial_updates_and_deletes_arrive_although_apply_is_late(&solr);
    a_late_request_overwrites_nothing(&solr);
    a_refused_row_is_set_aside_until_it_is_retried(&solr);
}

fn documents(solr: &Solr, query: &str) -> Vec<Value> {
    let mut found = solr.search(query).unwrap();
    found.iter_mut().for_each(|document| drop(document.as_object_mut().unwrap().remove("_version_")));
    found
}

fn queries_match_a_scan_after_kills_of_both(solr: &mut Solr) {
    let mut rig = Rig::start(Backend::Embedded);
    let source = Source::create(rig.node.rpc_address());
    source.write((0..1000).map(|number| put(&key(number), "a", "old")));
    source.write([put("long", "a b", &"word ".repeat(10_000))]);
    source.under_writes(|more| {
        more();
        source.add("search", "solr", &format!("{} --every=10ms", solr.url()));
        for _ in 0..3 {
            more();
            rig.crash();
        }
        more();
        solr.crash().unwrap();
        more();
    });
    source.wait("search");
    let mut contents = source.contents();
    contents.remove("long").unwrap();
    let document = |(row, cells): (&String, &std::collections::BTreeMap<String, Vec<u8>>)| {
        let fields = cells.iter().map(|(column, value)| (column.replace(':', "_") + "_s", json!(as_text(value))));
        Value::Object(fields.chain([("id".to_owned(), json!(row))]).collect())
    };
    assert!(documents(solr, "*:*+-id:long") == contents.iter().map(document).collect::<Vec<_>>());
    let old = contents.values().filter(|cells| cells.get("f:a").is_some_and(|value| value == b"old"));
    assert_eq!((documents(solr, "f_a_s:old").len(), documents(solr, "f_ax20b_t:word").len()), (old.count(), 1));
}

/// Field case 29.
fn partial_updates_and_deletes_arrive_although_apply_is_late(solr: &Solr) {
    let mut rig = Rig::start(Backend::shared_kafka());
    let source = Source::at(rig.node.rpc_address());
    block_on(source.client.admin().create_table(schema("t").set("seiwal.logged", true))).unwrap();
    source.add("search", "solr", &solr.url());
    let logged = source.table.with_write_level(WriteLevel::Logged);
    block_on(logged.put(put("other", "a", "0"))).unwrap();
    let steps: [(Mutation, _); 4] = [
        (put("29", "a", "1").column("f", "b", "2").into(), json!([{"id": "29", "f_a_s": "1", "f_b_s": "2"}])),
        (put("29", "a", "3").into(), json!([{"id": "29", "f_a_s": "3", "f_b_s": "2"}])),
        (Delete::new("29").column("f", "b").into(), json!([{"id": "29", "f_a_s": "3"}])),
        (Delete::new("29").into(), json!([])),
    ];
    for (write, expected) in steps {
        rig.node.kill().unwrap();
        let token = block_on(logged.write(write)).unwrap().token;
        rig.node.start().unwrap();
        block_on(source.client.admin().await_feed("search", &token)).unwrap();
        assert_eq!(json!(documents(solr, "id:29")), expected);
    }
}

/// Passes one connection after another on, and keeps what is sent.
fn eavesdrop(target: SocketAddrV4) -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (address, kept) = (listener.local_addr().unwrap().to_string(), heard.clone());
    thread::spawn(move || {
        for mut near in listener.incoming().flatten().take(100) {
            let (mut far, kept) = (TcpStream::connect(target).unwrap(), kept.clone());
            let (mut answers, mut back) = (far.try_clone().unwrap(), near.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut answers, &mut back));
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = near.read(&mut buffer) {
                    kept.lock().unwrap().extend(&buffer[..length]);
                    far.write_all(&buffer[..length]).unwrap();
                }
            });
        }
    });
    (address, heard)
}

fn a_late_request_overwrites_nothing(solr: &Solr) {
    let (rig, (address, heard)) = (Rig::start(Backend::Embedded), eavesdrop(solr.address()));
    let source = Source::create(rig.node.rpc_address());
    source.add("search", "solr", &format!("http://{address}/solr/rows --every=10ms"));
    let writes: [Mutation; 4] = [
        put("late", "a", "1").into(),
        put("late", "a", "2").into(),
        Delete::new("late").into(),
        put("late", "a", "3").into(),
    ];
    let mut requests = Vec::new();
    for write in writes {
        source.write([write]);
        source.wait("search");
        let sent = String::from_utf8(std::mem::take(&mut heard.lock().unwrap())).unwrap();
        requests.push(sent.rsplit("\r\n\r\n").next().unwrap().to_owned());
    }
    for body in &requests[..3] {
        let mut curl = Command::new("curl");
        curl.args(["-s", "--noproxy", "*", "--json", body, &format!("{}/update?commit=true", solr.url())]);
        assert_names(run(&mut curl).unwrap(), &["version conflict"]);
    }
    assert_eq!(json!(documents(solr, "id:late")), json!([{"id": "late", "f_a_s": "3"}]));
}

fn a_refused_row_is_set_aside_until_it_is_retried(solr: &Solr) {
    let rig = Rig::start(Backend::Embedded);
    let source = Source::create(rig.node.rpc_address());
    // Solr wants a number for the first field, and the mapping for the second.
    let mapping = r#"{"row":"typed-{n_l:text-long}","columns":{"f:a":"a_l","f:b":"b_d:text-double"}}"#;
    source.write((0..20).map(|number| put(&format!("typed-{number}"), "a", "7").column("f", "b", "0.5")));
    source.write([put("typed-3", "a", "seven"), put("typed-17", "b", "half")]);
    source.add("search", "solr", &format!("{} --mapping={mapping}", solr.url()));
    source.wait("search");
    assert_eq!(documents(solr, "a_l:7").len(), 18);
    assert_eq!(json!(documents(solr, "n_l:4")), json!([{"id": "typed-4", "n_l": 4, "a_l": 7, "b_d": 0.5}]));
    assert_names(
        source.run("feed rejects search"),
        &["'typed-3': ", "seven", "'typed-17': ", "'half' is not a number", "2 rows"],
    );

    source.run("feed pause search");
    source.write([put("typed-3", "a", "7")]);
    assert_names(source.run("feed retry search"), &["2 rows"]);
    source.run("feed resume search");
    source.wait("search");
    assert_eq!((documents(solr, "a_l:7").len(), &source.report("search")["set_aside"]), (19, &json!(1)));
}
