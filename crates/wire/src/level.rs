//! How fresh a read must be. HBase's own messages can say only strong or TIMELINE, so attributes say the rest.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use seiwal_model::Token;

use crate::{Exception, attribute, number, pb};

pub const TIMELINE: i32 = 1;
const AFTER: &str = "seiwal.after";
const AGE: &str = "seiwal.age";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    #[default]
    Strong,
    /// Strong if that is quick to have, and otherwise [`Any`](Self::Any).
    Timeline,
    Any,
    Bounded(Duration),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Freshness {
    pub level: Level,
    /// At any level, the read sees these writes.
    pub after: Token,
}

impl Freshness {
    pub fn read(consistency: i32, attributes: &[pb::Named]) -> Result<Self, Exception> {
        let after = attribute(attributes, AFTER).map(Token::decode).transpose();
        let after =
            after.map_err(|error| Exception::invalid(format!("the attribute {AFTER} is not a token: {error}")))?;
        let level = match (number(attributes, AGE)?, consistency == TIMELINE) {
            (Some(ms), _) => Level::Bounded(Duration::from_millis(ms)),
            (None, true) if after.is_some() => Level::Any,
            (None, true) => Level::Timeline,
            (None, false) => Level::Strong,
        };
        Ok(Self { level, after: after.unwrap_or_default() })
    }

    /// Replaces whatever level the two had.
    pub fn write(&self, consistency: &mut Option<i32>, attributes: &mut Vec<pb::Named>) {
        attributes.retain(|attribute| attribute.name != AFTER && attribute.name != AGE);
        *consistency = matches!(self.level, Level::Timeline | Level::Any).then_some(TIMELINE);
        if let Level::Bounded(age) = self.level {
            let ms = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
            attributes.push(pb::Named::new(AGE, Bytes::copy_from_slice(&ms.to_be_bytes())));
        }
        if self.level == Level::Any || !self.after.marks.is_empty() {
            attributes.push(pb::Named::new(AFTER, self.after.encode_to_vec()));
        }
    }
}
