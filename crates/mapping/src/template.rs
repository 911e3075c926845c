//! Row keys, made of text and fields.

use std::str::FromStr;

use crate::encoding::Encoding;
use crate::path::{Fields, Path, with_suffix};
use crate::projection::Datum;

#[derive(Debug)]
enum Piece {
    Text(String),
    Field(Path, Encoding),
}

#[derive(Debug)]
pub(crate) struct Template(Vec<Piece>);

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unpaired = || format!("the row '{text}' has a brace without a partner; write one that is meant twice");
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                pieces.push(Piece::Text(rest[..=at].to_owned()));
                rest = after;
                continue;
            }
            let (field, after) =
                after.split_once('}').filter(|(field, _)| brace == "{" && !field.contains('{')).ok_or_else(unpaired)?;
            let (path, encoding) = with_suffix(field, Encoding::Text)?;
            pieces.extend([Piece::Text(rest[..at].to_owned()), Piece::Field(path, encoding)]);
            rest = after;
        }
        if !pieces.iter().any(|piece| matches!(piece, Piece::Field(..))) {
            return Err(format!("the row '{text}' names no field, as {{id}} would"));
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(Self(pieces))
    }
}

impl Template {
    /// One whose fields can be told apart in a key.
    pub(crate) fn reversible(text: &str) -> Result<Self, String> {
        let mut template: Self = text.parse()?;
        template.0.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
        for pair in template.0.windows(2) {
            if let [Piece::Field(path, encoding), Piece::Field(..)] = pair
                && encoding.width().is_none()
            {
                return Err(format!("in the row '{text}', nothing shows where the field {path} ends"));
            }
        }
        Ok(template)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&Path, Encoding)> {
        self.0
            .iter()
            .filter_map(|piece| if let Piece::Field(path, encoding) = piece { Some((path, *encoding)) } else { None })
    }

    pub(crate) fn is_one_text(&self) -> bool {
        matches!(self.0[..], [Piece::Field(_, Encoding::Text)])
    }

    /// The fields in a key. One without a width of its own ends where the text after it first occurs.
    pub(crate) fn parse<'k>(&self, key: &'k [u8]) -> Result<Vec<Datum<'k>>, String> {
        let (mut rest, mut values, misfit) =
            (key, Vec::new(), || "it does not have the form of the mapping's row".to_owned());
        for (place, piece) in self.0.iter().enumerate() {
            match piece {
                Piece::Text(text) => rest = rest.strip_prefix(text.as_bytes()).ok_or_else(misfit)?,
                Piece::Field(path, encoding) => {
                    let length = encoding.width().or_else(|| match self.0.get(place + 1) {
                        Some(Piece::Text(text)) => rest.windows(text.len()).position(|found| found == text.as_bytes()),
                        _ => Some(rest.len()),
                    });
                    let own = length.and_then(|length| rest.split_off(..length)).ok_or_else(misfit)?;
                    values.push(encoding.decode(own).map_err(|problem| format!("the field {path}: {problem}"))?);
                }
            }
        }
        rest.is_empty().then_some(values).ok_or_else(misfit)
    }

    pub(crate) fn render(&self, fields: &Fields<'_>) -> Result<Vec<u8>, String> {
        let mut row = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => row.extend_from_slice(text.as_bytes()),
                Piece::Field(path, encoding) => row.extend(fields.require(path, |value| encoding.encode(value))?),
            }
        }
        Ok(row)
    }
}
