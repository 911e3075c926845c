//! What each grant allows.

use seiwal_client::{Condition, Get, Increment, Mutation, Put, Scan, Table};
use seiwal_testkit::run;

use super::{Realm, assert_denied, read, schema};
use crate::support::{assert_names, block_on, failure_of};

#[test]
fn rows_need_the_grant_for_what_a_call_shows_and_changes() {
    let realm = Realm::new();
    let rig = realm.node();
    let put = || Put::new("w").column("f", "q", "v");
    let allowed = async |table: Table| {
        let scan = futures_util::TryStreamExt::try_collect::<Vec<_>>(table.scan(Scan::new())).await;
        let mut outcomes = vec![table.get(Get::new("r")).await.map(drop), scan.map(drop)];
        outcomes.push(table.get_many([Get::new("r"), Get::new("w")]).await.map(drop));
        let conditional = Mutation::from(put()).only_if(Condition::is_absent("f", "none"));
        for write in [put().into(), Increment::new("w").column("f", "n", 1).into(), conditional] {
            outcomes.extend(table.write_many([write]).await.into_iter().map(|written| written.map(drop)));
        }
        let mark =
            |outcome: Result<(), _>| if outcome.is_ok() { '+' } else { (assert_denied(outcome, &["grant"]), '-').1 };
        outcomes.into_iter().map(mark).collect::<String>()
    };
    for (user, expected) in [("reader", "+++---"), ("writer", "---+--"), ("both", "++++++"), ("tenant", "------")] {
        let client = realm.client(user, rig.node.rpc_address()).unwrap();
        assert_eq!(block_on(allowed(client.table("t"))), expected, "{user}");
    }
}

#[test]
fn an_admin_grant_ends_at_its_namespace() {
    let realm = Realm::new();
    let rig = realm.node();
    let [root, tenant] = ["root", "tenant"].map(|user| realm.client(user, rig.node.rpc_address()).unwrap());
    let admin = tenant.admin();
    assert_denied(block_on(admin.create_namespace("shop", Default::default())), &["admin grant for the whole cluster"]);
    block_on(root.admin().create_namespace("shop", Default::default())).unwrap();
    block_on(async {
        admin.create_table(schema("shop:own")).await.unwrap();
        tenant.table("shop:own").put(Put::new("r").column("f", "q", "v")).await.unwrap();
        admin.snapshot("own", "shop:own", None).await.unwrap();
        admin.disable_table("shop:own").await.unwrap();
        admin.truncate_table("shop:own", false).await.unwrap();

        assert_denied(admin.create_table(schema("u")).await, &["the table u"]);
        assert_denied(admin.create_table(schema("shop:spy").set("seiwal.topic", "{}")).await, &["whole cluster"]);
        assert_denied(admin.modify_table(schema("t")).await, &["'tenant' has no admin grant for the table t"]);
        assert_denied(admin.disable_table("t").await, &[]);
        assert_denied(admin.truncate_table("t", false).await, &[]);
        assert_denied(admin.delete_table("t").await, &[]);
        assert_denied(admin.snapshot("copy", "t", None).await, &[]);
        root.admin().snapshot("copy", "t", None).await.unwrap();
        assert_denied(admin.restore_snapshot("copy", "shop:spy").await, &[]);
    });
    for line in
        ["status", "watch t", "log dump t", "log rejects t", "feed add f --table=shop:own --sink=hive --to=file:///x"]
    {
        assert_names(failure_of(&mut realm.command("tenant", &rig.node, line)), &["'tenant' has no"]);
    }
    assert_names(run(&mut realm.command("watcher", &rig.node, "status")).unwrap(), &["shop:own"]);
    run(&mut realm.command("tenant", &rig.node, "snapshot create second --table=shop:own")).unwrap();
    assert_eq!(read(&root).unwrap(), "hidden");
}
