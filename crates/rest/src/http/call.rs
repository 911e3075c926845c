//! A request that has arrived whole.

use std::net::SocketAddr;
use std::str::FromStr;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{ACCEPT, ACCEPT_ENCODING, AsHeaderName, CONTENT_ENCODING, CONTENT_TYPE, HOST};
use hyper::http::request::Parts;
use seiwal_bridge::http::IDLE;
use seiwal_model::limits::REQUEST_BYTES;
use seiwal_model::printable;

use super::gzip;
use super::media::{self, Media};
use crate::codec::{flag, number, unescape};
use crate::fault::{Fault, Result};

pub(crate) struct Call {
    pub(crate) head: Parts,
    /// Unzipped.
    pub(crate) body: Bytes,
    scheme: &'static str,
    local: SocketAddr,
}

impl Call {
    pub(super) async fn read(head: Parts, body: Incoming, scheme: &'static str, local: SocketAddr) -> Result<Self> {
        let mut call = Self { head, body: collect(body).await?, scheme, local };
        let coding = call.header(CONTENT_ENCODING).filter(|_| !call.body.is_empty()).unwrap_or_default();
        match &coding.to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => call.body = gzip::unzip(call.body).await?,
            b"deflate" | b"br" | b"zstd" | b"compress" => {
                let cause = format!("a body may be compressed with gzip, but not with {}", printable(coding));
                return Err(Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
            }
            // Some clients put their character set here.
            _ => {}
        }
        Ok(call)
    }

    pub(crate) fn header(&self, name: impl AsHeaderName) -> Option<&[u8]> {
        self.head.headers.get(name).map(|value| value.as_bytes())
    }

    /// Every value of a query parameter.
    pub(crate) fn parameters(&self, name: &str) -> impl Iterator<Item = Bytes> {
        let pairs = self.head.uri.query().unwrap_or_default().split('&');
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        pairs.filter(move |(key, _)| *key == name).map(|(_, value)| unescape(value.as_bytes()))
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<Bytes> {
        self.parameters(name).next()
    }

    pub(crate) fn number<N: FromStr>(&self, name: &str) -> Result<Option<N>> {
        self.parameter(name).filter(|text| !text.is_empty()).map(|text| number(name, &text)).transpose()
    }

    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.parameter(name).filter(|text| !text.is_empty()).map(|text| flag(name, &text)).transpose()
    }

    /// The type that the client likes best. If it has no preference, the first.
    pub(crate) fn accepted(&self, offers: &[Media]) -> Result<Media> {
        let wishes = self.head.headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        media::choose(wishes, offers).ok_or_else(|| {
            Fault::new(StatusCode::NOT_ACCEPTABLE, format!("Accept must allow one of {}", media::names(offers)))
        })
    }

    /// The type of the body, which must be one of `takes`. Without one it is raw bytes.
    pub(crate) fn sent(&self, takes: &[Media]) -> Result<Media> {
        let given = self.header(CONTENT_TYPE).unwrap_or(Media::Raw.name().as_bytes());
        let name = given.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
        takes.iter().copied().find(|media| name.eq_ignore_ascii_case(media.name().as_bytes())).ok_or_else(|| {
            let cause = format!("Content-Type must be one of {}, not '{}'", media::names(takes), printable(given));
            Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause)
        })
    }

    pub(super) fn takes_gzip(&self) -> bool {
        let wishes = self.head.headers.get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
        media::weigh(wishes.unwrap_or_default()).any(|(name, weight)| weight > 0 && name.eq_ignore_ascii_case("gzip"))
    }

    /// Where it was sent, without its query.
    pub(crate) fn url(&self) -> String {
        let host = self.head.headers.get(HOST).and_then(|host| host.to_str().ok());
        let host = host.map_or_else(|| self.local.to_string(), str::to_owned);
        format!("{}://{host}{}", self.scheme, self.head.uri.path())
    }
}

pub(super) fn check_size(bytes: u64) -> Result<()> {
    if bytes > REQUEST_BYTES as u64 {
        return Err(Fault::too_large(format!("a body may have {} MiB, zipped or not", REQUEST_BYTES >> 20)));
    }
    Ok(())
}

async fn collect(mut body: Incoming) -> Result<Bytes> {
    /// How far a length is believed before the bytes have come.
    const TRUSTED_BYTES: u64 = 4 << 20;
    let (promised, mut whole) = (body.size_hint().lower(), Vec::new());
    check_size(promised)?;
    while !body.is_end_stream() {
        let stalled = |_| Fault::new(StatusCode::REQUEST_TIMEOUT, "the rest of the body has not come");
        let Some(frame) = tokio::time::timeout(IDLE, body.frame()).await.map_err(stalled)? else { break };
        let frame = frame.map_err(|error| Fault::bad(format!("the body is cut short or garbled: {error}")))?;
        let Ok(piece) = frame.into_data() else { continue };
        check_size((whole.len() + piece.len()) as u64)?;
        if whole.is_empty() {
            if body.is_end_stream() {
                return Ok(piece);
            }
            whole.reserve(promised.min(TRUSTED_BYTES) as usize);
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole.into())
}
