//! Whether a response was provably made for the request that a cache saw.

use http::{HeaderName, Request, Response, header::VARY};

use super::hop::listed_names;
use crate::integration::{adapter::Exchange, body::Body};

/// Headers that choose a form of the answer, and never whose it is. Most responses vary by one of
/// them, and clients add them further in.
const IMPERSONAL_HEADERS: [&str; 8] = [
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "access-control-request-headers",
    "access-control-request-method",
    "origin",
    "user-agent",
];

/// A response extension: the client has said which URL it came from. A fallback's answer has none.
#[derive(Clone)]
#[cfg_attr(not(feature = "reqwest"), allow(dead_code, reason = "reqwest's"))]
pub(crate) struct HasUrl;

/// A response extension: that URL is not the one that was asked for.
#[derive(Clone)]
#[cfg_attr(not(feature = "reqwest"), allow(dead_code, reason = "reqwest's"))]
pub(crate) struct Redirected;

/// Whether a client's request may name its user where an `HttpCacheKey` does not look.
pub(super) fn may_hide_its_user(request: &Request<Body>) -> bool {
    let exchange = request.extensions().get::<Exchange>();
    exchange.is_some_and(|exchange| exchange.sender.has_extensions)
}

/// `was_seen` tells whether the request had a header as it passed the cache. Any other header may be
/// a credential that was added further in, and `Vary: *` names one that no request has. A redirect
/// may have been private, and a write to its target would not outdate what it led to.
pub(super) fn is_requests_own(
    response: &Response<Body>,
    was_seen: impl Fn(&HeaderName) -> bool,
) -> bool {
    let is_known = |name: HeaderName| {
        name != "*" && (was_seen(&name) || IMPERSONAL_HEADERS.contains(&name.as_str()))
    };
    listed_names(response.headers(), VARY).all(is_known) && !may_be_redirected(response)
}

pub(crate) fn may_be_redirected<B>(response: &Response<B>) -> bool {
    let extensions = response.extensions();
    if extensions.get::<HasUrl>().is_some() {
        return extensions.get::<Redirected>().is_some();
    }
    // tower-http's `FollowRedirect` marks all its responses. Each version of that crate has a type
    // of its own for it, so only the name can find them all.
    !extensions.is_empty() && format!("{extensions:?}").contains("follow_redirect::RequestUri")
}
