//! A table that is moving in. One of its attributes says how far the copy has come, so any machine can resume it.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use seiwal_client::{Class, Client, Settings, TableSchema};
use seiwal_model::TableName;
use seiwal_model::schema::MIGRATION;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Progress {
    /// The id of HBase's cluster.
    source: String,
    /// The replication peer that has had every write since the copy began. Empty for none.
    peer: String,
    /// The first row that may be missing, in hexadecimal. `None` once all are copied.
    next: Option<String>,
}

pub(super) struct Target {
    pub(super) client: Client,
    /// As HBase has it.
    pub(super) schema: TableSchema,
    /// Where HBase's regions start.
    pub(super) starts: Vec<Bytes>,
    progress: Progress,
}

impl Target {
    pub(super) async fn new(source: &Client, source_id: &str, here: &Client, name: &str) -> Result<Self> {
        let schema = source.admin().describe(name).await?.context("HBase has no such table")?;
        let starts = source.table(name).raw_regions().await?.into_iter().map(|(region, _)| region.start).collect();
        let progress = Progress { source: source_id.to_owned(), peer: String::new(), next: Some(String::new()) };
        Ok(Self { client: here.clone(), schema, starts, progress })
    }

    pub(super) fn name(&self) -> &str {
        &self.schema.name
    }

    /// Creates the table, or takes up its progress. That counts only if it was made under the peer `copied_under`.
    pub(super) async fn prepare(&mut self, copied_under: Option<&str>, peer: &str, must_exist: bool) -> Result<()> {
        peer.clone_into(&mut self.progress.peer);
        let Some(known) = self.client.admin().describe(self.name()).await? else {
            ensure!(!must_exist, "it has not been copied; run this without --finish first");
            return self.create().await;
        };
        let progress = known.attributes.get(MIGRATION.as_bytes()).map(|text| serde_json::from_slice::<Progress>(text));
        let Some(progress) = progress.and_then(Result::ok).filter(|progress| progress.source == self.progress.source)
        else {
            bail!("it exists here, and is not being moved from that cluster; drop it, or leave it out");
        };
        if let Some(new) = self.schema.families.iter().find(|one| known.families.iter().all(|own| own.name != one.name))
        {
            bail!("it has the family '{}' in HBase; add that here too", new.name.escape_ascii());
        }
        if copied_under == Some(&progress.peer) {
            self.progress = progress;
            return Ok(());
        }
        // Once the writers are here, or the queue flows, a second copy could bring back what has been replaced.
        ensure!(
            progress.peer.is_empty() || progress.peer == peer,
            "it is being moved under the peer {}; give the same tables and --follow as before, or drop it",
            progress.peer
        );
        self.save(Some(&[])).await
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
        Ok(self.progress.next.as_ref().map(hex::decode).transpose()?.map(Bytes::from))
    }

    pub(super) async fn save(&self, next: Option<&[u8]>) -> Result<()> {
        let progress = Progress { next: next.map(hex::encode), ..self.progress.clone() };
        Ok(self
            .client
            .admin()
            .modify_table(self.describe().await?.set(MIGRATION, serde_json::to_string(&progress)?))
            .await?)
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
