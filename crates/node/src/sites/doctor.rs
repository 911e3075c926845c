//! Checks a deployment, for `seiwal doctor`.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use seiwal_log::Deployment;
use seiwal_model::finding::Level;
use seiwal_model::{Catalog, Diagnosis, Finding};

use super::Group;
use super::forecast::{self, Standing};
use crate::Node;

/// More than this shows in cells' timestamps and in TTLs when a shard changes hands.
const MOST_SKEW_MS: u64 = 1000;

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn add(&mut self, subject: &str, level: Level, text: impl ToString) {
        self.0.push(Finding { subject: subject.to_owned(), level: level.into(), text: text.to_string() });
    }

    /// Adds the problems, or if there are none, says `fine`.
    fn judge(&mut self, subject: &str, level: Level, problems: impl IntoIterator<Item = String>, fine: impl ToString) {
        let before = self.0.len();
        problems.into_iter().for_each(|problem| self.add(subject, level, problem));
        if self.0.len() == before {
            self.add(subject, Level::Fine, fine);
        }
    }
}

impl Node {
    pub(crate) async fn diagnose(&self) -> Diagnosis {
        let (catalog, mut report) = (self.routes.load().catalog.clone(), Report::default());
        self.check_nodes(&catalog, &mut report);
        self.check_store(&catalog, &mut report).await;
        let groups = Group::all(&self.context, &catalog);
        let (standings, problems): (Vec<_>, Vec<_>) =
            join_all(groups.iter().map(|group| self.check_group(&catalog, group)).collect::<Vec<_>>())
                .await
                .into_iter()
                .unzip();
        let count: usize = groups.iter().map(|group| group.partitions.len()).sum();
        report.judge("Partitions", Level::Fault, problems.concat(), format!("all {count} have safe settings"));
        if let Some(outage) = &catalog.outage {
            let state = if outage.is_ending { "is catching up" } else { "is lost" };
            report.add("Partitions", Level::Warning, format!("site {} {state}, and tables are degraded", outage.site));
        }

        let Some(log) = groups[0].log.sites() else {
            report.add("Log", Level::Fine, "it is embedded, so nothing outlasts this machine's disk but checkpoints");
            return Diagnosis { findings: report.0 };
        };
        match tokio::try_join!(log.brokers(), log.examine()) {
            Err(error) => report.add("Log", Level::Fault, error),
            Ok((brokers, Deployment { voters, advice })) => {
                report.judge("Log", Level::Warning, advice, "the brokers' settings are as advised");
                let sites: BTreeSet<_> =
                    catalog.members.values().map(|member| &member.site).chain(&catalog.sites).collect();
                let listed = brokers.iter().map(|(site, count)| {
                    if site.is_empty() { format!("{count} without") } else { format!("{count} in {site}") }
                });
                let strays = sites.iter().filter(|site| !site.is_empty() && !brokers.contains_key(**site));
                let strays = strays.map(|site| format!("no live broker has the label of site {site}"));
                let unlabelled =
                    catalog.members.values().filter(|member| member.site.is_empty() && !catalog.sites.is_empty());
                let unlabelled =
                    unlabelled.map(|member| format!("{} has no --site, so it holds no placed table", member.address()));
                let fine = format!("live brokers: {}", listed.collect::<Vec<_>>().join(", "));
                report.judge("Labels", Level::Warning, strays.chain(unlabelled), fine);

                let of_voters =
                    voters.iter().filter_map(|voter| voter.site.as_ref()).filter(|_| !catalog.sites.is_empty());
                for site in sites.into_iter().chain(of_voters).filter(|site| !site.is_empty()).collect::<BTreeSet<_>>()
                {
                    let (subject, (has_quorum, level, text)) =
                        (format!("Losing site {site}"), forecast::of_quorum(&voters, site));
                    // In a cluster that is not stretched, that is as meant.
                    let soften =
                        |level: Level| if catalog.sites.is_empty() { level.min(Level::Warning) } else { level };
                    report.add(&subject, soften(level), text);
                    for (level, text) in
                        standings.iter().map(|standing| forecast::of_tables(standing, site, has_quorum))
                    {
                        report.add(&subject, soften(level), text);
                    }
                }
            }
        }
        Diagnosis { findings: report.0 }
    }

