//! Seiwal's vocabulary: stamps, schemas, records, queries and filters. Nothing here does IO or reads a clock.

mod catalog;
pub mod envelope;
mod feeds;
pub mod files;
pub mod filter;
pub mod limits;
pub mod linkage;
mod mutation;
pub mod page;
mod progress_map;
pub mod query;
pub mod row;
pub mod schema;
mod stamp;
mod token;
pub mod zone;

pub use generated::*;
pub use stamp::Stamp;

#[allow(clippy::large_enum_variant)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/seiwal.rs"));
}

impl From<u128> for Position {
    fn from(position: u128) -> Self {
        Self { high: (position >> 64) as u64, low: position as u64 }
    }
}

impl From<Position> for u128 {
    fn from(position: Position) -> Self {
        u128::from(position.high) << 64 | u128::from(position.low)
    }
}

/// Shows bytes in a message as HBase does: printable ASCII as it is, the rest as `\xNN`. Long ones are cut short.
pub fn printable(bytes: &[u8]) -> String {
    const SHOWN: usize = 200;
    let tail = if bytes.len() > SHOWN { "..." } else { "" };
    format!("{}{tail}", bytes[..bytes.len().min(SHOWN)].escape_ascii())
}

/// This machine's clock, in milliseconds since 1970.
pub fn now_ms() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// Whether `key` is `start` or later. It spares `memcmp` an empty slice, whose dangling pointer can make it slow.
#[inline]
pub fn reaches(key: &[u8], start: &[u8]) -> bool {
    start.is_empty() || start <= key
}

/// An empty `end` sets no limit.
#[inline]
pub fn is_within(key: &[u8], start: &[u8], end: &[u8]) -> bool {
    reaches(key, start) && (end.is_empty() || key < end)
}
