use std::ops::Bound;
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use seiwal_client::{
    Append, Class, Client, Comparator, Condition, Delete, FamilySchema, Filter, Get, Increment, Mutation, Put,
    Relation, Row, Scan, Select, Table, TableSchema,
};

use crate::support::assert_names;
use crate::support::requests::noise;

/// It has the families `f`, which keeps three versions, and `g`.
pub(super) async fn create(client: &Client, name: &str, splits: &[&str]) -> Table {
    let schema =
        TableSchema::new(name).family(FamilySchema::new("f").set("VERSIONS", 3)).family(FamilySchema::new("g"));
    client.admin().create_split_table(schema, splits).await.unwrap();
    client.table(name)
}

fn show(row: &Row) -> String {
    let cells =
        row.cells.iter().map(|cell| [&cell.family, &cell.qualifier, &cell.value].map(|part| part.escape_ascii()));
    cells.map(|[family, qualifier, value]| format!("{family}:{qualifier}={value}")).collect::<Vec<_>>().join(" ")
}

async fn read(table: &Table, select: Select) -> String {
    table.get(Get::new("r").select(select)).await.unwrap().as_ref().map_or("none".to_owned(), show)
}

async fn rows(table: &Table, scan: Scan) -> Vec<Row> {
    table.scan(scan).try_collect().await.unwrap()
}

pub(super) async fn cells_are_written_selected_and_deleted(client: &Client) {
    let table = create(client, "cells", &[]).await;
    let all = || Select::new().versions(9);
    assert_eq!(read(&table, all()).await, "none");
    for time in 1..=3 {
        table
            .put(Put::new("r").column("f", "a", time.to_string()).column("g", "", "x").column("f", "b", "y").at(time))
            .await
            .unwrap();
    }
    table.put(Put::new("r").column("g", "expired", "z").at(1).ttl(Duration::from_secs(1))).await.unwrap();
    assert_eq!(read(&table, Select::new()).await, "f:a=3 f:b=y g:=x");
    assert_eq!(read(&table, all().column("f", "a").times(1..3)).await, "f:a=2 f:a=1");
    assert_eq!(read(&table, Select::new().column("f", "a").family("f").column("f", "c")).await, "f:a=3 f:b=y");

    table.delete(Delete::new("r").version("f", "a", None).family("g")).await.unwrap();
    table.delete(Delete::new("r").column("f", "b").up_to(2)).await.unwrap();
    table.delete(Delete::new("r").version("f", "a", Some(1))).await.unwrap();
    assert_eq!(read(&table, all()).await, "f:a=2 f:b=y");
    table.delete(Delete::new("r").up_to(2)).await.unwrap();
    assert_eq!(read(&table, all()).await, "f:b=y");
    table.delete(Delete::new("r")).await.unwrap();
    assert_eq!(read(&table, all()).await, "none");
}

pub(super) async fn counters_and_conditions_are_atomic(client: &Client) {
    let table = create(client, "atomic", &["m"]).await;
    let counted =
        try_join_all((0..200).map(|_| table.increment(Increment::new("n").column("f", "n", 2)))).await.unwrap();
    let mut counts: Vec<_> = counted.iter().map(|one| one.row.counter("f", "n").unwrap() / 2).collect();
    counts.sort_unstable();
    assert!(counts.into_iter().eq(1..=200));
    table.append(Append::new("r").column("f", "a", "b")).await.unwrap();
    assert_eq!(show(&table.append(Append::new("r").column("f", "a", "c")).await.unwrap().row), "f:a=bc");

    let put = |qualifier| Mutation::from(Put::new("r").column("g", qualifier, "1"));
    let writes = [
        put("less").only_if(Condition::new("f", "a", Relation::Less, "c")),
        put("greater").only_if(Condition::new("f", "a", Relation::Greater, "c")),
        Put::new("z").column("f", "a", "elsewhere").into(),
        put("absent").only_if(Condition::is_absent("f", "missing")),
        put("both").and(Increment::new("r").column("f", "n", 7)).only_if(Condition::equals("f", "a", "bc")),
        put("neither").and(Delete::new("r").family("f")).only_if(Condition::is_absent("f", "a")),
    ];
    let outcomes: Vec<_> = table.write_many(writes).await.into_iter().map(Result::unwrap).collect();
    assert_eq!(outcomes.iter().map(|one| one.is_applied).collect::<Vec<_>>(), [true, false, true, true, true, false]);
    assert_eq!(outcomes[4].row.counter("f", "n"), Some(7));
    assert_eq!(read(&table, Select::new().family("g")).await, "g:absent=1 g:both=1 g:less=1");

    let found = table.get_many(["z", "nothing", "n", "z"].map(Get::new)).await.unwrap();
    let keys: Vec<_> = found.iter().map(|row| row.as_ref().map(|row| &row.key[..])).collect();
    assert_eq!(keys, [Some(&b"z"[..]), None, Some(b"n"), Some(b"z")]);
}

