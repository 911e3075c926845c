//! JSON Lines.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::lanes::Load;
use super::layout::{Layout, MOST_FIELDS};
use super::lines::Lines;
use super::options::Options;
use crate::schema::Families;

pub(super) fn read(mut lines: Lines, options: &Options, families: &Families, load: &mut Load) -> Result<()> {
    let (mut last, mut unseen) = (None::<Layout<'_>>, options.typed().collect::<Vec<_>>());
    while lines.start_record(load)? {
        let Object(members) = parse(lines.line.trim_ascii_end())?;
        let names = || members.iter().map(|(name, _)| &name[..]);
        let layout = match last.take() {
            Some(layout) if layout.names.iter().flatten().eq(names()) => layout,
            other => {
                // The first object settles which member is the key.
                let key = other.as_ref().map(|layout| layout.name(layout.key)).or(options.key.as_deref());
                let layout = Layout::new(names().map(|name| Some(name.to_owned())).collect(), key, options, families)?;
                unseen.retain(|name| !layout.has(name));
                layout
            }
        };
        last.insert(layout).load(|field| members[field].1.as_deref().map(str::as_bytes), load)?;
    }
    if let (Some(name), Some(_)) = (unseen.first(), last) {
        bail!("--type names the column '{name}', but the file ends without it");
    }
    Ok(())
}

fn parse(line: &[u8]) -> Result<Object<'_>> {
    let is_array = line.trim_ascii_start().starts_with(b"[");
    ensure!(!is_array, "it starts a JSON array, but each line must be one object; `jq -c '.[]'` makes them so");
    serde_json::from_slice(line).map_err(|error| {
        // The parser sees only this line, and so would call it the first.
        let cause = error.to_string().replace(" at line 1 column ", " at byte ");
        anyhow!("it is not one whole JSON object: {cause}")
    })
}

/// Borrowed, unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Its members in order. A string is its content, a null is `None`, and the rest is as it was written.
struct Object<'a>(Vec<(Cow<'a, str>, Option<Cow<'a, str>>)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut members: M) -> Result<Self, M::Error> {
        while let Some((Text(name), value)) = members.next_entry::<_, Option<&RawValue>>()? {
            if self.0.len() == MOST_FIELDS {
                return Err(Error::custom(format!("it has more than {MOST_FIELDS} members")));
            }
            let content = |json: &'a str| match json.starts_with('"') {
                true => serde_json::from_str(json).map(|Text(text)| text).map_err(|_| unpaired(&name)),
                false => Ok(json.into()),
            };
            let value = value.map(RawValue::get).map(content).transpose()?;
            self.0.push((name, value));
        }
        Ok(self)
    }
}

/// Nothing else can be wrong with a string that has been skipped over.
fn unpaired<E: Error>(name: &str) -> E {
    E::custom(format!("'{name}' has half of a surrogate pair"))
}
