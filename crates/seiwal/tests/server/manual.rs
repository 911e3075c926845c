//! The commands in the README and in the getting-started page, run as they are written.
//!
//! `./run serve` would build in release, so a stand-in starts the binary under test. `./run test` is what runs this.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use seiwal_testkit::{Dialogue, JavaClient, run};

use crate::support::{BINARY, assert_names};

const README: &str = include_str!("../../../../README.md");
const GETTING_STARTED: &str = include_str!("../../../../docs/getting-started.md");

/// Each with its language.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// One test, because both pages use the usual ports.
#[test]
fn they_work_and_print_what_is_shown() {
    for page in [README, GETTING_STARTED] {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir_all(dir.path().join("target/release")).unwrap();
        symlink(BINARY, dir.path().join("target/release/seiwal")).unwrap();
        let stand_in = "#!/bin/sh\n[ \"$1\" = test ] || exec target/release/seiwal \"$@\"\n";
        fs::write(dir.path().join("run"), stand_in).unwrap();
        fs::set_permissions(dir.path().join("run"), fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}/target/release:{}", dir.path().display(), std::env::var("PATH").unwrap());
        let shell = |text: &str| {
            let mut bash = Command::new("bash");
            bash.current_dir(&dir).env("PATH", &path).env("no_proxy", "*").args(["-euo", "pipefail", "-c", text]);
            bash
        };
        let (mut server, mut printed) = (None, String::new());
        for (language, text) in blocks(page) {
            match language {
                "sh" if server.is_none() => {
                    let server = server.insert(Dialogue::start(&mut shell(&format!("exec {text}"))).unwrap());
                    while server.hear().unwrap() != "ready" {}
                }
                "sh" => printed = run(&mut shell(text)).unwrap(),
                "text" => assert_names(&printed, &text.lines().collect::<Vec<_>>()),
                "java" => {
                    let source = tempfile::tempdir().unwrap();
                    fs::write(source.path().join("Hello.java"), text).unwrap();
                    printed = run(&mut JavaClient::compile(&source).unwrap().command("Hello")).unwrap();
                    assert_eq!(printed, "hello\n");
                }
                other => panic!("a block of {other} is not tested"),
            }
        }
        assert!(!printed.is_empty());
    }
}
