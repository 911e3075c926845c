//! A Solr document for each row, always sent whole.
//!
//! Every update names the `_version_` that Solr had for the document before this node last made sure that it still runs the
//! feed. So one that arrives late finds another version, and fails. That cannot stop a late *first* version of a document
//! whose row has been deleted meanwhile, so rows deleted soon after any doubt are looked at once more.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, StatusCode};
use seiwal_mapping::{Projection, as_text};
use seiwal_model::changes_call::Form;
use seiwal_model::row_event::Op;
use seiwal_model::{Changes, Feed, FeedCursor, FeedPosition, RefusedRow, RowEvent, Schema, printable};
use serde_json::Value;
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use crate::json::Object;
use crate::{Sink, Table, Terms};

const TIMEOUT: Duration = Duration::from_secs(60);
/// How long a request that got no answer may yet be carried out.
const DOUBT: Duration = Duration::from_secs(60);
/// Lucene's limit for a term, which a field of the type `string` is.
const MOST_TERM_BYTES: usize = 32_766;
const VERSION: &str = "_version_";

pub struct Solr {
    core: String,
    http: reqwest::Client,
    projection: Option<Projection>,
    /// The name of the core's unique key.
    key: String,
    doubt_until: Option<Instant>,
    deleted_in_doubt: BTreeSet<Bytes>,
}

struct Update {
    row: Bytes,
    id: String,
    /// `None` to delete it.
    document: Option<Object>,
}

/// `FAMILY_QUALIFIER`, with each byte that a query would have to escape as `xNN`.
fn field_name(family: &[u8], qualifier: &[u8]) -> String {
    let mut name = String::with_capacity(family.len() + qualifier.len() + 3);
    for &byte in family.iter().chain(b"_").chain(qualifier) {
        match byte.is_ascii_alphanumeric() || byte == b'_' {
            true => name.push(byte.into()),
            false => name.push_str(&format!("x{byte:02X}")),
        }
    }
    name
}

