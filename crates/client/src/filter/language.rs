//! HBase's filter language: `Name(argument, ...)`, joined by `SKIP` and `WHILE`, then `AND`, then `OR`.

use std::ops::Bound;

use bytes::Bytes;
use prost::Message;
use seiwal_model::printable;
use seiwal_wire::filter::PACKAGE;
use seiwal_wire::pb::{Named, filters};

use super::{ALL, ANY, Comparator, Filter, Relation, object, wrapping};
use crate::{Error, Result};

const MOST_NESTED: usize = 30;
const RELATIONS: [(&str, Relation); 6] = [
    ("<=", Relation::LessOrEqual),
    (">=", Relation::GreaterOrEqual),
    ("!=", Relation::NotEqual),
    ("<", Relation::Less),
    (">", Relation::Greater),
    ("=", Relation::Equal),
];

enum Argument {
    Text(Bytes),
    Number(i64),
    Flag(bool),
    Relation(Relation),
}

pub(super) fn parse(text: &[u8]) -> Result<Filter> {
    let mut parser = Parser { rest: text.trim_ascii_end() };
    let filter = parser.any(0)?;
    if parser.rest.trim_ascii().is_empty() { Ok(filter) } else { Err(parser.expected("AND, OR or the end")) }
}

struct Parser<'t> {
    rest: &'t [u8],
}

impl<'t> Parser<'t> {
    fn expected(&self, what: &str) -> Error {
        Error::invalid(format!("the filter needs {what} at '{}'", printable(self.rest.trim_ascii())))
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_ascii_start().strip_prefix(token.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'t str {
        let rest = self.rest.trim_ascii_start();
        let (word, rest) =
            rest.split_at(rest.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'-').count());
        self.rest = rest;
        str::from_utf8(word).expect("it is ASCII")
    }

    fn any(&mut self, depth: usize) -> Result<Filter> {
        self.list("OR", ANY, |parser| parser.list("AND", ALL, |parser| parser.term(depth)))
    }

    fn list(&mut self, word: &str, operator: i32, member: impl Fn(&mut Self) -> Result<Filter>) -> Result<Filter> {
        let mut members = vec![member(self)?];
        while self.take(word) {
            members.push(member(self)?);
        }
        Ok(Filter::list(operator, members))
    }

    fn term(&mut self, depth: usize) -> Result<Filter> {
        if depth > MOST_NESTED {
            return Err(Error::invalid(format!("the filter is nested more than {MOST_NESTED} deep")));
        }
        if self.take("(") {
            let filter = self.any(depth + 1)?;
            return if self.take(")") { Ok(filter) } else { Err(self.expected("')'")) };
        }
        let name = self.word();
        if let Some((_, class)) =
            [("SKIP", "SkipFilter"), ("WHILE", "WhileMatchFilter")].into_iter().find(|one| one.0 == name)
        {
            return Ok(Filter(object(class, &wrapping(self.term(depth + 1)?.0.encode_to_vec()))));
        }
        if name.is_empty() || !self.take("(") {
            return Err(self.expected("a name and '('"));
        }
        let mut arguments = Vec::new();
        while !self.take(")") {
            if !arguments.is_empty() && !self.take(",") {
                return Err(self.expected("',' or ')'"));
            }
            arguments.push(self.argument()?);
        }
        build(name, &arguments)
    }

    fn argument(&mut self) -> Result<Argument> {
        if let Some((_, relation)) = RELATIONS.into_iter().find(|(token, _)| self.take(token)) {
            return Ok(Argument::Relation(relation));
        }
        if self.take("'") {
            return self.quoted().map(Argument::Text);
        }
        let before = Self { rest: self.rest };
        let missing = |_| before.expected("a quoted text, a number, true, false or a comparison");
        let word = self.word().to_ascii_lowercase();
        word.parse().map(Argument::Number).or_else(|_| word.parse().map(Argument::Flag)).map_err(missing)
    }

    /// Two quotes stand for one.
    fn quoted(&mut self) -> Result<Bytes> {
        let mut text = Vec::new();
        loop {
            let end =
                self.rest.iter().position(|&byte| byte == b'\'').ok_or_else(|| self.expected("a closing quote"))?;
            text.extend_from_slice(&self.rest[..end]);
            self.rest = &self.rest[end + 1..];
            match self.rest.strip_prefix(b"'") {
                Some(rest) => self.rest = rest,
                None => return Ok(text.into()),
            }
            text.push(b'\'');
        }
    }
}

