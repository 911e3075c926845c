//! Row keys, made of text and fields.

use std::str::FromStr;

use crate::encoding::Encoding;
use crate::path::{Fields, Path, with_suffix};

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
