//! Takes a command's arguments apart. Whatever no one takes is an error, so that a typo never passes for a default.

use std::collections::VecDeque;

use anyhow::{Context, Result, bail, ensure};

use super::output::escaped;
use super::syntax::Value;

impl Value {
    /// A number or a flag stands for its text, as in HBase's shell.
    pub(super) fn bytes(self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Number(number) => Ok(number.to_string().into()),
            Self::Flag(flag) => Ok(flag.to_string().into()),
            Self::List(_) | Self::Hash(_) => bail!("expected a string, not a list or a hash"),
        }
    }

    pub(super) fn text(self) -> Result<String> {
        String::from_utf8(self.bytes()?).context("expected text")
    }

    pub(super) fn number<N: std::str::FromStr>(self) -> Result<N> {
        let bytes = self.bytes()?;
        let number = str::from_utf8(&bytes).ok().and_then(|text| text.parse().ok());
        number.with_context(|| format!("'{}' is not a whole number in the range that is allowed here", escaped(&bytes)))
    }

    pub(super) fn flag(self) -> Result<bool> {
        self.text()?.to_lowercase().parse().context("expected true or false")
    }

    /// One value stands for a list of itself.
    pub(super) fn list(self) -> Result<Vec<Self>> {
        Ok(if let Self::List(items) = self { items } else { vec![self] })
    }

    pub(super) fn options(self) -> Result<Options> {
        if let Self::Hash(pairs) = self { Ok(Options(pairs)) } else { bail!("expected {{KEY => value, ...}}") }
    }
}

pub(super) struct Arguments(pub(super) VecDeque<Value>);

impl Arguments {
    pub(super) fn required(&mut self, what: &str) -> Result<Value> {
        self.optional().with_context(|| format!("{what} is missing"))
    }

    /// The next one, unless that is a hash.
    pub(super) fn optional(&mut self) -> Option<Value> {
        self.0.pop_front_if(|value| !matches!(value, Value::Hash(_)))
    }

    pub(super) fn table(&mut self) -> Result<String> {
        self.required("the table's name")?.text()
    }

    /// All that are left must be hashes, and are merged.
    pub(super) fn options(self) -> Result<Options> {
        let hashes = self.0.into_iter().map(|value| value.options().context("there are too many arguments"));
        Ok(Options(hashes.collect::<Result<Vec<_>>>()?.into_iter().flat_map(|options| options.0).collect()))
    }

    pub(super) fn end(self) -> Result<()> {
        self.options()?.end()
    }

    /// For a command that takes nothing else.
    pub(super) fn only(mut self, what: &str) -> Result<String> {
        let name = self.required(what)?.text()?;
        self.end().map(|()| name)
    }
}

pub(super) struct Options(pub(super) Vec<(String, Value)>);

impl Options {
    /// The value under any of `keys`.
    pub(super) fn take<T>(&mut self, keys: &[&str], read: fn(Value) -> Result<T>) -> Result<Option<T>> {
        let mut found: Vec<_> = self.0.extract_if(.., |(key, _)| keys.contains(&&key[..])).collect();
        ensure!(found.len() <= 1, "{} is given twice", keys[0]);
        found.pop().map(|(key, value)| read(value).context(key)).transpose()
    }

    pub(super) fn end(self) -> Result<()> {
        self.0.first().map_or(Ok(()), |(key, _)| bail!("{key} is not known here"))
    }
}
