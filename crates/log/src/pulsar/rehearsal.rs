//! Finds out what the brokers would do, in a namespace made for the purpose. The admin API tells neither which bookies
//! are alive nor whether `reppRegionsToWrite` is set.

use reqwest::Method;
use serde_json::json;

use super::PulsarLog;
use super::policies::{self, Quorum};
use crate::{Error, Log, Sites};

const STRETCHED: &str = "stretched";
/// There are several, since a broker may take a moment to hear of a policy.
const LOPSIDED: [&str; 3] = ["lopsided-1", "lopsided-2", "lopsided-3"];

impl PulsarLog {
    /// Fails unless a new ledger is stretched over this zone's sites just now. With `is_strict` the brokers must also
    /// refuse one that a single site could acknowledge, as they will have to when the other is lost.
    pub(super) async fn rehearse(&self, is_strict: bool) -> Result<(), Error> {
        let stage =
            Self::new(self.cluster.clone(), &format!("seiwal-rehearsal-{}", uuid::Uuid::new_v4().simple()), &[]);
        self.cluster.rest.put(&stage.path(""), policies::new_namespace(Some(Quorum::STRETCHED))).await?;
        let fault = async {
            self.cluster.create_topic(&stage.name(STRETCHED)?).await?;
            let shortfall = stage.copies(STRETCHED).await?.shortfall(&self.sites);
            let is_lax = shortfall.is_none() && is_strict && stage.takes_lopsided_ledger().await?;
            Ok(shortfall.or(is_lax.then(|| "the brokers would let one site acknowledge a record".to_owned())))
        };
        let fault: Result<_, Error> = fault.await;
        if let Err(error) = stage.remove().await {
            tracing::warn!("the namespace {} is left over, and may be deleted: {error}", stage.namespace);
        }
        let remedy =
            format!("bookkeeperClientRegionawarePolicyEnabled=true and reppRegionsToWrite={}", self.sites.join(";"));
        fault?.map_or(Ok(()), |fault| {
            Err(Error::Unsafe(format!(
                "{fault}; set {remedy} on every Pulsar broker, and put each site's bookies in two racks or more"
            )))
        })
    }

    /// Of five bookies in two sites, one site has three, and some entry goes to all of those. BookKeeper allows that
    /// without `reppRegionsToWrite`, and even with it in a region that has a single rack.
    async fn takes_lopsided_ledger(&self) -> Result<bool, Error> {
        let mut policy = Quorum::STRETCHED.policy();
        policy["bookkeeperEnsemble"] = json!(5);
        self.cluster.rest.post(&self.path("/persistence"), policy).await?;
        for topic in LOPSIDED {
            match self.cluster.rest.attempt(Method::PUT, &self.name(topic)?.path(""), &json!({})).await {
                Err(Error::Unavailable(cause)) if cause.contains("Not enough") => return Ok(false),
                outcome => outcome?,
            };
        }
        Ok(true)
    }

    async fn remove(&self) -> Result<(), Error> {
        self.set_quorum(Quorum::STRETCHED).await?;
        for topic in [STRETCHED].into_iter().chain(LOPSIDED) {
            self.delete(topic).await?;
        }
        self.cluster.rest.delete(&self.path("")).await
    }
}
