//! Which responses may be stored, and which requests they may then answer (RFC 9111, sections 3
//! and 4). The rules are a shared cache's even in a client, which may call for many users.

use std::time::Duration;

use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode,
    header::{
        AGE, AUTHORIZATION, CACHE_CONTROL, COOKIE, IF_MATCH, IF_UNMODIFIED_SINCE, SET_COOKIE, VARY,
    },
};

use super::{
    cache_control::CacheControl,
    editions::Edition,
    freshness::Freshness,
    hop::{drop_hop_by_hop, listed_names, sending_client},
    provenance::is_requests_own,
};
use crate::{
    integration::body::Body,
    support::{Id, Timestamp, copy::try_copy, opaque_debug},
};

/// What is kept of a GET or a HEAD while it runs.
pub(super) struct Read {
    method: Method,
    headers: HeaderMap,
    client: Option<Id>,
    began: Timestamp,
    edition: Edition,
}

impl Read {
    pub(super) fn begin(request: &Request<Body>, edition: Edition) -> Self {
        Self {
            method: request.method().clone(),
            headers: request.headers().clone(),
            client: sending_client(request),
            began: Timestamp::now(),
            edition,
        }
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.edition.is_outdated()
    }

    /// Whether it has credentials that are not our own. Only the origin can say if they still hold.
    fn has_callers_authorization(&self) -> bool {
        let marks_of_a_proxy = ["via", "forwarded", "x-forwarded-for"];
        let is_passed_on = marks_of_a_proxy
            .iter()
            .any(|&it| self.headers.contains_key(it));
        self.headers.contains_key(AUTHORIZATION) && (self.client.is_none() || is_passed_on)
    }

    /// All values of the header `name`. None can hold a line break.
    fn values(&self, name: &HeaderName) -> Vec<u8> {
        let values = self.headers.get_all(name).into_iter();
        values
            .flat_map(|it| it.as_bytes().iter().chain(b"\n"))
            .copied()
            .collect()
    }
}

/// A response in the store of a [`LastGoodResponse`](super::LastGoodResponse).
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only in a type alias"
)]
pub struct StoredResponse {
    response: Response<Body>,
    freshness: Freshness,
    edition: Edition,
    method: Method,
    /// Clients may add credentials of their own.
    client: Option<Id>,
    /// The request's headers that a later one must have too, whatever the user's key holds.
    selecting: Vec<(HeaderName, Vec<u8>)>,
}

opaque_debug!(StoredResponse);

impl StoredResponse {
    pub(super) fn new(read: Read, response: &Response<Body>) -> Option<Self> {
        let headers = response.headers();
        let directives = CacheControl::of(headers);
        if !may_store(&read, response, &directives) {
            return None;
        }
        let is_public = directives.has_any(&["public"]);
        let credentials = [AUTHORIZATION, COOKIE].into_iter().filter(|_| !is_public);
        let selecting = listed_names(headers, VARY).chain(credentials).map(|name| {
            let values = read.values(&name);
            (name, values)
        });
        let delay = Timestamp::now() - read.began;
        Some(Self {
            response: copy_to_keep(response)?,
            freshness: Freshness::of(headers, &directives, delay.into()),
            selecting: selecting.collect(),
            edition: read.edition,
            method: read.method,
            client: read.client,
        })
    }

    pub(super) fn size(&self) -> usize {
        let headers = self.response.headers().iter();
        let headers = headers.map(|(name, value)| name.as_str().len() + value.len());
        let selecting = self
            .selecting
            .iter()
            .map(|it| it.0.as_str().len() + it.1.len());
        let body = self.response.body().as_bytes().map_or(0, <[u8]>::len);
        body + headers.chain(selecting).sum::<usize>()
    }

    /// A marked copy, if `read` may have one after this long in the store.
    pub(super) fn answer(&self, read: &Read, stored_for: Duration) -> Option<Response<Body>> {
        let age = self.freshness.age_on_arrival + stored_for;
        let is_same_request = (&self.method, self.client) == (&read.method, read.client)
            && self
                .selecting
                .iter()
                .all(|(name, values)| read.values(name) == *values);
        let is_for_the_origin = [IF_MATCH, IF_UNMODIFIED_SINCE]
            .iter()
            .any(|name| read.headers.contains_key(name));
        if !is_same_request
            || is_for_the_origin
            || self.edition.is_outdated()
            || !self.freshness.allows(age, &CacheControl::of(&read.headers))
        {
            return None;
        }
        let mut response = self.response.clone();
        let headers = response.headers_mut();
        headers.insert(AGE, age.as_secs().into());
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        headers.insert("x-fallback", HeaderValue::from_static("stale"));
        Some(response)
    }
}

fn may_store(read: &Read, response: &Response<Body>, directives: &CacheControl) -> bool {
    let is_whole_resource = matches!(
        response.status(),
        StatusCode::OK | StatusCode::NON_AUTHORITATIVE_INFORMATION | StatusCode::NO_CONTENT
    );
    // Two callers with no session yet have equal keys, and must not be given the same one.
    let sets_cookie = response.headers().contains_key(SET_COOKIE);
    is_whole_resource
        && !sets_cookie
        && is_requests_own(response, |name| read.headers.contains_key(name))
        // A fallback cannot ask the origin first, as `no-cache` demands.
        && !directives.has_any(&["no-store", "no-cache", "private"])
        && !CacheControl::of(&read.headers).has_any(&["no-store"])
        && (!read.has_callers_authorization() || directives.has_any(&["public", "s-maxage", "must-revalidate"]))
}

/// Shared bytes would keep their connection's whole read buffer alive.
fn copy_to_keep(response: &Response<Body>) -> Option<Response<Body>> {
    let (mut copy, body) = (try_copy(response)?, response.body().as_bytes()?);
    drop_hop_by_hop(copy.headers_mut());
    for value in copy.headers_mut().values_mut() {
        *value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
    }
    if response.body().trailers().is_none() {
        *copy.body_mut() = body.to_vec().into();
    }
    Some(copy)
}
