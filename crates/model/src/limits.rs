//! Sizes past which input is refused. Those that HBase has are its defaults.

/// How often a client that makes logged writes looks at their table's schema.
pub const LOG_MAP_PERIOD: std::time::Duration = std::time::Duration::from_secs(2);

pub const ROW_KEY_BYTES: usize = 32_767;
pub const FAMILY_NAME_BYTES: usize = 127;
/// One cell: its row key, qualifier and value.
pub const CELL_BYTES: usize = 10 << 20;
pub const SOURCE_NAME_BYTES: usize = 255;
pub const REQUEST_BYTES: usize = 256 << 20;
/// A row that has to be returned in one piece.
pub const ROW_BYTES: usize = 1 << 30;

/// The upper bounds of the classes in which calls are counted by how long they took.
pub const LATENCY_BOUNDS_US: [u64; 16] = [
    50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000,
];
