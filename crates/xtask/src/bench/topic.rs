//! `cargo xtask bench topic`: the bytes that reach the disk when a topic is a table, and when a job copies it into HBase.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::TryStreamExt;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use seiwal_client::{Client, Get, Put, ReadLevel, Scan};
use seiwal_log::Polled;
use seiwal_testkit::{Kafka, Usage};
use tokio::task::block_in_place;

use super::rows::{self, TABLE};
use super::system::{Log, Running, System, start_brokers};

const TOPIC: &str = "events";
const PARTITIONS: u32 = 4;
const FIELDS: usize = 10;
const FIELD_BYTES: usize = 100;
/// For compactions to end.
const QUIET: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// JSON events, each a new row with ten fields of 100 bytes
    #[arg(long, default_value = "1000000")]
    events: u64,
}

pub(crate) async fn measure(args: &Args, binary: &Path) -> Result<()> {
    println!("| System | Events a second | Broker | Store | Together, per user byte |\n|---|--:|--:|--:|--:|");
    let (seiwal, hbase) =
        (run(System::Kafka, args.events, binary).await?, run(System::Hbase, args.events, binary).await?);
    println!("\nSeiwal writes {:.0}% of what HBase does.", 100.0 * seiwal / hbase);
    Ok(())
}

/// Returns the bytes written for each byte of the events' fields.
async fn run(system: System, events: u64, binary: &Path) -> Result<f64> {
    let running = block_in_place(|| system.start(binary, &Default::default()))?;
    let own_broker =
        block_in_place(|| (system == System::Hbase).then(|| start_brokers(1, &Default::default())).transpose())?;
    let kafka = if let Running::Seiwal(_, Log::Kafka(kafka)) = &running { Some(kafka) } else { own_broker.as_ref() }
        .context("there is a broker")?;
    let brokers: Vec<_> = kafka.pids().into_iter().map(|(_, pid)| pid).collect();
    let stores: Vec<_> = running.pids().into_iter().map(|(_, pid)| pid).filter(|pid| !brokers.contains(pid)).collect();
    let written = |pids: &[u32]| pids.iter().map(|&pid| Ok(Usage::of(pid)?.written_bytes as f64)).sum::<Result<f64>>();
    let before = [written(&brokers)?, written(&stores)?];
    let user_bytes = produce(kafka, events).await?;

    let (client, start) =
        (Client::connect(&running.rpc_address()).await?.with_timeout(Duration::from_secs(1800)), Instant::now());
    if system == System::Hbase {
        client.admin().create_table(rows::schema()).await?;
        copy(kafka, &client, events).await?;
    } else {
        let columns: BTreeMap<_, _> =
            (0..FIELDS).map(|field| (format!("f:field{field}"), format!("field{field}"))).collect();
        let mapping = serde_json::json!({"topic": TOPIC, "row": "{id}", "columns": columns});
        client.admin().create_table(rows::schema().set("seiwal.topic", mapping)).await?;
        client.table(TABLE).with_read_level(ReadLevel::Bounded(Duration::ZERO)).get(Get::new("any")).await?;
    }
    let rate = events as f64 / start.elapsed().as_secs_f64();
    client.admin().flush(TABLE).await?;
    let mut after = [0.0; 2];
    // Until less than a thousandth more is written.
    while let more @ [_, store] = [written(&brokers)?, written(&stores)?]
        && store - std::mem::replace(&mut after, more)[1] > user_bytes / 1000.0
    {
        tokio::time::sleep(QUIET).await;
    }
    let cells = client
        .table(TABLE)
        .scan(Scan::new())
        .try_fold(0, |cells, row| async move { Ok(cells + row.cells.len()) })
        .await?;
    ensure!(cells == events as usize * FIELDS, "the table has {cells} cells");

    let [broker, store] = [0, 1].map(|at| (after[at] - before[at]) / user_bytes);
    println!("| {system} | {rate:.0} | {broker:.2} | {store:.2} | {:.2} |", broker + store);
    Ok(broker + store)
}

/// Returns the size of the keys and fields.
async fn produce(kafka: &Kafka, events: u64) -> Result<f64> {
    let mut config = ClientConfig::new();
    let admin: AdminClient<DefaultClientContext> = config.set("bootstrap.servers", kafka.bootstrap()).create()?;
    let topic = NewTopic::new(TOPIC, PARTITIONS as i32, TopicReplication::Fixed(1));
    admin.create_topics([&topic], &AdminOptions::new()).await?.remove(0).map_err(|(_, code)| code)?;
    let producer: BaseProducer = config.set("enable.idempotence", "true").create()?;
    block_in_place(|| {
        for number in 0..events {
            let fields = (0..FIELDS).map(|field| (format!("field{field}"), rows::text(FIELD_BYTES)));
            let event =
                serde_json::to_vec(&fields.chain([("id".to_owned(), rows::key(number))]).collect::<BTreeMap<_, _>>())?;
            producer.send(BaseRecord::<(), _>::to(TOPIC).payload(&event)).map_err(|(error, _)| anyhow!(error))?;
            if number % 20_000 == 0 || number + 1 == events {
                producer.flush(Duration::from_secs(60))?;
            }
        }
        Ok((events as usize * (FIELDS * FIELD_BYTES + rows::key(0).len())) as f64)
    })
}

/// The stream job.
async fn copy(kafka: &Kafka, client: &Client, mut events_left: u64) -> Result<()> {
    let mut topic =
        seiwal_log::connect(&kafka.url(), &Default::default()).await?.events(TOPIC, PARTITIONS as usize).await?;
    (0..PARTITIONS).try_for_each(|partition| topic.start(partition, 0))?;
    let mut writer = client.table(TABLE).buffered_writer();
    loop {
        for partition in 0..PARTITIONS {
            while let polled @ (Polled::Event(_) | Polled::Reached(_)) = topic.poll(partition)? {
                let Polled::Event(event) = polled else { continue };
                let mut fields: BTreeMap<String, String> = serde_json::from_slice(&event.value.unwrap_or_default())?;
                let put = Put::new(fields.remove("id").context("an event has an id")?);
                writer.write(fields.iter().fold(put, |put, (name, value)| put.column("f", name, value))).await?;
                events_left -= 1;
            }
        }
        if events_left == 0 {
            return Ok(writer.flush().await.map(drop)?);
        }
        topic.changed().await;
    }
}
