//! Assertions and waits.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use seiwal_wire::{Class, Exception};

/// Turns a hang into a failure. Nothing is expected to come near it.
pub(crate) const HANG: Duration = Duration::from_secs(120);

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + HANG;
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn assert_names(message: impl Display, words: &[&str]) {
    let message = message.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "not all of {words:?} are in: {message}");
}

/// Returns the exception's text.
#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, Exception>, class: Class, words: &[&str]) -> String {
    let Err(exception) = result else { panic!("the call succeeded instead of failing with {class:?}") };
    assert_eq!(exception.class, class, "{exception}");
    assert_names(&exception.text, words);
    exception.text
}
