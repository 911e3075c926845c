//! Adds links, to tables and to namespaces.

use std::sync::Arc;
use std::time::Duration;

use seiwal_cluster::links;
use seiwal_model::change::Action;
use seiwal_model::zone::is_label;
use seiwal_model::{LinkOrder, Linkage, Partner, Schema, Standings, StandingsCall, TableName};
use seiwal_wire::{Class, Exception};
use tokio::time::{Instant, sleep};

use super::at_home;
use super::line::{BRIEF, addresses};
use crate::fault::{Complaints, refused};
use crate::{Fault, Node};

const NAMESPACE_PERIOD: Duration = Duration::from_secs(1);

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
    pub(crate) async fn link_namespaces(self: &Arc<Self>) {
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
}
