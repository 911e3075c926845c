//! Puts a cluster through faults while clients use it, and checks that what they saw is linearizable.
//!
//! A seed gives a [`script`] of faults. [`sim`] plays it on simulated time, network and log, so that the same seed gives
//! the same history. [`real`] plays it on processes and Kafka brokers. Both run the same [`workload`], and so does [`sites`], on a
//! stretched log. [`sim::run_linked`] has three clusters instead, which must converge.

mod caller;
mod check;
mod history;
mod linked;
pub mod real;
mod script;
pub mod sim;
pub mod sites;
mod workload;

pub use history::History;
pub use linked::Tally;