fn build(name: &str, arguments: &[Argument]) -> Result<Filter> {
    use Argument::{Flag, Number, Relation, Text};
    let wrong = || Error::invalid(format!("{name} is not a known filter, or does not take these arguments"));
    let small = |number: &i64| i32::try_from(*number).ok().filter(|&number| number >= 0).ok_or_else(wrong);
    Ok(match (name, arguments) {
        ("KeyOnlyFilter", []) => Filter::keys_only(),
        ("KeyOnlyFilter", [Flag(lengths)]) => Filter::numbered(name, (*lengths).into()),
        ("FirstKeyOnlyFilter", []) => Filter::first_cell(),
        ("PrefixFilter" | "ColumnPrefixFilter" | "InclusiveStopFilter", [Text(key)]) => {
            Filter(object(name, &wrapping(key)))
        }
        ("PageFilter" | "ColumnCountGetFilter", [Number(count)]) => Filter::numbered(name, small(count)?.into()),
        ("ColumnPaginationFilter", [Number(limit), Number(offset)]) => {
            Filter::column_page(small(limit)?, small(offset)?)
        }
        ("MultipleColumnPrefixFilter", [_, ..]) => {
            let prefixes = arguments.iter().map(|one| if let Text(prefix) = one { Some(prefix) } else { None });
            Filter::qualifier_prefixes(prefixes.collect::<Option<Vec<_>>>().ok_or_else(wrong)?)
        }
        ("TimestampsFilter", _) => {
            let timestamps = arguments.iter().map(|one| if let Number(time) = one { Some(*time) } else { None });
            Filter::timestamps(timestamps.collect::<Option<Vec<_>>>().ok_or_else(wrong)?)
        }
        ("ColumnRangeFilter", [Text(low), Flag(has_low), Text(high), Flag(has_high)]) => {
            let [low, high] = [(low, has_low), (high, has_high)].map(|(key, is_included)| match is_included {
                _ if key.is_empty() => Bound::Unbounded,
                true => Bound::Included(&key[..]),
                false => Bound::Excluded(&key[..]),
            });
            Filter::qualifier_range(low, high)
        }
        ("RowFilter" | "FamilyFilter" | "QualifierFilter" | "ValueFilter", [Relation(relation), Text(operand)]) => {
            Filter::comparing(name, *relation, comparator(*relation, operand)?)
        }
        (
            "SingleColumnValueFilter" | "SingleColumnValueExcludeFilter",
            [Text(family), Text(qualifier), Relation(relation), Text(operand), flags @ ..],
        ) => {
            let flags = match flags {
                [] => [false, true],
                [Flag(drop_if_missing), Flag(newest_only)] => [*drop_if_missing, *newest_only],
                _ => return Err(wrong()),
            };
            let column = (family.clone(), qualifier.clone());
            let filter = Filter::single_column(column, *relation, comparator(*relation, operand)?, flags);
            if name == "SingleColumnValueFilter" { filter } else { Filter(object(name, &wrapping(filter.0.value()))) }
        }
        ("ColumnValueFilter", [Text(family), Text(qualifier), Relation(relation), Text(operand)]) => {
            let column = (family.clone(), qualifier.clone());
            let Filter(same) = Filter::single_column(column, *relation, comparator(*relation, operand)?, [false; 2]);
            Filter(Named { name: format!("{PACKAGE}{name}"), ..same })
        }
        ("DependentColumnFilter", [Text(family), Text(qualifier), rest @ ..]) => {
            const NO_TEST: i32 = 6;
            let (exclude, relation, comparator) = match rest {
                [] => (false, NO_TEST, None),
                [Flag(exclude)] => (*exclude, NO_TEST, None),
                [Flag(exclude), Relation(relation), Text(operand)] => {
                    (*exclude, *relation as i32, Some(comparator(*relation, operand)?.0))
                }
                _ => return Err(wrong()),
            };
            let (family, qualifier) = (Some(family.clone()), Some(qualifier.clone()));
            let comparison = filters::Comparison { relation, comparator };
            Filter(object(name, &filters::Dependent { comparison, family, qualifier, exclude: Some(exclude) }))
        }
        _ => return Err(wrong()),
    })
}

fn comparator(relation: Relation, text: &[u8]) -> Result<Comparator> {
    let mut parts = text.splitn(2, |&byte| byte == b':');
    let (kind, operand) = (parts.next().unwrap_or_default(), parts.next());
    let is_equality = matches!(relation, Relation::Equal | Relation::NotEqual);
    Ok(match (kind, operand, operand.and_then(|operand| str::from_utf8(operand).ok()).filter(|_| is_equality)) {
        (b"binary", Some(operand), _) => Comparator::binary(operand),
        (b"binaryprefix", Some(operand), _) => Comparator::prefix(operand),
        (b"substring", _, Some(part)) => Comparator::substring(part),
        (b"regexstring", _, Some(pattern)) => Comparator::regex(pattern),
        (b"regexstringnocase", _, Some(pattern)) => Comparator::regex(&format!("(?i){pattern}")),
        _ => {
            let kinds = "binary: or binaryprefix:, or with = and != substring:, regexstring: or regexstringnocase:";
            return Err(Error::invalid(format!("the comparator '{}' must start with {kinds}", printable(text))));
        }
    })
}
