//! Prometheus's metrics. Each node gives its own calls and replicas, and its view of nodes, shards, links and feeds.

use std::fmt;

use anyhow::Result;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;
use seiwal_model::limits::LATENCY_BOUNDS_US;
use seiwal_model::{Calls, Vitals};
use seiwal_wire::frame::Payload;

use crate::connect::Connect;
use crate::overview::{self, Cluster, Replica, Shard};
use crate::{feed_reports, link_reports};

pub(super) const TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn render(connect: &Connect) -> Result<String> {
    let (cluster, vitals) = tokio::try_join!(overview::read(connect), connect.call("Vitals", Payload::default()))?;
    let (mut registry, mut text) = (Registry::with_prefix("seiwal"), String::new());
    registry.register_collector(Box::new(Reading { cluster, vitals: vitals.decode()? }));
    Ok(prometheus_client::encoding::text::encode(&mut text, &registry).map(|()| text)?)
}

struct Reading {
    cluster: Cluster,
    vitals: Vitals,
}

impl fmt::Debug for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cluster.id)
    }
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

struct Out<'e>(DescriptorEncoder<'e>);

impl Out<'_> {
    fn add<'a>(
        &mut self,
        (kind, name, help): (MetricType, &str, &str),
        samples: impl IntoIterator<Item = (Labels<'a>, f64)>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        samples.into_iter().try_for_each(|(labels, value)| {
            let mut sample = metric.encode_family(&labels)?;
            match kind {
                Counter => sample.encode_counter::<NoLabelSet, _, f64>(&value, None),
                _ => sample.encode_gauge(&value),
            }
        })
    }
}

impl Collector for Reading {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let out = &mut Out(encoder);
        self.calls(out)?;
        self.node(out)?;
        self.shards(out)?;
        self.streams(out)
    }
}

