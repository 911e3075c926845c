//! A door keeps a client for each user, so the nodes check its calls as they check any, and no user sees another's
//! scanners.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use seiwal_access::Access;
use seiwal_client::{Builder, Client};

/// How a door reaches its cluster.
#[derive(Clone)]
pub struct Clients {
    /// With the node's own credentials.
    pub builder: Builder,
    pub access: Arc<Access>,
}

/// What a door keeps for each user.
pub struct Desks<D> {
    pub clients: Clients,
    furnish: Box<dyn Fn(Client) -> D + Send + Sync>,
    desks: Mutex<HashMap<Arc<str>, Arc<D>>>,
}

impl<D> Desks<D> {
    pub fn new(clients: Clients, furnish: impl Fn(Client) -> D + Send + Sync + 'static) -> Self {
        Self { clients, furnish: Box::new(furnish), desks: Mutex::default() }
    }

    /// Fails for one who is not a user.
    pub fn of(&self, user: &Arc<str>) -> Result<Arc<D>, String> {
        self.clients.access.user(user)?;
        let mut desks = self.desks.lock();
        if let Some(desk) = desks.get(user) {
            return Ok(desk.clone());
        }
        let client = self.clients.builder.clone().acting_for(user).unconnected().map_err(|error| error.to_string())?;
        Ok(desks.entry(user.clone()).or_insert(Arc::new((self.furnish)(client))).clone())
    }
}