/// Random bounds, against a sorted list.
pub(super) async fn scans_cross_regions_in_both_directions(client: &Client) {
    const KEYS: [&[u8]; 10] = [b"a", b"b", b"b\0", b"ba", b"b\xFF", b"b\xFF\xFF", b"c", b"f", b"fa", b"\xFF"];
    let table = create(client, "ranges", &["b", "ba", "d", "e", "f"]).await;
    assert!(table.write_many(KEYS.map(|key| Put::new(key).column("f", "", ""))).await.iter().all(Result::is_ok));
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let (mut scan, mut expected) = (Scan::new(), KEYS.to_vec());
        for _ in 0..rng.usize(..3) {
            let bound = rng.choice([&KEYS[..], &[b"d", b"e", b"0"]].concat()).unwrap();
            type Test = fn(&[u8], &[u8]) -> bool;
            let (narrowed, keeps): (_, Test) = match rng.u8(..5) {
                0 => (scan.from(bound), |key, bound| key >= bound),
                1 => (scan.after(bound), |key, bound| key > bound),
                2 => (scan.before(bound), |key, bound| key < bound),
                3 => (scan.through(bound), |key, bound| key <= bound),
                _ => (scan.prefix(bound), |key, bound| key.starts_with(bound)),
            };
            scan = narrowed;
            expected.retain(|key| keeps(key, bound));
        }
        if rng.bool() {
            scan = scan.reversed();
            expected.reverse();
        }
        if let Some(limit) = rng.bool().then(|| rng.usize(..6)) {
            scan = scan.limit(limit as u64);
            expected.truncate(limit);
        }
        let found = rows(&table, scan.clone()).await;
        assert_eq!(found.iter().map(|row| &row.key[..]).collect::<Vec<_>>(), expected, "{scan:?}");
    }
}

pub(super) async fn large_rows_and_many_rows_arrive_whole(client: &Client) {
    const ROWS: u64 = 12_000;
    let table = create(client, "large", &["05"]).await;
    let mut writer = table.buffered_writer();
    for row in 0..ROWS {
        writer.write(Put::new(format!("{row:05}")).column("f", "q", noise(row, 500))).await.unwrap();
    }
    // It takes several pages by itself.
    for column in 0..7 {
        writer.write(Put::new("06000").column("g", [column], noise(column.into(), 1 << 20))).await.unwrap();
    }
    writer.flush().await.unwrap();

    let found = rows(&table, Scan::new()).await;
    assert_eq!((found.len() as u64, found[6000].cells.len()), (ROWS, 8));
    assert!((0..).zip(&found).all(|(number, row)| row.value("f", "q").unwrap() == &noise(number, 500)));
    assert!(rows(&table, Scan::new().reversed().limit(11_000)).await.iter().eq(found.iter().rev().take(11_000)));
}

