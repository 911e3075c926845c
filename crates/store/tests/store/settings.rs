//! Family settings that are not about versions.

use seiwal_model::edit::Kind;
use seiwal_model::query::Query;
use seiwal_model::{Family, TimeRange};

use crate::harness::{DAY_MS, Harness, edit, family, mutation};

fn with(setting: &'static str, value: &str) -> Vec<Family> {
    vec![family(1, "f", &[(setting, value.to_owned())])]
}

#[test]
fn compression_bloom_filters_and_block_sizes_shape_the_files_even_after_a_restart() {
    let mut table = Harness::new(with("COMPRESSION", "NONE"));
    let row = |number| mutation(&format!("{number:08}"), vec![edit(Kind::Put, "q", None, &b"text ".repeat(20))]);
    let batch = table.batch((0..10_000).map(row).collect());
    table.apply(batch);
    let mut size = |setting, value| {
        table.alter(with(setting, value));
        let [altered, restarted] = [(); 2].map(|()| {
            table.store().compact().unwrap();
            let size = table.store().usage().disk_bytes;
            table.crash();
            size
        });
        assert!(altered.abs_diff(restarted) < 1000, "{setting} {value}: {altered}, then {restarted}");
        restarted
    };
    let (plain, fast, dense) = (size("COMPRESSION", "NONE"), size("COMPRESSION", "SNAPPY"), size("COMPRESSION", "GZ"));
    assert!(plain > 1_000_000 && fast < plain / 3 && dense < fast * 3 / 4, "{plain} {fast} {dense}");
    // A filter has ten bits for each row.
    assert!((11_000..14_000).contains(&(plain - size("BLOOMFILTER", "NONE"))));
    assert!(size("BLOCKSIZE", "1024") > plain + 20_000 && size("BLOCKSIZE", "1048576") < plain - 2000);
}

#[test]
fn what_a_wide_row_kept_does_not_return_when_keeping_ends() {
    let mut table = Harness::new(with("KEEP_DELETED_CELLS", "TRUE"));
    table.write(mutation(
        "r",
        (0..100).map(|column| edit(Kind::Put, &column.to_string(), Some(1), &[0; 1000])).collect(),
    ));
    table.write(mutation("r", vec![edit(Kind::DeleteFamily, "", Some(5), b"")]));
    let past = Query { time: TimeRange { from: 0, to: 5 }, ..Query::default() };
    for (keeps, kept) in [("TRUE", 100), ("FALSE", 0)] {
        table.alter(with("KEEP_DELETED_CELLS", keeps));
        table.clock_ms += 8 * DAY_MS;
        // So many writes have the row tidied.
        for _ in 0..20 {
            table.write(mutation("r", vec![edit(Kind::Put, "new", None, b"live")]));
        }
        assert_eq!(table.values("r"), ["live"]);
        assert_eq!(table.get(b"r", past.clone()).len(), kept);
    }
}

#[test]
fn a_kept_version_that_expires_takes_no_live_one_along() {
    let mut table = Harness::new(with("KEEP_DELETED_CELLS", "TRUE"));
    let now = table.clock_ms as i64;
    let mut brief = mutation("r", vec![edit(Kind::Put, "q", Some(now), b"deleted")]);
    brief.steps[0].ttl_ms = Some(1000);
    table.write(brief);
    table.write(mutation("r", vec![edit(Kind::DeleteFamilyVersion, "", Some(now), b"")]));
    table.write(mutation("r", vec![edit(Kind::Put, "q", Some(now - 1), b"live")]));
    table.write(mutation("r", ["x", "y"].map(|column| edit(Kind::Put, column, Some(1), &[0; 20_000])).into()));
    table.clock_ms += 2000;
    table.tick();
    table.store().compact().unwrap();
    assert_eq!(table.values("r")[0], "live");
}
