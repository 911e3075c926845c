//! The Rust client and the shell. Each case runs on Seiwal and on real HBase, and expects the same of both.

mod cases;
mod lost_answers;
mod shell;

use seiwal_client::Client;
use seiwal_testkit::{HBase, HBaseOptions};

use crate::support::{Backend, Rig, block_on};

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
fn on_hbase() {
    let hbase = HBase::start(HBaseOptions::default()).unwrap();
    run_all(&hbase.rpc_address().to_string());
}
