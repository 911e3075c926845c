//! `cargo xtask bench import`: one TSV file, loaded by `seiwal import` and by HBase's `ImportTsv`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use seiwal_client::{Client, Scan};
use seiwal_testkit::{Tools, Tuning, Usage, tail};
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

use super::rows::{self, TABLE};
use super::system::System;

const COLUMNS: &str = "HBASE_ROW_KEY,f:a,f:b,f:c,f:d";
/// With the key, the tabs and the line end, these make 100 bytes.
const WIDTHS: [usize; 4] = [8, 12, 20, 36];
const POLL: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Lines in the file, each of 100 bytes
    #[arg(long, default_value = "10000000", value_parser = clap::value_parser!(u64).range(10..))]
    rows: u64,
    /// What to compare with Seiwal on its embedded log
    #[arg(long, value_delimiter = ',', default_value = "hbase-hsync,hbase")]
    systems: Vec<System>,
}

struct Run {
    time: Duration,
    /// The importer's own.
    peak_bytes: u64,
}

pub(crate) fn measure(args: &Args, binary: &Path) -> Result<()> {
    println!("| System | Rows | Seconds | Rows a second | Time ÷ Seiwal's | Importer's peak RSS, MiB |");
    println!("|---|--:|--:|--:|--:|--:|");
    let others: Vec<_> = args.systems.iter().copied().filter(|&system| system != System::Embedded).collect();
    for (rows, others) in [(args.rows / 10, &[][..]), (args.rows, &others[..])] {
        let (file, mut own_time) = (generate(rows)?, None);
        for &system in [System::Embedded].iter().chain(others) {
            let Run { time, peak_bytes } = import(system, binary, file.path(), rows)?;
            let (seconds, ratio) = (time.as_secs_f64(), time.div_duration_f64(*own_time.get_or_insert(time)));
            let (rate, peak) = (rows as f64 / seconds, peak_bytes >> 20);
            println!("| {system} | {rows} | {seconds:.1} | {rate:.0} | {ratio:.2} | {peak} |");
        }
    }
    Ok(())
}

fn generate(count: u64) -> Result<NamedTempFile> {
    // Hadoop passes over names that start with a dot.
    let (file, text) = (tempfile::Builder::new().prefix("rows").suffix(".tsv").tempfile()?, rows::text(1 << 24));
    let mut out = BufWriter::new(file.reopen()?);
    for number in 0..count {
        let values = WIDTHS.map(|width| &text[fastrand::usize(..text.len() - width)..][..width]);
        writeln!(out, "{}\t{}", rows::key(number), values.join("\t"))?;
    }
    // Otherwise the first system would share the disk with this.
    out.into_inner()?.sync_all()?;
    Ok(file)
}

/// Loads a fresh server, and checks what it then holds.
fn import(system: System, binary: &Path, file: &Path, rows: u64) -> Result<Run> {
    let (running, runtime) = (system.start(binary, &Default::default())?, Runtime::new()?);
    let client = runtime.block_on(Client::connect(&running.rpc_address()))?;
    runtime.block_on(client.admin().create_table(rows::schema()))?;
    let run = if system.baseline().is_some() {
        let mut command = Command::new(binary);
        watch(command.args(["import", "--connect", &running.rpc_address(), "--columns", COLUMNS, TABLE]).arg(file))
    } else {
        let tools = Tools::new(&running.quorum(), Tuning::Stock)?;
        // A local job would run one map task at a time.
        let tasks = format!("-Dmapreduce.local.map.tasks.maximum={}", thread::available_parallelism()?);
        let columns = format!("-Dimporttsv.columns={COLUMNS}");
        watch(tools.command("mapreduce.ImportTsv")?.args([&tasks, &columns, TABLE]).arg(file))
    };
    let run = run.inspect_err(|_| running.print_log())?;
    let scan = client.table(TABLE).scan(Scan::new());
    let whole = scan.try_fold(0, |whole, row| async move { Ok(whole + u64::from(row.cells.len() == WIDTHS.len())) });
    let found = runtime.block_on(whole)?;
    ensure!(found == rows, "{system} has {found} whole rows instead of {rows}");
    Ok(run)
}

fn watch(command: &mut Command) -> Result<Run> {
    let (log, start, mut peak_bytes) = (NamedTempFile::new()?, Instant::now(), 0);
    let output = File::options().append(true).open(&log)?;
    let mut child = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn()?;
    let status = loop {
        // The figure is gone once the process has ended.
        peak_bytes = Usage::of(child.id()).map_or(peak_bytes, |usage| usage.peak_resident_bytes);
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() > PATIENCE => child.kill()?,
            None => thread::sleep(POLL),
        }
    };
    ensure!(status.success(), "the import failed ({status}):\n{}", tail(&fs::read_to_string(&log)?));
    Ok(Run { time: start.elapsed(), peak_bytes })
}
