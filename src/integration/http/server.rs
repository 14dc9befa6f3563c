use std::convert::Infallible;

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER},
};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::{Http, http_options, protocol::Cause};
use crate::{
    error::Error,
    integration::{
        adapter::{
            Adapter, AdapterFuture, HttpStack, Options, Outcome, Side, Top, finish,
            server_finishing, server_priority, server_tenant,
        },
        body::Body,
        refusal::Refusal,
    },
    support::{always_ready, debug_fields},
};

/// Puts a stack on an axum router or any other server of `http` types.
///
/// A call is timed up to its response's head, so streams and upgrades are never cut. A handler's
/// 5xx is a failure, and reaches the caller as it came unless a fallback answers. An open circuit
/// or a full bulkhead gives 503, a rate limit 429 and a timeout 504, so the service never fails.
///
/// The handler of a write, such as a POST, is [left to finish](Self::finish_if) if it has begun when
/// its request times out or its client hangs up.
///
/// ```
/// use axum::{Router, routing::get};
/// use tower_hystrix::{HttpServerLayer, Registry};
///
/// let app: Router = Router::new()
///     .route("/", get(async || "hello"))
///     .layer(HttpServerLayer::new(Registry::adaptive().command("api")));
/// ```
#[derive(Clone)]
pub struct HttpServerLayer(Adapter);

debug_fields!(HttpServerLayer, |this| { options: this.0 });

impl HttpServerLayer {
    /// Guards each request with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        Self(Adapter::new(stack, Options::new(Http, Side::Server)))
    }

    http_options!();
    server_finishing!();
    server_priority!();
    server_tenant!();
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
        // axum would box even an empty body of another type than its own.
        #[cfg(feature = "axum")]
        if let Some(route) = (&inner as &dyn std::any::Any).downcast_ref::<axum::routing::Route>() {
            let to_axum = |request: Request<Body>| {
                request.map(|body| match body.is_end_stream() {
                    true => axum::body::Body::empty(),
                    false => axum::body::Body::new(body),
                })
            };
            return HttpServer(
                self.0
                    .around(tower::util::MapRequest::new(route.clone(), to_axum)),
            );
        }
        HttpServer(self.0.around(inner))
    }
}

/// The service that [`HttpServerLayer`] makes.
#[derive(Clone)]
pub struct HttpServer(Top);

debug_fields!(HttpServer, |this| { commands: this.0.commands(), options: this.0.options() });

impl<B> Service<Request<B>> for HttpServer
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = AdapterFuture<Response<Body>, Infallible>;

    always_ready!();

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let finish = match request.method() {
            &Method::HEAD => finish!(|outcome| Ok(without_body(response_of(outcome)))),
            method if method.is_idempotent() => finish!(|outcome| Ok(response_of(outcome))),
            _ => finish!(|outcome| Ok(response_to_write(outcome))),
        };
        let call = self.0.call(request.map(Body::new));
        AdapterFuture { call, finish }
    }
}

#[inline]
pub(crate) fn response_of(outcome: Outcome) -> Response<Body> {
    outcome.unwrap_or_else(|error| answer(&error, Refusal::by_stack(&error)))
}

/// Like [`response_of`], for a request that is not idempotent. Some clients repeat a request after
/// a 503, so a refusal that its handler met on the way, perhaps after acting, leaves as a 502.
pub(crate) fn response_to_write(outcome: Outcome) -> Response<Body> {
    let has_run = match &outcome {
        Ok(response) => response.extensions().get::<PassedOn>().is_some(),
        Err(error) => !Refusal::is_stacks_own(error),
    };
    let mut response = response_of(outcome);
    if has_run && response.status() == StatusCode::SERVICE_UNAVAILABLE {
        *response.status_mut() = StatusCode::BAD_GATEWAY;
        *response.body_mut() = "a dependency is unavailable".into();
        // axum has stated the length of the handler's body.
        response.headers_mut().remove(CONTENT_LENGTH);
        response.headers_mut().remove(RETRY_AFTER);
    }
    response
}

/// Marks a response that a handler made from an error.
#[derive(Clone)]
#[cfg_attr(not(feature = "axum"), allow(dead_code, reason = "axum's"))]
struct PassedOn;

/// Removes the body from the answer to a HEAD. Over HTTP/2 it would otherwise be sent.
pub(crate) fn without_body(mut response: Response<Body>) -> Response<Body> {
    let length = response.body().size_hint().exact();
    *response.body_mut() = match length {
        Some(0) => Body::empty(),
        _ => Body::without_length(Bytes::new(), None),
    };
    if let Some(length @ 1..) = length {
        response
            .headers_mut()
            .entry(CONTENT_LENGTH)
            .or_insert(length.into());
    }
    response
}

fn answer(error: &Error, refusal: Refusal) -> Response<Body> {
    let mut response = Response::new(Body::from(refusal.message()));
    *response.status_mut() = match refusal {
        Refusal::CircuitOpen { .. } | Refusal::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        Refusal::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
        Refusal::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Refusal::StalledUpload => StatusCode::REQUEST_TIMEOUT,
        Refusal::BadRequest => StatusCode::BAD_REQUEST,
        Refusal::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    };
    response
        .extensions_mut()
        .insert(Cause(error.ending_further_out()));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    if let Refusal::CircuitOpen {
        retry_after: Some(delay),
    }
    | Refusal::RateLimited { retry_after: delay } = refusal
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
        let mut response = answer(&self, Refusal::logged(&self));
        response.extensions_mut().insert(PassedOn);
        response.map(axum::body::Body::new)
    }
}
