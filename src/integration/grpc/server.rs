use std::convert::Infallible;

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service};
use tower_layer::Layer;

use super::{
    handler::MarkedHandler,
    protocol::{grpc_options, options},
    status,
    wire::is_grpc,
};
use crate::{
    integration::{
        adapter::{Adapter, AdapterFuture, HttpStack, Side, Top, finish},
        body::Body,
        http::{response_of, response_to_write, without_body},
    },
    support::{always_ready, debug_fields},
};

/// Puts a stack on a tonic server.
///
/// A call is timed up to its response's head, so a response stream is never cut, and keeps to its
/// caller's `grpc-timeout`. A handler's failing status reaches the caller as it came unless a
/// fallback answers. An open circuit gives UNAVAILABLE, a full bulkhead RESOURCE_EXHAUSTED and a
/// timeout DEADLINE_EXCEEDED. Health checks and reflection are [exempt](Self::exempt), and what is
/// not gRPC is treated as HTTP.
///
/// A handler that has begun is [left to finish](Self::finish_if) when the stack's timeout passes or
/// its client hangs up.
///
/// ```
/// use tower_hystrix::{GrpcServerLayer, Registry};
///
/// # async fn example() -> Result<(), tower::BoxError> {
/// let (_reporter, health) = tonic_health::server::health_reporter();
/// tonic::transport::Server::builder()
///     .layer(GrpcServerLayer::new(Registry::adaptive().command("api")))
///     .add_service(health)
///     .serve("127.0.0.1:50051".parse()?)
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct GrpcServerLayer(Adapter);

debug_fields!(GrpcServerLayer, |this| { options: this.0 });

impl GrpcServerLayer {
    /// Guards each call with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        Self(Adapter::new(stack, options(Side::Server)))
    }

    grpc_options!();
    crate::integration::adapter::server_finishing!();
    crate::integration::adapter::server_priority!();
    crate::integration::adapter::server_tenant!();
}

impl<S, B> Layer<S> for GrpcServerLayer
where
    S: Service<Request<tonic::body::Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Service = GrpcServer;

    fn layer(&self, inner: S) -> GrpcServer {
        GrpcServer(self.0.around(MarkedHandler(inner)))
    }
}

/// The service that [`GrpcServerLayer`] makes.
#[derive(Clone)]
pub struct GrpcServer(Top);

debug_fields!(GrpcServer, |this| { commands: this.0.commands(), options: this.0.options() });

impl<B> Service<Request<B>> for GrpcServer
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<tonic::body::Body>;
    type Error = Infallible;
    type Future = AdapterFuture<Self::Response, Infallible>;

    always_ready!();

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let finish = if is_grpc(request.headers()) {
            finish!(|outcome| to_tonic(
                outcome.unwrap_or_else(|it| status::for_peer(it).into_http())
            ))
        } else if request.method() == Method::HEAD {
            finish!(|outcome| to_tonic(without_body(response_of(outcome))))
        } else if request.method().is_idempotent() {
            finish!(|outcome| to_tonic(response_of(outcome)))
        } else {
            finish!(|outcome| to_tonic(response_to_write(outcome)))
        };
        let call = self.0.call(request.map(Body::new));
        AdapterFuture { call, finish }
    }
}

fn to_tonic(response: Response<Body>) -> Result<Response<tonic::body::Body>, Infallible> {
    Ok(response.map(tonic::body::Body::new))
}
