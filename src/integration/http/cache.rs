use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, Response};
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::{
    cache_control::CacheControl,
    cache_key::{HttpCacheKey, Resource},
    protocol::is_passing_refusal,
    provenance::{is_requests_own, may_hide_its_user},
};
use crate::{
    call::Dispatch,
    command::{Bind, Command, CommandCache},
    context::RequestScope,
    error::Error,
    integration::{
        adapter::{BoxedCall, Exchange, FailedResponse},
        body::Body,
    },
    request_cache::{Cache, InvalidateFuture, Write},
    support::{always_ready, copy, debug_fields, opaque_debug, wraps_service},
};

/// How long a call waits for an equal call that borrows from its caller. That caller may have
/// stopped polling, so after this the waiting call goes ahead by itself.
const PATIENCE: Duration = Duration::from_secs(5);

/// Within one [`RequestScope`], makes identical HTTP reads share one call. It goes first in a
/// client adapter's stack, or to [`CommandLayer::cache`](crate::CommandLayer::cache).
///
/// Requests share only if their [`HttpCacheKey`]s are equal, and never if their `Cache-Control`
/// asks for a fresh answer. A POST, PUT, PATCH or DELETE invalidates its path. A response that
/// forbids reuse, may have been made for another request, or was not read to its end goes to one
/// caller, and the others make their own calls.
///
/// ```
/// use tower_hystrix::{HttpCacheLayer, HttpClientLayer, Registry};
///
/// let users = Registry::new().command("users");
/// let adapter = HttpClientLayer::new(users.layer().cache(HttpCacheLayer::new()));
/// ```
#[derive(Clone)]
pub struct HttpCacheLayer(Cache<HttpCacheKey>);

opaque_debug!(HttpCacheLayer);

impl HttpCacheLayer {
    /// A cache of its own. Clones share it.
    pub fn new() -> Self {
        Self(Cache::new())
    }
}

impl crate::support::Sealed for HttpCacheLayer {}

impl Bind for HttpCacheLayer {
    fn bind_to(&self, command: &Command) -> Self {
        Self(command.bind_cache(&self.0))
    }
}

impl CommandCache for HttpCacheLayer {}

impl Default for HttpCacheLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for HttpCacheLayer {
    type Service = HttpCache<S>;

    fn layer(&self, inner: S) -> HttpCache<S> {
        HttpCache {
            inner,
            cache: self.0.clone(),
        }
    }
}

/// The service that [`HttpCacheLayer`] makes.
#[derive(Clone)]
pub struct HttpCache<S> {
    inner: S,
    cache: Cache<HttpCacheKey>,
}

debug_fields!(HttpCache<S: Debug>, |this| { inner: this.inner });
wraps_service!(HttpCache<S>, inner);

impl<S> Service<Request<Body>> for HttpCache<S>
where
    S: Service<Request<Body>, Response = Response<Body>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
{
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxedCall;

    always_ready!();

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let cache = self.cache.clone();
        if !request.method().is_safe() {
            let written = Resource::of(&request);
            let write = Write::begin(move |scope| {
                cache.invalidate_where(scope, |key| key.resource == written);
            });
            return Box::pin(InvalidateFuture::start(
                Some(write),
                &mut self.inner,
                request,
            ));
        }
        let Some(key) = HttpCacheKey::of(&request)
            .filter(|_| !wants_fresh(&request) && !may_hide_its_user(&request))
        else {
            return Box::pin(Dispatch::start(&mut self.inner, request));
        };
        let exchange = request.extensions().get::<Exchange>();
        let is_borrowed = exchange.is_some_and(|exchange| exchange.sender.is_borrowed);
        let scope = RequestScope::current();
        let seen = key.clone();
        let call = Dispatch::deferred(self.inner.clone(), request);
        let call = call.map(move |result| match result {
            Ok(response) => Ok(CachedResponse::new(response, &seen)),
            Err(error) => Err(keep_private(error, &seen)),
        });
        Box::pin(async move {
            let scope = RequestScope::current().or(scope);
            let CachedResponse { response, .. } = if is_borrowed {
                cache.share_borrowed(key.clone(), PATIENCE, call).await?
            } else {
                cache.share(scope.clone(), key.clone(), call).await?
            };
            if is_passing_refusal(&response) {
                cache.invalidate(scope.as_ref(), &key);
            }
            Ok(response)
        })
    }
}

fn wants_fresh(request: &Request<Body>) -> bool {
    CacheControl::of(request.headers()).has_any(&["no-cache", "no-store", "max-age", "min-fresh"])
}

/// Calls that overlap share an error, and with it any failing response that it stands for.
fn keep_private(error: Error, key: &HttpCacheKey) -> Error {
    let is_own = |response: &mut _| is_requests_own(response, |name| key.holds(name));
    match FailedResponse::visit(&error, is_own) {
        Some(false) => error.single_use(),
        _ => error,
    }
}

/// Wraps a response for the cache. One that must not be reused cannot be copied, and so goes to one
/// caller only.
struct CachedResponse {
    response: Response<Body>,
    may_reuse: bool,
}

impl CachedResponse {
    fn new(response: Response<Body>, key: &HttpCacheKey) -> Self {
        // The cache keeps no ages, so it cannot tell when `must-revalidate` begins to apply.
        let forbidding = ["no-store", "no-cache", "must-revalidate"];
        let may_reuse = !CacheControl::of(response.headers()).has_any(&forbidding)
            && is_requests_own(&response, |name| key.holds(name));
        Self {
            response,
            may_reuse,
        }
    }
}

impl Clone for CachedResponse {
    fn clone(&self) -> Self {
        if !self.may_reuse {
            copy::refuse();
        }
        Self {
            response: self.response.clone(),
            may_reuse: self.may_reuse,
        }
    }
}
