//! A connection to one cluster, or to several.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use seiwal_model::TableName;
use seiwal_tls::Dialer;
use tokio::time::Instant;

use crate::cluster::{CONNECT_TIMEOUT, Cluster, Shortcut};
use crate::composite::Clock;
use crate::hedge::{Hedger, Kind};
use crate::part::Part;
use crate::rpc::Socket;
use crate::{Admin, Error, Result, Table, TlsFiles};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Past this many, tables that are not in use are forgotten.
const MOST_IDLE_TABLES: usize = 10_000;

/// A connection to a cluster, or a [composite](Builder::cluster) one to several. Clones are cheap, and share their
/// sockets and what they know of regions.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    pub(crate) timeout: Duration,
}

pub(crate) struct Shared {
    /// In the order given.
    pub(crate) clusters: Vec<Arc<Cluster>>,
    /// Between clusters.
    hedger: Hedger,
    pub(crate) clock: Clock,
    tables: Mutex<HashMap<String, Arc<[Arc<Part>]>>>,
}

/// The settings of a connection.
///
/// ```
/// use seiwal_client::{Client, FamilySchema, Get, Put, TableSchema};
///
/// # pub async fn example(east: &str, west: &str) -> Result<(), seiwal_client::Error> {
/// let both = Client::builder().cluster(east).cluster(west).connect().await?;
/// both.admin().create_table(TableSchema::new("users").family(FamilySchema::new("f"))).await?;
/// both.table("users").put(Put::new("ada").column("f", "city", "London")).await?;
///
/// let only_west = Client::connect(west).await?;
/// assert!(only_west.table("users").get(Get::new("ada")).await?.is_some());
/// # Ok(()) }
/// # let servers = [(); 2].map(|()| seiwal_testkit::Seiwal::serve_built().unwrap());
/// # let [east, west] = servers.each_ref().map(|server| server.rpc_address().to_string());
/// # tokio::runtime::Runtime::new().unwrap().block_on(example(&east, &west)).unwrap();
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    clusters: Vec<String>,
    pub(crate) site: String,
    pub(crate) is_race: bool,
    pub(crate) wants_tags: bool,
    pub(crate) shortcut: Option<Shortcut>,
    pub(crate) dialer: Dialer,
    pub(crate) acts_for: Option<String>,
    #[cfg(feature = "logged")]
    pub(crate) log: seiwal_log::Options,
}

impl Builder {
    /// Adds a cluster, by any of its `servers`: `HOST[:PORT]`, separated by commas. The port is that of HBase RPC, by
    /// default 16020, on a Seiwal node or an HBase region server.
    ///
    /// With several clusters, a read takes the first good answer. A write to a linked table goes to the nearest that
    /// takes writes, and follows a promotion. Any other goes to all: the first one added then decides increments, appends
    /// and conditions, so every client must add the same one first.
    pub fn cluster(mut self, servers: &str) -> Self {
        self.clusters.push(servers.to_owned());
        self
    }

    /// The caller's own site, as nodes are given it with `--site`. Reads that any replica can serve go there first.
    pub fn site(self, site: &str) -> Self {
        Self { site: site.to_owned(), ..self }
    }

    /// Sends each read to every cluster and replica that can serve it at once, instead of when the first is slow.
    pub fn race(self, is_race: bool) -> Self {
        Self { is_race, ..self }
    }

    /// Reaches every cluster over TLS, but one whose servers are given after `plain://`. The certificate, if there is
    /// one, names the user. Fails if a file cannot be used.
    pub fn tls(self, files: &TlsFiles) -> Result<Self> {
        Ok(Self { dialer: files.dialer().map_err(Error::invalid)?, ..self })
    }

    /// For logged writes to brokers that want them.
    #[cfg(feature = "logged")]
    pub fn log_credentials(mut self, credentials: crate::LogCredentials) -> Self {
        self.log.credentials = credentials;
        self
    }

    /// For a node's own doors: has the grants of `user` apply in place of the node's.
    #[doc(hidden)]
    pub fn acting_for(self, user: &str) -> Self {
        Self { acts_for: Some(user.to_owned()), ..self }
    }

    /// For a node's own doors: reaches the server at `address` through `dial` instead of the network.
    #[doc(hidden)]
    pub fn shortcut(self, address: &str, dial: impl Fn() -> Box<dyn Socket> + Send + Sync + 'static) -> Self {
        Self { shortcut: Some(Shortcut { address: address.to_owned(), dial: Arc::new(dial) }), ..self }
    }

