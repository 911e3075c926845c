//! What the two HTTP doors do for every connection and request: they find out who is calling, and keep web pages out.
//!
//! A browser reaches loopback, and sends its user's credentials, for any page. A page of another origin gives itself
//! away by `Origin`, which browsers add to everything but a plain GET, or by `Sec-Fetch-Site`. A plain GET without
//! either changes no data, and the headers of every reply keep the page from reading it. A page that has pointed its own
//! name at this machine (DNS rebinding) gives itself away by `Host`, or fails to match the certificate.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::{Body, Incoming};
use hyper::header::{self, AUTHORIZATION, HOST, HeaderValue, ORIGIN};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use seiwal_access::{Access, Obstacle, Origin};
use seiwal_model::printable;
use seiwal_tls::Stream;

use crate::Desks;

/// How long a client may be silent, between requests or within one.
pub const IDLE: Duration = Duration::from_secs(120);

/// A status, and its cause.
pub type Refusal = (StatusCode, String);

/// Answers the requests of one connection.
pub async fn converse<B, F>(stream: Stream, origin: &Origin, answer: impl Fn(Request<Incoming>) -> F)
where
    B: Body<Error: Into<Box<dyn std::error::Error + Send + Sync>>> + 'static,
    F: Future<Output = Response<B>>,
{
    let service = service_fn(|request| {
        let answer = answer(request);
        async move { Ok::<_, Infallible>(for_browsers(answer.await)) }
    });
    let mut options = http1::Builder::new();
    // Some clients look headers up by their usual spelling.
    options.timer(TokioTimer::new()).header_read_timeout(IDLE).title_case_headers(true).auto_date_header(false);
    options.keep_alive(origin.obstacle.is_none());
    if let Err(error) = options.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("an HTTP connection has ended: {error}");
    }
}

/// With these a browser neither guesses at a body's type nor hands it to another page, and it asks for a password.
fn for_browsers<B>(mut response: Response<B>) -> Response<B> {
    let (is_unknown, headers) = (response.status() == StatusCode::UNAUTHORIZED, response.headers_mut());
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    if is_unknown {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"Seiwal\", charset=\"UTF-8\""));
    }
    response
}

pub fn check_connection(origin: &Origin) -> Result<(), Refusal> {
    match origin.obstacle {
        None => Ok(()),
        Some(obstacle @ Obstacle::NotTls) => Err((StatusCode::BAD_REQUEST, obstacle.to_string())),
        Some(obstacle @ Obstacle::Full(_)) => Err((StatusCode::SERVICE_UNAVAILABLE, obstacle.to_string())),
    }
}

pub struct Guard {
    /// The node's own name. `None` if any `Host` will do.
    pub name: Option<String>,
    /// The door serves pages, which may call it.
    pub has_pages: bool,
}

impl Guard {
    /// The desk of the request's user.
    pub fn admit<D>(&self, desks: &Desks<D>, origin: &Origin, head: &Parts) -> Result<Arc<D>, Refusal> {
        check_connection(origin)?;
        self.check_page(head).map_err(|cause| (StatusCode::FORBIDDEN, cause))?;
        let user = user(&desks.clients.access, origin, head);
        user.and_then(|user| desks.of(&user)).map_err(|cause| (StatusCode::UNAUTHORIZED, cause))
    }

    fn check_page(&self, head: &Parts) -> Result<(), String> {
        // `none` is an address that the user has typed.
        let is_foreign = |site: &HeaderValue| site != "none" && !(self.has_pages && site == "same-origin");
        if head.headers.contains_key(ORIGIN) || head.headers.get("sec-fetch-site").is_some_and(is_foreign) {
            return Err("web pages may not call this server, and Origin or Sec-Fetch-Site says that one did".into());
        }
        match (&self.name, head.headers.get(HOST)) {
            (Some(name), Some(host)) if !host.to_str().is_ok_and(|host| is_own(host, name)) => Err(format!(
                "without TLS, Host must be an IP address, localhost or the name given to --advertise, not '{}'",
                printable(host.as_bytes())
            )),
            _ => Ok(()),
        }
    }
}

/// A token comes alone, or as its user's password. Without one, the connection's certificate counts.
fn user(access: &Access, origin: &Origin, head: &Parts) -> Result<Arc<str>, String> {
    let Some(shown) = head.headers.get(AUTHORIZATION).filter(|_| access.own_name().is_some()) else {
        return Ok(origin.name.clone());
    };
    let find = || match shown.to_str().ok()?.split_once(' ')? {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => access.bearer(token.trim().as_bytes()),
        (scheme, pair) if scheme.eq_ignore_ascii_case("basic") => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(pair.trim()).ok()?).ok()?;
            let (name, token) = pair.rsplit_once(':')?;
            access.bearer(token.trim().as_bytes()).filter(|user| **user == *name)
        }
        _ => None,
    };
    find().ok_or_else(|| "no user has that token".to_owned())
}

/// Whether no stranger can have made `host` lead here.
fn is_own(host: &str, name: &str) -> bool {
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    let host = without_port.map_or(host, |(host, _)| host);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || ["localhost", name].iter().any(|own| host.eq_ignore_ascii_case(own))
}