impl Reading {
    fn calls(&self, out: &mut Out<'_>) -> fmt::Result {
        let Vitals { calls, rows_read, rows_written, .. } = &self.vitals;
        let mut metric = out.0.encode_descriptor("call_seconds", "How long clients' calls took.", None, Histogram)?;
        for Calls { kind, buckets, micros, .. } in calls {
            let bounds = LATENCY_BOUNDS_US.iter().map(|&us| us as f64 / 1e6).chain([f64::INFINITY]);
            let (count, buckets) = (buckets.iter().sum(), Vec::from_iter(bounds.zip(buckets.iter().copied())));
            let labels = [("kind", &kind[..])];
            metric.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                *micros as f64 / 1e6,
                count,
                &buckets,
                None,
            )?;
        }
        let each =
            |count: fn(&Calls) -> u64| calls.iter().map(move |one| (vec![("kind", &one.kind[..])], count(one) as f64));
        out.add((Counter, "calls_failed", "Calls answered with an error."), each(|one| one.failed))?;
        out.add((Counter, "calls_denied", "Calls that lacked a grant."), each(|one| one.denied))?;
        out.add((Counter, "calls_slow", "Calls that took --slow-after or longer."), each(|one| one.slow))?;
        for (name, rows) in [("rows_read", rows_read), ("rows_written", rows_written)] {
            let samples = rows.iter().map(|(table, &rows)| (vec![("table", &table[..])], rows as f64));
            out.add((Counter, name, "Rows, through this node."), samples)?;
        }
        Ok(())
    }

    fn node(&self, out: &mut Out<'_>) -> fmt::Result {
        let (Self { cluster, vitals }, one) = (self, |value: u64| [(Vec::new(), value as f64)]);
        let about = vec![("cluster", &cluster.id[..]), ("version", env!("CARGO_PKG_VERSION"))];
        out.add((Gauge, "build", "Always 1."), [(about, 1.0)])?;
        out.add(
            (Counter, "failovers", "Shards that this node took from an owner that failed."),
            one(vitals.failovers),
        )?;
        out.add((Gauge, "queued_write_bytes", "Writes that wait for the log."), one(vitals.queued_bytes))?;
        out.add((Gauge, "write_buffer_bytes", "Writes that wait for a flush."), one(vitals.buffer_bytes))?;
        out.add((Gauge, "scanners", "Open scanners."), one(vitals.scanners))?;
        let answers = cluster.nodes.iter().map(|node| {
            let labels = vec![("node", &node.address[..]), ("site", &node.site[..])];
            (labels, f64::from(["live", "leaving"].contains(&&node.state[..])))
        });
        out.add((Gauge, "node_up", "Whether this node hears that one."), answers)?;
        out.add((Gauge, "site_lost", "Whether tables go on without a site."), one(cluster.lost_site.is_some().into()))
    }

    fn shards(&self, out: &mut Out<'_>) -> fmt::Result {
        let Self { cluster, vitals } = self;
        let each = |value: &dyn Fn(&Shard) -> Option<u64>| {
            let sample = |shard| Some((labels_of(shard), value(shard)? as f64));
            cluster.shards.iter().filter_map(sample).collect::<Vec<_>>()
        };
        let is_well = |one: &&Replica| ["owner", "follower"].contains(&&one.role[..]) && one.fault.is_none();
        let missing = |shard: &Shard| shard.replicas.iter().filter(|one| one.is_assigned && !is_well(one)).count();
        out.add((Gauge, "shard_owned", "Whether it has an owner."), each(&|shard| Some(shard.owner.is_some().into())))?;
        out.add(
            (Gauge, "shard_replicas_missing", "Replicas that could not serve it."),
            each(&|shard| Some(missing(shard) as u64)),
        )?;
        out.add(
            (Gauge, "shard_set_aside", "Writes and events that it could not apply."),
            each(&|shard| Some(shard.set_aside)),
        )?;

        let me = cluster.nodes.iter().find(|node| node.id == format!("{:016x}", vitals.node)).map(|node| &node.address);
        let own = |value: fn(&Replica) -> Option<u64>| {
            each(&|shard| value(shard.replicas.iter().find(|replica| Some(&replica.node) == me)?))
        };
        out.add(
            (Gauge, "replica_faulty", "Whether this node's replica has stopped."),
            own(|one| Some(one.fault.is_some().into())),
        )?;
        out.add((Gauge, "replica_lag_records", "How far it is behind the one furthest on."), own(|one| one.lag))?;
        out.add((Gauge, "replica_backlog_bytes", "What a restart would replay."), own(|one| one.backlog_bytes))?;
        let size = |shard: &Shard| vitals.disk_bytes.get(&u64::from_str_radix(&shard.id, 16).ok()?).copied();
        out.add((Gauge, "replica_disk_bytes", "The size of its files."), each(&size))
    }

    fn streams(&self, out: &mut Out<'_>) -> fmt::Result {
        let links = |value: fn(&link_reports::Report) -> f64| {
            let all = self.cluster.links.iter();
            all.map(move |one| (vec![("link", &one.link[..]), ("table", &one.table), ("peer", &one.peer)], value(one)))
        };
        out.add(
            (Gauge, "link_down", "Whether its peer is out of reach."),
            links(|one| f64::from(one.state == "down")),
        )?;
        out.add(
            (Gauge, "link_lag_seconds", "The age of the oldest write that its peer lacks."),
            links(|one| one.seconds_behind),
        )?;
        out.add((Gauge, "link_lag_bytes", "Writes that its peer lacks."), links(|one| one.bytes_behind as f64))?;
        let feeds = |value: fn(&feed_reports::Report) -> f64| {
            self.cluster.feeds.iter().map(move |one| (vec![("feed", &one.name[..]), ("table", &one.table)], value(one)))
        };
        out.add((Gauge, "feed_failing", "Whether its sink fails."), feeds(|one| f64::from(one.state == "failing")))?;
        out.add(
            (Gauge, "feed_lag_seconds", "The age of the oldest change that its sink lacks."),
            feeds(|one| one.ms_behind as f64 / 1e3),
        )?;
        out.add((Gauge, "feed_lag_bytes", "Changes that its sink lacks."), feeds(|one| one.bytes_behind as f64))?;
        out.add((Gauge, "feed_set_aside", "Rows that its sink has refused."), feeds(|one| one.set_aside as f64))
    }
}

fn labels_of(shard: &Shard) -> Labels<'_> {
    vec![("table", &shard.table), ("shard", &shard.id)]
}
