//! The settings of a family that shape its files.

use crate::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Fast,
    Dense,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Files {
    pub compression: Compression,
    pub has_bloom_filter: bool,
    pub block_bytes: usize,
}

impl Default for Files {
    /// What HBase's defaults come to.
    fn default() -> Self {
        Self { compression: Compression::None, has_bloom_filter: true, block_bytes: 8 << 10 }
    }
}

impl Files {
    /// `settings` are a family's, with their defaults filled in.
    pub fn of(settings: &Settings) -> Result<Self, String> {
        use Compression::{Dense, Fast};
        let compressions = [
            ("NONE", Compression::None),
            ("LZ4", Fast),
            ("SNAPPY", Fast),
            ("LZO", Fast),
            ("ZSTD", Dense),
            ("GZ", Dense),
            ("BZIP2", Dense),
            ("LZMA", Dense),
            ("BROTLI", Dense),
        ];
        let filters = [("NONE", false), ("ROW", true), ("ROWCOL", true), ("ROWPREFIX_FIXED_LENGTH", true)];
        let asked = settings.number::<u32>("BLOCKSIZE")? as usize;
        Ok(Self {
            compression: settings.choice("COMPRESSION", &compressions)?,
            has_bloom_filter: settings.choice("BLOOMFILTER", &filters)?,
            // A block here has no row key in each cell, and is read whole for one row.
            block_bytes: (asked / 8).max(asked.clamp(1 << 10, 4 << 10)),
        })
    }
}
