//! XML, read as a series of steps and written from a JSON value.
//!
//! Between the two, an element is an object. Its attributes are the scalars in that, and its children are the arrays
//! and objects, under their names. An element that holds only text is a string in an array.

use std::borrow::Cow;
use std::fmt::Write;

use hyper::StatusCode;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesRef, Event};
use quick_xml::{Reader, XmlVersion};
use seiwal_model::printable;
use serde_json::{Map, Value};

use crate::fault::{Fault, Result};

pub(super) const PROLOG: &str = r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#;
const MOST_NESTED: usize = 16;

/// What lies within the root element, and the root's own attributes.
pub(super) enum Step<'a> {
    Open(&'a str),
    /// Of the element that has just been opened.
    Attribute(&'a str, &'a str),
    /// With the text since the last tag.
    Close(&'a str),
}

/// Fails unless `text` is one whole element called `root`. No entity is known but XML's own five.
pub(super) fn walk(text: &str, root: &str, mut visit: impl FnMut(Step<'_>) -> Result<()>) -> Result<()> {
    let (mut reader, mut content) = (Reader::from_str(text), Cow::Borrowed(""));
    reader.config_mut().expand_empty_elements = true;
    let (mut depth, mut has_root) = (0, false);
    loop {
        let at = reader.buffer_position() as usize;
        let wrong = |cause: &dyn std::fmt::Display| {
            let line = 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
            Fault::bad(format!("the XML is wrong at line {line}: {cause}"))
        };
        let piece = match reader.read_event().map_err(|error| wrong(&error))? {
            Event::Start(tag) => {
                let name = tag.local_name();
                match depth {
                    0 if has_root => return Err(wrong(&"there is a second root element")),
                    0 if name.as_ref() != root => return Err(Fault::not_a(root, "the root element", name.as_ref())),
                    0 => has_root = true,
                    MOST_NESTED => return Err(wrong(&format!("elements are nested more than {MOST_NESTED} deep"))),
                    _ => visit(Step::Open(name.as_ref()))?,
                }
                for attribute in tag.attributes() {
                    let attribute = attribute.map_err(|error| wrong(&error))?;
                    let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|error| wrong(&error))?;
                    if attribute.key.prefix().is_none() && attribute.key.0 != "xmlns" {
                        visit(Step::Attribute(attribute.key.0, &value))?;
                    }
                }
                (depth, content) = (depth + 1, Cow::Borrowed(""));
                continue;
            }
            Event::End(_) => {
                depth -= 1;
                if depth > 0 {
                    visit(Step::Close(&std::mem::take(&mut content)))?;
                }
                continue;
            }
            Event::Text(piece) => piece.xml10_content(),
            Event::CData(piece) => piece.xml10_content(),
            Event::GeneralRef(name) => resolve(&name).ok_or_else(|| wrong(&format!("&{}; is unknown", &*name)))?,
            Event::DocType(_) => return Err(wrong(&"a DOCTYPE is not allowed")),
            Event::Eof if has_root && depth == 0 => return Ok(()),
            Event::Eof => return Err(wrong(&format!("it ends before </{root}>"))),
            _ => continue,
        };
        match depth {
            0 if piece.trim().is_empty() => {}
            0 => return Err(wrong(&format!("there is text outside <{root}>"))),
            _ if content.is_empty() => content = piece,
            _ => content.to_mut().push_str(&piece),
        }
    }
}

fn resolve(reference: &BytesRef<'_>) -> Option<Cow<'static, str>> {
    let character = reference.resolve_char_ref().ok()?.map(|character| character.to_string().into());
    character.or_else(|| resolve_predefined_entity(reference).map(Cow::Borrowed))
}

pub(super) fn read(text: &str, root: &str) -> Result<Value> {
    let (mut current, mut parents) = (Map::new(), Vec::new());
    walk(text, root, |step| {
        match step {
            Step::Open(name) => parents.push((name.to_owned(), std::mem::take(&mut current))),
            Step::Attribute(name, value) => drop(current.insert(name.to_owned(), value.into())),
            Step::Close(content) => {
                let (name, parent) = parents.pop().expect("it has been opened");
                let child = std::mem::replace(&mut current, parent);
                let siblings = current.entry(&name).or_insert(Value::Array(Vec::new())).as_array_mut();
                let siblings = siblings.ok_or_else(|| Fault::bad(format!("{name} is both attribute and element")))?;
                siblings.push(if child.is_empty() { content.into() } else { child.into() });
            }
        }
        Ok(())
    })?;
    Ok(current.into())
}

/// Fails if a name or a text cannot be said in XML.
pub(super) fn write(root: &str, value: &Value) -> Result<String> {
    let mut out = PROLOG.to_owned();
    write_element(&mut out, root, value)?;
    Ok(out)
}

fn write_element(out: &mut String, name: &str, value: &Value) -> Result<()> {
    let members = match value {
        Value::Array(items) => return items.iter().try_for_each(|item| write_element(out, name, item)),
        Value::Object(members) => members,
        Value::Null => return Ok(()),
        scalar => {
            let _ = write!(out, "<{name}>{}</{name}>", escape(scalar)?);
            return Ok(());
        }
    };
    let (attributes, children): (Vec<_>, Vec<_>) =
        members.iter().partition(|(_, value)| value.is_string() || value.is_number());
    let _ = write!(out, "<{name}");
    for (key, value) in attributes {
        let is_name = key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && key.chars().all(|character| character.is_ascii_alphanumeric() || "_-.".contains(character));
        if !is_name || key == "xmlns" {
            return Err(unsayable(key));
        }
        let _ = write!(out, " {key}=\"{}\"", escape(value)?);
    }
    out.push('>');
    let inside = out.len();
    children.into_iter().try_for_each(|(key, child)| write_element(out, key, child))?;
    if out.len() == inside {
        out.insert(inside - 1, '/');
    } else {
        let _ = write!(out, "</{name}>");
    }
    Ok(())
}

fn escape(scalar: &Value) -> Result<String> {
    let Value::String(text) = scalar else { return Ok(scalar.to_string()) };
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '"' => escaped.push_str("&quot;"),
            // A reader would turn them into spaces.
            '\t' | '\n' | '\r' => drop(write!(escaped, "&#{};", u32::from(character))),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => return Err(unsayable(text)),
            _ => escaped.push(character),
        }
    }
    Ok(escaped)
}

fn unsayable(text: &str) -> Fault {
    let cause = format!("XML cannot hold '{}' here; ask for JSON or protobuf", printable(text.as_bytes()));
    Fault::new(StatusCode::NOT_ACCEPTABLE, cause)
}
