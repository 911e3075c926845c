//! Tests of the store through its public interface.

mod cases;
mod harness;
mod outsiders;
mod property;
mod split;
