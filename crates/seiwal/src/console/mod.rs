//! The console's port: its page, what that asks for, metrics and health checks. Nothing here changes anything, and
//! whatever it knows of the cluster it asks the node for, as its caller.

mod api;
mod metrics;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use seiwal_access::{Entrance, Origin};
use seiwal_bridge::http::{self, Guard, Refusal};
use seiwal_bridge::{Clients, Desks};
use seiwal_client::{Class, Error};

use crate::connect::Connect;

const TEXT: &str = "text/plain; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/charts.js", SCRIPT, include_str!("page/charts.js")),
    ("/cluster.js", SCRIPT, include_str!("page/cluster.js")),
    ("/verdict.js", SCRIPT, include_str!("page/verdict.js")),
    ("/rows.js", SCRIPT, include_str!("page/rows.js")),
];
/// Only those files, and no text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Set from when the node has caught up until it begins to stop.
pub(crate) type Readiness = Arc<AtomicBool>;

struct Console {
    desks: Desks<Connect>,
    /// For what the page asks, and for metrics, which may be asked for by any of the machine's names.
    guards: [Guard; 2],
    readiness: Readiness,
}

/// Serves until the future is dropped. `address` is that of the node's HBase RPC.
pub(crate) async fn serve(clients: Clients, entrance: Entrance, host: String, address: String, readiness: Readiness) {
    let name = entrance.tls.is_none().then_some(host);
    let names = [name.clone(), name.filter(|_| entrance.address().ip().is_loopback())];
    let console = Arc::new(Console {
        desks: Desks::new(clients, move |client| Connect::through(address.clone(), client)),
        guards: names.map(|name| Guard { name, has_pages: true }),
        readiness,
    });
    entrance.serve(move |stream, origin| console.clone().converse(stream, origin)).await;
}

impl Console {
    async fn converse(self: Arc<Self>, stream: seiwal_tls::Stream, origin: Origin) {
        let answer = async |request: hyper::Request<_>| {
            let (status, kind, body) = match self.answer(&origin, &request.into_parts().0).await {
                Ok((kind, body)) => (StatusCode::OK, kind, body),
                Err((status, cause)) => (status, TEXT, format!("{cause}\n")),
            };
            let response = Response::builder().status(status).header(CONTENT_TYPE, kind);
            let response = response.header(CONTENT_SECURITY_POLICY, POLICY).header(CACHE_CONTROL, "no-store");
            response.body(Full::new(Bytes::from(body))).expect("the headers are constants")
        };
        http::converse(stream, &origin, &answer).await;
    }

    /// A type and a body.
    async fn answer(&self, origin: &Origin, head: &Parts) -> Result<(&'static str, String), Refusal> {
        http::check_connection(origin)?;
        if ![Method::GET, Method::HEAD].contains(&head.method) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "the console takes only GET".to_owned()));
        }
        let path = head.uri.path();
        let admit = |guard: usize| self.guards[guard].admit(&self.desks, origin, head);
        let json = |value: serde_json::Value| ("application/json", value.to_string());
        let answer = match path {
            _ if let Some(&(_, kind, text)) = FILES.iter().find(|(at, ..)| *at == path) => Ok((kind, text.to_owned())),
            "/healthz" => Ok((TEXT, "alive\n".to_owned())),
            "/readyz" if self.readiness.load(Ordering::Relaxed) => Ok((TEXT, "ready\n".to_owned())),
            "/readyz" => return Err((StatusCode::SERVICE_UNAVAILABLE, "starting or stopping".to_owned())),
            "/metrics" => metrics::render(&*admit(1)?).await.map(|text| (metrics::TYPE, text)),
            "/api/cluster" => api::cluster(&*admit(0)?).await.map(json),
            "/api/doctor" => api::doctor(&*admit(0)?).await.map(json),
            "/api/tables" => api::tables(&*admit(0)?).await.map(json),
            "/api/rows" => api::rows(&*admit(0)?, head.uri.query().unwrap_or_default()).await.map(json),
            _ => return Err((StatusCode::NOT_FOUND, "there is nothing here".to_owned())),
        };
        answer.map_err(|error| {
            let status = match error.downcast_ref::<Error>().map(Error::class) {
                Some(Some(Class::AccessDenied)) => StatusCode::FORBIDDEN,
                Some(Some(Class::TableNotFound)) => StatusCode::NOT_FOUND,
                Some(_) => StatusCode::SERVICE_UNAVAILABLE,
                None => StatusCode::BAD_REQUEST,
            };
            (status, format!("{error:#}"))
        })
    }
}
