use std::time::Duration;

use http::{Request, Response, header::CACHE_CONTROL};
use tower::{BoxError, Layer, Service};

use super::{
    cache_key::{HttpCacheKey, Resource},
    protocol::{is_passing_refusal, lists},
};
use crate::{
    Command, Error, RequestScope,
    call::Dispatch,
    command::Bind,
    integration::{
        Body,
        adapter::{BoxedCall, Exchange},
    },
    request_cache::{Cache, InvalidateFuture, Write},
    support::{always_ready, opaque_debug},
};

/// How long a call waits for an equal one that only its own caller can drive, and may have left
/// unpolled, before it makes its own.
const PATIENCE: Duration = Duration::from_secs(5);

/// Within one [`RequestScope`], makes identical HTTP reads share one call. It goes first in a
/// client adapter's stack, or to [`CommandLayer::cache`](crate::CommandLayer::cache).
///
/// Requests share only if their [`HttpCacheKey`]s are equal, and never with `Cache-Control:
/// no-cache` or `no-store`. A POST, PUT, PATCH or DELETE invalidates its path. A response that was
/// not read to its end goes to one caller, and the others make their own calls.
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

impl Bind for HttpCacheLayer {
    fn bind_to(&self, command: &Command) -> Self {
        Self(command.bind_cache(&self.0))
    }
}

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

opaque_debug!(HttpCache<S>);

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
        let Some(key) = HttpCacheKey::of(&request).filter(|_| !wants_fresh(&request)) else {
            return Box::pin(Dispatch::start(&mut self.inner, request));
        };
        let exchange = request.extensions().get::<Exchange>();
        let is_borrowed = exchange.is_some_and(|exchange| exchange.sender.is_borrowed);
        let scope = RequestScope::current();
        let call = Dispatch::deferred(self.inner.clone(), request);
        Box::pin(async move {
            let scope = RequestScope::current().or(scope);
            let response = if is_borrowed {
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
    let says = |directive| lists(request.headers(), CACHE_CONTROL, directive);
    says("no-cache") || says("no-store")
}
