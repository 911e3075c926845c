//! How the files are to be read.

use anyhow::{Result, ensure};
use seiwal_mapping::Encoding;

use crate::format::Format;

const TEXT: &str = "CSV, TSV and JSON Lines";
const DELIMITED: &str = "CSV and TSV";

#[derive(Clone, clap::Args)]
pub(super) struct Options {
    /// By default it goes by each file's extension
    #[arg(long, ignore_case = true)]
    pub(super) format: Option<Format>,
    /// The column with the row key, unless it is named HBASE_ROW_KEY, row_key, rowkey, row, key or id
    #[arg(long, value_name = "COLUMN")]
    pub(super) key: Option<String>,
    /// The family of columns whose names have none; by default the table's only one
    #[arg(long)]
    pub(super) family: Option<String>,
    /// Store a column as HBase's Bytes.toBytes does: long, int, short, double, float or boolean
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed)]
    pub(super) types: Vec<(String, Encoding)>,
    /// That of files without a byte-order mark, such as windows-1252; by default UTF-8
    #[arg(long, value_parser = encoding, help_heading = TEXT)]
    pub(super) encoding: Option<&'static encoding_rs::Encoding>,
    /// Pass over this many lines at the top of each file
    #[arg(long, value_name = "LINES", default_value = "0", help_heading = TEXT)]
    pub(super) skip: u64,
    /// The names for a file without a header, as in HBASE_ROW_KEY,f:a,f:b; - leaves a field out
    #[arg(long, value_name = "NAMES", value_delimiter = ',', allow_hyphen_values = true, help_heading = DELIMITED)]
    pub(super) columns: Vec<String>,
    /// One character, or \xNN; by default the comma, tab, semicolon or bar that the first line has
    #[arg(long, value_parser = delimiter, help_heading = DELIMITED)]
    pub(super) delimiter: Option<u8>,
    /// Take quotes as ordinary characters
    #[arg(long, help_heading = DELIMITED)]
    pub(super) no_quotes: bool,
    /// Keep the spaces around fields that are not in quotes
    #[arg(long, help_heading = DELIMITED)]
    pub(super) keep_spaces: bool,
    /// Store an empty field as an empty value, not as no cell
    #[arg(long, help_heading = DELIMITED)]
    pub(super) keep_empty: bool,
}

impl Options {
    /// An option that would have no effect is refused.
    pub(super) fn check(&self, format: Format) -> Result<()> {
        let (is_text, is_delimited) = (format != Format::Parquet, format.delimiter().is_some());
        ensure!(is_text || (self.encoding.is_none() && self.skip == 0), "--encoding and --skip are only for {TEXT}");
        let are_given =
            [!self.columns.is_empty(), self.delimiter.is_some(), self.no_quotes, self.keep_spaces, self.keep_empty];
        ensure!(
            is_delimited || !are_given.contains(&true),
            "--columns, --delimiter, --no-quotes, --keep-spaces and --keep-empty are only for {DELIMITED}"
        );
        Ok(())
    }

    /// The columns that `--type` names.
    pub(super) fn typed(&self) -> impl Iterator<Item = &str> {
        self.types.iter().map(|(name, _)| &name[..])
    }
}

fn typed(text: &str) -> Result<(String, Encoding), String> {
    let (column, encoding) = text.rsplit_once('=').ok_or("write it as in visits=long")?;
    Ok((column.to_owned(), encoding.parse()?))
}

fn encoding(label: &str) -> Result<&'static encoding_rs::Encoding, &'static str> {
    encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("that is no known encoding; some are utf-8, utf-16le, windows-1252, shift_jis and gbk")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match seiwal_mapping::from_text(text.as_bytes())[..] {
        [b'\\', b't'] => Ok(b'\t'),
        [byte] if byte.is_ascii() && !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("it must be one ASCII character, and neither a quote nor a line end"),
    }
}
