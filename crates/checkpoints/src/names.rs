//! Object names. Their numbers are hexadecimal and of fixed width, so names sort as the numbers do.

use seiwal_model::Cursor;

/// The epoch and the position at which an object was uploaded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub(crate) epoch: u128,
    pub(crate) position: u128,
}

impl Version {
    pub(crate) fn at(epoch: u128, cursor: &Cursor) -> Self {
        Self { epoch, position: position(cursor) }
    }

    /// The version in the name of a manifest or of a file's object.
    pub(crate) fn of(name: &str) -> Option<Self> {
        let mut fields = name.split('-').map(|field| number(field, 32));
        Some(Self { epoch: fields.next()??, position: fields.next()?? })
    }

    pub(crate) fn manifest(self, id: u32) -> String {
        format!("{:032x}-{:032x}-{id:08x}", self.epoch, self.position)
    }

    pub(crate) fn file(self, fingerprint: u32, name: &str) -> String {
        format!("{}-{name}", self.manifest(fingerprint))
    }
}

pub(crate) fn position(cursor: &Cursor) -> u128 {
    cursor.position.map_or(0, u128::from)
}

pub(crate) fn is_manifest(name: &str) -> bool {
    Version::of(name).is_some() && name.splitn(3, '-').nth(2).and_then(|id| number(id, 8)).is_some()
}

pub(crate) fn catalog(position: u128) -> String {
    format!("{position:032x}")
}

pub(crate) fn catalog_position(name: &str) -> Option<u128> {
    number(name, 32)
}

/// Whether `name` is one visible path segment that means the same on every backend.
pub(crate) fn is_plain(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    !name.is_empty() && !name.starts_with('.') && name.bytes().all(allowed)
}

fn number(text: &str, digits: usize) -> Option<u128> {
    u128::from_str_radix(text, 16).ok().filter(|_| text.len() == digits)
}
