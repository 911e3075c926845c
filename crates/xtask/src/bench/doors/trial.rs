//! One door of one system, with the driver that calls it.

use std::num::NonZeroU32;

use anyhow::{Context, Result};
use seiwal_client::{Admin, Client, FamilySchema, TableSchema};
use seiwal_testkit::{Dialogue, GatewayKind, JavaClient, StockGateway, Tools, Tuning, Usage};
use tokio::runtime::Runtime;

use super::{Args, BATCH, Case, Door};
use crate::bench::system::Running;
use crate::bench::value_name;

const REGIONS: u32 = 8;

pub(super) struct Trial {
    driver: Dialogue,
    _gateway: Option<(StockGateway, Tools)>,
    /// Every server process, by name.
    pids: Vec<(String, u32)>,
    admin: Admin,
    runtime: Runtime,
    rows: u32,
    /// The one that is read.
    table: String,
}

impl Trial {
    /// Starts HBase's gateway if there is to be one, and loads a table through the door.
    pub(super) fn start(running: &Running, door: Door, java: &JavaClient, args: &Args) -> Result<Self> {
        let (mut pids, threads) = (running.pids(), args.threads.to_string());
        let (address, gateway) = match (running, door) {
            (Running::Seiwal(fleet, _), Door::Thrift1) => (fleet[0].thrift_address(), None),
            (Running::Seiwal(fleet, _), Door::Thrift2) => (fleet[0].thrift2_address(), None),
            (Running::Seiwal(fleet, _), _) => (fleet[0].rest_address(), None),
            (Running::HBase(hbase), _) => {
                let tools = Tools::new(&hbase.quorum(), Tuning::Stock)?;
                // Connections past the least number of workers would wait for ever.
                let workers = ["--minWorkers", &threads];
                let gateway = match door {
                    Door::Thrift1 => tools.gateway(GatewayKind::Thrift, &workers)?,
                    Door::Thrift2 => tools.gateway(GatewayKind::Thrift2, &workers)?,
                    Door::Rest | Door::RestProtobuf => tools.gateway(GatewayKind::Rest, &[])?,
                };
                pids.insert(0, ("gateway".to_owned(), gateway.pid()));
                (gateway.address(), Some((gateway, tools)))
            }
        };
        let mut command = java.command_with(&["-Xmx1g"], "Doors");
        command.args([value_name(&door), address.to_string(), threads, args.rows.to_string(), BATCH.to_string()]);
        let (driver, runtime) = (Dialogue::start(&mut command)?, Runtime::new()?);
        let admin = runtime.block_on(Client::connect(&running.rpc_address()))?.admin();
        let mut trial = Self { driver, _gateway: gateway, pids, admin, runtime, rows: args.rows, table: String::new() };
        trial.table = trial.create_table()?;
        trial.driver.ask(&format!("load {} 0", trial.table))?;
        trial.runtime.block_on(trial.admin.flush(&trial.table))?;
        Ok(trial)
    }

    /// Returns the requests a second, and each server process's CPU microseconds for one.
    ///
    /// Writes go to a table of their own, which is then dropped, so that no later case pays for its compactions.
    pub(super) fn run(&mut self, case: Case, seconds: NonZeroU32) -> Result<(f64, Vec<(String, f64)>)> {
        let is_write = matches!(case, Case::Put | Case::Puts);
        let table = if is_write { self.create_table()? } else { self.table.clone() };
        let before = self.cpu_micros()?;
        let answer = self.driver.ask(&format!("{} {table} {seconds}", value_name(&case)))?;
        let after = self.cpu_micros()?;
        if is_write {
            self.driver.ask(&format!("check {table} 0"))?;
            self.runtime.block_on(self.admin.disable_table(&table))?;
            self.runtime.block_on(self.admin.delete_table(&table))?;
        }
        let (requests, nanos) = answer.split_once(' ').with_context(|| format!("the driver said: {answer}"))?;
        let (requests, nanos) = (requests.parse::<f64>()?, nanos.parse::<f64>()?);
        let used = before.iter().zip(after).map(|(before, after)| (after - before) as f64 / requests);
        Ok((requests * 1e9 / nanos, self.pids.iter().map(|(name, _)| name.clone()).zip(used).collect()))
    }

    fn cpu_micros(&self) -> Result<Vec<u64>> {
        self.pids.iter().map(|(name, pid)| Ok(Usage::of(*pid).context(name.clone())?.cpu_micros)).collect()
    }

    /// Its name is new, so no gateway remembers other regions for it.
    fn create_table(&self) -> Result<String> {
        let name = format!("doors{:x}", fastrand::u64(..));
        let splits = (1..REGIONS).map(|region| format!("user{}", 10_000_000 + self.rows * region / REGIONS));
        let schema = TableSchema::new(&name).family(FamilySchema::new("f"));
        self.runtime.block_on(self.admin.create_split_table(schema, splits))?;
        Ok(name)
    }
}
