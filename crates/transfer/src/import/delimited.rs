//! CSV and TSV.

use anyhow::{Context, Result, anyhow, bail};
use seiwal_model::printable;

use super::fields::{Dialect, Fields, without_end};
use super::lanes::Load;
use super::layout::{Layout, Name};
use super::lines::Lines;
use super::options::Options;
use crate::progress::counted;
use crate::schema::Families;

/// What spreadsheets put under the first column. They are good row keys too, so they only get a warning.
const TOTALS: [&str; 4] = ["Total", "Totals", "Grand Total", "Sum"];

pub(super) fn read(lines: Lines, usual: u8, options: &Options, families: &Families, load: &mut Load) -> Result<()> {
    let has_header = options.columns.is_empty();
    let given = options.columns.iter().map(|given| name(given.trim().as_bytes()).filter(|name| name != "-"));
    let given = (!has_header).then(|| Layout::fixed(given.collect(), options, families)).transpose()?;
    let mut records = Records::open(lines, usual, options, load)?;
    let layout = match given {
        Some(layout) => layout,
        None => {
            let header = records.next(load)?.context("the file ends without a header")?;
            Layout::fixed(header.iter().map(name).collect(), options, families).map_err(|error| {
                anyhow!("{error}\nIf that line is not the header, pass over it with --skip, or give --columns.")
            })?
        }
    };
    records.dialect.trims &= !layout.is_escaped;
    let keeps_empty = options.keep_empty || layout.is_of_cells();
    let mut shape = Shape::new(&layout.names, has_header, records.dialect.delimiter);
    let mut totals = None;
    while let Some(fields) = records.next(load)? {
        if has_header && !layout.is_escaped && repeats_names(fields, &layout) {
            continue;
        }
        if !has_header && shape.most.is_none() && looks_like_header(fields, &layout) {
            bail!("this looks like a header, and --columns is for files without one; add --skip {}", load.place.record);
        }
        shape.check(fields)?;
        load.tally.trimmed += fields.trimmed;
        let is_kept = |field| keeps_empty || (layout.is_escaped && fields.is_quoted(field));
        layout.load(|field| Some(fields.get(field)).filter(|text| !text.is_empty() || is_kept(field)), load)?;
        let is_total = TOTALS.iter().any(|word| fields.get(layout.key).eq_ignore_ascii_case(word.as_bytes()));
        totals = (is_total && !layout.is_escaped).then_some(load.place);
    }
    load.tally.totals.extend(totals);
    Ok(())
}

struct Records {
    lines: Lines,
    dialect: Dialect,
    fields: Fields,
    /// The current line has yet to be split.
    is_ahead: bool,
}

impl Records {
    fn open(mut lines: Lines, usual: u8, options: &Options, load: &mut Load) -> Result<Self> {
        let (mut is_ahead, mut delimiter) = (lines.start_record(load)?, delimiter_of(&lines.line, usual));
        // Excel's way of naming it.
        if let [b's', b'e', b'p', b'=', named] = *without_end(&lines.line) {
            (is_ahead, delimiter) = (lines.start_record(load)?, named);
        }
        let delimiter = options.delimiter.unwrap_or(delimiter);
        let dialect = Dialect { delimiter, has_quotes: !options.no_quotes, trims: !options.keep_spaces };
        Ok(Self { lines, dialect, fields: Fields::default(), is_ahead })
    }

    fn next(&mut self, load: &mut Load) -> Result<Option<&Fields>> {
        while std::mem::take(&mut self.is_ahead) || self.lines.start_record(load)? {
            self.fields.read(&mut self.lines, &self.dialect)?;
            // A spreadsheet saves its empty rows as bare delimiters.
            if !self.fields.are_all_empty() {
                return Ok(Some(&self.fields));
            }
        }
        Ok(None)
    }
}

/// Which fields a record must have, and which it may.
struct Shape {
    names: usize,
    /// Up to the last that has a name.
    least: usize,
    /// Some programs end every line with a delimiter, but on one line alone it means that fields have shifted. So the
    /// first record decides.
    most: Option<usize>,
    /// The gaps in a header, under which there must be nothing.
    gaps: Vec<usize>,
    source: &'static str,
    delimiter: u8,
}

impl Shape {
    fn new(names: &[Name], has_header: bool, delimiter: u8) -> Self {
        Self {
            names: names.len(),
            least: names.iter().rposition(Option::is_some).map_or(0, |last| last + 1),
            most: None,
            gaps: (0..names.len()).filter(|&field| has_header && names[field].is_none()).collect(),
            source: if has_header { "the header" } else { "--columns" },
            delimiter,
        }
    }

    fn check(&mut self, fields: &Fields) -> Result<()> {
        let Self { names, least, source, .. } = *self;
        let count = fields.len();
        let most = *self.most.get_or_insert(count.clamp(names, names + 1));
        let is_filled = |field: usize| field < count && !fields.get(field).is_empty();
        if !(least..=most).contains(&count) || is_filled(names) {
            let (found, delimiter) = (counted(count as u64, "field"), self.delimiter.escape_ascii());
            bail!("it has {found} separated by '{delimiter}', but {source} has {names}");
        }
        if let Some(&gap) = self.gaps.iter().find(|&&gap| is_filled(gap)) {
            let text = printable(fields.get(gap));
            bail!("field {} has '{text}', but no name in the header; add one, or give --skip and --columns", gap + 1);
        }
        Ok(())
    }
}

/// Spreadsheets save "CSV" with the delimiter of their locale.
fn delimiter_of(line: &[u8], usual: u8) -> u8 {
    let unquoted = || line.split(|&byte| byte == b'"').step_by(2).flatten();
    let count = |delimiter: u8| unquoted().filter(|&&byte| byte == delimiter).count();
    let rank = |&delimiter: &u8| (delimiter == usual && count(usual) > 0, count(delimiter));
    [b'|', b';', b',', b'\t', usual].into_iter().max_by_key(rank).unwrap_or(usual)
}

fn name(field: &[u8]) -> Name {
    (!field.is_empty()).then(|| String::from_utf8_lossy(field).into_owned())
}

/// As where files were joined.
fn repeats_names(fields: &Fields, layout: &Layout<'_>) -> bool {
    fields.iter().eq((0..layout.names.len()).map(|field| layout.name(field).as_bytes()))
}

fn looks_like_header(fields: &Fields, layout: &Layout<'_>) -> bool {
    let is_name = |field: usize| {
        let name = layout.name(field);
        let qualifier = name.split_once(':').map_or(name, |(_, qualifier)| qualifier);
        [name, qualifier].iter().any(|name| !name.is_empty() && fields.get(field).eq_ignore_ascii_case(name.as_bytes()))
    };
    fields.len() >= layout.names.len()
        && (0..layout.names.len()).all(|field| field == layout.key || layout.names[field].is_none() || is_name(field))
}