    /// For a node's own doors: a client that has yet to find out whether its clusters answer.
    #[doc(hidden)]
    pub fn unconnected(self) -> Result<Client> {
        let is_composite = self.clusters.len() > 1;
        let cluster = |servers: &String| Cluster::new(servers, &self, is_composite).map(Arc::new);
        let clusters = self.clusters.iter().map(cluster).collect::<Result<Vec<_>>>()?;
        let (hedger, clock) = (Hedger::new(self.is_race), Clock::default());
        Ok(Client {
            shared: Arc::new(Shared { clusters, hedger, clock, tables: Mutex::default() }),
            timeout: DEFAULT_TIMEOUT,
        })
    }

    /// Fails if no cluster answers within five seconds.
    pub async fn connect(self) -> Result<Client> {
        let client = self.unconnected()?;
        let clusters = &client.shared.clusters;
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        let found = join_all(clusters.iter().map(|cluster| cluster.identity(deadline))).await;
        let ids: Vec<_> = found.iter().flatten().map(|identity| &identity.id).collect();
        if let Some(id) = ids.iter().enumerate().find_map(|(at, id)| ids[..at].contains(id).then_some(id)) {
            return Err(Error::invalid(format!(
                "the cluster {id} is given twice; put its servers in one list, with commas"
            )));
        }
        if ids.is_empty() {
            let failure =
                found.into_iter().find_map(Result::err).ok_or_else(|| Error::invalid("no cluster is given"))?;
            return Err(Error::Unavailable(failure.into_cause()?));
        }
        Ok(client)
    }
}

impl Client {
    /// Connects to [one cluster](Builder::cluster).
    pub async fn connect(servers: &str) -> Result<Self> {
        Self::builder().cluster(servers).connect().await
    }

    /// For several clusters, or a site.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A clone whose calls may each take this long, retries included. For a scan that is the wait for each page. The
    /// default is 60 seconds.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        Self { shared: self.shared.clone(), timeout: timeout.min(A_YEAR) }
    }

    /// The table `name` or `namespace:name`. Whether it exists shows at the first call.
    pub fn table(&self, name: &str) -> Table {
        let name = TableName::parse(name);
        let parts = || self.shared.clusters.iter().map(|cluster| Part::new(cluster, name.clone())).collect();
        let mut tables = self.shared.tables.lock();
        if tables.len() >= MOST_IDLE_TABLES && tables.len() == tables.capacity() {
            tables.retain(|_, parts| Arc::strong_count(parts) > 1);
        }
        Table::new(self.clone(), tables.entry(name.full()).or_insert_with(parts).clone())
    }

    /// Creates, changes and lists tables and namespaces.
    pub fn admin(&self) -> Admin {
        Admin { client: self.clone() }
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// Reads from the nearest cluster, or from another if that one is slow or fails. `read` is given a cluster's index.
    pub(crate) async fn first_answer<T, F: Future<Output = Result<T>>>(
        &self,
        kind: Kind,
        read: impl Fn(usize) -> F,
    ) -> Result<T> {
        let clusters = &self.shared.clusters;
        if clusters.len() == 1 {
            return read(0).await;
        }
        let mut nearest: Vec<_> = clusters.iter().enumerate().map(|(at, cluster)| (&cluster.health, at)).collect();
        nearest.sort_by_key(|&(_, at)| clusters[at].distance());
        Box::pin(self.shared.hedger.run(kind, nearest, read, Error::is_final)).await
    }

    /// Joins the results of one write in each cluster.
    pub(crate) fn all_or_error<T>(&self, results: Vec<Result<T>>) -> Result<Vec<T>> {
        let named = || self.shared.clusters.iter().zip(&results);
        let Some((failed, cause)) = named().find_map(|(cluster, result)| Some((cluster, result.as_ref().err()?)))
        else {
            return results.into_iter().collect();
        };
        let have: Vec<_> =
            named().filter(|(_, result)| result.is_ok()).map(|(cluster, _)| cluster.name.clone()).collect();
        if have.is_empty() {
            let in_doubt = results
                .iter()
                .filter_map(|result| result.as_ref().err())
                .find(|error| matches!(error, Error::InDoubt(_)));
            return Err(in_doubt.unwrap_or(cause).clone());
        }
        Err(Error::Partial { have, failed: failed.name.clone(), cause: Box::new(cause.clone()) })
    }
}
