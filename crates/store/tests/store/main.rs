//! Tests of the store through its public interface.

mod cases;
mod feeds;
mod harness;
mod links;
mod outsiders;
mod property;
mod settings;
mod shortcuts;
mod split;
