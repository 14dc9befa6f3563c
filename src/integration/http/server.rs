use std::convert::Infallible;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use http_body::Body as HttpBody;
use tower::{BoxError, Layer, Service};

use super::{Http, http_options};
use crate::{
    Error,
    integration::{
        Body,
        adapter::{Adapter, AdapterFuture, HttpStack, Options, Side, Top},
        refusal::Refusal,
    },
    support::{always_ready, opaque_debug},
};

/// Puts a stack on an axum router or any other server of `http` types.
///
/// A call is guarded up to its response's head, so streams and upgrades are never cut. A handler's
/// 5xx is a failure, and reaches the caller as it came unless a fallback answers. An open circuit
/// or a full bulkhead gives 503 and a timeout 504, so the service never fails.
///
/// ```
/// use axum::{Router, routing::get};
/// use tower_hystrix::{HttpServerLayer, Registry};
///
/// let app: Router = Router::new()
///     .route("/", get(async || "hello"))
///     .layer(HttpServerLayer::new(Registry::new().command("api")));
/// ```
#[derive(Clone)]
pub struct HttpServerLayer(Adapter);

opaque_debug!(HttpServerLayer);

impl HttpServerLayer {
    /// Guards each request with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        Self(Adapter::new(stack, Options::new(&Http, Side::Server)))
    }

    http_options!();
}

impl<S, B> Layer<S> for HttpServerLayer
where
    S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Service = HttpServer;

    fn layer(&self, inner: S) -> HttpServer {
        HttpServer(self.0.around(inner))
    }
}

/// The service that [`HttpServerLayer`] makes.
#[derive(Clone)]
pub struct HttpServer(Top);

opaque_debug!(HttpServer);

impl<B> Service<Request<B>> for HttpServer
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = AdapterFuture<Response<Body>, Infallible>;

    always_ready!();

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let call = self.0.call(request.map(Body::new));
        Box::pin(call.map(|result| Ok(result.unwrap_or_else(|error| answer(&error)))))
    }
}

fn answer(error: &Error) -> Response<Body> {
    let refusal = Refusal::of(error);
    let mut response = Response::new(Body::from(refusal.message()));
    *response.status_mut() = match refusal {
        Refusal::CircuitOpen { .. } | Refusal::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        Refusal::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Refusal::SlowUpload => StatusCode::REQUEST_TIMEOUT,
        Refusal::BadRequest => StatusCode::BAD_REQUEST,
        Refusal::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    if let Refusal::CircuitOpen {
        retry_after: Some(delay),
    } = refusal
    {
        let seconds = delay.as_secs_f64().ceil().max(1.0) as u64;
        headers.insert(RETRY_AFTER, seconds.into());
    }
    response
}

/// Lets a handler use `?`, with the answers of [`HttpServerLayer`].
#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Error {
    fn into_response(self) -> axum::response::Response {
        answer(&self).map(axum::body::Body::new)
    }
}
