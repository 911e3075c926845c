//! What reaches a shard without passing through a node: logged writes, and a topic's events.

use bytes::Bytes;
use seiwal_mapping::Event;
use seiwal_model::edit::Kind;
use seiwal_model::outcome::Verdict;
use seiwal_model::query::Query;
use seiwal_model::record::Body;
use seiwal_model::{Edit, Ingest, Mutation, Record, Setting, Settings, Source, Span, envelope};
use seiwal_store::{Arrival, Delivery, Effect};

use crate::harness::{DAY_MS, Harness, edit, family, mutation};

fn table_with(key: &'static str, value: &'static str) -> Harness {
    let families = || vec![family(1, "f", &[("VERSIONS", "2".to_owned())])];
    let mut table = Harness::new(families());
    table.settings =
        Some(Settings { attributes: vec![Setting { key: key.into(), value: value.into() }], ..Settings::default() });
    table.alter(families());
    table
}

fn put(row: &str) -> Mutation {
    mutation(row, vec![edit(Kind::Put, "q", None, b"v")])
}

fn log(table: &mut Harness, clock: u64, mutations: Vec<Mutation>) -> Bytes {
    let batch = table.batch(mutations);
    let record = envelope::seal(&Record { epoch: None, clock, ..table.record(Body::Batch(batch)) });
    table.append_bytes(record.clone());
    record
}

#[test]
fn a_writers_clock_counts_unless_it_is_ahead_of_the_logs() {
    let mut table = table_with("seiwal.logged", "true");
    table.clock_ms += DAY_MS;
    let now = table.clock_ms;
    for (row, clock, expected) in
        [("slow", now - 5, now - 5), ("slower", 1, now - 5), ("fast", now + DAY_MS, now), ("none", 0, now)]
    {
        log(&mut table, clock, vec![put(row)]);
        assert_eq!(table.get(row.as_bytes(), Query::default())[0].3, expected as i64, "{row}");
    }
    table.crash();
}

#[test]
fn what_a_writer_gets_wrong_is_listed_and_the_rest_applies() {
    let mut table = table_with("seiwal.logged", "true");
    let increment = mutation("n", vec![edit(Kind::Increment, "q", None, &[0; 8])]);
    let record = log(&mut table, 0, vec![increment, put(""), put("good")]);
    assert_eq!(table.append_bytes(record.clone()), Effect::Logged(0));
    table.append_bytes([&record[..], b"!"].concat().into());
    table.crash();
    assert_eq!(table.scan_all().len(), 1);
    let reasons: Vec<_> = table.store().rejects().unwrap().rejects.into_iter().map(|reject| reject.reason).collect();
    let expected = ["only puts and deletes", "a row key has", "checksum"];
    assert!(
        reasons.len() == 3 && reasons.iter().zip(expected).all(|(reason, words)| reason.contains(words)),
        "{reasons:?}"
    );

    let mut closed = table_with("seiwal.logged", "false");
    log(&mut closed, 0, vec![put("good")]);
    assert_eq!((closed.scan_all().len(), closed.store().rejects().unwrap().count), (0, 1));
}

#[test]
fn a_source_is_remembered_by_row_for_a_week_and_by_its_resume_point_for_ever() {
    let mut table = Harness::new(vec![family(1, "f", &[])]);
    let append = |offset, resume| Mutation {
        source: Some(Source { name: "job".into(), offset, resume, part: 0 }),
        ..mutation("r", vec![edit(Kind::Append, "q", None, offset.to_string().as_bytes())])
    };
    for (days, offset, resume) in [(0, 1, 0), (0, 3, 2), (6, 3, 0), (0, 2, 2), (30, 1, 0)] {
        table.clock_ms += days * DAY_MS;
        table.tick();
        table.store().compact().unwrap();
        table.write(append(offset, resume));
    }
    assert_eq!((table.values("r"), table.store().resume_point(b"job").unwrap()), (vec!["132".into()], 2));

    let mut refused = append(5, 5);
    refused.steps[0].edits[0] = Edit { family: 9, ..edit(Kind::Put, "q", None, b"") };
    let batch = table.batch(vec![refused]);
    assert_eq!([(); 2].map(|()| table.apply(batch.clone())[0].verdict()), [Verdict::NoSuchFamily; 2]);
    assert_eq!(table.store().resume_point(b"job").unwrap(), 2);
}

#[test]
fn the_rows_of_a_topic_do_not_depend_on_how_its_partitions_interleave() {
    const MAPPING: &str = r#"{"topic": "t", "row": "{$key}", "columns": {"f:a": "a", "f:b": "b"}}"#;
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut event = |partition, offset| {
            let mut field =
                || ["null".to_owned(), rng.u16(..).to_string(), rng.u16(..).to_string()][rng.usize(..3)].clone();
            let value = [format!(r#"{{"a": {}}}"#, field()), format!(r#"{{"a": {}, "b": {}}}"#, field(), field())]
                [rng.usize(..2)]
            .clone();
            let (key, value) = (Some(rng.u8(..8).to_string().into()), (rng.u8(..6) > 0).then(|| value.into()));
            Event { partition, offset, time_ms: Some(rng.u64(1..4)), key, value }
        };
        let topic: Vec<Vec<_>> =
            (0..3).map(|partition| (0..20).map(|offset| event(partition, offset)).collect()).collect();

        // In the order of the rule, as one partition, every tie is settled by arrival alone.
        let mut sorted = topic.concat();
        sorted.sort_by_key(|event| (event.time_ms, event.partition, event.offset));
        let sorted = (0..).zip(sorted).map(|(offset, event)| Event { partition: 0, offset, ..event }).collect();
        let [expected, found] = [vec![sorted], topic].map(|mut partitions: Vec<Vec<Event>>| {
            let mut table = table_with("seiwal.topic", MAPPING);
            for position in 100.. {
                partitions.retain(|events| !events.is_empty());
                let Some(left) = rng.choice(partitions.iter_mut()) else { break };
                let events: Vec<_> = left.drain(..rng.usize(1..4).min(left.len())).collect();
                let (partition, from, count) = (events[0].partition, events[0].offset, events.len() as u32);
                let ingest = Ingest {
                    spans: vec![Span { partition, from, to: from + u64::from(count), events: count }],
                    ..Ingest::default()
                };
                let bytes = envelope::seal(&table.record(Body::Ingest(ingest.clone())));
                assert_eq!(
                    table.applier().apply(Arrival::new(position, &bytes)).unwrap(),
                    Effect::Wants(ingest.clone())
                );
                let delivery = Some(&Delivery { ingest, events });
                table.applier().apply(Arrival { delivery, ..Arrival::new(position, &bytes) }).unwrap();
                assert_eq!(table.applier().apply(Arrival::new(position, &bytes)).unwrap(), Effect::Void);
                if rng.u8(..10) == 0 {
                    table.store().compact().unwrap();
                }
            }
            (0..8)
                .map(|row: u8| table.get(row.to_string().as_bytes(), Query { max_versions: 2, ..Query::default() }))
                .collect::<Vec<_>>()
        });
        assert!(expected.iter().any(|row| !row.is_empty()));
        assert_eq!(found, expected, "seed {seed}");
    }
}