pub(super) async fn filters_mean_what_they_say(client: &Client) {
    let table = create(client, "filtered", &[]).await;
    table
        .put(Put::new("a").column("f", "x1", "Apple").column("f", "x2", "it's").column("g", "y", "5").at(1))
        .await
        .unwrap();
    table.put(Put::new("b").column("f", "x1", "pear").column("g", "n", (-3_i64).to_be_bytes()).at(2)).await.unwrap();
    let parsed = |text: &str| Filter::parse(text).unwrap();
    let negative = Filter::column_value("g", "n", Relation::Less, Comparator::number(0));
    for (filter, expected) in [
        (
            negative.and(Filter::family(Relation::Equal, Comparator::binary("g"))),
            r"g:n=\xff\xff\xff\xff\xff\xff\xff\xfd",
        ),
        (Filter::qualifier_range(Bound::Excluded(b"x1"), Bound::Unbounded), "f:x2=it\\'s g:y=5"),
        (parsed("ValueFilter(=, 'substring:APP') OR ValueFilter(=, 'binary:it''s')"), "f:x1=Apple f:x2=it\\'s"),
        (parsed("ValueFilter(=,'regexstringnocase:^P') AND KeyOnlyFilter()"), "f:x1="),
        (parsed("RowFilter(>, 'binary:a') AND FirstKeyOnlyFilter() OR ColumnPrefixFilter('y')"), "g:y=5 | f:x1=pear"),
        (parsed("(PrefixFilter('a')) AND MultipleColumnPrefixFilter('y', 'n')"), "g:y=5"),
        (
            parsed("SingleColumnValueExcludeFilter('f', 'x1', !=, 'binaryprefix:pe', true, true) AND KeyOnlyFilter()"),
            "f:x2= g:y=",
        ),
        (parsed("TimestampsFilter(1, 7) AND ColumnPaginationFilter(1, 2)"), "g:y=5"),
        (parsed("PageFilter(1) AND ColumnRangeFilter('', true, 'x1', true)"), "f:x1=Apple"),
        (parsed("InclusiveStopFilter('a') AND QualifierFilter(>=, 'binary:y')"), "g:y=5"),
    ] {
        let found = rows(&table, Scan::new().select(Select::new().filter(filter.clone()))).await;
        assert_eq!(found.iter().map(show).collect::<Vec<_>>().join(" | "), expected, "{filter:?}");
    }
    for (text, cause) in [
        ("PrefixFilter('a'", "',' or ')'"),
        ("NoFilter()", "NoFilter"),
        ("ValueFilter(<, 'substring:a')", "substring:a"),
        (&"(".repeat(9999), "nested"),
    ] {
        assert_names(Filter::parse(text).unwrap_err(), &[cause]);
    }
}

pub(super) async fn errors_name_their_causes(client: &Client) {
    let (admin, table) = (client.admin(), create(client, "errors", &[]).await);
    let put = |row, family| Mutation::from(Put::new(row).column(family, "q", "v"));
    let results = table
        .write_many([put("a", "f"), put("b", "nowhere"), put("c", "f").and(put("d", "f")), Put::new("e").into()])
        .await;
    assert!(results[0].is_ok());
    for (result, cause) in results[1..].iter().zip(["nowhere", "another row", "no columns"]) {
        assert_names(result.as_ref().unwrap_err(), &[cause]);
    }
    let mut writer = table.buffered_writer();
    writer.write(put("f", "nowhere")).await.unwrap();
    assert_names(writer.flush().await.unwrap_err(), &["1 writes failed", "row 'f'", "nowhere"]);

    let missing = client.table("missing").get(Get::new("r")).await.unwrap_err();
    assert_eq!((missing.class(), &missing.to_string()[..]), (Some(Class::TableNotFound), "there is no table missing"));
    let again = admin.create_table(TableSchema::new("errors").family(FamilySchema::new("f"))).await;
    assert_eq!(again.unwrap_err().class(), Some(Class::TableExists));
    assert_eq!(admin.delete_table("errors").await.unwrap_err().class(), Some(Class::TableNotDisabled));
    admin.disable_table("errors").await.unwrap();
    assert_eq!(table.get(Get::new("a")).await.unwrap_err().class(), Some(Class::TableNotEnabled));
    admin.truncate_table("errors", false).await.unwrap();
    assert_eq!(table.get(Get::new("a")).await, Ok(None));
}
