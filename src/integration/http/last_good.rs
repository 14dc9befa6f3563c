//! A last-good fallback that keeps to HTTP's rules for caches.

use std::{
    any::Any,
    future::{Ready, ready},
    hash::Hash,
    sync::Arc,
};

use http::{Method, Request, Response};
use tower::BoxError;

use super::{
    cache_key::{HttpCacheKey, Resource},
    editions::{Editions, RunningWrite},
    protocol::is_passing_refusal,
    provenance::may_hide_its_user,
    stored_response::{Read, StoredResponse},
};
use crate::{
    context::Delivery,
    error::Error,
    fallback::{CallNumber, FallbackLayer, LastGood, Limits, Strategy},
    integration::{adapter::Exchange, body::Body},
    support::opaque_debug,
};

/// What [`FallbackLayer::last_good_response`] makes.
pub type LastGoodResponse<F, K> = LastGood<F, HttpRules, K, Arc<StoredResponse>>;

/// HTTP's rules for a last-good store. It takes the place of the closure with which a typed
/// fallback marks its answers.
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only in a type alias"
)]
pub struct HttpRules(Arc<Editions>);

/// A read whose response may be stored, or a write that outdates stored ones.
#[allow(
    unnameable_types,
    unreachable_pub,
    reason = "named only by a sealed trait"
)]
pub struct StoreAccess<K>(Access<K>);

enum Access<K> {
    Read(K, CallNumber, Read),
    Write(Arc<RunningWrite>, Delivery),
}

opaque_debug!(HttpRules);
opaque_debug!(StoreAccess<K>);

impl FallbackLayer<()> {
    /// [`last_good`](Self::last_good) for an adapter's stack. A stale answer has the headers
    /// `x-fallback: stale`, `age` and `cache-control: no-store`.
    ///
    /// [`HttpCacheKey::of`] is the key to give: it tells users apart by any header and by the URL.
    /// If a user is known only by a request extension or a TLS certificate, add that to it.
    ///
    /// It stores whole answers to GET and HEAD, up to 64 MiB in all, and keeps to the rules of
    /// RFC 9111 and RFC 5861 for a shared cache. So it never gives a response that is `private`,
    /// `no-store` or `no-cache`, one that is older than its directives or the request's allow, one
    /// that a redirect led to, or one whose path has been written to since.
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
        FallbackLayer::of(LastGood::new(key, HttpRules(Arc::default())))
    }
}

impl<F, K> Strategy<Request<Body>, Response<Body>> for LastGoodResponse<F, K>
where
    F: Fn(&Request<Body>) -> Option<K>,
    K: Hash + Eq + 'static,
{
    type Kept = Option<StoreAccess<K>>;
    type Future = Ready<Result<Response<Body>, BoxError>>;
    const IS_ASYNC: bool = false;

    fn keep(&self, request: &Request<Body>) -> Self::Kept {
        if !request.method().is_safe() {
            let write = Arc::new(RunningWrite::begin(
                self.rules.0.clone(),
                Resource::of(request),
            ));
            let delivery = Delivery::of_write(write.clone());
            return Some(StoreAccess(Access::Write(write, delivery)));
        }
        let exchange = request.extensions().get::<Exchange>();
        let is_opaque = exchange.is_some_and(|exchange| exchange.sender.is_opaque);
        if is_opaque || !matches!(*request.method(), Method::GET | Method::HEAD) {
            return None;
        }
        let key = (self.key)(request)?;
        // A key of the user's own making is trusted to hold the user.
        if (&key as &dyn Any).is::<HttpCacheKey>() && may_hide_its_user(request) {
            return None;
        }
        let read = Read::begin(request, self.rules.0.current(&Resource::of(request)));
        Some(StoreAccess(Access::Read(
            key,
            self.store.next_number(),
            read,
        )))
    }

    fn delivery(kept: &Self::Kept) -> Option<&Delivery> {
        match kept {
            Some(StoreAccess(Access::Write(_, delivery))) => Some(delivery),
            _ => None,
        }
    }

    fn observe(&self, kept: Self::Kept, response: &Response<Body>, limits: &Limits) {
        if let Some(StoreAccess(Access::Read(key, number, read))) = kept
            && !is_passing_refusal(response)
            && !read.is_outdated()
        {
            let key_size = (&key as &dyn Any)
                .downcast_ref()
                .map_or(0, HttpCacheKey::size);
            let stored = StoredResponse::new(read, response).map(|stored| {
                let bytes = key_size + stored.size();
                (Arc::new(stored), bytes)
            });
            self.store.update(key, number, stored, limits);
        }
    }

    fn answer(&self, error: &Error, kept: Self::Kept, limits: &Limits) -> Self::Future {
        ready(match kept.map(|StoreAccess(access)| access) {
            Some(Access::Read(key, _, read)) => {
                let prepare = |stored: Arc<StoredResponse>, age| stored.answer(&read, age);
                self.store.answer(&key, error.clone(), limits, prepare)
            }
            Some(Access::Write(write, delivery))
                if delivery.is_unsent(!error.was_sent()) && !delivery.has_outer() =>
            {
                write.mark_unsent();
                Err(error.clone().into())
            }
            _ => Err(error.clone().into()),
        })
    }
}
