//! What the user is told, during a transfer and after it.

use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

/// It shows only if standard error is a terminal, and goes when it is dropped.
pub(crate) fn bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{wide_bar} {percent}%  {msg}  {bytes_per_sec}  {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {msg}  {bytes}  {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("both are valid");
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
