//! From a path and a method to what serves them.

use hyper::Method;
use percent_encoding::percent_decode_str;
use seiwal_client::WriteLevel;
use seiwal_model::printable;

use crate::Door;
use crate::admin::{about, namespaces, schema, status, tables};
use crate::data::{reads, scanners, writes};
use crate::fault::{Fault, Result};
use crate::http::{Call, Reply};

enum Verb {
    Get,
    /// PUT or POST.
    Send,
    Delete,
    Other,
}

pub(crate) async fn answer(door: &Door, call: &Call) -> Result<Reply> {
    let verb = match call.head.method {
        Method::GET | Method::HEAD => Verb::Get,
        Method::PUT | Method::POST => Verb::Send,
        Method::DELETE => Verb::Delete,
        _ => Verb::Other,
    };
    let (first, rest) = split(call.head.uri.path().trim_start_matches('/'));
    match first {
        "" | "version" | "namespaces" => Box::pin(cluster(door, call, verb, first, rest)).await,
        "status" if split(rest) == ("cluster", "") => Box::pin(cluster(door, call, verb, first, rest)).await,
        // In a change, an empty key must not make a key of the columns.
        _ if matches!(verb, Verb::Get) => table(door, call, verb, &name(first)?, rest.trim_start_matches('/')).await,
        _ => table(door, call, verb, &name(first)?, rest).await,
    }
}

async fn cluster(door: &Door, call: &Call, verb: Verb, first: &str, rest: &str) -> Result<Reply> {
    let (admin, (second, third)) = (&door.client.admin(), split(rest.trim_end_matches('/')));
    let document = match (first, second, third, verb) {
        ("", .., Verb::Get) => tables::list(admin.tables(None).await?),
        ("version", "" | "rest", "", Verb::Get) => about::door(),
        ("version", "cluster", "", Verb::Get) => about::cluster(admin).await?,
        ("status", .., Verb::Get) => status::get(admin).await?,
        ("namespaces", "", "", Verb::Get) => namespaces::list(admin).await?,
        ("namespaces", _, "tables", Verb::Get) => tables::list(admin.tables_in(&name(second)?).await?),
        ("" | "status", ..) | ("version", "" | "rest" | "cluster", "", _) => return Err(Fault::only("GET")),
        ("namespaces", "", "", _) | ("namespaces", _, "tables", _) => return Err(Fault::only("GET")),
        ("namespaces", _, "", Verb::Get) => namespaces::get(admin, &name(second)?).await?,
        ("namespaces", _, "", Verb::Send) => return namespaces::set(admin, call, &name(second)?).await,
        ("namespaces", _, "", Verb::Delete) => return namespaces::delete(admin, &name(second)?).await,
        ("namespaces", _, "", Verb::Other) => return Err(Fault::only("GET, PUT, POST, DELETE")),
        _ => return Err(nothing_at(call)),
    };
    document.send(call)
}

async fn table(door: &Door, call: &Call, verb: Verb, name: &str, path: &str) -> Result<Reply> {
    let (admin, table) = (|| door.client.admin(), || door.client.table(name).with_write_level(WriteLevel::Visible));
    match (split(path), verb) {
        (("schema", ""), Verb::Get) => Box::pin(schema::get(&admin(), name)).await?.send(call),
        (("schema", ""), Verb::Send) => Box::pin(schema::set(&admin(), call, name)).await,
        (("schema", ""), Verb::Delete) => Box::pin(schema::delete(&admin(), name)).await,
        (("schema", ""), Verb::Other) => Err(Fault::only("GET, PUT, POST, DELETE")),
        (("exists", ""), Verb::Get) => Box::pin(tables::exists(&admin(), name)).await,
        (("regions", ""), Verb::Get) => Box::pin(tables::regions(&table(), name)).await?.send(call),
        (("multiget", columns), Verb::Get) => reads::multiget(table(), call, columns).await,
        (("exists" | "regions", "") | ("multiget", _), _) => Err(Fault::only("GET")),
        (("" | "schema" | "exists" | "regions", _), _) => Err(nothing_at(call)),
        (("scanner", ""), Verb::Send) => scanners::open(door, &table(), call),
        (("scanner", ""), _) => Err(Fault::only("PUT, POST")),
        // HEAD would take a page and throw it away.
        (("scanner", id), Verb::Get) if call.head.method == Method::GET => scanners::next(door, call, id).await,
        (("scanner", id), Verb::Delete) => scanners::close(door, id),
        (("scanner", _), _) => Err(Fault::only("GET, DELETE")),
        (_, Verb::Get) if path.ends_with('*') => reads::scan(&table(), call, path).await,
        _ if path.ends_with('*') => Err(Fault::only("GET")),
        (_, Verb::Get) => reads::get(&table(), call, path).await,
        (_, Verb::Send) => writes::put(&table(), call, path).await,
        (_, Verb::Delete) => writes::delete(&table(), call, path).await,
        (_, Verb::Other) => Err(Fault::only("GET, PUT, POST, DELETE")),
    }
}

fn split(path: &str) -> (&str, &str) {
    path.split_once('/').unwrap_or((path, ""))
}

fn name(segment: &str) -> Result<std::borrow::Cow<'_, str>> {
    percent_decode_str(segment).decode_utf8().map_err(|_| Fault::not_a("UTF-8", "a name", segment))
}

fn nothing_at(call: &Call) -> Fault {
    Fault::missing(format!("there is nothing at {}", printable(call.head.uri.path().as_bytes())))
}
