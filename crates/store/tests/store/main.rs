//! Tests of the store through its public interface.

mod cases;
mod harness;
mod model;
mod outsiders;
mod property;
mod random;
mod split;
