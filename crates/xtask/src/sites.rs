//! `cargo xtask peer sites`: a stretched log to try things against by hand.

use std::io::stdin;

use anyhow::{Context, Result, bail};
use seiwal_testkit::{Broker, Geo, GeoOptions, Network, SITES, Tuning};

const HELP: &str = "Commands: delay TIME (the round trip), cut SITE SITE, heal SITE SITE, kill SITE, revive SITE, bytes. \
    Ctrl-D stops the peer and removes its files.";

/// Prints the value for `--log` on stdout, and the rest on stderr.
pub(crate) fn run(broker: Broker) -> Result<()> {
    Network::isolate()?;
    let mut geo = Geo::start(GeoOptions { broker, data_sites: 2, has_link: true, tuning: Tuning::FastStart })?;
    println!("{}", geo.url());
    for (name, hosts) in SITES.iter().zip(&geo.hosts) {
        for host in hosts {
            eprintln!(
                "site {name}, {}: nsenter --target {} --user --net --preserve-credentials",
                host.address(),
                host.pid()
            );
        }
    }
    eprintln!("Logs and data are in {}.\n{HELP}", geo.dir().display());
    for line in stdin().lines() {
        if let Err(error) = obey(&mut geo, &line?) {
            eprintln!("error: {error:#}");
        }
    }
    Ok(())
}

fn obey(geo: &mut Geo, line: &str) -> Result<()> {
    let site = |name| SITES.iter().position(|&site| site == name).context("the sites are a, b and c");
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => {}
        ["delay", time] => geo.link()?.set_round_trip(humantime::parse_duration(time)?),
        [verb @ ("cut" | "heal"), one, other] => geo.link()?.set_cut(site(one)?, site(other)?, verb == "cut"),
        ["kill", name] => geo.kill(site(name)?)?,
        ["revive", name] => geo.revive(site(name)?)?,
        ["bytes"] => {
            for (one, other) in [(0, 1), (0, 2), (1, 2)] {
                eprintln!("{}-{}: {}", SITES[one], SITES[other], geo.link()?.bytes(one, other));
            }
        }
        _ => bail!(HELP),
    }
    Ok(())
}
