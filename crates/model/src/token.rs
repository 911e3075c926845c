//! Tokens, which say where writes are.

use crate::{Mark, Token};

impl Token {
    /// Makes it stand for the writes up to `mark` too. It keeps one mark for each partition.
    pub fn add(&mut self, mark: Mark) {
        match self.marks.iter_mut().find(|known| known.incarnation == mark.incarnation && known.origin == mark.origin) {
            Some(known) => {
                known.position = known.position.into_iter().chain(mark.position).max_by_key(|&one| u128::from(one));
                known.version = known.version.max(mark.version);
            }
            None => self.marks.push(mark),
        }
    }
}
