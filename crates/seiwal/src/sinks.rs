//! The kinds of sink that a node knows.

use anyhow::Result;
use seiwal_feeds::{HBase, Sink, Solr, Topic};
use seiwal_lake::{Delta, Hive};
use seiwal_model::{Feed, Schema, feed};

pub(crate) fn sink(feed: &Feed, schema: &Schema) -> Result<Box<dyn Sink>> {
    Ok(match feed::Sink::try_from(feed.sink)? {
        feed::Sink::Solr => Box::new(Solr::new(feed, schema)?),
        feed::Sink::Delta => Box::new(Delta::new(feed, schema)?),
        feed::Sink::Hive => Box::new(Hive::new(feed, schema)?),
        feed::Sink::Hbase => Box::new(HBase::new(feed, schema)?),
        feed::Sink::Topic => Box::new(Topic::new(feed, schema)?),
    })
}
