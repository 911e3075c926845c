//! `seiwal demo`: two linked sites in this process, on embedded logs, and a line between them that can be cut.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use seiwal_client::rpc::Socket;
use seiwal_client::{Client, Condition, Delete, FamilySchema, Increment, Mutation, Put, Row, Scan, Table, TableSchema};
use seiwal_log::EmbeddedLog;
use seiwal_model::{Link, LinkOrder, TableName};
use seiwal_node::{Config, DataDir, Node, RealWorld, Surroundings, World};
use seiwal_wire::frame::Payload;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::connect::Connect;
use crate::link_reports;

const TABLE: &str = "shop";
const PATIENCE: Duration = Duration::from_secs(30);

/// What the sites reach each other by. It carries nothing while the flag is set.
struct Line(watch::Receiver<bool>);

impl World for Line {
    fn clock_ms(&self) -> u64 {
        RealWorld::default().clock_ms()
    }

    fn connect<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            if *self.0.borrow() {
                return Err(io::Error::other("the line is cut"));
            }
            let (mut far, (near, mut pipe), mut cut) =
                (RealWorld::default().connect(host, port).await?, tokio::io::duplex(1 << 16), self.0.clone());
            tokio::spawn(async move {
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut pipe, &mut far) => {}
                    _ = cut.wait_for(|&is_cut| is_cut) => {}
                }
            });
            Ok(Box::new(near) as Box<dyn Socket>)
        })
    }
}

struct Site {
    name: &'static str,
    address: SocketAddr,
    node: Arc<Node>,
    client: Client,
    table: Table,
}

impl Site {
    async fn start(name: &'static str, root: &Path, line: Line) -> Result<Self> {
        let listen = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (rpc, zookeeper, dir) = (listen().await?, listen().await?, DataDir::open(&root.join(name))?);
        let (address, minute) = (rpc.local_addr()?, Duration::from_secs(60));
        let config = Config {
            cluster: name.to_owned(),
            log: String::new(),
            host: address.ip().to_string(),
            port: address.port(),
            site: String::new(),
            checkpoints: String::new(),
            memory_bytes: 128 << 20,
            flush_after: minute,
            replace_after: minute,
            scanner_lease: minute,
            slow_after: minute,
        };
        let surroundings = Surroundings {
            log: Arc::new(EmbeddedLog::open(&dir.log())?),
            checkpoints: None,
            world: Arc::new(line),
            sinks: crate::sinks::sink,
            access: Arc::default(),
        };
        let node = Node::start(config, dir, surroundings).await?;
        let server = node.clone();
        tokio::spawn(async move { server.serve(rpc.into(), zookeeper.into()).await });
        let client = Client::connect(&address.to_string()).await?;
        Ok(Self { name, address, node, table: client.table(TABLE), client })
    }

    fn connect(&self) -> Connect {
        Connect::through(self.address.to_string(), self.client.clone())
    }

    async fn rows(&self) -> Result<Vec<Row>> {
        Ok(self.table.scan(Scan::new()).try_collect().await?)
    }
}

fn say(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

async fn show(sites: [&Site; 2]) -> Result<()> {
    for site in sites {
        let describe = |row: &Row| {
            let value = row.counter("f", "count").map(|count| count.to_string());
            let value = value.or_else(|| Some(row.value("f", "text")?.escape_ascii().to_string()));
            format!("{}={}", row.key.escape_ascii(), value.unwrap_or_default())
        };
        say(format_args!(
            "    {}: {}",
            site.name,
            site.rows().await?.iter().map(describe).collect::<Vec<_>>().join("  ")
        ))?;
    }
    Ok(())
}

async fn converge([one, other]: [&Site; 2]) -> Result<Duration> {
    let start = Instant::now();
    while one.rows().await? != other.rows().await? {
        ensure!(start.elapsed() < PATIENCE, "the sites have not converged");
        sleep(Duration::from_millis(10)).await;
    }
    Ok(start.elapsed())
}

fn text(row: &str, value: &str) -> Put {
    Put::new(row).column("f", "text", value)
}

fn visits(count: i64) -> Increment {
    Increment::new("visits").column("f", "count", count)
}

pub(crate) async fn run() -> Result<()> {
    let (dir, (cut, line)) = (tempfile::TempDir::with_prefix("seiwal-demo-")?, watch::channel(false));
    let east = Site::start("east", dir.path(), Line(line.clone())).await?;
    let west = Site::start("west", dir.path(), Line(line)).await?;
    let result = play(&east, &west, &cut).await;
    tokio::join!(east.node.stop(), west.node.stop());
    result
}

async fn play(east: &Site, west: &Site, cut: &watch::Sender<bool>) -> Result<()> {
    say(format_args!(
        "Two clusters of one node each are running: east at {}, west at {}.",
        east.address, west.address
    ))?;
    east.client.admin().create_table(TableSchema::new(TABLE).family(FamilySchema::new("f"))).await?;
    for write in [Mutation::from(text("lamp", "blue")), text("rug", "wool").into(), visits(10).into()] {
        east.table.write(write).await?;
    }
    say(format_args!(
        "\n1. East has a table, and links it: seiwal link add west --peer {} --mode mesh --table {TABLE}",
        west.address
    ))?;
    let link = Some(Link { name: "west".to_owned(), ..Link::default() });
    let order = LinkOrder {
        link,
        peer: vec![west.address.to_string()],
        tables: vec![TableName::parse(TABLE)],
        ..Default::default()
    };
    east.connect().call("AddLink", Payload::of(&order)).await?;
    converge([east, west]).await?;
    show([east, west]).await?;

    say("\n2. The line is cut, and both go on writing. East adds 5 visits, paints the lamp red, and deletes the rug.")?;
    say("   West adds 7 visits, paints the lamp green a little later, and adds a vase.")?;
    cut.send_replace(true);
    for write in [Mutation::from(visits(5)), text("lamp", "red").into(), Delete::new("rug").into()] {
        east.table.write(write).await?;
    }
    sleep(Duration::from_millis(100)).await;
    for write in [Mutation::from(visits(7)), text("lamp", "green").into(), text("vase", "glass").into()] {
        west.table.write(write).await?;
    }
    show([east, west]).await?;
    let claim = || Mutation::from(text("owner", "west")).only_if(Condition::is_absent("f", "text"));
    if let Err(error) = west.table.write(claim()).await {
        say(format_args!("\n3. West tries a put-if-absent, which two sides must never both win:\n    {error}"))?;
    }
    sleep(Duration::from_secs(3)).await;
    say("\n4. East knows how far behind west is: seiwal link list")?;
    say(format_args!(
        "    {}",
        link_reports::render(&link_reports::reports(&east.connect()).await?).replace('\n', "\n    ")
    ))?;

    cut.send_replace(false);
    let time = converge([east, west]).await?;
    say(format_args!(
        "\n5. The line is mended. After {} ms the two are alike, and no visit is lost:",
        time.as_millis()
    ))?;
    show([east, west]).await
}
