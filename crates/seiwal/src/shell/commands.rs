//! The list of commands, with their help.

use std::io::Write;

use anyhow::{Context, Result, bail};
use seiwal_client::Client;

use super::arguments::Arguments;
use super::syntax::{Statement, Value};
use super::{output, rows, snapshots, tables};

const TABLE: &str = "the table's name";
const NAMESPACE: &str = "the namespace";

/// Each is an example, which starts with the command's name, and what it does.
pub(super) const COMMANDS: &[(&str, &str)] = &[
    ("put 't', 'row', 'f:q', 'value'", "Writes a cell. A timestamp and {TTL => ms} may follow."),
    (
        "get 't', 'row'",
        "Reads a row. Columns may follow, or {COLUMNS => ['f:q', 'g'], VERSIONS => 3, TIMERANGE => [FROM, TO],\n\
         TIMESTAMP => ms, FILTER => \"ValueFilter(=, 'binary:x')\"}.",
    ),
    (
        "scan 't', {LIMIT => 10}",
        "Reads rows. It takes the options of get, and STARTROW, STOPROW, ROWPREFIXFILTER, REVERSED and LIMIT.",
    ),
    ("count 't'", "Counts rows. It takes the options of scan, and reports progress every INTERVAL rows."),
    ("delete 't', 'row', 'f:q'", "Deletes the newest version of a column, or the one whose timestamp follows."),
    (
        "deleteall 't', 'row'",
        "Deletes a row, or all versions of a family or column that follows, up to a timestamp that may follow too.\n\
         {ROWPREFIXFILTER => 'prefix'} in place of the row stands for every row that starts so.",
    ),
    ("incr 't', 'row', 'f:q', 1", "Adds to a counter."),
    ("get_counter 't', 'row', 'f:q'", "Reads a counter."),
    ("append 't', 'row', 'f:q', 'suffix'", "Adds to the end of a value."),
    (
        "create 't', 'f'",
        "Creates a table. A family may be {NAME => 'f', VERSIONS => 3, TTL => seconds}. The table's attributes may\n\
         follow, with SPLITS => ['a', 'b'] or NUMREGIONS => 16, SPLITALGO => 'HexStringSplit'.",
    ),
    (
        "alter 't', {NAME => 'f', VERSIONS => 3}",
        "Adds or changes families, or without NAME sets the table's attributes. 'delete' => 'f' deletes a family with\n\
         its cells, and {METHOD => 'table_att_unset', NAME => 'KEY'} an attribute.",
    ),
    ("describe 't'", "Shows a table's families and attributes."),
    ("list", "Lists the tables, or those that match a regular expression that follows."),
    ("exists 't'", "Says whether there is such a table."),
    ("disable 't'", "Stops a table from serving."),
    ("enable 't'", "Has it serve again."),
    ("is_enabled 't'", "Prints true or false."),
    ("is_disabled 't'", "Prints true or false."),
    ("drop 't'", "Deletes a disabled table."),
    ("truncate 't'", "Deletes all rows, and leaves one region."),
    ("truncate_preserve 't'", "Deletes all rows, and keeps the regions."),
    ("flush 't'", "Writes what a table holds in memory to its files."),
    ("snapshot 't', 'name'", "Keeps a table as it is."),
    ("list_snapshots", "Lists the snapshots."),
    ("clone_snapshot 'name', 'new'", "Makes a new table of a snapshot."),
    ("restore_snapshot 'name'", "Gives a snapshot's table, which must be disabled, the rows that it had then."),
    ("delete_snapshot 'name'", "Deletes a snapshot."),
    ("create_namespace 'n', {'seiwal.placement' => 'local:a'}", "Creates a namespace; the settings are optional."),
    ("drop_namespace 'n'", "Deletes an empty namespace."),
    ("list_namespace", "Lists the namespaces."),
    ("list_namespace_tables 'n'", "Lists a namespace's tables."),
    ("help 'scan'", "Explains a command, or lists all."),
    ("exit", "Ends the shell."),
];

