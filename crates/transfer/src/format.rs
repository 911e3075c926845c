//! The kinds of file, and what import and export agree on.

use std::path::Path;

use anyhow::{Result, bail};

/// A record of a text file. The largest cell fits, with every byte escaped.
pub(crate) const RECORD_BYTES: usize = 64 << 20;

/// The names of the columns that are not the table's.
pub(crate) mod own {
    pub(crate) const ROW: &str = "_row";
    /// The same, in a file whose names and fields have `\xNN` escapes.
    pub(crate) const ESCAPED_ROW: &str = "_row_escaped";
    pub(crate) const FAMILY: &str = "_family";
    pub(crate) const QUALIFIER: &str = "_qualifier";
    pub(crate) const TIMESTAMP: &str = "_timestamp";
    pub(crate) const VALUE: &str = "_value";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Csv,
    Tsv,
    Jsonl,
    Parquet,
}

impl Format {
    pub(crate) fn of(path: &Path, given: Option<Self>) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Ok(match (given, &extension[..]) {
            (Some(format), _) => format,
            (_, "csv") => Self::Csv,
            (_, "tsv" | "tab") => Self::Tsv,
            (_, "jsonl" | "ndjson" | "json") => Self::Jsonl,
            (_, "parquet") => Self::Parquet,
            (_, "gz" | "zst" | "bz2" | "xz" | "zip") => {
                bail!("{} is compressed; name the file - and use a pipe, with --format", path.display())
            }
            (_, "xlsx" | "xls" | "ods") => bail!("{} is a workbook; use CSV instead", path.display()),
            _ => bail!(
                "the name '{}' does not tell the format; give --format csv, tsv, jsonl or parquet",
                path.display()
            ),
        })
    }

    pub(crate) fn delimiter(self) -> Option<u8> {
        match self {
            Self::Csv => Some(b','),
            Self::Tsv => Some(b'\t'),
            Self::Jsonl | Self::Parquet => None,
        }
    }
}

/// Whether it stands for standard input or output.
pub(crate) fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}
