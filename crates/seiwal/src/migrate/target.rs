//! A table that is moving in. One of its attributes says how far that has come, so any machine can resume it.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use seiwal_client::{Class, Client, Settings, TableSchema};
use seiwal_model::TableName;
use seiwal_model::schema::MIGRATION;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    /// With the first row that may be missing, in hexadecimal.
    Copying(String),
    Copied,
    /// Nothing is left but to clear up.
    Verified,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Progress {
    /// The id of HBase's cluster.
    source: String,
    /// The replication peer that has had every write since the copy began. Empty for none.
    peer: String,
    stage: Stage,
}

pub(super) struct Target {
    pub(super) client: Client,
    /// As HBase has it.
    pub(super) schema: TableSchema,
    /// Where HBase's regions start.
    pub(super) starts: Vec<Bytes>,
    /// As it was here at the start.
    known: Option<TableSchema>,
    source: String,
    /// `None` unless it is being moved from that source.
    progress: Option<Progress>,
}

impl Target {
    pub(super) async fn new(source: &Client, source_id: &str, here: &Client, name: &str) -> Result<Self> {
        let schema = source.admin().describe(name).await?.context("HBase has no such table")?;
        let starts = source.table(name).raw_regions().await?.into_iter().map(|(region, _)| region.start).collect();
        let known = here.admin().describe(name).await?;
        let noted = known.as_ref().and_then(|known| known.attributes.get(MIGRATION.as_bytes()));
        let progress = noted.and_then(|text| serde_json::from_slice::<Progress>(text).ok());
        let progress = progress.filter(|progress| progress.source == source_id);
        Ok(Self { client: here.clone(), schema, starts, known, source: source_id.to_owned(), progress })
    }

    pub(super) fn name(&self) -> &str {
        &self.schema.name
    }

    pub(super) fn exists(&self) -> bool {
        self.known.is_some()
    }

    /// Whether it exists here without being moved.
    pub(super) fn is_foreign(&self) -> bool {
        self.exists() && self.progress.is_none()
    }

    pub(super) fn is_verified(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.stage == Stage::Verified)
    }

    /// Creates the table, or checks that its move can go on under `peer`. With `starts_over`, all rows are to be copied.
    pub(super) async fn prepare(&mut self, peer: &str, starts_over: bool) -> Result<()> {
        ensure!(
            !self.is_foreign(),
            "it exists here, and is not being moved from that cluster, or its move is finished"
        );
        let stage = Stage::Copying(String::new());
        let fresh = Progress { source: self.source.clone(), peer: peer.to_owned(), stage: stage.clone() };
        let (Some(known), Some(progress)) = (&self.known, &self.progress) else {
            self.progress = Some(fresh);
            return self.create().await;
        };
        if let Some(new) = self.schema.families.iter().find(|one| known.families.iter().all(|own| own.name != one.name))
        {
            bail!("it has the family '{}' in HBase; add that here too", new.name.escape_ascii());
        }
        // A second copy beside a queue that flows could bring back what has been replaced.
        ensure!(
            progress.peer.is_empty() || progress.peer == peer,
            "it is being moved under HBase's peer {}; give the same tables as before, and --follow if that peer is gone",
            progress.peer
        );
        if starts_over || progress.peer != peer {
            ensure!(!self.is_verified(), "its move only needs clearing up; run this with --finish");
            self.progress = Some(fresh);
            self.save(stage).await?;
        }
        Ok(())
    }

    async fn create(&self) -> Result<()> {
        let (admin, namespace) = (self.client.admin(), TableName::parse(self.name()).namespace);
        match admin.create_namespace(&namespace, Settings::new()).await {
            Err(error) if error.class() != Some(Class::NamespaceExists) => return Err(error.into()),
            _ => {}
        }
        let schema = self.schema.clone().set(MIGRATION, serde_json::to_string(&self.progress)?);
        admin.create_split_table(schema, self.starts.iter().skip(1)).await?;
        println!("{}: created with {} regions", self.name(), self.starts.len());
        Ok(())
    }

    /// The row from which to copy, unless that is done.
    pub(super) fn next(&self) -> Result<Option<Bytes>> {
        let Some(Progress { stage: Stage::Copying(row), .. }) = &self.progress else { return Ok(None) };
        Ok(Some(hex::decode(row)?.into()))
    }

    pub(super) async fn save(&self, stage: Stage) -> Result<()> {
        let progress = serde_json::to_string(&self.progress.clone().map(|progress| Progress { stage, ..progress }))?;
        Ok(self.client.admin().modify_table(self.describe().await?.set(MIGRATION, progress)).await?)
    }

    pub(super) async fn finish(&self) -> Result<()> {
        let mut schema = self.describe().await?;
        schema.attributes.remove(MIGRATION.as_bytes());
        Ok(self.client.admin().modify_table(schema).await?)
    }

    async fn describe(&self) -> Result<TableSchema> {
        self.client.admin().describe(self.name()).await?.context("the table has been dropped here")
    }
}
