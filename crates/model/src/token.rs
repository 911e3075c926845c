//! Tokens, which say where writes are.

use crate::{Mark, Stamp, Token};

impl Token {
    /// Makes it stand for the writes up to `mark` too. It keeps one mark for each partition, and in a linked table for
    /// each shard and origin.
    pub fn add(&mut self, mark: Mark) {
        let lane = |mark: &Mark| (mark.group, Stamp(mark.stamp).origin());
        let is_same = |known: &&mut Mark| {
            (&known.incarnation, &known.origin, &known.rows, lane(known))
                == (&mark.incarnation, &mark.origin, &mark.rows, lane(&mark))
        };
        match self.marks.iter_mut().find(is_same) {
            Some(known) => {
                known.position = known.position.into_iter().chain(mark.position).max_by_key(|&one| u128::from(one));
                (known.version, known.stamp) = (known.version.max(mark.version), known.stamp.max(mark.stamp));
            }
            None => self.marks.push(mark),
        }
    }
}
