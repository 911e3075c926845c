//! CSV, TSV and JSON Lines. All have `\xNN` escapes, and say so by the name of the key's column.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, ensure};
use seiwal_client::Row;
use seiwal_mapping::as_text;
use seiwal_model::printable;

use super::Writer;
use super::form::{Field, Form};
use crate::format::{RECORD_BYTES, own};

/// Spreadsheets in East Asian locales take the wide forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) struct TextWriter {
    sink: Box<dyn Write + Send>,
    form: Arc<Form>,
    /// `None` for JSON.
    delimiter: Option<u8>,
}

impl TextWriter {
    pub(super) fn new(mut sink: Box<dyn Write + Send>, form: Arc<Form>, delimiter: Option<u8>) -> Result<Self> {
        if let Some(delimiter) = delimiter {
            let (names, mut header) = (form.names(own::ESCAPED_ROW), Vec::new());
            delimited(&names.iter().map(|name| Field::Bytes(name)).collect::<Vec<_>>(), delimiter, &mut header)?;
            sink.write_all(&header)?;
        }
        Ok(Self { sink, form, delimiter })
    }
}

impl Writer for TextWriter {
    type Chunk = Vec<u8>;

    fn encoder(&self) -> impl Fn(&[Row]) -> Result<Vec<u8>> + Send + Sync + use<> {
        let (form, delimiter) = (self.form.clone(), self.delimiter);
        let names = form.names(own::ESCAPED_ROW);
        let names: Vec<_> = names.iter().map(|name| serde_json::Value::from(as_text(name)).to_string()).collect();
        move |rows| {
            let mut text = Vec::new();
            form.records(rows, |row, fields| {
                let start = text.len();
                match delimiter {
                    Some(delimiter) => delimited(fields, delimiter, &mut text)?,
                    None => object(&names, fields, &mut text)?,
                }
                ensure!(
                    text.len() - start <= RECORD_BYTES,
                    "the row '{}' makes a line that is too long to import; leave out --columns, or use Parquet",
                    printable(&row.key)
                );
                Ok(())
            })?;
            Ok(text)
        }
    }

    fn write(&mut self, text: Vec<u8>) -> Result<()> {
        Ok(self.sink.write_all(&text)?)
    }

    fn finish(mut self) -> Result<()> {
        Ok(self.sink.flush()?)
    }
}

/// `names` are JSON already.
fn object(names: &[String], fields: &[Field<'_>], out: &mut Vec<u8>) -> Result<()> {
    for (at, (name, field)) in names.iter().zip(fields).enumerate() {
        write!(out, "{}{name}:", if at == 0 { '{' } else { ',' })?;
        match *field {
            Field::Bytes(bytes) => serde_json::to_writer(&mut *out, &as_text(bytes))?,
            Field::Number(number) => write!(out, "{number}")?,
            Field::Absent => out.extend(b"null"),
        }
    }
    Ok(out.write_all(b"}\n")?)
}

fn delimited(fields: &[Field<'_>], delimiter: u8, out: &mut Vec<u8>) -> Result<()> {
    for (at, field) in fields.iter().enumerate() {
        out.extend((at > 0).then_some(delimiter));
        match *field {
            Field::Bytes(bytes) => defused(&as_text(bytes), delimiter, out)?,
            Field::Number(number) => write!(out, "{number}")?,
            Field::Absent => {}
        }
    }
    Ok(out.write_all(b"\n")?)
}

/// Writes a field in which no spreadsheet finds a formula, even one that splits lines at another delimiter than ours.
fn defused(text: &str, delimiter: u8, out: &mut Vec<u8>) -> Result<()> {
    // The quotes tell an empty value from no cell.
    let is_quoted = text.is_empty()
        || text.starts_with(' ')
        || text.ends_with(' ')
        || text.bytes().any(|byte| byte == b'"' || (byte == b',' && delimiter == b','));
    out.extend(is_quoted.then_some(b'"'));
    let mut could_start_cell = true;
    for character in text.chars() {
        let mut buffer = [0; 4];
        let bytes = character.encode_utf8(&mut buffer).as_bytes();
        if matches!(character, '\t' | '\n' | '\r' | BYTE_ORDER_MARK)
            || (could_start_cell && FORMULA_STARTS.contains(&character))
        {
            bytes.iter().try_for_each(|byte| write!(out, "\\x{byte:02X}"))?;
            could_start_cell = false;
            continue;
        }
        out.extend_from_slice(if character == '"' { b"\"\"" } else { bytes });
        could_start_cell =
            matches!(character, ',' | ';') || (could_start_cell && (character == '"' || character.is_whitespace()));
    }
    out.extend(is_quoted.then_some(b'"'));
    Ok(())
}
