//! Pulsar's admin API, which alone can tell and change a topic's policies.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, Method, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::access::Access;
use crate::{Error, task};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const ATTEMPT: Duration = Duration::from_secs(5);
const MOST_REDIRECTS: usize = 8;

/// A path that names nothing gives [`Error::Missing`]. Creating what exists succeeds.
pub(super) struct Rest {
    access: Arc<Access>,
    client: Client,
    /// Counts the failures of servers. Each makes the next one of the URL the first to be asked.
    turn: AtomicUsize,
}

impl Rest {
    pub(super) fn new(access: Arc<Access>) -> Result<Self, Error> {
        // The library would drop the token on a redirect to the topic's owner.
        let client = Client::builder().redirect(redirect::Policy::none()).no_proxy().https_only(access.address.is_tls);
        let client = client.connect_timeout(CONNECT_TIMEOUT).timeout(ATTEMPT).tcp_user_timeout(CONNECT_TIMEOUT);
        let client = match &access.tls {
            Some(tls) => client.tls_backend_preconfigured(tls.clone()).build(),
            // Without this it would load the system's, and fail where there are none.
            None => client.tls_certs_only([]).build(),
        };
        let client = client.map_err(|cause| Error::Invalid(format!("cannot start an HTTP client: {cause}")))?;
        Ok(Self { access, client, turn: AtomicUsize::new(0) })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        let text = self.call(Method::GET, path, &Value::Null).await?;
        let unexpected = |cause| Error::Invalid(format!("Pulsar's answer about {path} is not as expected: {cause}"));
        serde_json::from_str(if text.is_empty() { "null" } else { &text }).map_err(unexpected)
    }

    pub(super) async fn put(&self, path: &str, body: Value) -> Result<(), Error> {
        self.call(Method::PUT, path, &body).await.map(drop)
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> Result<(), Error> {
        self.call(Method::POST, path, &body).await.map(drop)
    }

    /// Deleting what is absent succeeds.
    pub(super) async fn delete(&self, path: &str) -> Result<(), Error> {
        crate::unless_missing(self.call(Method::DELETE, path, &Value::Null).await).map(drop)
    }

    async fn call(&self, method: Method, path: &str, body: &Value) -> Result<String, Error> {
        let servers = &self.access.address.admins;
        let explain =
            |cause: &str| format!("{method} {path} failed (Pulsar's admin API at {}): {cause}", servers.join(","));
        task::persist(explain, || self.attempt(method.clone(), path, body)).await
    }

    /// Asks once.
    pub(super) async fn attempt(&self, method: Method, path: &str, body: &Value) -> Result<String, Error> {
        let (address, turn, token) = (&self.access.address, self.turn.load(Ordering::Relaxed), self.access.token()?);
        let (scheme, server) =
            (if address.is_tls { "https" } else { "http" }, &address.admins[turn % address.admins.len()]);
        let mut url = format!("{scheme}://{server}/admin/v2/{path}");
        for hop in 0..MOST_REDIRECTS {
            let move_on = || {
                if hop == 0 {
                    let _ = self.turn.compare_exchange(turn, turn + 1, Ordering::Relaxed, Ordering::Relaxed);
                }
            };
            let failed = |error: reqwest::Error| {
                move_on();
                let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
                Error::Unavailable(root.unwrap_or(&error).to_string())
            };
            let mut request = self.client.request(method.clone(), &url).header(CONTENT_TYPE, "application/json");
            if let Some(token) = &token {
                request = request.bearer_auth(token);
            }
            if !body.is_null() {
                request = request.body(body.to_string());
            }
            let response = request.send().await.map_err(failed)?;
            let (status, location) = (response.status(), response.headers().get(LOCATION).cloned());
            let text = response.text().await.map_err(failed)?;
            match (status.as_u16(), location) {
                (307, Some(location)) => url = location.to_str().unwrap_or_default().to_owned(),
                (200..300, _) => return Ok(text),
                (409, _) if method == Method::PUT => return Ok(text),
                (404, _) => return Err(Error::Missing(path.to_owned())),
                (400 | 401 | 403 | 405 | 422, _) => return Err(Error::Invalid(reason(status, &text))),
                _ => {
                    move_on();
                    return Err(Error::Unavailable(reason(status, &text)));
                }
            }
        }
        Err(Error::Unavailable("the brokers redirect to each other".to_owned()))
    }
}

/// A broker's reason can go on with a stack trace.
fn reason(status: StatusCode, text: &str) -> String {
    let answer: Value = serde_json::from_str(text).unwrap_or_default();
    let words = answer["reason"].as_str().unwrap_or_default().split_whitespace();
    format!("{status} {}", words.take_while(|&word| word != "Stacktrace:").take(60).collect::<Vec<_>>().join(" "))
}
