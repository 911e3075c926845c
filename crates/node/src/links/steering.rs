//! Takes an operator's command to each table's home, and pauses, resumes and ends links there. Each returns what it has to
//! tell, in lines.

use std::sync::Arc;

use seiwal_cluster::links;
use seiwal_model::change::Action;
use seiwal_model::partner::State;
use seiwal_model::steer_call::Verb;
use seiwal_model::{LinkOrder, Linkage, Notes, Schema, SteerCall, TableName};
use seiwal_wire::Exception;
use tokio::time::Instant;

use super::at_home;
use crate::fault::refused;
use crate::{Fault, Node};

impl Node {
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
}
