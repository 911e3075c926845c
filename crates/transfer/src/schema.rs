//! Which column of the table a name stands for.

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use seiwal_client::Client;
use seiwal_model::printable;

pub(crate) struct Families {
    names: Vec<Bytes>,
    /// The one that the user chose for names without a family.
    chosen: Option<Bytes>,
}

impl Families {
    pub(crate) async fn of(client: &Client, table: &str, chosen: Option<&str>) -> Result<Self> {
        let schema = client.admin().describe(table).await?.with_context(|| format!("there is no table {table}"))?;
        let families = Self { names: schema.families.into_iter().map(|family| family.name).collect(), chosen: None };
        Ok(Self { chosen: chosen.map(|name| families.find(name.as_bytes()).cloned()).transpose()?, ..families })
    }

    pub(crate) fn find(&self, name: &[u8]) -> Result<&Bytes> {
        let missing = || format!("the table has no family '{}', only {}", printable(name), self.list());
        self.names.iter().find(|known| *known == name).with_context(missing)
    }

    /// The family and the qualifier.
    pub(crate) fn column(&self, name: &[u8]) -> Result<(Bytes, Bytes)> {
        let parts = memchr::memchr(b':', name).map(|colon| (self.find(&name[..colon]), &name[colon + 1..]));
        let (family, qualifier) = match (parts, &self.chosen, &self.names[..]) {
            (Some((Ok(family), qualifier)), ..) => (family, qualifier),
            (_, Some(family), _) | (None, None, [family]) => (family, name),
            (Some((Err(error), _)), ..) => {
                bail!("the column '{}': {error}; with --family, all of that name is the qualifier", printable(name))
            }
            (None, ..) => {
                bail!("the column '{}' names no family; give --family with one of {}", printable(name), self.list())
            }
        };
        Ok((family.clone(), Bytes::copy_from_slice(qualifier)))
    }

    fn list(&self) -> String {
        self.names.iter().map(|name| printable(name)).collect::<Vec<_>>().join(", ")
    }
}
