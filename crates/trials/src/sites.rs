//! Loses each site of a stretched cluster in turn, and cuts the link between two, while clients use it.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use parking_lot::Mutex;
use seiwal_model::zone::{DEGRADE, PLACEMENT};
use seiwal_node::RealWorld;
use seiwal_testkit::{Geo, GeoOptions, SITES};
use tokio::runtime::Builder;

use crate::History;
use crate::caller::{Caller, Failure};
use crate::history::Ask;
use crate::workload::{Workload, persist};

/// One in each region of a table, and so in each of its shards.
const ROWS: [&str; 3] = ["a", "d", "f"];
/// How long a cut link is left so. Writes need not resume meanwhile.
const CUT: Duration = Duration::from_secs(20);
/// How long a cluster is watched once it serves again.
const WATCH: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(240);

/// Counts up in one row, through the node of one site.
struct Probe {
    table: String,
    site: usize,
    row: String,
    /// When it got each answer.
    answers: Mutex<Vec<Instant>>,
    /// The first sign that an acknowledged increment was lost.
    loss: Mutex<Option<String>>,
}

impl Probe {
    async fn run(&self, host: &str, is_over: &AtomicBool) {
        let (mut caller, mut count) = (Caller::new(Arc::new(RealWorld::default()), host, &self.table), 0);
        caller.patience = Duration::from_secs(1);
        while !is_over.load(Ordering::Relaxed) {
            match caller.ask(&self.row, Ask::Increment, fastrand::u64(1..)).await {
                Ok(new) if new > count => {
                    count = new;
                    self.answers.lock().push(Instant::now());
                }
                Ok(new) => drop(self.loss.lock().get_or_insert(format!("{}: {new} came after {count}", self.table))),
                Err(Failure::Refused(text)) => drop(self.loss.lock().get_or_insert(text)),
                Err(_) => {}
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// The longest time without an answer since `start`, the time up to now included.
    fn longest_gap(&self, start: Instant) -> Duration {
        let answers = self.answers.lock().iter().copied().filter(|&at| at > start).collect::<Vec<_>>();
        [&[start][..], &answers, &[Instant::now()]]
            .concat()
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .max()
            .unwrap_or_default()
    }
}

/// The process must be in a network namespace of its own. The nodes' output is left in `logs`.
pub fn run(
    options: GeoOptions,
    round_trip: Duration,
    binary: &Path,
    seeds: std::ops::Range<u64>,
    logs: &Path,
) -> Result<()> {
    let mut geo = Geo::start(options)?;
    geo.link()?.set_round_trip(round_trip);
    for seed in seeds {
        geo.serve(binary, 1, &["--flush-after=5s".into(), "--memory=256MiB".into(), format!("--cluster=trial{seed}")])?;
        let result = trial(&mut geo, seed);
        fs::create_dir_all(logs)?;
        for (site, node) in &geo.nodes {
            fs::write(logs.join(format!("seed{seed}-site-{}.log", SITES[*site])), node.log())?;
            ensure!(!node.log().contains("panicked"), "the node of site {} panicked", SITES[*site]);
        }
        let history = result?;
        history.check()?;
        println!("seed {seed}: linearizable; {history}");
    }
    Ok(())
}

fn trial(geo: &mut Geo, seed: u64) -> Result<History> {
    let hosts: Vec<_> = geo.nodes.iter().map(|(_, node)| node.rpc_address().ip().to_string()).collect();
    let (workload, runtime) = (
        Workload::new(Arc::new(RealWorld::default()), hosts.clone()),
        Builder::new_current_thread().enable_all().build()?,
    );
    let (mut probes, automatic) = (Vec::new(), [(DEGRADE, "auto".to_owned())]);
    runtime.block_on(async {
        workload.prepare(hosts.len(), &automatic).await?;
        let create = async |table: &str, replicas, attributes: &[_]| {
            let caller = || Caller::new(Arc::new(RealWorld::default()), &hosts[0], table);
            persist("create a table", async || caller().create(replicas, attributes).await).await
        };
        create("sync", hosts.len(), &automatic).await?;
        for (site, name) in SITES.iter().enumerate().take(hosts.len()) {
            create(&format!("local-{name}"), 1, &[(PLACEMENT, format!("local:{name}"))]).await?;
            for (table, row) in
                ROWS.map(|row| ("sync".to_owned(), row)).into_iter().chain([(format!("local-{name}"), "a")])
            {
                probes.push(Probe {
                    table,
                    site,
                    row: format!("{row}{site}"),
                    answers: Mutex::default(),
                    loss: Mutex::default(),
                });
            }
        }
        anyhow::Ok(())
    })?;

    let is_over = AtomicBool::new(false);
    let faults = thread::scope(|scope| {
        let probing = join_all(probes.iter().map(|probe| probe.run(&hosts[probe.site], &is_over)));
        let clients = scope.spawn(|| runtime.block_on(async { tokio::join!(workload.run(seed), probing).0 }));
        let played = play(geo, &probes, seed, &hosts[0]);
        is_over.store(true, Ordering::Relaxed);
        workload.end();
        played.and_then(|faults| clients.join().expect("the clients do not panic").map(|()| faults))
    })?;
    probes.iter().find_map(|probe| probe.loss.lock().clone()).map_or(Ok(()), |loss| Err(anyhow::anyhow!(loss)))?;
    Ok(History { faults, ..workload.history() })
}

/// Prints what each fault cost, and returns how many there were.
fn play(geo: &mut Geo, probes: &[Probe], seed: u64, host: &str) -> Result<usize> {
    let mut victims = [Some(0), Some(1), Some(2), None];
    fastrand::Rng::with_seed(seed).shuffle(&mut victims);
    for victim in victims {
        await_answers(probes.iter())?;
        sleep(WATCH);
        let (start, survivors) = (Instant::now(), probes.iter().filter(|probe| Some(probe.site) != victim));
        match victim {
            Some(site) => geo.kill(site).and_then(|()| await_answers(survivors.clone())).map(|()| sleep(WATCH))?,
            None => geo.link().map(|link| link.set_cut(0, 1, true)).map(|()| sleep(CUT))?,
        }
        let mut gaps = std::collections::BTreeMap::<_, Duration>::new();
        for probe in survivors {
            let name = if victim.is_none() && probe.table == "sync" {
                format!("sync in {}", SITES[probe.site])
            } else {
                probe.table.clone()
            };
            let gap = gaps.entry(name).or_default();
            *gap = probe.longest_gap(start).max(*gap);
        }
        let gaps: Vec<_> = gaps.iter().map(|(name, gap)| format!("{name} {:.1} s", gap.as_secs_f64())).collect();
        let fault = victim.map_or(format!("a-b cut for {CUT:?}"), |site| format!("site {} killed", SITES[site]));
        print!("seed {seed}: {fault}; longest pause of writes: {}", gaps.join(", "));
        std::io::Write::flush(&mut std::io::stdout())?;

        let start = Instant::now();
        match victim {
            Some(site) => geo.revive(site)?,
            None => geo.link()?.set_cut(0, 1, false),
        }
        await_answers(probes.iter())?;
        let mut caller = Caller::new(Arc::new(RealWorld::default()), host, "sync");
        Builder::new_current_thread().enable_all().build()?.block_on(persist("regain protection", async || {
            let outage = caller
                .status()
                .await
                .map_err(|failure| format!("{failure:?}"))?
                .catalog
                .and_then(|catalog| catalog.outage);
            outage.map_or(Ok(()), |outage| Err(format!("{outage:?}")))
        }))?;
        println!("; protected again after {:.0} s", start.elapsed().as_secs_f64());
    }
    Ok(victims.len())
}

/// Waits until each has had an answer to a call made after now.
fn await_answers<'p>(probes: impl Iterator<Item = &'p Probe>) -> Result<()> {
    let start = Instant::now();
    for probe in probes {
        while probe.answers.lock().iter().rev().take_while(|&&at| at > start).count() < 2 {
            ensure!(start.elapsed() < PATIENCE, "{} takes no writes through site {}", probe.table, SITES[probe.site]);
            sleep(Duration::from_millis(50));
        }
    }
    Ok(())
}
