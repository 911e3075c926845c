//! Base64, in which JSON and XML hold all bytes.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use bytes::{Bytes, BytesMut};
use seiwal_model::printable;

use crate::fault::{Fault, Result};

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static STANDARD: LazyLock<base64::engine::Simd> = LazyLock::new(|| base64::engine::Simd::standard(PAD_INDIFFERENT));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
static STANDARD: LazyLock<base64::engine::GeneralPurpose> =
    LazyLock::new(|| base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, PAD_INDIFFERENT));

pub(crate) fn encode(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

pub(super) fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room");
}

pub(crate) fn decode(what: &str, text: &[u8]) -> Result<Bytes> {
    decode_in(&mut BytesMut::new(), what, text)
}

/// The result is cut from `arena`, so that many share one allocation. The text may be wrapped and indented.
pub(super) fn decode_in(arena: &mut BytesMut, what: &str, text: &[u8]) -> Result<Bytes> {
    arena.resize(base64::decoded_len_estimate(text.len()), 0);
    let length = STANDARD.decode_slice(text, arena).or_else(|_| {
        let joined: Vec<_> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
        STANDARD.decode_slice(joined, arena)
    });
    Ok(arena.split_to(length.map_err(|error| garbled(what, text, error))?).freeze())
}

/// The alphabet with `-` and `_`.
pub(crate) fn decode_url(what: &str, text: &[u8]) -> Result<Bytes> {
    URL_SAFE_PAD_INDIFFERENT.decode(text).map(Bytes::from).map_err(|error| garbled(what, text, error))
}

fn garbled(what: &str, text: &[u8], error: impl std::fmt::Display) -> Fault {
    Fault::bad(format!("{what} must be base64, not '{}' ({error})", printable(text)))
}
