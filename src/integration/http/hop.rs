//! What belongs to one connection, and must not go with a message to the next.

use http::{
    HeaderMap, HeaderName, Request, Uri,
    header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING},
};

use crate::{
    integration::{adapter::Exchange, body::Body},
    support::Id,
};

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The guarded client that sends `request`. There is none if a server received it.
pub(super) fn sending_client(request: &Request<Body>) -> Option<Id> {
    request.extensions().get::<Exchange>()?.sender.client
}

/// The URI with the prefix that a server's nested router has taken off.
pub(super) fn whole_uri(request: &Request<Body>) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(whole)) = request.extensions().get()
        && sending_client(request).is_none()
    {
        return whole;
    }
    request.uri()
}

/// The headers that the header `name` lists.
pub(super) fn listed_names(
    headers: &HeaderMap,
    name: HeaderName,
) -> impl Iterator<Item = HeaderName> {
    let lists = headers.get_all(name).into_iter();
    let items = lists.flat_map(|list| list.as_bytes().split(|&byte| byte == b','));
    items.filter_map(|item| HeaderName::from_bytes(item.trim_ascii()).ok())
}

pub(super) fn drop_hop_by_hop(headers: &mut HeaderMap) {
    if headers.contains_key(TRANSFER_ENCODING) {
        // `Transfer-Encoding` overrode this length, so it may be false and must not be forwarded.
        headers.remove(CONTENT_LENGTH);
    }
    for name in listed_names(headers, CONNECTION).collect::<Vec<_>>() {
        headers.remove(name);
    }
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}
