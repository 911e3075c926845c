//! Changes the table and its links, one thing at a time.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use prost::Message;
use seiwal_model::link::Mode;
use seiwal_model::partner::State;
use seiwal_model::steer_call::Verb;
use seiwal_model::{Link, LinkOrder, Linkage, Notes, Schema, SteerCall};
use seiwal_reference::Dice;
use seiwal_wire::pb;
use tokio::time::sleep;

use super::{Linked, table};
use crate::caller::{Failure, MASTER, PORT};
use crate::workload::persist;

fn schema(dice: &mut Dice) -> pb::TableSchema {
    let mut families = dice.families();
    let ttls =
        families.iter_mut().flat_map(|family| &mut family.settings).flat_map(|settings| &mut settings.attributes);
    // Some cells must outlive the trial.
    ttls.filter(|setting| setting.key == "TTL" && setting.value == "5").for_each(|setting| setting.value = "20".into());
    families.truncate(if dice.one_in(4) { 1 } else { 2 });
    Schema { name: Some(table()), families, ..Schema::default() }.into()
}

fn is_settled(linkage: &Linkage) -> bool {
    linkage.heir == 0
        && linkage.unstamped.is_empty()
        && linkage.partners.iter().all(|partner| partner.state() == State::Active)
}

impl Linked {
    /// Links two clusters. The third joins under load.
    pub(crate) async fn prepare(&self) -> Result<()> {
        let mut dice = Dice::new(self.seed);
        let (subject, objects) = (schema(&mut dice).encode_to_vec().into(), vec![Bytes::from("a\0")]);
        self.change(0, "CreateTable", &pb::BinaryChange { subject, objects, nonce_group: Some(1), nonce: Some(1) })
            .await?;
        self.link(0, 1, Mode::Mesh).await?;
        self.note_schema(0).await
    }

    async fn change(&self, home: usize, method: &'static str, call: &impl Message) -> Result<()> {
        persist(method, async || self.caller(home).call::<pb::Scalar>(MASTER, method, call).await).await.map(drop)
    }

    async fn link(&self, home: usize, cluster: usize, mode: Mode) -> Result<()> {
        let link = Some(Link { name: format!("to{cluster}"), mode: mode.into(), is_paused: false });
        let peer = self.hosts[cluster].iter().map(|host| format!("{host}:{PORT}")).collect();
        let order = LinkOrder { link, peer, tables: vec![table()], ..LinkOrder::default() };
        persist("add a link", async || self.call::<Notes>(home, "AddLink", &order).await).await.map(drop)
    }

    async fn note_schema(&self, home: usize) -> Result<()> {
        *self.schema.lock() = self.schema_in(home).await?.context("the table is gone")?;
        Ok(())
    }

    async fn steer(&self, cluster: usize, verb: Verb, link: &str) -> Result<Notes, Failure> {
        self.call(cluster, "Steer", &SteerCall { verb: verb.into(), link: link.to_owned(), ..SteerCall::default() })
            .await
    }

    /// Waits until all three have the same linkage, with nothing under way. Returns the home.
    pub(super) async fn settle(&self) -> Result<(usize, [Linkage; 3])> {
        let agree = async || {
            let all = [self.linkage_in(0).await?, self.linkage_in(1).await?, self.linkage_in(2).await?];
            match all.iter().position(Linkage::is_home) {
                Some(home) if all.iter().all(|one| one.version == all[home].version && is_settled(one)) => {
                    Ok((home, all))
                }
                _ => bail!("{all:?}"),
            }
        };
        persist("find the clusters agreed", agree).await
    }

    pub(super) async fn operate(&self) -> Result<()> {
        let (mut dice, mut home) = (Dice::new(!self.seed), 0);
        sleep(Duration::from_millis(dice.rng.u64(..3000))).await;
        self.link(home, 2, [Mode::Mesh, Mode::Mesh, Mode::Mesh, Mode::Failover, Mode::OneWay][dice.rng.usize(..5)])
            .await?;
        for nonce in (2..).step_by(2).take_while(|_| !self.is_over()) {
            sleep(Duration::from_millis(dice.rng.u64(500..4000))).await;
            let (other, name) = ((home + dice.rng.usize(1..3)) % 3, pb::TableName::from(table()));
            let (nonce_group, subject) = (Some(1), Bytes::from(name.encode_to_vec()));
            match dice.rng.u8(..10) {
                0..4 => {
                    let objects = vec![schema(&mut dice).encode_to_vec().into()];
                    self.change(
                        home,
                        "ModifyTable",
                        &pb::BinaryChange { subject, objects, nonce_group, nonce: Some(nonce) },
                    )
                    .await?;
                    self.tally.lock().alterations += 1;
                }
                4 => {
                    self.change(home, "DisableTable", &pb::UnaryChange { subject, nonce_group, nonce: Some(nonce) })
                        .await?;
                    let call = pb::TruncateCall { table: name, keep_splits: None, nonce_group, nonce: Some(nonce + 1) };
                    self.change(home, "truncateTable", &call).await?;
                    self.tally.lock().truncations += 1;
                }
                5..8 => {
                    if dice.rng.bool() {
                        // One that lacks a change to the table would leave its home no way back but eviction.
                        if self.settle().await?.1[other].own().sends() {
                            persist("promote", async || self.steer(other, Verb::ForcePromote, "").await).await?;
                        }
                    } else if self.linkage_in(other).await.is_ok_and(|linkage| linkage.own().sends()) {
                        persist("promote", async || self.steer(other, Verb::Promote, "").await).await?;
                    }
                    let (new, _) = self.settle().await?;
                    self.tally.lock().promotions += usize::from(std::mem::replace(&mut home, new) != new);
                }
                _ if self.evicted.lock().is_none() => self.evict(home, other).await?,
                _ => {}
            }
            self.note_schema(home).await?;
        }
        Ok(())
    }

    async fn evict(&self, home: usize, cluster: usize) -> Result<()> {
        let _gate = self.gates[cluster].write().await;
        let Ok(old) = self.linkage_in(cluster).await else { return Ok(()) };
        let link = self.linkage_in(home).await?.partner(old.me).link.clone().context("the partner has no link")?;
        *self.evicted.lock() = Some(old.me);
        let evict = async || {
            if self.linkage_in(home).await?.partner(old.me).is_member() {
                let answer = self.steer(home, Verb::Evict, &link.name).await;
                bail!("it is still a member after {answer:?}");
            }
            Ok(())
        };
        persist("evict", evict).await?;
        self.tally.lock().evictions += 1;
        self.settle().await.map(drop)
    }
}
