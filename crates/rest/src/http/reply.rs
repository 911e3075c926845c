//! Replies, whole or as a stream.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body_util::{Either, Full, StreamBody};
use hyper::body::Frame;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

use super::{Media, gzip};
use crate::fault::{Fault, Result};

/// A failure cuts the connection without the chunk that ends a body.
pub(super) type Chunks = BoxStream<'static, Result<Bytes>>;
type Frames = StreamBody<BoxStream<'static, Result<Frame<Bytes>>>>;

enum Content {
    Whole(Bytes),
    Stream(Chunks),
}

pub(crate) struct Reply(Response<Content>);

impl Reply {
    pub(crate) fn empty(status: StatusCode) -> Self {
        let mut response = Response::new(Content::Whole(Bytes::new()));
        *response.status_mut() = status;
        Self(response)
    }

    pub(crate) fn ok() -> Self {
        Self::empty(StatusCode::OK)
    }

    pub(crate) fn created(url: String) -> Result<Self> {
        Self::empty(StatusCode::CREATED).with(header::LOCATION, url)
    }

    pub(crate) fn whole(media: Media, body: impl Into<Bytes>) -> Self {
        Self(Response::new(Content::Whole(body.into()))).with_fixed(header::CONTENT_TYPE, media.name())
    }

    pub(crate) fn stream(media: Media, chunks: Chunks) -> Self {
        Self(Response::new(Content::Stream(chunks))).with_fixed(header::CONTENT_TYPE, media.name())
    }

    pub(crate) fn uncached(self) -> Self {
        self.with_fixed(header::CACHE_CONTROL, "no-cache")
    }

    pub(crate) fn with(mut self, name: impl header::IntoHeaderName, value: String) -> Result<Self> {
        let value = HeaderValue::try_from(value).map_err(|_| Fault::bad("the path cannot be repeated in a header"))?;
        self.0.headers_mut().insert(name, value);
        Ok(self)
    }

    fn with_fixed(mut self, name: HeaderName, value: &'static str) -> Self {
        self.0.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }

    pub(super) async fn zipped(self) -> Result<Self> {
        if !self.0.headers().contains_key(header::CONTENT_TYPE) {
            return Ok(self);
        }
        let (head, content) = self.0.into_parts();
        let content = match content {
            Content::Whole(body) => Content::Whole(gzip::zip(body).await?),
            Content::Stream(chunks) => Content::Stream(gzip::zip_stream(chunks)),
        };
        Ok(Self(Response::from_parts(head, content)).with_fixed(header::CONTENT_ENCODING, "gzip"))
    }

    pub(super) fn into_response(self) -> Response<Either<Full<Bytes>, Frames>> {
        let framed = |chunk: Result<Bytes>| {
            chunk.map(Frame::data).inspect_err(|fault| {
                tracing::warn!("a REST reply is cut short: {}", fault.to_string().trim_end().replace("\r\n", ": "));
            })
        };
        self.0.map(|content| match content {
            Content::Whole(body) => Either::Left(Full::new(body)),
            Content::Stream(chunks) => Either::Right(StreamBody::new(chunks.map(framed).boxed())),
        })
    }
}

impl From<Fault> for Reply {
    fn from(fault: Fault) -> Self {
        let mut reply = Self::whole(Media::Text, fault.to_string());
        *reply.0.status_mut() = fault.status;
        fault.allow.into_iter().fold(reply, |reply, methods| reply.with_fixed(header::ALLOW, methods))
    }
}
