//! Moves rows between tables and files, as a client of the cluster. `docs/import.md` describes the files.

mod export;
mod format;
mod import;
mod progress;
mod schema;

pub use export::ExportJob;
pub use import::ImportJob;
