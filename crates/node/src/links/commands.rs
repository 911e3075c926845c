//! What `seiwal link` and `seiwal promote` ask for. Each returns what it has to tell, in lines.

use std::sync::Arc;
use std::time::Duration;

use seiwal_cluster::links;
use seiwal_model::change::Action;
use seiwal_model::partner::State;
use seiwal_model::steer_call::Verb;
use seiwal_model::zone::is_label;
use seiwal_model::{LinkOrder, Linkage, Notes, Partner, Schema, Standings, StandingsCall, SteerCall, TableName};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep};

use super::line::{BRIEF, addresses};
use crate::changes::wait_until;
use crate::fault::{Complaints, refused};
use crate::{Fault, Node};

const NAMESPACE_PERIOD: Duration = Duration::from_secs(1);

/// Changes the linkage of a table whose home this is.
fn at_home<T>(edit: impl Fn(&mut Linkage) -> Result<T, String>) -> impl Fn(&mut Schema) -> Result<T, String> {
    move |schema| edit(schema.linkage.as_mut().filter(|linkage| linkage.is_home()).ok_or("its home has just moved")?)
}

impl Node {
    pub(crate) async fn add_link(
        self: &Arc<Self>,
        mut order: LinkOrder,
        deadline: Instant,
    ) -> Result<Vec<String>, Exception> {
        if !order.link.as_ref().is_some_and(|link| is_label(&link.name)) {
            return Err(Exception::invalid(
                "a link's name has up to 100 letters, digits, dots, hyphens and underscores",
            ));
        }
        let greeting = self.dial(&Partner { servers: order.peer.clone(), ..Partner::default() }).await?.greeting;
        if greeting.cluster == self.context.cluster_id {
            return Err(Exception::invalid(format!("{} is this cluster", order.peer.join(","))));
        }
        let peer = Partner {
            cluster: greeting.cluster,
            servers: addresses(&order.peer, &greeting.servers),
            ..Partner::default()
        };
        let (mut tables, mut lines) = (std::mem::take(&mut order.tables), Vec::new());
        if !order.namespace.is_empty() {
            tables = self.tables_of(&order.namespace).iter().map(Schema::table_name).collect();
        }
        for name in &tables {
            lines.push(self.link_table(name, &order, &peer, deadline).await?);
        }
        if !order.namespace.is_empty() {
            lines.push(format!("New tables of the namespace {} will be linked too.", order.namespace));
            self.change(None, Action::LinkNamespace(order)).await?.map_err(refused)?;
        }
        Ok(lines)
    }

    /// Those that can be linked.
    fn tables_of(&self, namespace: &str) -> Vec<Schema> {
        let catalog = self.routes.load().catalog.clone();
        let schemas = catalog.tables.values().map(|table| table.schema()).filter(|schema| schema.mapping().is_none());
        schemas.filter(|schema| schema.table_name().namespace == namespace).cloned().collect()
    }

    async fn link_table(
        self: &Arc<Self>,
        name: &TableName,
        order: &LinkOrder,
        peer: &Partner,
        deadline: Instant,
    ) -> Result<String, Exception> {
        let (link, here) = (order.link.clone().unwrap_or_default(), addresses(&order.here, &self.servers()));
        let is_it = |known: &&Partner| {
            known.cluster == peer.cluster && known.link.as_ref().is_some_and(|known| known.name == link.name)
        };
        if let Some(known) = self.schema_of(name)?.linkage.iter().flat_map(Linkage::others).find(is_it) {
            if !known.is_member() || known.mode() != link.mode() {
                let what = if known.is_member() {
                    format!("is {}", known.mode())
                } else {
                    "is still being removed".to_owned()
                };
                return Err(Exception::invalid(format!("table {name}: the link {} {what}", link.name)));
            }
            let readdress = at_home(|linkage| {
                links::edit(linkage, known.id, |partner| partner.servers.clone_from(&peer.servers));
                links::edit(linkage, linkage.me, |partner| partner.servers.clone_from(&here));
                links::bump(linkage, false);
                Ok(())
            });
            return self
                .relink(name, readdress)
                .await
                .map(|()| format!("Table {name} has the link already; its addresses are as given."));
        }
        let call = StandingsCall { table: Some(name.clone()), is_fresh: false };
        match self.ask::<Standings>(peer, "Standings", &call, deadline).await {
            Err(error) if error.class == Class::TableNotFound => {}
            Err(error) => return Err(error),
            Ok(_) => {
                return Err(Exception::invalid(format!("{peer} has a table {name} already; a link creates it there")));
            }
        }
        let admit = |schema: &mut Schema| {
            if schema.mapping().is_some() {
                return Err("a table over a topic cannot be linked; let each cluster read the topic".to_owned());
            }
            let last_family = self.routes.load().catalog.tables.get(&name.full()).map_or(0, |table| table.next_family);
            let home =
                Partner { cluster: self.context.cluster_id.clone(), servers: here.clone(), ..Partner::default() };
            let found = links::found(fastrand::u64(1..), home, &schema.families, last_family)?;
            links::admit(schema.linkage.get_or_insert(found), &peer.cluster, peer.servers.clone(), link.clone())
        };
        let id = self.relink(name, admit).await?;
        Ok(match self.meet(name, id).await {
            Ok(_) => format!("Table {name} has been created in {peer}."),
            Err(error) => {
                format!("Table {name} is linked, but has yet to be created in {peer}: {}", Fault::from(error))
            }
        })
    }

