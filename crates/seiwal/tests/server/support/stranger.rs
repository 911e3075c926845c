//! A Kafka administrator who does not know Seiwal's rules.

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::block_on;

pub(crate) struct Stranger(AdminClient<DefaultClientContext>);

impl Stranger {
    pub(crate) fn new(brokers: &str) -> Self {
        Self(ClientConfig::new().set("bootstrap.servers", brokers).create().unwrap())
    }

    pub(crate) fn create(&self, name: &str, partitions: i32) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        block_on(self.0.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    pub(crate) fn add_partitions(&self, name: &str, total: usize) {
        let more = NewPartitions::new(name, total);
        block_on(self.0.create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Replaces all of a topic's settings.
    pub(crate) fn configure(&self, name: &str, settings: &[(&str, &str)]) {
        let entries = settings.iter().copied().collect();
        let change = AlterConfig { specifier: ResourceSpecifier::Topic(name), entries };
        block_on(self.0.alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Removes every record, the last one too, as retention does.
    pub(crate) fn expire(&self, name: &str) {
        let mut ends = TopicPartitionList::new();
        ends.add_partition_offset(name, 0, Offset::End).unwrap();
        let outcome = block_on(self.0.delete_records(&ends, &AdminOptions::new())).unwrap();
        outcome.find_partition(name, 0).unwrap().error().unwrap();
    }
}
