//! Names of fields, and how they are found in an event.

use std::fmt;
use std::str::FromStr;

use crate::Event;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Root {
    Value,
    Key,
    Partition,
    Offset,
    Time,
}

#[derive(Clone, Debug)]
pub(crate) struct Path {
    root: Root,
    steps: Vec<String>,
    text: String,
}

impl Path {
    pub(crate) fn is_in_value(&self) -> bool {
        self.root == Root::Value
    }

    /// Its steps joined by underscores, which every sink and query language takes as a name.
    pub(crate) fn flat_name(&self) -> Result<String, String> {
        let name = self.steps.join("_");
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
        let misfit = || format!("the field {self} must be a letter followed by letters, digits, underscores and dots");
        (self.is_in_value() && is_plain).then_some(name).ok_or_else(misfit)
    }
}

impl FromStr for Path {
    type Err = String;

    /// A backslash makes the next character part of a name.
    fn from_str(text: &str) -> Result<Self, String> {
        let (mut steps, mut step, mut characters) = (Vec::new(), String::new(), text.chars());
        while let Some(character) = characters.next() {
            match character {
                '.' => steps.push(std::mem::take(&mut step)),
                '\\' => step.extend(characters.next()),
                other => step.push(other),
            }
        }
        steps.push(step);
        if steps.iter().any(String::is_empty) {
            return Err(format!("'{text}' does not name a field"));
        }
        let root = match text.starts_with('$').then(|| steps.remove(0)).as_deref() {
            None | Some("$value") => Root::Value,
            Some("$key") => Root::Key,
            Some("$partition") => Root::Partition,
            Some("$offset") => Root::Offset,
            Some("$timestamp") => Root::Time,
            Some(other) => return Err(format!("{other} is none of $key, $value, $partition, $offset and $timestamp")),
        };
        Ok(Self { root, steps, text: text.to_owned() })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}'", self.text)
    }
}

/// Reads `FIELD` or `FIELD:SUFFIX`.
pub(crate) fn with_suffix<S: FromStr<Err = String>>(text: &str, default: S) -> Result<(Path, S), String> {
    match text.rsplit_once(':').filter(|(field, _)| !field.ends_with('\\')) {
        Some((field, suffix)) => Ok((field.trim().parse()?, suffix.trim().parse()?)),
        None => Ok((text.trim().parse()?, default)),
    }
}

/// An event, with its value decoded.
pub(crate) struct Fields<'e> {
    pub(crate) event: &'e Event,
    pub(crate) value: Value<'e>,
}

impl Fields<'_> {
    /// Shows a field to `read`, unless the event lacks it. An error names the field.
    pub(crate) fn read<T>(
        &self,
        path: &Path,
        read: impl FnOnce(&Value<'_>) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let number = |number: u64| Value::Number(number.to_string().into());
        let other = match (path.root, self.event.key.as_deref()) {
            (Root::Value, _) => None,
            (Root::Key, Some(key)) if path.steps.is_empty() => Some(Value::Bytes(key.into())),
            (Root::Key, Some(key)) => {
                Some(Value::from_json(key).map_err(|error| format!("its key is not JSON: {error}"))?)
            }
            (Root::Key, None) => return Ok(None),
            (Root::Partition, _) => Some(number(self.event.partition.into())),
            (Root::Offset, _) => Some(number(self.event.offset)),
            (Root::Time, _) => Some(self.event.time_ms.map_or(Value::Null, number)),
        };
        let root = other.as_ref().unwrap_or(&self.value);
        root.descend(&path.steps, read).map_err(|problem| format!("the field {path}: {problem}"))
    }

    /// The same for a field that must be there, and not be null.
    pub(crate) fn require<T>(
        &self,
        path: &Path,
        read: impl FnOnce(&Value<'_>) -> Result<T, String>,
    ) -> Result<T, String> {
        let found =
            self.read(path, |value| if matches!(value, Value::Null) { Ok(None) } else { read(value).map(Some) })?;
        found.flatten().ok_or_else(|| format!("the field {path} is missing or null"))
    }
}
