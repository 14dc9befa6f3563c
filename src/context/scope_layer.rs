use std::task::{Context, Poll};

use tower::Service;
use tower_layer::Layer;

use super::{RequestScope, Scoped, call_context::enter_scope};
use crate::support::wraps_service;

/// Runs each call in a new [`RequestScope`]. It belongs at the top of a server's stack.
///
/// It leaves readiness and errors as they are, so it fits an axum router or a tonic server as is.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_hystrix::{Error, RequestScope, RequestScopeLayer};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let server = ServiceBuilder::new()
///     .layer(RequestScopeLayer::new())
///     .service_fn(|()| async { Ok::<_, Error>(RequestScope::current().is_some()) });
/// assert!(server.oneshot(()).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RequestScopeLayer;

impl RequestScopeLayer {
    /// Makes the layer.
    pub fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for RequestScopeLayer {
    type Service = RequestScopeService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RequestScopeService { inner }
    }
}

/// The service that [`RequestScopeLayer`] makes.
#[derive(Clone, Debug)]
pub struct RequestScopeService<S> {
    inner: S,
}

wraps_service!(RequestScopeService<S>, inner);

impl<S: Service<Req>, Req> Service<Req> for RequestScopeService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Scoped<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let mut scope = Some(RequestScope::new());
        let future = enter_scope(&mut scope, || self.inner.call(request));
        RequestScope::around(scope, future)
    }
}
