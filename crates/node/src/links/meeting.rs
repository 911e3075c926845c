//! Passes a table's schema and linkage between its partners. Whichever of two has the later one gives it to the other.

use std::sync::Arc;
use std::time::Duration;

use seiwal_cluster::links;
use seiwal_model::change::Action;
use seiwal_model::partner::State;
use seiwal_model::{CreateTable, Linkage, MeetCall, MeetReply, Namespace, Partner, Schema, TableName};
use seiwal_wire::Exception;
use tokio::time::{Instant, sleep};

use super::ROUND;
use super::line::{BRIEF, addresses};
use crate::fault::{Complaints, refused};
use crate::{Fault, Node};

const PERIOD: Duration = Duration::from_secs(2);
/// Creating a table waits for its partitions.
const JOIN_PATIENCE: Duration = Duration::from_secs(30);

impl Node {
    /// Meets a partner now and then, and at once after a change.
    pub(crate) async fn court(self: &Arc<Self>, name: &TableName, id: u32) {
        let mut complaints = Complaints::default();
        while let Some(linkage) = self.linkage_of(name).ok().filter(|linkage| linkage.partner(id).id == id) {
            let result = async {
                let reply = self.meet(name, id).await?;
                if linkage.is_home() {
                    self.take_note(name, &linkage, linkage.partner(id), &reply).await
                } else {
                    Ok(())
                }
            };
            let result = result.await.map_err(Fault::from);
            complaints.note(format_args!("table {name}: cannot meet a linked cluster"), result);
            let next = Instant::now() + PERIOD;
            while Instant::now() < next && self.linkage_of(name).is_ok_and(|now| now.version == linkage.version) {
                sleep(ROUND).await;
            }
        }
    }

    /// What the home learns from a meeting: where nodes are, and that a partner knows it has left.
    async fn take_note(
        self: &Arc<Self>,
        name: &TableName,
        known: &Linkage,
        partner: &Partner,
        reply: &MeetReply,
    ) -> Result<(), Exception> {
        if partner.state() == State::Gone && reply.schema.is_none() {
            self.check_rules_applied(name, known).await?;
            let replace = |schema: &mut Schema| {
                let Some(linkage) = schema.linkage.as_mut().filter(|linkage| *linkage == known) else { return Ok(()) };
                if let Some(link) = partner.link.clone().filter(|_| partner.is_evicted) {
                    linkage.partners.retain(|other| other.id != partner.id);
                    links::admit(linkage, &partner.cluster, partner.servers.clone(), link)?;
                }
                links::forget(schema, partner.id);
                Ok(())
            };
            return self.relink(name, replace).await;
        }
        let own = self.servers();
        let update = |linkage: &mut Linkage| {
            for (id, advertised) in [(partner.id, &reply.servers), (linkage.me, &own)] {
                links::edit(linkage, id, |one| one.servers = addresses(&one.servers, advertised));
            }
            if linkage != known {
                links::bump(linkage, false);
            }
        };
        self.revise(name, known, update).await
    }

    pub(super) async fn meet(self: &Arc<Self>, name: &TableName, id: u32) -> Result<MeetReply, Exception> {
        let (catalog, linkage) = (self.routes.load().catalog.clone(), self.linkage_of(name)?);
        let (table, partner) = (catalog.tables.get(&name.full()), linkage.partner(id));
        let is_joining = partner.state() == State::Joining;
        let regions = table.iter().filter(|_| is_joining).flat_map(|table| table.regions.iter().skip(1));
        let call = MeetCall {
            schema: table.and_then(|table| table.schema.clone()),
            splits: regions.map(|region| region.start.clone()).collect(),
            addressee: id,
        };
        let deadline = Instant::now() + if is_joining { JOIN_PATIENCE } else { BRIEF };
        let reply: MeetReply = self.ask(partner, "Meet", &call, deadline).await?;
        match &reply.schema {
            Some(offered) => self.follow(name, offered).await?,
            None if partner.is_member() && self.linkage_of(name)? == linkage => {
                return Err(Exception::invalid(format!(
                    "{partner} no longer has the table; evict it to have it seeded anew"
                )));
            }
            None => {}
        }
        Ok(reply)
    }

    async fn follow(self: &Arc<Self>, name: &TableName, offered: &Schema) -> Result<(), Exception> {
        let follow = |own: &mut Schema| {
            *own = links::follow(own, offered)?;
            Ok(own.table_name())
        };
        let new_name = self.relink(name, follow).await?;
        if new_name != *name {
            tracing::warn!("table {name} has been evicted by its home; what it held here is kept as {new_name}");
        }
        Ok(())
    }

    pub(crate) async fn be_met(self: &Arc<Self>, call: MeetCall) -> Result<MeetReply, Exception> {
        let mut reply = MeetReply { cluster: self.context.cluster_id.clone(), servers: self.servers(), schema: None };
        let Some((offered, theirs)) = call.schema.as_ref().and_then(|schema| Some((schema, schema.linkage.as_ref()?)))
        else {
            return Ok(reply);
        };
        let (name, me) = (offered.table_name(), theirs.partner(call.addressee));
        let held = || {
            let is_it = |linkage: &Linkage| (linkage.group, linkage.me) == (theirs.group, me.id);
            self.schema_of(&name).ok().filter(|schema| schema.linkage.as_ref().is_some_and(is_it))
        };
        if held().is_some() {
            self.follow(&name, offered).await?;
        } else if me.state() == State::Joining && me.cluster == reply.cluster && theirs.is_home() {
            let mut schema = Schema { linkage: Some(Linkage { me: me.id, ..theirs.clone() }), ..offered.clone() };
            schema.take_sites_from(&Schema::default());
            if !self.routes.load().catalog.namespaces.contains_key(&name.namespace) {
                let namespace = Namespace { name: name.namespace.clone(), settings: None };
                let _ = self.change(None, Action::CreateNamespace(namespace)).await?;
            }
            let create = CreateTable { schema: Some(schema), splits: call.splits.clone(), shards: Vec::new() };
            if let (Err(refusal), None) = (self.change(None, Action::CreateTable(create)).await?, held()) {
                return Err(refused(refusal));
            }
        }
        reply.schema = held();
        Ok(reply)
    }
}