impl Solr {
    pub fn new(feed: &Feed, schema: &Schema) -> Result<Self> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && !url.authority().contains('@')
                && url.query().or(url.fragment()).is_none()
        };
        let url = Url::parse(&feed.url).ok().filter(is_plain);
        let url = url.context("Solr's URL is http[s]://HOST:PORT/solr/CORE, without credentials, query or fragment")?;
        Ok(Self {
            core: url.as_str().trim_end_matches('/').to_owned(),
            http: reqwest::Client::builder().no_proxy().redirect(Policy::none()).timeout(TIMEOUT).build()?,
            projection: Projection::of(feed, schema).map_err(|problem| anyhow!(problem))?,
            key: String::new(),
            doubt_until: None,
            deleted_in_doubt: BTreeSet::new(),
        })
    }

    /// The answer, or the reason for which Solr refuses what was sent.
    async fn send(&self, request: RequestBuilder) -> Result<Result<Value, String>> {
        let response = request.send().await?;
        let status = response.status();
        let answer: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        match answer["error"]["msg"].as_str().map(|reason| reason.chars().take(500).collect::<String>()) {
            None if status.is_success() && answer.is_object() => Ok(Ok(answer)),
            Some(reason) if status == StatusCode::BAD_REQUEST => Ok(Err(reason)),
            Some(reason) => bail!("Solr answers {status}: {reason}"),
            None => bail!("{} is not a Solr core or collection that is up: it answers {status}", self.core),
        }
    }

    async fn ask(&self, request: RequestBuilder) -> Result<Value> {
        self.send(request).await?.map_err(|reason| anyhow!("Solr refuses: {reason}"))
    }

    fn post(&self, path: &str, kind: &'static str, body: impl Into<reqwest::Body>) -> RequestBuilder {
        self.http.post(format!("{}/{path}", self.core)).header(CONTENT_TYPE, kind).body(body)
    }

    fn document(&self, id: &str, image: &RowEvent) -> Result<Object, String> {
        let mut document = Object::new();
        document.add(&self.key, id);
        if let Some(projection) = &self.projection {
            return document.add_fields(projection, image, &self.key).map(|()| document);
        }
        let mut names = BTreeSet::new();
        for cell in &image.cells {
            let (name, value) = (field_name(&cell.family, &cell.qualifier), as_text(&cell.value));
            document.add(&[&name[..], if value.len() > MOST_TERM_BYTES { "_t" } else { "_s" }].concat(), &value);
            if !names.insert(name) {
                return Err(format!(
                    "the column '{}' has the field of another; give a mapping",
                    printable(&cell.qualifier)
                ));
            }
        }
        Ok(document)
    }

    async fn versions(&self, updates: &[Update]) -> Result<HashMap<String, i64>> {
        let ids = updates.iter().map(|update| ("id", &update.id));
        let fields = format!("{},{VERSION}", self.key);
        let form =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(ids).append_pair("fl", &fields).finish();
        let answer =
            self.ask(self.post("get?wt=json", "application/x-www-form-urlencoded; charset=UTF-8", form)).await?;
        // One id is answered in another shape.
        let documents = answer["response"]["docs"].as_array().into_iter().flatten().chain([&answer["doc"]]);
        let version = |document: &Value| Some((document[&self.key].as_str()?.to_owned(), document[VERSION].as_i64()?));
        let versions: Option<_> = documents.filter(|document| document.is_object()).map(version).collect();
        versions.context("the core needs an update log, the field _version_, and a unique key that is a stored string")
    }

    /// Solr stops at the first document that it refuses, and this returns the reason.
    async fn update(&self, updates: &[Update], commits: bool, table: &dyn Table) -> Result<Option<String>> {
        let versions = self.versions(updates).await?;
        table.confirm().await?;
        let mut commands = Vec::new();
        for Update { id, document, .. } in updates {
            // Less than zero says that there must be no such document.
            match (document, versions.get(id).copied().unwrap_or(-1)) {
                (Some(document), version) => commands.push(
                    [br#""add":{"doc":"#, document.begun(), format!(r#","{VERSION}":{version}}}}}"#).as_bytes()]
                        .concat(),
                ),
                (None, -1) => {}
                (None, version) => commands
                    .push(format!(r#""delete":{{"id":{},"{VERSION}":{version}}}"#, Value::from(&id[..])).into_bytes()),
            }
        }
        let (body, path) = ([b"{", &commands.join(&b',')[..], b"}"].concat(), update_path(commits));
        Ok(self.send(self.post(path, "application/json", body)).await?.err())
    }
}

/// A soft commit makes the batch searchable; Solr's update log makes it last.
fn update_path(commits: bool) -> &'static str {
    if commits { "update?wt=json&softCommit=true" } else { "update?wt=json" }
}

#[async_trait]
impl Sink for Solr {
    fn terms(&self) -> Terms {
        let columns = self.projection.as_ref().map(Projection::columns).unwrap_or_default();
        Terms { form: Form::Images, columns, batch_bytes: 4 << 20, spacing: Duration::from_millis(250) }
    }

    async fn open(&mut self, _: &dyn Table) -> Result<Option<FeedPosition>> {
        let answer = self.ask(self.http.get(format!("{}/schema/uniquekey?wt=json", self.core))).await?;
        answer["uniqueKey"].as_str().context("the core has no unique key")?.clone_into(&mut self.key);
        if let Some(projection) = self.projection.as_ref().filter(|projection| !projection.is_row_key(&self.key)) {
            let is_taken = projection.fields.iter().any(|field| field.name == self.key);
            ensure!(!is_taken, "the mapping has the field '{}', which in Solr holds the row key", self.key);
        }
        self.doubt_until = Some(Instant::now() + DOUBT);
        Ok(None)
    }

    async fn write(&mut self, batch: Changes, table: &dyn Table) -> Result<()> {
        let latest = batch.latest_images();
        let (mut updates, mut refused) = (Vec::with_capacity(latest.len()), Vec::new());
        for image in latest {
            let (row, id) = (image.row.clone(), as_text(&image.row).into_owned());
            match (image.op() != Op::DeleteRow).then(|| self.document(&id, image)).transpose() {
                Ok(document) => updates.push(Update { row, id, document }),
                Err(reason) => refused.push(RefusedRow { row, reason }),
            }
        }
        if self.doubt_until.is_some() {
            let deleted = updates.iter().filter(|update| update.document.is_none());
            self.deleted_in_doubt.extend(deleted.map(|update| Bytes::copy_from_slice(&update.row)));
        }
        // Halving finds the documents that Solr refuses.
        let (mut parts, mut is_whole) = (Vec::from_iter((!updates.is_empty()).then_some(&updates[..])), true);
        while let Some(part) = parts.pop() {
            let Some(reason) = self.update(part, is_whole, table).await? else { continue };
            is_whole = false;
            match part {
                [only] => refused.push(RefusedRow { row: only.row.clone(), reason }),
                _ => parts.extend(<[_; 2]>::from(part.split_at(part.len() / 2))),
            }
        }
        if !is_whole {
            self.ask(self.post(update_path(true), "application/json", "{}")).await?;
        }
        table.set_aside(refused).await
    }

    async fn settle(&mut self, _: &mut FeedCursor, table: &dyn Table) -> Result<()> {
        if self.doubt_until.is_some_and(|until| until < Instant::now()) {
            table.retry(self.deleted_in_doubt.iter().cloned().collect()).await?;
            (self.doubt_until, self.deleted_in_doubt) = (None, BTreeSet::new());
        }
        Ok(())
    }
}
