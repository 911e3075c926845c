//! Requests about many topics at once. Each is a single attempt.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigResource, NewTopic, OwnedResourceSpecifier, ResourceSpecifier, TopicReplication,
    TopicResult,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::admin::ATTEMPT;
use super::batch::Answers;
use super::ffi::{self, Description, Failure};
use super::settings;
use crate::task::{self, Background, PATIENCE};

pub(super) type Client = Arc<Background<AdminClient<DefaultClientContext>>>;

pub(super) async fn describe(client: Client, names: Vec<String>) -> Answers<Description> {
    blocking(move || ffi::describe(client.inner(), &names, ATTEMPT)).await
}

pub(super) async fn configs(client: Client, names: Vec<String>) -> Answers<Arc<ConfigResource>> {
    let topics: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
    let configs = client.describe_configs(&topics, &options().request_timeout(Some(ATTEMPT))).await?;
    let named = configs.into_iter().flatten().filter_map(|config| match &config.specifier {
        OwnedResourceSpecifier::Topic(name) => Some((name.clone(), Ok(Arc::new(config)))),
        _ => None,
    });
    Ok(named.collect())
}

/// Asks the controller whether the topics could be created.
pub(super) async fn dry_run(client: Client, names: Vec<String>) -> Answers<()> {
    let topics: Vec<_> = names.iter().map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1))).collect();
    Ok(outcomes(client.create_topics(&topics, &options().validate_only(true)).await?))
}

pub(super) async fn create(client: Client, names: Vec<String>) -> Answers<()> {
    let counter = client.clone();
    let replicas = blocking(move || ffi::brokers(counter.inner(), ATTEMPT)).await?.len().clamp(1, 3);
    let settings = settings::new_topic(settings::least_in_sync(replicas));
    let topics = names.iter().map(|name| new_topic(name, TopicReplication::Fixed(replicas as i32), &settings));
    let results = client.create_topics(&topics.collect::<Vec<_>>(), &options()).await?;
    if replicas < 3 {
        for name in results.iter().flatten() {
            tracing::info!("created topic {name} with a replication factor of {replicas}");
        }
    }
    Ok(outcomes(results))
}

/// The first of `replicas` is the preferred leader.
pub(super) async fn create_on(client: &Client, name: &str, replicas: &[i32], in_sync: usize) -> Result<(), Failure> {
    let (lists, settings) = ([replicas], settings::new_topic(in_sync));
    let topic = new_topic(name, TopicReplication::Variable(&lists), &settings);
    outcomes(client.create_topics([&topic], &options()).await?).pop().ok_or(Code::BadMessage)?.1
}

fn new_topic<'a>(name: &'a str, replicas: TopicReplication<'a>, settings: &'a [(&str, String)]) -> NewTopic<'a> {
    let config = settings.iter().map(|(key, value)| (*key, value.as_str())).collect();
    NewTopic { config, ..NewTopic::new(name, 1, replicas) }
}

pub(super) async fn delete(client: Client, names: Vec<String>) -> Answers<()> {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    Ok(outcomes(client.delete_topics(&names, &options()).await?))
}

pub(super) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    task::blocking(move || Ok(call())).await.map_err(|cause| Failure::new(Code::Fail, cause))?
}

pub(super) fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(Duration::from_secs(5)))
}

fn outcomes(results: Vec<TopicResult>) -> Vec<(String, Result<(), Failure>)> {
    let outcome = |result: TopicResult| match result {
        Ok(name) => (name, Ok(())),
        Err((name, code)) => (name, Err(Failure::from(code))),
    };
    results.into_iter().map(outcome).collect()
}
