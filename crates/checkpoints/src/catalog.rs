use seiwal_model::{SavedCatalog, envelope};

use crate::folder::Folder;
use crate::{Checkpoints, Error, names};

impl Checkpoints {
    /// Stores the catalog under its cursor's position, then deletes those of earlier positions.
    pub async fn save_catalog(&self, saved: &SavedCatalog) -> Result<(), Error> {
        let (folder, position) = (self.catalogs(), position(saved));
        if let Err(error) = folder.put(&names::catalog(position), envelope::seal(saved)).await {
            // Whoever saves a later one sweeps away the unfinished upload.
            let is_outdone = folder.list().await?.keys().any(|name| names::catalog_position(name) > Some(position));
            return if is_outdone { Ok(()) } else { Err(error) };
        }
        folder.sweep(|name| names::catalog_position(name).is_some_and(|other| other < position)).await
    }

    /// The catalog with the greatest position.
    pub async fn latest_catalog(&self) -> Result<Option<SavedCatalog>, Error> {
        let folder = self.catalogs();
        let Some((name, bytes)) = folder.last(|name| names::catalog_position(name).is_some()).await? else {
            return Ok(None);
        };
        let saved = envelope::open(&bytes).map_err(|error| Error::unreadable(folder.url(&name), error))?;
        if names::catalog(position(&saved)) != name {
            return Err(Error::damaged(folder.url(&name), "it holds the catalog of another position"));
        }
        Ok(Some(saved))
    }

    fn catalogs(&self) -> Folder {
        self.cluster.child("catalog")
    }
}

fn position(saved: &SavedCatalog) -> u128 {
    saved.cursor.as_ref().map_or(0, names::position)
}