    fn check_nodes(&self, catalog: &Catalog, report: &mut Report) {
        let peers = self.context.peers.all();
        let missed = peers
            .iter()
            .filter(|peer| !peer.liveness().is_up())
            .map(|peer| format!("{} does not answer", peer.address()));
        report.judge("Nodes", Level::Warning, missed, format!("all {} answer", catalog.members.len()));
        let own = self.context.world.clock_ms();
        let skews: Vec<_> =
            peers.iter().filter_map(|peer| Some((peer.address(), peer.clock_ms()?.abs_diff(own)))).collect();
        let wrong = skews.iter().filter(|(_, skew)| *skew > MOST_SKEW_MS);
        let wrong =
            wrong.map(|(address, skew)| format!("that of {address} differs from this node's by {skew} ms; run NTP"));
        let most = skews.iter().map(|(_, skew)| *skew).max().unwrap_or(0);
        report.judge("Clocks", Level::Warning, wrong, format!("all are within {most} ms of this node's"));
    }

    async fn check_store(&self, catalog: &Catalog, report: &mut Report) {
        let (subject, url) = ("Checkpoints", &self.context.config.checkpoints);
        let without = catalog.members.values().filter(|member| member.checkpoints.is_empty());
        let without: Vec<_> = without.map(|member| member.address()).collect();
        if !without.is_empty() {
            let text = format!(
                "no --checkpoints on {}, so trimmed records are only on the replicas' disks",
                without.join(", ")
            );
            report.add(subject, Level::Warning, text);
        }
        match &self.context.checkpoints {
            None => {}
            Some(store) => match store.probe().await {
                Ok(()) => report.add(
                    subject,
                    Level::Fine,
                    format!("{url} can be written and read; it gets every table, local ones too"),
                ),
                Err(error) => report.add(subject, Level::Fault, error),
            },
        }
    }

    /// Returns what is wrong with its partitions too.
    async fn check_group(&self, catalog: &Catalog, group: &Group) -> (Standing, Vec<String>) {
        let (zone, mut opens) = (&group.zone, Vec::new());
        for name in group.partitions.values() {
            opens.push(group.log.open(name));
        }
        let mut problems: Vec<_> =
            join_all(opens).await.into_iter().filter_map(Result::err).map(|error| error.to_string()).collect();
        let mut lone_sites = BTreeSet::new();
        match group.copies().await {
            Ok(all) => {
                for (partition, copies) in all {
                    let is_lone = |&(_, &count): &(&String, &usize)| count >= copies.acks || copies.has_lone_records;
                    lone_sites.extend(copies.sites.iter().filter(is_lone).map(|(site, _)| site.clone()));
                    let is_judged = !zone.sites.is_empty() && catalog.outage_of(zone).is_none();
                    let shortfall = copies.shortfall(&zone.sites).filter(|_| is_judged);
                    problems.extend(
                        shortfall
                            .map(|shortfall| format!("{} is not {zone}: {shortfall}", group.partitions[&partition])),
                    );
                }
            }
            Err(fault) => {
                lone_sites.insert(String::new());
                problems.extend((problems.is_empty() && group.log.sites().is_some()).then(|| fault.to_string()));
            }
        }
        let tables = catalog.shards().filter(|(_, shard)| group.partitions.contains_key(&shard.partition));
        let tables: BTreeSet<_> = tables.map(|(table, _)| table.schema().table_name().to_string()).collect();
        let tables = if group.is_control() { "the catalog".to_owned() } else { Vec::from_iter(tables).join(", ") };
        let node_sites = catalog.up_members_in(zone).map(|node| catalog.members[&node].site.clone()).collect();
        let zone = zone.clone();
        let is_automatic = if group.is_control() {
            catalog.shards().any(|(_, shard)| shard.zone().is_automatic)
        } else {
            zone.is_automatic
        };
        (Standing { zone: seiwal_model::Zone { is_automatic, ..zone }, tables, lone_sites, node_sites }, problems)
    }
}
