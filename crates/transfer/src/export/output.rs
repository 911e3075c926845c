//! Where an export goes. A file gets its name only once it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::format::{Format, is_standard};

pub(super) enum Output {
    Standard,
    File { draft: NamedTempFile, path: PathBuf, may_replace: bool },
}

impl Output {
    pub(super) fn create(path: &Path, may_replace: bool, format: Format) -> Result<Self> {
        if is_standard(path) {
            ensure!(format != Format::Parquet || !io::stdout().is_terminal(), "Parquet is not for a terminal");
            return Ok(Self::Standard);
        }
        let (name, old) = (path.display(), fs::metadata(path).ok());
        ensure!(old.as_ref().is_none_or(fs::Metadata::is_file), "{name} is not a plain file; to stream, export to -");
        ensure!(old.is_none() || may_replace, "{name} exists already; give --overwrite to replace it");
        // A link keeps pointing at the export.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let draft = tempfile::Builder::new()
            .prefix(".seiwal-export-")
            .permissions(old.map_or(Permissions::from_mode(0o666), |old| old.permissions()))
            .tempfile_in(path.parent().unwrap_or(&path))
            .with_context(|| format!("cannot create {name}"))?;
        Ok(Self::File { draft, path, may_replace })
    }

    pub(super) fn is_terminal(&self) -> bool {
        matches!(self, Self::Standard) && io::stdout().is_terminal()
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Standard => "standard output".to_owned(),
            Self::File { path, .. } => path.display().to_string(),
        }
    }

    pub(super) fn writer(&self) -> Result<Box<dyn Write + Send>> {
        Ok(match self {
            Self::Standard => Box::new(io::stdout()),
            Self::File { draft, .. } => Box::new(File::try_clone(draft.as_file())?),
        })
    }

    pub(super) fn commit(self) -> Result<()> {
        let Self::File { draft, path, may_replace } = self else { return Ok(()) };
        let failure = || format!("cannot write {}", path.display());
        draft.as_file().sync_all().with_context(failure)?;
        let renamed = if may_replace { draft.persist(&path) } else { draft.persist_noclobber(&path) };
        renamed.map(drop).map_err(|failed| failed.error).with_context(failure)
    }
}
