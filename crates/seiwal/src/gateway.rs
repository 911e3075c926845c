//! `seiwal gateway`.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use futures_util::future::OptionFuture;
use seiwal_client::{Client, ReadLevel, WriteLevel};
use seiwal_gateway::{Config, Gateway};

use crate::doors::Doors;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// HBase RPC addresses in one cluster, Seiwal or HBase. Give it once for each cluster; the first decides increments
    /// and conditions
    #[arg(long, required = true, value_name = "HOST:PORT[,HOST:PORT]")]
    connect: Vec<String>,
    /// Answer gets and scans from this cluster instead, such as an HBase that a feed fills. Give it once for each
    #[arg(long, value_name = "HOST:PORT[,HOST:PORT]")]
    read_from: Vec<String>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// The name or address that clients dial [default: the one bound]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// Listen beyond loopback, although anyone who can connect can read and change everything
    #[arg(long)]
    insecure: bool,
    /// The port for HBase RPC [default: 16020]
    #[arg(long)]
    port: Option<u16>,
    /// The port for the ZooKeeper view [default: 2181]
    #[arg(long, value_name = "PORT")]
    zookeeper_port: Option<u16>,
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
    /// A file with a token, for logged writes to Pulsar
    #[arg(long, env = "SEIWAL_LOG_TOKEN_FILE", value_name = "FILE")]
    log_token_file: Option<PathBuf>,
    /// The PEM certificates to trust for Pulsar [default: the system's]
    #[arg(long, env = "SEIWAL_LOG_CA_FILE", value_name = "FILE")]
    log_ca_file: Option<PathBuf>,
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
    let doors = Doors::new(args.bind, args.advertise, args.insecure, args.port, args.zookeeper_port)?.open().await?;
    let builder = Client::builder().site(args.site.as_deref().unwrap_or_default()).race(args.race);
    let builder = builder.log_credentials(args.log_token_file, args.log_ca_file);
    let connect =
        |clusters: &[String]| clusters.iter().fold(builder.clone(), |all, servers| all.cluster(servers)).connect();
    let reader = OptionFuture::from((!args.read_from.is_empty()).then(|| connect(&args.read_from))).await.transpose();
    let (client, reader) = (connect(&args.connect).await, reader.context("cannot use the clusters in --read-from")?);
    let config = Config { host: doors.host.clone(), port: doors.port, reads: args.reads, writes: args.writes, reader };
    let gateway = Gateway::new(client.context("cannot use the clusters in --connect")?, config);

    let greeting = format!("Seiwal {} is a gateway to {}", env!("CARGO_PKG_VERSION"), args.connect.join(" and "));
    let (rpc, zookeeper, stopping) = doors.run(async { greeting })?;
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
