//! Pulsar over three sites: ZooKeeper 2+2+1, and a broker and bookies in each site that holds data.

use std::fs;

use anyhow::Result;
use serde_json::{Map, json};

use super::{BOOKIE, Member, Place, Pulsar, PulsarOptions, quorum};
use crate::run;

impl Pulsar {
    /// The first `data_sites` of the places hold data.
    pub(crate) fn start_stretched(places: &[Place], data_sites: usize, options: PulsarOptions) -> Result<Self> {
        let mut pulsar = Self::new(options)?;
        let zookeeper = pulsar.add_zookeepers(&[0, 0, 1, 1, 2].map(|site| &places[site]))?;
        let sites: Vec<_> = places[..data_sites].iter().map(|place| place.site).collect();
        let mut labels = Map::new();
        for (at, place) in places.iter().enumerate() {
            let label = |host: &str| json!({"rack": format!("/{}/{host}", place.site), "hostname": host});
            let mut group = Map::from_iter([(format!("{}:1", place.address), label(&place.address.to_string()))]);
            // One site needs four to recover ledgers by itself.
            for number in 0..if at >= data_sites {
                0
            } else if data_sites == 2 {
                4
            } else {
                2
            } {
                // Pulsar finds a rack by the host's name alone.
                let host = format!("bookie-{}{number}", place.site);
                group.insert(pulsar.add_bookie(place, &host, &zookeeper)?, label(&host));
            }
            labels.insert(place.site.to_owned(), group.into());
        }
        let settings = format!(
            "{}\nmetadataStoreUrl=zk:{zookeeper}\nconfigurationMetadataStoreUrl=zk:{zookeeper}
metadataStoreSessionTimeoutMillis=10000
bookkeeperClientTimeoutInSeconds=5
bookkeeperClientRegionawarePolicyEnabled=true
reppRegionsToWrite={}",
            quorum(4, 3),
            sites.join(";")
        );
        for place in &places[..data_sites] {
            pulsar.add_broker(place, "org.apache.pulsar.PulsarBrokerStarter --broker-conf", &settings)?;
        }

        pulsar.launch(|member| member.name.starts_with("zookeeper"))?;
        let [binary, admin] = pulsar.brokers[0];
        let setup = format!(
            "org.apache.pulsar.PulsarClusterMetadataSetup --cluster test --metadata-store zk:{zookeeper} \
             --configuration-metadata-store zk:{zookeeper} --web-service-url http://{admin} --broker-service-url pulsar://{binary}"
        );
        run(&mut pulsar.java(&places[0], &setup)?)?;
        // A broker reads its own site once, as it starts.
        let label = format!("org.apache.zookeeper.ZooKeeperMain -server {zookeeper} set /bookies {}", json!(labels));
        run(&mut pulsar.java(&places[0], &label)?)?;
        pulsar.launch(|_: &Member| true).map(|()| pulsar)
    }

    /// Returns their addresses for clients.
    fn add_zookeepers(&mut self, places: &[&Place]) -> Result<String> {
        let (mut clients, mut peers) = (Vec::new(), String::new());
        for (id, place) in (1..).zip(places) {
            clients.push(self.port(place)?);
            peers += &format!("server.{id}={}:{}\n", self.port(place)?, self.port(place)?.port());
        }
        for ((id, place), client) in (1..).zip(places).zip(&clients) {
            let settings = |name: &str| {
                format!(
                    "dataDir=./{name}\nclientPortAddress={}\nclientPort={}\n{peers}\
                     tickTime=1000\ninitLimit=10\nsyncLimit=4\ncnxTimeout=1000\nmaxClientCnxns=0\nadmin.enableServer=false\n",
                    client.ip(),
                    client.port()
                )
            };
            let name = self
                .add("zookeeper", place, "org.apache.zookeeper.server.quorum.QuorumPeerMain", settings)?
                .name
                .clone();
            fs::create_dir(self.dir().join(&name))?;
            fs::write(self.dir().join(name).join("myid"), format!("{id}"))?;
        }
        Ok(clients.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }

    /// Returns its id.
    fn add_bookie(&mut self, place: &Place, host: &str, zookeeper: &str) -> Result<String> {
        let port = self.port(place)?.port();
        self.names += &format!("{} {host}\n", place.address);
        let settings = |name: &str| {
            format!(
                "{BOOKIE}\nadvertisedAddress={host}\nbookiePort={port}\njournalDirectories={name}/journal\n\
                 ledgerDirectories={name}/ledgers\nmetadataServiceUri=zk+hierarchical://{}/ledgers\n",
                zookeeper.replace(',', ";")
            )
        };
        self.add("bookie", place, "org.apache.bookkeeper.server.Main --conf", settings)
            .map(|_| format!("{host}:{port}"))
    }
}
