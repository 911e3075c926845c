//! The stock client writing in several ways at once, and keeping track of what was acknowledged.

use seiwal_testkit::Dialogue;

use super::java;

pub(crate) struct Load(Dialogue);

impl Load {
    /// It makes a table of five regions.
    pub(crate) fn start(quorum: &str) -> Self {
        let mut load = Dialogue::start(java().command("CrashLoad").arg(quorum)).unwrap();
        assert_eq!(load.hear().unwrap(), "running");
        Self(load)
    }

    /// In each round, every thread has more calls acknowledged.
    pub(crate) fn await_progress(&mut self, rounds: usize) {
        for _ in 0..rounds {
            assert_eq!(self.0.ask("progress").unwrap(), "ok");
        }
    }

    /// Requires that the table holds exactly what was acknowledged, and prints the totals.
    pub(crate) fn verify(mut self) {
        self.await_progress(1);
        let mut line = self.0.ask("stop").unwrap();
        while line != "verified" {
            println!("{line}");
            line = self.0.hear().unwrap();
        }
    }
}
