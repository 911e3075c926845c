//! The release archive, and the check of the licences of what is in it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use seiwal_testkit::{Seiwal, conda_program, run};

use crate::cargo;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub(crate) fn licences() -> Result<()> {
    ensure!(deny(&["check", "licenses"])?.status()?.success(), "a dependency has a licence that deny.toml lacks");
    Ok(())
}

fn deny(args: &[&str]) -> Result<Command> {
    let mut command = Command::new(conda_program("cargo-deny=0.19", "cargo-deny")?);
    command.current_dir(ROOT).args(args);
    Ok(command)
}

pub(crate) fn dist() -> Result<()> {
    licences()?;
    cargo::build(&["--release", "--locked", "--package=seiwal"])?;
    let (target, staging) = (cargo::target_dir()?, tempfile::tempdir()?);
    let name = format!("seiwal-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let (top, built) = (staging.path().join(&name), target.join("release/seiwal"));
    ["bin", "lib", "completions"].iter().try_for_each(|dir| fs::create_dir_all(top.join(dir)))?;
    let files = ["LICENSE", "README.md", "CHANGELOG.md", "docs", "dist/alerts.yml", "dist/seiwal.service"];
    run(Command::new("cp").current_dir(ROOT).arg("-r").args(files).arg(&top))?;
    fs::write(top.join("DEPENDENCIES"), run(&mut deny(&["list", "--layout=crate"])?)?)?;
    for shell in ["bash", "zsh", "fish"] {
        let script = run(Command::new(&built).args(["completions", shell]))?;
        fs::write(top.join("completions").join(format!("seiwal.{shell}")), script)?;
    }
    bundle(&built, &top)?;

    let archive = target.join(format!("{name}.tar.gz"));
    run(Command::new("tar")
        .arg("-czf")
        .arg(&archive)
        .args(["--owner=0", "--group=0", "-C"])
        .arg(staging.path())
        .arg(&name))?;
    let elsewhere = tempfile::tempdir()?;
    run(Command::new("tar").arg("-xzf").arg(&archive).arg("-C").arg(elsewhere.path()))?;
    Seiwal::serve(elsewhere.path().join(name).join("bin/seiwal"))?.stop().context("the archive does not serve")?;
    println!("{} serves", archive.display());
    Ok(())
}

/// Copies the binary, with the libraries that it takes from beyond the system's, and has it look for them beside itself.
fn bundle(built: &Path, top: &Path) -> Result<()> {
    let (binary, listing) = (top.join("bin/seiwal"), run(Command::new("ldd").arg(built))?);
    for line in listing.lines() {
        let [name, "=>", path, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        if !["/lib", "/usr/lib"].iter().any(|system| path.starts_with(system)) {
            fs::copy(path, top.join("lib").join(name)).with_context(|| format!("cannot copy {name}"))?;
        }
    }
    fs::copy(built, &binary)?;
    let mut patchelf = Command::new(conda_program("patchelf=0.19", "patchelf")?);
    run(patchelf.args(["--set-rpath", "$ORIGIN/../lib"]).arg(&binary)).map(drop)
}
