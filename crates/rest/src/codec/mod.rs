//! The forms of bodies, and of the scalars in them and in URLs.

pub(crate) mod base64;
pub(crate) mod cells_in;
pub(crate) mod cells_out;
mod document;
mod fields;
mod xml;

use std::borrow::Cow;
use std::str::FromStr;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use percent_encoding::percent_decode;

pub(crate) use self::document::Document;
pub(crate) use self::fields::{Fields, Model};
use crate::fault::{Fault, Result};

/// A body as text: UTF-8, or what its byte-order mark says.
fn text(body: &[u8]) -> Result<Cow<'_, str>> {
    let (encoding, mark) = Encoding::for_bom(body).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&body[mark..]);
    text.ok_or_else(|| Fault::bad(format!("the body is not valid {}", encoding.name())))
}

/// Part of a URL, in which `+` is a space as in a form.
pub(crate) fn unescape(part: &[u8]) -> Bytes {
    let spaced: Vec<_> = part.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    match percent_decode(&spaced).into() {
        Cow::Owned(decoded) => decoded.into(),
        Cow::Borrowed(_) => spaced.into(),
    }
}

pub(crate) fn number<N: FromStr>(what: &str, text: &[u8]) -> Result<N> {
    let number = str::from_utf8(text.trim_ascii()).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| Fault::not_a("a number in its range", what, text))
}

pub(crate) fn flag(what: &str, text: &[u8]) -> Result<bool> {
    match &text.trim_ascii().to_ascii_lowercase()[..] {
        b"true" | b"1" => Ok(true),
        b"false" | b"0" => Ok(false),
        _ => Err(Fault::not_a("true or false", what, text)),
    }
}