    /// Gives new tables the links of their namespace.
    pub(super) async fn link_namespaces(self: &Arc<Self>) {
        let mut complaints = Complaints::default();
        loop {
            let mut result = Ok(());
            for order in &self.routes.load_full().catalog.namespace_links {
                let link = order.link.clone().unwrap_or_default();
                let lacks_it = |schema: &&Schema| match &schema.linkage {
                    Some(linkage) => linkage.is_home() && linkage.named(&link.name).is_none(),
                    None => !links::is_set_aside(schema),
                };
                for schema in self.tables_of(&order.namespace).iter().filter(lacks_it) {
                    let order =
                        LinkOrder { tables: vec![schema.table_name()], namespace: String::new(), ..order.clone() };
                    result = result.and(self.add_link(order, Instant::now() + BRIEF).await.map(drop));
                }
            }
            complaints.note("cannot link a new table of a namespace", result.map_err(Fault::from));
            sleep(NAMESPACE_PERIOD).await;
        }
    }

    pub(crate) async fn steer(self: &Arc<Self>, call: SteerCall, deadline: Instant) -> Result<Vec<String>, Exception> {
        let (catalog, mut lines) = (self.routes.load().catalog.clone(), Vec::new());
        let has_link = |linkage: &Linkage| call.link.is_empty() || linkage.named(&call.link).is_some();
        let mut tables = call.tables.clone();
        if tables.is_empty() {
            let schemas = catalog.tables.values().map(|table| table.schema());
            tables
                .extend(schemas.filter(|schema| schema.linkage.as_ref().is_some_and(has_link)).map(Schema::table_name));
        }
        let is_named = |order: &&LinkOrder| {
            call.verb() == Verb::Remove && order.link.as_ref().is_some_and(|link| link.name == call.link)
        };
        for order in catalog.namespace_links.iter().filter(is_named) {
            if call.tables.is_empty() || call.is_for_all {
                self.change(None, Action::UnlinkNamespace(call.link.clone())).await?.map_err(refused)?;
                lines.push(format!("New tables of the namespace {} will not be linked.", order.namespace));
            } else if tables.iter().any(|name| name.namespace == order.namespace) {
                return Err(Exception::invalid(format!("the link is for the whole namespace {}", order.namespace)));
            }
        }
        if tables.is_empty() && lines.is_empty() {
            let text = if call.link.is_empty() {
                "no table is linked".to_owned()
            } else {
                format!("there is no link {}", call.link)
            };
            return Err(Exception::invalid(text));
        }
        for name in &tables {
            match self.steer_table(name, &call, deadline).await {
                Ok(line) => lines.push(line),
                Err(error) => {
                    lines.push(Fault::from(error).to_string());
                    return Err(Exception::invalid(lines.join("\n")));
                }
            }
        }
        Ok(lines)
    }

