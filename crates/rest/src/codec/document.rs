//! A small reply, in each of its forms.

use serde_json::Value;

use super::xml;
use crate::fault::Result;
use crate::http::{Call, Media, Reply};

pub(crate) struct Document {
    /// The name of its XML element.
    pub(crate) root: &'static str,
    pub(crate) json: Value,
    /// What its XML is written from, if not from `json`.
    pub(crate) xml: Option<Value>,
    pub(crate) text: String,
    pub(crate) protobuf: Option<Vec<u8>>,
}

impl Document {
    pub(crate) fn send(self, call: &Call) -> Result<Reply> {
        let offers = [Media::Text, Media::Xml, Media::Json, Media::Protobuf, Media::IetfProtobuf];
        let media = call.accepted(if self.protobuf.is_some() { &offers } else { &offers[..3] })?;
        let body = match media {
            Media::Text => self.text.into_bytes(),
            Media::Xml => xml::write(self.root, self.xml.as_ref().unwrap_or(&self.json))?.into_bytes(),
            Media::Json => self.json.to_string().into_bytes(),
            _ => self.protobuf.unwrap_or_default(),
        };
        Ok(Reply::whole(media, body).uncached())
    }
}
