//! Rows and cells.

mod filter_model;
pub(crate) mod reads;
pub(crate) mod scanners;
mod sending;
mod spec;
pub(crate) mod writes;
