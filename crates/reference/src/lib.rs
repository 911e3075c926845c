//! For tests: what a table should hold, and random input to compare it by.

mod dice;
mod model;

pub use dice::{Dice, family};
pub use model::{Cell, Model};
