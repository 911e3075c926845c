//! What each field of a record is for, going by the columns' names, in any format.

use std::borrow::Cow;
use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use seiwal_mapping::{Encoding, from_text};
use seiwal_model::{Edit, TimeRange, limits, printable};

use super::batch::Batch;
use super::lanes::Load;
use super::options::Options;
use crate::format::own;
use crate::schema::Families;

/// Names that can only mean the row key, and then those that probably do.
const KEYS: [&[&str]; 2] = [&[own::ESCAPED_ROW, own::ROW, "HBASE_ROW_KEY"], &["row_key", "rowkey", "row", "key", "id"]];
const TIMESTAMPS: [&str; 2] = [own::TIMESTAMP, "HBASE_TS_KEY"];
/// In one record. Without a limit, a line of bare delimiters would take many times its size.
pub(super) const MOST_FIELDS: usize = 100_000;

/// A column's name, or `None` for one that is left out.
pub(super) type Name = Option<String>;

pub(super) struct Layout<'f> {
    pub(super) names: Vec<Name>,
    pub(super) key: usize,
    pub(super) is_escaped: bool,
    timestamp: Option<usize>,
    form: Form,
    /// One for each name.
    types: Vec<Option<Encoding>>,
    families: &'f Families,
}

enum Form {
    /// A record is a row. These are its fields, each with its family and qualifier.
    Rows(Vec<(usize, (Bytes, Bytes))>),
    /// A record is a cell. These fields have its family, qualifier and value.
    Cells([usize; 3]),
}

impl<'f> Layout<'f> {
    pub(super) fn new(names: Vec<Name>, key: Option<&str>, options: &Options, families: &'f Families) -> Result<Self> {
        let named = || names.iter().enumerate().filter_map(|(field, name)| Some((field, name.as_deref()?)));
        let find = |wanted: &str| named().find(|(_, name)| *name == wanted).map(|(field, _)| field);
        let mut seen = HashSet::new();
        if let Some((_, name)) = named().find(|(_, name)| !seen.insert(*name)) {
            bail!("two columns are named '{name}'");
        }
        let (key, is_escaped) = (find_key(&named().collect::<Vec<_>>(), key)?, find(own::ESCAPED_ROW).is_some());
        let timestamp = TIMESTAMPS.into_iter().find_map(find);
        let mut others = named().filter(|&(field, _)| field != key && Some(field) != timestamp);
        let form = match [own::FAMILY, own::QUALIFIER, own::VALUE].map(find) {
            [Some(family), Some(qualifier), Some(value)] => {
                let parts = [family, qualifier, value];
                if let Some((_, name)) = others.find(|(field, _)| !parts.contains(field)) {
                    bail!("a file with one cell in each record cannot also have the column '{name}'");
                }
                Form::Cells(parts)
            }
            [_, None, _] => {
                let mut seen = HashSet::new();
                let column = |(field, name): (usize, &str)| {
                    let column = families.column(&unescaped(name.as_bytes(), is_escaped))?;
                    ensure!(seen.insert(column.clone()), "the column '{name}' is there twice, under two names");
                    Ok((field, column))
                };
                Form::Rows(others.map(column).collect::<Result<_>>()?)
            }
            _ => bail!("a file with the column {} also needs {} and {}", own::QUALIFIER, own::FAMILY, own::VALUE),
        };
        let type_of = |name: &Name| options.types.iter().rfind(|(typed, _)| name.as_ref() == Some(typed));
        let types = names.iter().map(|name| type_of(name).map(|(_, encoding)| *encoding)).collect();
        Ok(Self { names, key, is_escaped, timestamp, form, types, families })
    }

    /// For a file whose records all have the same columns.
    pub(super) fn fixed(names: Vec<Name>, options: &Options, families: &'f Families) -> Result<Self> {
        let layout = Self::new(names, options.key.as_deref(), options, families)?;
        if let Some(name) = options.typed().find(|name| !layout.has(name)) {
            bail!("--type names the column '{name}', which is not there");
        }
        ensure!(!matches!(&layout.form, Form::Rows(columns) if columns.is_empty()), "the key is the only column");
        Ok(layout)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.iter().flatten().any(|known| known == name)
    }

