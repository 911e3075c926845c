//! Prints as HBase's shell does. No stored byte reaches the terminal unescaped.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use seiwal_client::{Cell, Settings};

const LEFT_WIDTH: usize = 30;

/// Printable ASCII as it is, and all else, the backslash too, as `\xNN`.
pub(super) fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' '..=b'~' if byte != b'\\' => text.push(byte.into()),
            _ => write!(text, "\\x{byte:02X}").expect("a string takes all"),
        }
    }
    text
}

pub(super) fn column(cell: &Cell) -> String {
    format!("{}:{}", escaped(&cell.family), escaped(&cell.qualifier))
}

pub(super) fn content(cell: &Cell) -> String {
    format!("timestamp={}, value={}", cell.timestamp, escaped(&cell.value))
}

pub(super) fn two_columns(out: &mut dyn Write, left: &str, right: &str) -> Result<()> {
    Ok(writeln!(out, "{left:LEFT_WIDTH$} {right}")?)
}

pub(super) fn total(out: &mut dyn Write, rows: u64) -> Result<()> {
    Ok(writeln!(out, "{rows} row(s)")?)
}

pub(super) fn names(out: &mut dyn Write, heading: &str, names: &[String]) -> Result<()> {
    writeln!(out, "{heading}")?;
    names.iter().try_for_each(|name| writeln!(out, "{name}"))?;
    total(out, names.len() as u64)
}

/// A string that the shell reads back as these bytes.
pub(super) fn quoted(bytes: &[u8]) -> String {
    match escaped(bytes) {
        text if text.contains(['\\', '\'']) => format!("\"{}\"", text.replace('"', "\\x22").replace('#', "\\x23")),
        text => format!("'{text}'"),
    }
}

/// `KEY => 'value'` for each attribute, in a form that `create` and `alter` take.
pub(super) fn settings(attributes: &Settings, configuration: &Settings, known: &[&str]) -> Vec<String> {
    let pair = |(key, value): (&[u8], &[u8])| format!("{} => {}", quoted(key), quoted(value));
    let (plain, others): (Vec<_>, Vec<_>) =
        attributes.iter().partition(|(key, _)| known.iter().any(|known| key == known));
    let nested = [("METADATA", others), ("CONFIGURATION", configuration.iter().collect())].map(|(name, pairs)| {
        let pairs: Vec<_> = pairs.into_iter().map(|(key, value)| pair((key, value))).collect();
        (!pairs.is_empty()).then(|| format!("{name} => {{{}}}", pairs.join(", ")))
    });
    let plain = plain.into_iter().map(|(key, value)| format!("{} => {}", escaped(key), quoted(value)));
    plain.chain(nested.into_iter().flatten()).collect()
}
