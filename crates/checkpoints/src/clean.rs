use std::collections::BTreeSet;

use crate::names::{self, Version};
use crate::{Checkpoints, Error, Manifest};

impl Checkpoints {
    /// Deletes the shard's manifests but `manifest` and the `spared`, and the files that they do not list. Whatever was
    /// uploaded under a later epoch, or at a later position of the same epoch, stays, and so do the files that it lists.
    ///
    /// An upload in progress has no manifest yet to protect the files that it reuses. So clean only with a manifest
    /// that was stored before the next epoch began, and let each epoch take its first base from [`Self::latest`].
    pub async fn clean(&self, manifest: &Manifest, spared: &[Manifest]) -> Result<(), Error> {
        let (own_name, own_version) = (manifest.name(), manifest.version());
        let manifests = self.manifests(manifest.shard);
        let mut listed = manifests.list().await?;
        listed.retain(|name, _| names::is_manifest(name));
        // Whoever deleted it has cleaned, and may have kept what this call would delete.
        if !listed.contains_key(&own_name) {
            return Ok(());
        }

        let wanted = || spared.iter().chain([manifest]);
        let mut kept: BTreeSet<_> = wanted().flat_map(|one| &one.files).map(|file| file.object.clone()).collect();
        for name in listed.into_keys().filter(|name| Version::of(name) > Some(own_version)) {
            let Some(bytes) = manifests.get(&name, None).await? else { return Ok(()) };
            let later = Manifest::read(&manifests, manifest.shard, &name, &bytes)?;
            kept.extend(later.files.into_iter().map(|file| file.object));
        }

        let not_later = |name: &str| Version::of(name).is_some_and(|version| version <= own_version);
        manifests.sweep(|name| not_later(name) && wanted().all(|one| one.name() != name)).await?;
        self.files(manifest.shard).sweep(|name| not_later(name) && !kept.contains(name)).await
    }

    /// Deletes every checkpoint of the shard.
    pub async fn remove(&self, shard: u64) -> Result<(), Error> {
        self.manifests(shard).sweep(|_| true).await?;
        self.files(shard).sweep(|_| true).await
    }
}