    pub(super) fn is_of_cells(&self) -> bool {
        matches!(self.form, Form::Cells(_))
    }

    /// Loads one record. `field` gives `None` for a null.
    pub(super) fn load<'r>(&self, field: impl Fn(usize) -> Option<&'r [u8]>, load: &mut Load) -> Result<()> {
        let get = |at: usize| field(at).map(|text| self.decode(at, text)).transpose();
        let row = get(self.key)?.filter(|row| !row.is_empty());
        let row = row.with_context(|| format!("the row key, in the column '{}', is empty", self.name(self.key)))?;
        let (length, limit) = (row.len(), limits::ROW_KEY_BYTES);
        ensure!(length <= limit, "the row key has {length} bytes, and the limit is {limit}");
        let timestamp = self.timestamp.and_then(&field).filter(|text| !text.is_empty()).map(millis).transpose()?;
        let add = |batch: &mut Batch, family: &[u8], qualifier: &[u8], value: &[u8]| {
            Edit::check_size(&row, qualifier, value.len()).map_err(|problem| anyhow!(problem))?;
            batch.add(&row, family, qualifier, timestamp, value);
            Ok(())
        };
        load.add(&row, |batch| match &self.form {
            Form::Rows(columns) => columns.iter().try_for_each(|(at, (family, qualifier))| {
                get(*at)?.map_or(Ok(()), |value| add(batch, family, qualifier, &value))
            }),
            Form::Cells(parts) => {
                let [family, qualifier, value] =
                    parts.map(|at| get(at)?.with_context(|| format!("{} is null", self.name(at))));
                add(batch, self.families.find(&family?)?, &qualifier?, &value?)
            }
        })
    }

    fn decode<'r>(&self, field: usize, text: &'r [u8]) -> Result<Cow<'r, [u8]>> {
        let bytes = unescaped(text, self.is_escaped);
        let Some(encoding) = self.types[field] else { return Ok(bytes) };
        let misfit = |problem| anyhow!("the column '{}': {problem}", self.name(field));
        Ok(encoding.encode_text(&bytes).map_err(misfit)?.into())
    }

    pub(super) fn name(&self, field: usize) -> &str {
        self.names[field].as_deref().unwrap_or_default()
    }
}

fn unescaped(text: &[u8], is_escaped: bool) -> Cow<'_, [u8]> {
    if is_escaped { from_text(text) } else { text.into() }
}

fn millis(text: &[u8]) -> Result<i64> {
    let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    let wrong = || format!("the timestamp '{}' is not a whole number of milliseconds since 1970", printable(text));
    number.filter(|&ms| TimeRange::ALL.contains(ms)).with_context(wrong)
}

/// The first column is no default: a title, or a file without a header, would then be loaded without a word.
fn find_key(names: &[(usize, &str)], given: Option<&str>) -> Result<usize> {
    if let Some(&(field, _)) = names.iter().find(|(_, name)| Some(*name) == given) {
        return Ok(field);
    }
    let wanted = given.as_slice();
    for keys in if given.is_some() { std::slice::from_ref(&wanted) } else { &KEYS[..] } {
        let mut found = names.iter().filter(|(_, name)| keys.iter().any(|key| key.eq_ignore_ascii_case(name)));
        match (found.next(), found.next()) {
            (Some(&(field, _)), None) => return Ok(field),
            (Some((_, one)), Some((_, other))) => bail!("'{one}' or '{other}' could be the row key; choose with --key"),
            _ => {}
        }
    }
    let mut shown: Vec<_> = names.iter().take(12).map(|(_, name)| format!("'{name:.60}'")).collect();
    shown.extend((names.len() > shown.len()).then(|| "...".to_owned()));
    match given {
        Some(key) => bail!("the key '{key}' is not among the columns [{}]", shown.join(", ")),
        None => bail!("none of the columns [{}] is known as a row key; name one with --key", shown.join(", ")),
    }
}
