//! The Rust client and the shell. Each case runs on Seiwal, on real HBase and through the gateway, and expects the same of all.

mod cases;
mod composite;
mod lost_answers;
mod shell;
mod sources;

use seiwal_client::Client;
use seiwal_testkit::{HBase, HBaseOptions, Seiwal};

use crate::support::{BINARY, Backend, Rig, block_on};

fn run_all(address: &str) {
    let client = block_on(Client::connect(address)).unwrap();
    block_on(cases::cells_are_written_selected_and_deleted(&client));
    block_on(cases::counters_and_conditions_are_atomic(&client));
    block_on(cases::scans_cross_regions_in_both_directions(&client));
    block_on(cases::large_rows_and_many_rows_arrive_whole(&client));
    block_on(cases::filters_mean_what_they_say(&client));
    block_on(cases::errors_name_their_causes(&client));
    shell::everyday_commands_work(address);
}

#[test]
fn on_seiwal() {
    let rig = Rig::start(Backend::Embedded);
    run_all(&rig.node.rpc_address().to_string());
}

#[test]
#[ignore = "takes minutes; `cargo xtask long` runs it"]
fn on_hbase() {
    let hbase = HBase::start(HBaseOptions::default()).unwrap();
    let (address, rig) = (hbase.rpc_address().to_string(), Rig::start(Backend::Embedded));
    run_all(&address);
    block_on(sources::hbase_is_not_trusted_with_them(&block_on(Client::connect(&address)).unwrap()));
    let seiwal = rig.node.rpc_address().to_string();
    block_on(composite::both_end_up_with_the_same_cells(&address, &seiwal, "hbase_first"));
    block_on(composite::both_end_up_with_the_same_cells(&seiwal, &address, "seiwal_first"));
}

#[test]
fn through_the_gateway() {
    let rig = Rig::start(Backend::shared_kafka());
    let gateway = Seiwal::gateway(BINARY, &[rig.node.rpc_address().to_string()], &[]).unwrap();
    run_all(&gateway.rpc_address().to_string());
}