pub(super) fn name_of(example: &str) -> &str {
    example.split(' ').next().unwrap_or_default()
}

pub(super) async fn run(client: &Client, Statement { name, arguments }: Statement, out: &mut dyn Write) -> Result<()> {
    let (admin, mut arguments) = (client.admin(), Arguments(arguments.into()));
    match &name[..] {
        "put" => rows::put(client, arguments).await?,
        "get" => rows::get(client, arguments, out).await?,
        "scan" => rows::scan(client, arguments, out).await?,
        "count" => rows::count(client, arguments, out).await?,
        "delete" => rows::delete(client, arguments).await?,
        "deleteall" => rows::delete_all(client, arguments).await?,
        "incr" => rows::increment(client, arguments, out).await?,
        "get_counter" => rows::get_counter(client, arguments, out).await?,
        "append" => rows::append(client, arguments, out).await?,
        "create" => tables::create(&admin, arguments, out).await?,
        "alter" => tables::alter(&admin, arguments, out).await?,
        "describe" | "desc" => tables::describe(&admin, &arguments.only(TABLE)?, out).await?,
        "truncate" | "truncate_preserve" => {
            tables::truncate(&admin, &arguments.only(TABLE)?, name != "truncate").await?
        }
        "disable" => admin.disable_table(&arguments.only(TABLE)?).await?,
        "enable" => admin.enable_table(&arguments.only(TABLE)?).await?,
        "drop" => admin.delete_table(&arguments.only(TABLE)?).await?,
        "flush" => admin.flush(&arguments.only(TABLE)?).await?,
        "is_enabled" | "is_disabled" => {
            writeln!(out, "{}", admin.is_enabled(&arguments.only(TABLE)?).await? == (name == "is_enabled"))?;
        }
        "exists" => {
            let table = arguments.only(TABLE)?;
            writeln!(
                out,
                "Table {table} does {}exist",
                if admin.describe(&table).await?.is_some() { "" } else { "not " }
            )?;
        }
        "list" => {
            let pattern = arguments.optional().map(Value::text).transpose()?;
            arguments.end()?;
            output::names(out, "TABLE", &admin.tables(pattern.as_deref()).await?)?;
        }
        "snapshot" => snapshots::take(client, arguments).await?,
        "clone_snapshot" => snapshots::clone(client, arguments).await?,
        "restore_snapshot" => snapshots::restore(client, &arguments.only(snapshots::NAME)?).await?,
        "delete_snapshot" => admin.delete_snapshot(&arguments.only(snapshots::NAME)?).await?,
        "list_snapshots" => {
            arguments.end()?;
            writeln!(out, "{}", crate::snapshots::render(&admin.snapshots().await?))?;
        }
        "create_namespace" => tables::create_namespace(&admin, arguments).await?,
        "drop_namespace" => admin.delete_namespace(&arguments.only(NAMESPACE)?).await?,
        "list_namespace" => {
            arguments.end()?;
            output::names(out, "NAMESPACE", &admin.namespaces().await?)?;
        }
        "list_namespace_tables" => output::names(out, "TABLE", &admin.tables_in(&arguments.only(NAMESPACE)?).await?)?,
        "help" => help(arguments.optional().map(Value::text).transpose()?.as_deref(), out)?,
        _ => bail!("there is no such command; `help` lists them"),
    }
    Ok(())
}

fn help(command: Option<&str>, out: &mut dyn Write) -> Result<()> {
    let Some(command) = command else {
        COMMANDS.iter().try_for_each(|(example, _)| writeln!(out, "  {example}"))?;
        return Ok(writeln!(out, "Between double quotes, \\xNN is any byte.")?);
    };
    let found = COMMANDS.iter().find(|(example, _)| name_of(example) == command);
    let (example, text) = found.with_context(|| format!("there is no command {command}"))?;
    Ok(writeln!(out, "  {example}\n{text}")?)
}
