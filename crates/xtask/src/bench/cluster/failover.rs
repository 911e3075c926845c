//! `cargo xtask bench failover`: the longest pause that the Java client sees when a server is lost.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use seiwal_testkit::{Dialogue, HBase, HBaseOptions, Tuning, run};

use super::{Cluster, outage, watch};
use crate::bench::spread::Spread;
use crate::bench::system::REGION_SERVER_HEAP;
use crate::bench::value_name;
use crate::interrupt;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    cases: Vec<Case>,
    /// Trials of each case with Seiwal
    #[arg(long, default_value = "10")]
    kills: NonZeroUsize,
    /// The same for HBase and for a dead broker, which take much longer
    #[arg(long, default_value = "3")]
    slow_kills: NonZeroUsize,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Case {
    /// SIGKILL of the owner, after 1 MB
    Kill,
    /// The same after 1 GB
    KillLoaded,
    /// The owner is also the client's ZooKeeper server and its server of hbase:meta
    KillFront,
    /// SIGSTOP of the owner
    Freeze,
    /// SIGTERM of the owner
    Stop,
    /// SIGKILL of the broker that leads the shard's topic
    Broker,
    /// SIGKILL of the region server, at HBase's defaults
    Hbase,
    HbaseLoaded,
    /// The same with zookeeper.session.timeout=6000
    HbaseTuned,
    HbaseTunedLoaded,
}

impl Case {
    fn create(self) -> &'static str {
        let is_loaded = matches!(self, Self::KillLoaded | Self::HbaseLoaded | Self::HbaseTunedLoaded);
        if is_loaded { "create 1000" } else { "create 1" }
    }
}

pub(crate) fn measure(args: &Args, binary: &Path) -> Result<()> {
    let cases = if args.cases.is_empty() { Case::value_variants() } else { &args.cases };
    println!("The longest gap in seconds, as median (range).\n");
    println!("| Case | Trials | Eager writes | Eager reads | Stock writes | Stock reads |\n|---|--:|--:|--:|--:|--:|");
    let mut seiwal = None;
    for &case in cases {
        let trials = match case {
            Case::Hbase | Case::HbaseLoaded => on_hbase(case, args.slow_kills, &[], seiwal.take())?,
            Case::HbaseTuned | Case::HbaseTunedLoaded => {
                on_hbase(case, args.slow_kills, &["zookeeper.session.timeout=6000".to_owned()], seiwal.take())?
            }
            _ => {
                let (cluster, client) = match &mut seiwal {
                    Some(running) => running,
                    None => seiwal.insert(
                        Cluster::start(binary, &[])
                            .and_then(|cluster| outage(&cluster.fleet.quorum()).map(|client| (cluster, client)))?,
                    ),
                };
                let count = if case == Case::Broker { args.slow_kills } else { args.kills };
                repeat(case, count, || on_seiwal(case, cluster, client)).inspect_err(|_| cluster.print_logs())?
            }
        };
        let column = |index: usize| match trials[0].get(index) {
            Some(_) => Spread::of(trials.iter().map(|gaps| gaps[index])).show(2),
            None => String::new(),
        };
        println!("| {} | {} | {} |", value_name(&case), trials.len(), [0, 1, 2, 3].map(column).join(" | "));
    }
    Ok(())
}

fn repeat(case: Case, count: NonZeroUsize, mut trial: impl FnMut() -> Result<Vec<f64>>) -> Result<Vec<Vec<f64>>> {
    let run = |_| {
        ensure!(!interrupt::requested(), "interrupted");
        trial().inspect(|gaps| eprintln!("{}: {gaps:.2?}", value_name(&case)))
    };
    (0..count.get()).map(run).collect()
}

fn on_seiwal(case: Case, Cluster { fleet, kafka, .. }: &mut Cluster, client: &mut Dialogue) -> Result<Vec<f64>> {
    // A node names another as the server of hbase:meta, unless it is alone.
    let away = if case == Case::KillFront { 1..3 } else { 0..0 };
    fleet[away.clone()].iter_mut().try_for_each(|node| node.stop())?;
    client.ask("connect")?;
    fleet[away].iter_mut().try_for_each(|node| node.start())?;
    client.ask(case.create())?;
    if case == Case::KillFront {
        client.ask(&format!("move {}", fleet[0].rpc_address()))?;
    }
    let shard = fleet.await_rest()?.shards.remove(0);
    let owner = fleet.index_of(&client.ask("owner")?)?;
    let owner = &mut fleet[owner];

    let gaps = match case {
        // A stock client waits for hbase.rpc.timeout, whatever the cluster does.
        Case::Freeze => {
            watch(client, false, || owner.set_frozen(true)).and_then(|gaps| owner.set_frozen(false).map(|()| gaps))
        }
        Case::Broker => {
            let leader: usize =
                run(&mut kafka.leader_mover(&format!("seiwal-shard-{}", shard.partition)))?.trim().parse()?;
            watch(client, true, || kafka.kill(leader - 1)).and_then(|gaps| kafka.restart(leader - 1).map(|()| gaps))
        }
        Case::Stop => watch(client, true, || owner.stop()),
        _ => watch(client, true, || owner.kill()),
    }?;
    if !owner.is_running() {
        owner.start()?;
    }
    fleet.await_rest()?;
    client.ask("drop").map(|_| gaps)
}

/// `running` is stopped first, so that one system runs at a time.
fn on_hbase<T>(case: Case, count: NonZeroUsize, settings: &[String], running: T) -> Result<Vec<Vec<f64>>> {
    drop(running);
    let (settings, heap) = (settings.to_vec(), REGION_SERVER_HEAP.to_owned());
    let mut hbase =
        HBase::start(HBaseOptions { settings, heap, region_servers: 2, tuning: Tuning::Stock, host: None })?;
    let mut client = outage(&hbase.quorum())?;
    repeat(case, count, || {
        client.ask("connect")?;
        client.ask(case.create())?;
        let port = client.ask("owner")?.rsplit(':').next().unwrap_or_default().parse()?;
        let gaps = watch(&mut client, true, || hbase.kill_region_server(port))?;
        client.ask("drop")?;
        hbase.add_region_server().map(|()| gaps)
    })
}
