//! Decides which requests are served, from their heads alone. No body is ever read.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::refusal::Refusal;
use crate::token::Token;

/// The most bytes in a request's path and query.
const MAX_TARGET: usize = 2048;

/// Sent with every reply. The page may load only its own files, may not be framed, and cannot turn
/// a string into markup.
const PRECAUTIONS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

#[derive(Debug)]
pub(crate) struct Guard {
    pub(crate) token: Token,
    /// Besides loopback. An IPv6 address is in brackets.
    pub(crate) hosts: Vec<String>,
    pub(crate) read_only: bool,
    pub(crate) run: String,
}

/// Stands before every route.
pub(crate) async fn admit(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match check_size(&request).and_then(|()| guard.check_site(&request)) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let precautions = PRECAUTIONS.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(precautions);
    response
}

/// Stands before every route that gives data or changes anything.
pub(crate) async fn authorize(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    if !shown_token(&request).is_some_and(|shown| guard.token.matches(shown)) {
        let why = "the token is missing or wrong: use the URL that the program reported";
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (challenge, Refusal::new(StatusCode::UNAUTHORIZED, why)).into_response();
    }
    if parameter(&request, "run=").is_some_and(|run| run != guard.run) {
        let why = "the program has restarted since, and its ids now mean other tasks";
        return Refusal::new(StatusCode::CONFLICT, why).into_response();
    }
    if guard.read_only && !request.method().is_safe() {
        return Refusal::forbidden("this dashboard is read-only").into_response();
    }
    next.run(request).await
}

impl Guard {
    /// A foreign `Host` is a name that someone has pointed at this machine, and a foreign `Origin`
    /// is another site's page in the viewer's browser.
    fn check_site(&self, request: &Request) -> Result<(), Refusal> {
        let host = host(request).ok_or_else(|| Refusal::malformed("expected one valid Host"))?;
        if !is_loopback(host.host()) && !self.was_allowed(&host) {
            let name = host.host();
            return Err(Refusal::forbidden(format!(
                "the host {name:?} is foreign: the program can admit it with `allow_host`"
            )));
        }
        let is_ours = |origin: &HeaderValue| {
            Uri::try_from(origin.as_bytes()).is_ok_and(|origin| {
                matches!(origin.scheme_str(), Some("http" | "https"))
                    && origin.authority() == Some(&host)
            })
        };
        if !request.headers().get_all(header::ORIGIN).iter().all(is_ours) {
            return Err(Refusal::forbidden("the Origin is foreign: it must match the Host"));
        }
        Ok(())
    }

    fn was_allowed(&self, host: &Authority) -> bool {
        self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host.host()))
    }
}

fn check_size(request: &Request) -> Result<(), Refusal> {
    if request.uri().path_and_query().is_some_and(|target| target.as_str().len() > MAX_TARGET) {
        let why = format!("the path and query are longer than {MAX_TARGET} bytes");
        return Err(Refusal::new(StatusCode::URI_TOO_LONG, why));
    }
    if request.body().size_hint().lower() > 0
        || request.headers().contains_key(header::TRANSFER_ENCODING)
    {
        let why = "no route takes a body: parameters go in the query";
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    Ok(())
}

/// HTTP/2, which an app that mounts the router may speak, puts the host in the URI.
fn host(request: &Request) -> Option<Authority> {
    let mut hosts = request.headers().get_all(header::HOST).iter();
    match (hosts.next(), hosts.next()) {
        (Some(host), None) => Authority::try_from(host.as_bytes()).ok(),
        (None, _) => request.uri().authority().cloned(),
        (Some(_), Some(_)) => None,
    }
    .filter(|host| !host.as_str().contains('@'))
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn parameter<'a>(request: &'a Request, prefix: &str) -> Option<&'a str> {
    request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(prefix))
}

fn shown_token(request: &Request) -> Option<&str> {
    let in_header = || {
        let value = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?;
        let (scheme, token) = value.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token)
    };
    parameter(request, "token=").or_else(in_header)
}
