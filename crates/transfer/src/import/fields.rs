//! Splits a record of CSV or TSV. The `csv` crate would not do: it accepts any quoting, so that one stray quote
//! swallows the lines after it, and it does not tell which fields were quoted.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use memchr::memchr;

use super::layout::MOST_FIELDS;
use super::lines::Lines;
use crate::format::RECORD_BYTES;

const ADVICE: &str = "if quotes are ordinary characters in this file, give --no-quotes";

pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) has_quotes: bool,
    pub(super) trims: bool,
}

/// One record. Its buffers are used again for the next.
#[derive(Default)]
pub(super) struct Fields {
    text: Vec<u8>,
    /// Each with whether it was quoted.
    spans: Vec<(Range<usize>, bool)>,
    /// How many had spaces around them.
    pub(super) trimmed: u64,
}

impl Fields {
    /// Reads the record that starts with the current line.
    pub(super) fn read(&mut self, lines: &mut Lines, dialect: &Dialect) -> Result<()> {
        self.text.clear();
        self.spans.clear();
        self.trimmed = 0;
        let (mut at, mut line) = (0, without_end(&lines.line));
        let spaces = |text: &[u8]| text.iter().take_while(|&&byte| byte == b' ' && byte != dialect.delimiter).count();
        loop {
            ensure!(self.spans.len() < MOST_FIELDS, "it has more than {MOST_FIELDS} fields");
            let (start, first) = (self.text.len(), at + spaces(&line[at..]));
            let is_quoted = dialect.has_quotes && line.get(first) == Some(&b'"');
            if is_quoted {
                let (opened, field) = (lines.number, self.spans.len() + 1);
                at = self.read_quoted(lines, first + 1)?;
                line = without_end(&lines.line);
                at += spaces(&line[at..]);
                ensure!(
                    line.get(at).is_none_or(|&byte| byte == dialect.delimiter),
                    "field {field} goes on after its closing quote{}; within quotes, write a quote twice, or {ADVICE}",
                    if lines.number == opened { String::new() } else { format!(" on line {}", lines.number) }
                );
            } else {
                let whole = &line[at..memchr(dialect.delimiter, &line[at..]).map_or(line.len(), |length| at + length)];
                let kept = if dialect.trims { whole.trim_ascii() } else { whole };
                self.trimmed += u64::from(kept.len() < whole.len());
                self.text.extend_from_slice(kept);
                at += whole.len();
            }
            self.spans.push((start..self.text.len(), is_quoted));
            if at == line.len() {
                return Ok(());
            }
            at += 1;
        }
    }

    /// Returns the place behind the closing quote, in what is then the current line.
    fn read_quoted(&mut self, lines: &mut Lines, mut at: usize) -> Result<usize> {
        let field = self.spans.len() + 1;
        loop {
            let rest = &lines.line[at..];
            let quote = memchr(b'"', rest);
            self.text.extend_from_slice(&rest[..quote.unwrap_or(rest.len())]);
            match quote {
                Some(quote) if rest.get(quote + 1) == Some(&b'"') => {
                    self.text.push(b'"');
                    at += quote + 2;
                }
                Some(quote) => return Ok(at + quote + 1),
                None => {
                    let open = || format!("the quote that starts field {field} is not closed");
                    ensure!(self.text.len() <= RECORD_BYTES, "{} within {} MiB; {ADVICE}", open(), RECORD_BYTES >> 20);
                    let next = lines.number + 1;
                    let has_more = lines.go_on().with_context(|| format!("field {field} goes on in line {next}"))?;
                    ensure!(has_more, "{}; {ADVICE}", open());
                    at = 0;
                }
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn get(&self, field: usize) -> &[u8] {
        &self.text[self.spans[field].0.clone()]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|field| self.get(field))
    }

    pub(super) fn is_quoted(&self, field: usize) -> bool {
        self.spans[field].1
    }

    pub(super) fn are_all_empty(&self) -> bool {
        self.text.is_empty()
    }
}

pub(super) fn without_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