    async fn steer_table(
        self: &Arc<Self>,
        name: &TableName,
        call: &SteerCall,
        deadline: Instant,
    ) -> Result<String, Exception> {
        let linkage = self.linkage_of(name)?;
        if call.verb() == Verb::ForcePromote && !linkage.is_home() {
            return self.usurp(name, &linkage, deadline).await;
        }
        if !linkage.is_home() {
            let home = linkage.partner(linkage.home);
            if call.from != 0 {
                return Err(Exception::invalid(format!("the home of table {name} has moved to {home}")));
            }
            let call = SteerCall {
                tables: vec![name.clone()],
                from: linkage.me,
                is_for_all: call.tables.is_empty(),
                ..call.clone()
            };
            let Notes { lines } =
                self.ask(home, "Steer", &call, deadline).await.map_err(|error| match error.class.is_retried() {
                    true => Exception::invalid(format!(
                        "this needs the home of table {name}, but {} (see `seiwal promote --force`)",
                        error.text
                    )),
                    false => error,
                })?;
            return self.meet(name, home.id).await.map(|_| lines.join("\n"));
        }
        if matches!(call.verb(), Verb::Promote | Verb::ForcePromote) {
            return self.hand_over(name, call.from, deadline).await;
        }
        let link = &call.link;
        let partner =
            linkage.named(link).ok_or_else(|| Exception::invalid(format!("table {name} has no link {link}")))?;
        let (id, is_paused) = (partner.id, call.verb() == Verb::Pause);
        match (call.verb(), partner.state()) {
            (Verb::Tell, _) => {
                self.meet(name, id).await.map(|_| format!("Table {name} is seeded, and served by {partner}."))
            }
            (Verb::Pause | Verb::Resume, _) => {
                let pause = at_home(|linkage| {
                    links::edit(linkage, id, |partner| {
                        partner.link.iter_mut().for_each(|link| link.is_paused = is_paused)
                    });
                    links::bump(linkage, false);
                    Ok(())
                });
                self.relink(name, pause).await?;
                let _ = self.meet(name, id).await;
                Ok(format!("Table {name}: the link {link} is {}.", if is_paused { "paused" } else { "resumed" }))
            }
            (Verb::Remove, State::Gone) => {
                self.check_rules_applied(name, &linkage).await?;
                let forget = |schema: &mut Schema| {
                    schema.linkage.as_ref().filter(|now| **now == linkage).ok_or("its links have just changed")?;
                    links::forget(schema, id);
                    Ok(format!("Table {name}: the link {link} is forgotten, though {partner} has not been told."))
                };
                self.relink(name, forget).await
            }
            (verb, _) => {
                let leave = at_home(|linkage| {
                    links::leave(linkage, id, verb == Verb::Evict);
                    Ok(())
                });
                self.relink(name, leave).await?;
                Ok(match verb {
                    Verb::Evict => {
                        format!("Table {name}: {partner} is evicted, and will be seeded anew when it answers.")
                    }
                    _ => format!(
                        "Table {name}: the link {link} is removed. Writes that it had not delivered stay where they were made."
                    ),
                })
            }
        }
    }

    /// Makes `heir` the home once it has every write from here. With no heir, or once the time is up, this stays the home.
    async fn hand_over(self: &Arc<Self>, name: &TableName, heir: u32, deadline: Instant) -> Result<String, Exception> {
        let name_heir = |heir| {
            at_home(move |linkage| {
                if heir != 0 {
                    links::check_heir(linkage, heir)?;
                    if linkage.partner(heir).is_paused() {
                        return Err("the link is paused".to_owned());
                    }
                }
                if std::mem::replace(&mut linkage.heir, heir) != heir {
                    links::bump(linkage, false);
                }
                Ok(())
            })
        };
        self.relink(name, name_heir(heir)).await?;
        if heir == 0 {
            return Ok(format!("Table {name}: this cluster is its home."));
        }
        let has_moved = || self.linkage_of(name).is_ok_and(|linkage| linkage.home == heir);
        let limit = deadline - (deadline - Instant::now()) / 4;
        if !wait_until(limit, has_moved).await {
            let undone = self.relink(name, name_heir(0)).await;
            if !has_moved() {
                let state = undone
                    .map_or_else(|error| format!("may yet move: {}", error.text), |()| "stays where it was".to_owned());
                return Err(Exception::invalid(format!("table {name} did not drain in time, and its home {state}")));
            }
        }
        let _ = self.meet(name, heir).await;
        Ok(format!("Table {name}: this cluster is now its home, and has every write of the old one."))
    }

    async fn usurp(
        self: &Arc<Self>,
        name: &TableName,
        linkage: &Linkage,
        deadline: Instant,
    ) -> Result<String, Exception> {
        let reports = self.reports_of(name.clone(), linkage, deadline).await;
        let age = reports.iter().find(|report| report.is_partner_home).and_then(|report| report.ms_since_heard);
        let usurp =
            |schema: &mut Schema| schema.linkage.iter_mut().filter(|one| !one.is_home()).try_for_each(links::usurp);
        self.relink(name, usurp).await?;
        let span = age.map_or("at any time".to_owned(), |ms| format!("in the last {:.1} s", ms as f64 / 1e3));
        Ok(format!(
            "Table {name}: this cluster is now its home. What {} wrote {span}, or writes until it hears of this, may be \
             stranded there. It merges when that cluster returns, and `seiwal link stranded {name}` then lists it.",
            linkage.partner(linkage.home)
        ))
    }
}
