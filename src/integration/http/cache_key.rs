use std::{
    fmt,
    hash::{Hash, Hasher},
};

use http::{
    HeaderName, Method, Request,
    header::{HOST, UPGRADE},
    uri::Authority,
};
use percent_encoding::percent_decode_str;

use super::hop::whole_uri;
use crate::{
    integration::{adapter::Exchange, body::Body},
    support::Id,
};

/// Headers that differ from call to call and say nothing about who asks, or for what.
const TRACING_HEADERS: [&str; 20] = [
    "traceparent",
    "tracestate",
    "b3",
    "x-b3-traceid",
    "x-b3-spanid",
    "x-b3-parentspanid",
    "x-b3-sampled",
    "x-b3-flags",
    "uber-trace-id",
    "sentry-trace",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "x-datadog-trace-id",
    "x-datadog-parent-id",
    "x-datadog-sampling-priority",
    "x-datadog-tags",
    "request-id",
    "x-request-id",
    "correlation-id",
    "x-correlation-id",
];

/// A request extension: the time limit that the client itself will put on this request.
#[cfg(feature = "reqwest")]
#[derive(Clone)]
pub(crate) struct OwnTimeout(pub(crate) std::time::Duration);

/// Equal for two HTTP reads only if one's response may be given to the other.
///
/// It holds the method, the whole URL, every header but those for tracing, request ids and the
/// adapter's deadline, and which guarded client sends the request. So users are told apart
/// wherever their credentials are, unless only a request extension or a TLS certificate has them.
///
/// ```
/// use http::Request;
/// use tower_hystrix::{Body, HttpCacheKey};
///
/// let key = |name, value| {
///     HttpCacheKey::of(&Request::get("/me").header(name, value).body(Body::empty()).unwrap())
/// };
/// assert_ne!(key("x-api-key", "ann"), key("x-api-key", "bob"));
/// assert_eq!(key("x-request-id", "1"), key("x-request-id", "2"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct HttpCacheKey {
    pub(super) resource: Resource,
    /// A copy: header values would keep their connection's whole read buffer alive.
    details: Box<[u8]>,
    client: Option<Id>,
}

impl HttpCacheKey {
    #[cfg(feature = "last-good")]
    pub(super) fn size(&self) -> usize {
        self.resource.0.len() + self.details.len()
    }

    /// Whether all requests with this key have the header `name`, with the same value.
    pub(super) fn holds(&self, name: &HeaderName) -> bool {
        let mut headers = self.details.split(|&byte| byte == b'\n').skip(2);
        headers.any(|line| line.split(|&byte| byte == b':').next() == Some(name.as_ref()))
    }

    /// The key of a GET or HEAD that has no body and asks for no upgrade.
    pub fn of(request: &Request<Body>) -> Option<Self> {
        let exchange = request.extensions().get::<Exchange>();
        let is_plain_read = matches!(*request.method(), Method::GET | Method::HEAD)
            && request.body().as_bytes().is_some_and(<[u8]>::is_empty)
            && !request.headers().contains_key(UPGRADE);
        if !is_plain_read || exchange.is_some_and(|exchange| exchange.sender.is_opaque) {
            return None;
        }

        let deadline_header = exchange.and_then(Exchange::deadline_header);
        let matters = |name: &HeaderName| {
            !TRACING_HEADERS.contains(&name.as_str()) && Some(name) != deadline_header
        };
        let mut headers: Vec<_> = request
            .headers()
            .iter()
            .filter(|it| matters(it.0))
            .collect();
        headers.sort_by_key(|(name, _)| name.as_str());

        // As text, since `Uri` compares a password without regard to case. No part can hold a line
        // break.
        let mut details = format!("{} {}\n", request.method(), request.uri()).into_bytes();
        // A nested router sees no prefix, and `/tenants/{id}` is one.
        #[cfg(feature = "axum")]
        if let Some(original) = request.extensions().get::<axum::extract::OriginalUri>() {
            details.extend(original.to_string().bytes());
        }
        #[cfg(feature = "reqwest")]
        if let Some(OwnTimeout(timeout)) = request.extensions().get() {
            details.extend(format!(" {timeout:?}").bytes());
        }
        for (name, value) in headers {
            details.extend([b"\n", name.as_str().as_bytes(), b":", value.as_bytes()].concat());
        }
        Some(Self {
            resource: Resource::of(request),
            details: details.into(),
            client: exchange.and_then(|exchange| exchange.sender.client),
        })
    }
}

impl Hash for HttpCacheKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.details.hash(state);
    }
}

/// It shows neither the query nor the headers, which can hold credentials.
impl fmt::Debug for HttpCacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpCacheKey")
            .field(&self.resource.0)
            .finish_non_exhaustive()
    }
}

/// What a write changes: a host and a path, whoever reads it and with whatever query.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Resource(Box<str>);

impl Resource {
    pub(super) fn of(request: &Request<Body>) -> Self {
        let uri = whole_uri(request);
        let from_header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
        let authority = uri.authority().cloned().or_else(from_header);
        let host = authority.as_ref().map_or("", Authority::host);
        let path = percent_decode_str(uri.path()).decode_utf8_lossy();
        Self((host.to_ascii_lowercase() + &path).into())
    }
}
