//! `seiwal gateway`.

use anyhow::{Context, Result, bail};
use futures_util::future::OptionFuture;
use seiwal_client::{Client, ReadLevel, WriteLevel};
use seiwal_gateway::{Config, Gateway};

use crate::credentials::{ForLog, Tls};
use crate::doors::DoorFlags;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// HBase RPC addresses in one cluster, Seiwal or HBase. Give it once for each cluster; the first decides increments
    /// and conditions. With the --tls flags, put plain:// before a cluster that has no TLS
    #[arg(long, required = true, value_name = "HOST:PORT[,HOST:PORT]")]
    connect: Vec<String>,
    /// Answer gets and scans from this cluster instead, such as an HBase that a feed fills. Give it once for each
    #[arg(long, value_name = "HOST:PORT[,HOST:PORT]")]
    read_from: Vec<String>,
    /// The gateway's site; reads that any replica can serve go there first
    #[arg(long, value_name = "NAME")]
    site: Option<String>,
    /// For reads that ask for no level: strong, any, or the greatest age, such as 500ms
    #[arg(long, default_value = "strong", value_name = "LEVEL", value_parser = read_level)]
    reads: ReadLevel,
    /// visible, logged, or by-table: logged where that is possible
    #[arg(long, default_value = "by-table", value_name = "LEVEL", value_parser = write_level)]
    writes: WriteLevel,
    /// Send each read to all that can serve it at once, instead of when the first is slow
    #[arg(long)]
    race: bool,
    #[command(flatten)]
    doors: DoorFlags,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    for_log: ForLog,
}

fn read_level(text: &str) -> Result<ReadLevel> {
    Ok(match (text, humantime::parse_duration(text)) {
        ("strong", _) => ReadLevel::Strong,
        ("any", _) => ReadLevel::Any,
        (_, Ok(age)) => ReadLevel::Bounded(age),
        _ => bail!("it takes strong, any, or a time such as 500ms"),
    })
}

fn write_level(text: &str) -> Result<WriteLevel> {
    Ok(match text {
        "by-table" => WriteLevel::ByTable,
        "visible" => WriteLevel::Visible,
        "logged" => WriteLevel::Logged,
        _ => bail!("it takes by-table, visible or logged"),
    })
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let mut doors = args.doors.or(DoorFlags::default(), &args.tls.files())?;
    let [rpc, zookeeper] = doors.open().await?;
    let builder = Client::builder().site(args.site.as_deref().unwrap_or_default()).race(args.race);
    let builder = builder.tls(&args.tls.files())?.log_credentials(args.for_log.or(ForLog::default()));
    let connect =
        |clusters: &[String]| clusters.iter().fold(builder.clone(), |all, servers| all.cluster(servers)).connect();
    let reader = OptionFuture::from((!args.read_from.is_empty()).then(|| connect(&args.read_from))).await.transpose();
    let (client, reader) = (connect(&args.connect).await, reader.context("cannot use the clusters in --read-from")?);
    let (host, port, access) = (doors.host.clone(), doors.port, doors.access.clone());
    let config = Config { host, port, reads: args.reads, writes: args.writes, reader, access };
    let gateway = Gateway::new(client.context("cannot use the clusters in --connect")?, config);

    let greeting = format!("Seiwal {} is a gateway to {}", env!("CARGO_PKG_VERSION"), args.connect.join(" and "));
    let stopping = doors.run(async { greeting })?;
    let leave = async {
        stopping.await;
        gateway.leave().await;
    };
    tokio::select! {
        () = gateway.serve(rpc, zookeeper) => {}
        () = leave => {}
    }
    Ok(())
}
