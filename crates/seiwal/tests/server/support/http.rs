//! Single requests, through curl.

use std::process::Command;

use seiwal_testkit::run;

/// The status and the body. `more` are curl's arguments.
#[track_caller]
pub(crate) fn fetch(url: &str, more: &[&str]) -> (u16, String) {
    let text =
        run(Command::new("curl").args(["-sS", "--noproxy", "*", "-m", "60", "-w", "%{http_code}", url]).args(more));
    let text = text.unwrap();
    let (body, status) = text.split_at(text.len() - 3);
    (status.parse().unwrap(), body.to_owned())
}
