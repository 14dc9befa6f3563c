//! A last-good fallback that knows which HTTP responses may be served again.

use std::{any::Any, hash::Hash, time::Duration};

use http::{
    HeaderValue, Request, Response,
    header::{AGE, CACHE_CONTROL, SET_COOKIE, VARY},
};

use super::{
    HttpCacheKey,
    protocol::{is_passing_refusal, lists},
};
use crate::{
    FallbackLayer,
    fallback::{LastGood, Update},
    integration::Body,
    support::copy::try_copy,
};

/// What [`FallbackLayer::last_good_response`] makes.
pub type LastGoodResponse<F, K> =
    LastGood<F, fn(Response<Body>, Duration) -> Response<Body>, K, Response<Body>>;

impl FallbackLayer<()> {
    /// [`last_good`](Self::last_good) for an adapter's stack. A stale answer has the headers
    /// `x-fallback: stale`, `age` and `cache-control: no-store`.
    ///
    /// [`HttpCacheKey::of`] is the key to give: it tells users apart by any header and by the URL.
    /// If a user is known only by a request extension or a TLS certificate, add that to it.
    ///
    /// It stores a 2xx whose body was read whole, up to 64 MiB in all, unless the response sets a
    /// cookie or says `no-store` or `vary: *`. Any other response but a 408 or a 429 removes the
    /// one before it.
    ///
    /// ```
    /// use tower_hystrix::{FallbackLayer, HttpCacheKey, HttpClientLayer, Registry};
    ///
    /// let last_good = FallbackLayer::last_good_response(HttpCacheKey::of);
    /// let layer = HttpClientLayer::new(Registry::new().command("prices").layer().fallback(last_good));
    /// ```
    pub fn last_good_response<F, K>(key: F) -> FallbackLayer<LastGoodResponse<F, K>>
    where
        F: Fn(&Request<Body>) -> Option<K>,
        K: Hash + Eq + 'static,
    {
        FallbackLayer::of(LastGood::new(key, mark_stale as fn(_, _) -> _, update))
    }
}

fn update<K: 'static>(key: &K, response: &Response<Body>) -> Update<Response<Body>> {
    if is_passing_refusal(response) {
        return Update::Ignore;
    }
    copy_to_store(key, response).map_or(Update::Remove, |(copy, bytes)| Update::Store(copy, bytes))
}

fn copy_to_store<K: 'static>(
    key: &K,
    response: &Response<Body>,
) -> Option<(Response<Body>, usize)> {
    let headers = response.headers();
    // Two callers with no session yet have equal keys, and must not be given the same one.
    let is_for_one_caller = headers.contains_key(SET_COOKIE)
        || lists(headers, CACHE_CONTROL, "no-store")
        || lists(headers, VARY, "*");
    if !response.status().is_success() || is_for_one_caller {
        return None;
    }
    let (mut copy, body) = (try_copy(response)?, response.body().as_bytes()?);

    // Shared bytes would keep their connection's whole read buffer alive.
    let mut bytes = body.len()
        + (key as &dyn Any)
            .downcast_ref()
            .map_or(0, HttpCacheKey::size);
    for (name, value) in copy.headers_mut() {
        bytes += name.as_str().len() + value.len();
        *value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
    }
    if response.body().trailers().is_none() {
        *copy.body_mut() = body.to_vec().into();
    }
    Some((copy, bytes))
}

fn mark_stale(mut response: Response<Body>, age: Duration) -> Response<Body> {
    let headers = response.headers_mut();
    let age_on_arrival = headers
        .get(AGE)
        .and_then(|age| age.to_str().ok()?.parse().ok());
    headers.insert(
        AGE,
        age.as_secs()
            .saturating_add(age_on_arrival.unwrap_or(0))
            .into(),
    );
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-fallback", HeaderValue::from_static("stale"));
    response
}
