//! The disk under the data directory fills up. These tests need `unshare` and user namespaces.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;

use seiwal_testkit::{Dialogue, SeiwalOptions};
use seiwal_wire::Class;
use tempfile::{TempDir, tempdir};

use crate::support::requests::{key, noise, value};
use crate::support::{Backend, Rig, assert_fails, eventually, on_every_log};

const NO_SPACE: &str = "No space left";
const VALUE_BYTES: usize = 50_000;

on_every_log!(writes_resume_once_there_is_room, a_restart_on_a_full_disk_loses_nothing);

/// A small file system in the mount namespace of a process that does nothing else. It is reached through `/proc`.
struct Disk {
    root: PathBuf,
    _holder: Dialogue,
    _mount_point: TempDir,
}

impl Disk {
    fn mount() -> Self {
        // After a failed flush, RocksDB waits for room for a whole write buffer.
        const SCRIPT: &str = r#"mount -t tmpfs -o size=256m tmpfs "$0" && cd "$0" && echo mounted && exec cat"#;
        let (mount_point, mut unshare) = (tempdir().unwrap(), Command::new("unshare"));
        unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", SCRIPT]).arg(mount_point.path());
        let mut holder = Dialogue::start(&mut unshare).unwrap();
        assert_eq!(holder.hear().unwrap(), "mounted");
        Self { root: format!("/proc/{}/cwd", holder.pid()).into(), _holder: holder, _mount_point: mount_point }
    }

    fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.root.join("ballast")).unwrap();
        let block = vec![1; 1 << 20];
        let error = std::iter::repeat_with(|| ballast.write_all(&block)).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    fn make_room(&self) {
        fs::remove_file(self.root.join("ballast")).unwrap();
    }
}

/// A node whose disk has filled up. Its table `t` has had the rows below `acknowledged` acknowledged, and one refused.
struct Stuck {
    rig: Rig,
    acknowledged: usize,
    disk: Disk,
}

fn content(number: usize) -> Vec<u8> {
    noise(number as u64, VALUE_BYTES)
}

impl Stuck {
    fn new(backend: Backend) -> Self {
        let disk = Disk::mount();
        let rig = Rig::start_from(backend, SeiwalOptions { data: Some(disk.root.join("data")), ..Default::default() });
        let mut table = rig.create("t");
        table.put(&key(0), "f:q", content(0)).unwrap();
        disk.fill();
        assert_fails(table.flush(), Class::PleaseHold, &["table t ", NO_SPACE]);

        // A write that Kafka has taken waits for the store until its deadline.
        table.connection.timeout_ms = Some(3000);
        let refused = |number| Some((number, table.put(&key(number), "f:q", content(number)).err()?));
        let (acknowledged, error) = (1..2000).find_map(refused).expect("no write was refused");
        assert_fails::<()>(Err(error), Class::TooBusy, &["table t ", NO_SPACE]);
        Self { rig, acknowledged, disk }
    }

    fn assert_nothing_is_lost(&self) {
        let mut table = self.rig.table("t");
        for number in 0..self.acknowledged {
            assert!(value(&table.get(&key(number)).unwrap()) == content(number), "row {number} is damaged");
        }
    }

    /// Requires that the refused write succeeds when it is sent again, and that all rows then survive a crash.
    fn assert_recovers(mut self) {
        let (mut table, number) = (self.rig.table("t"), self.acknowledged);
        eventually("a write succeeds", || table.put(&key(number), "f:q", content(number)).is_ok());
        eventually("a flush succeeds", || table.flush().is_ok());
        self.acknowledged += 1;
        self.assert_nothing_is_lost();
        self.rig.crash();
        self.assert_nothing_is_lost();
    }
}

fn writes_resume_once_there_is_room(backend: Backend) {
    let stuck = Stuck::new(backend);
    if stuck.rig.backend == Backend::Embedded {
        // On Kafka a read needs the lease, and so a record that the store has applied.
        stuck.assert_nothing_is_lost();
    }
    stuck.disk.make_room();
    stuck.assert_recovers();
}

fn a_restart_on_a_full_disk_loses_nothing(backend: Backend) {
    let mut stuck = Stuck::new(backend);
    stuck.rig.node.kill().unwrap();
    stuck.disk.fill();
    stuck.rig.node.start().unwrap();
    assert_fails(stuck.rig.table("t").put("refused", "f:q", content(0)), Class::TooBusy, &[NO_SPACE]);
    stuck.disk.make_room();
    stuck.assert_recovers();
}
