use std::convert::Infallible;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tonic::{Code, Status};
use tower::{BoxError, Layer, Service, ServiceExt};

use super::protocol::{grpc_options, options};
use crate::{
    Error,
    integration::{
        Body,
        adapter::{Adapter, AdapterFuture, HttpStack, Side, Top},
        refusal::Refusal,
    },
    support::{always_ready, opaque_debug},
};

/// Puts a stack on a tonic server.
///
/// A call is guarded up to its response's head, so a response stream is never cut, and keeps to its
/// caller's `grpc-timeout`. A handler's failing status reaches the caller as it came unless a
/// fallback answers. An open circuit gives UNAVAILABLE, a full bulkhead RESOURCE_EXHAUSTED and a
/// timeout DEADLINE_EXCEEDED.
///
/// ```
/// use tower_hystrix::{GrpcServerLayer, Registry};
///
/// # async fn example() -> Result<(), tower::BoxError> {
/// let (_reporter, health) = tonic_health::server::health_reporter();
/// tonic::transport::Server::builder()
///     .layer(GrpcServerLayer::new(Registry::new().command("api")))
///     .add_service(health)
///     .serve("127.0.0.1:50051".parse()?)
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct GrpcServerLayer(Adapter);

opaque_debug!(GrpcServerLayer);

impl GrpcServerLayer {
    /// Guards each call with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        Self(Adapter::new(stack, options(Side::Server)))
    }

    grpc_options!();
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
        let inner = inner
            .map_request(|request: Request<Body>| request.map(tonic::body::Body::new))
            .map_err(Into::<BoxError>::into)
            .map_result(|result: Result<Response<B>, BoxError>| match result {
                Ok(response) => Ok(response.map(Body::new)),
                // Middleware answers with a status in this way.
                Err(error) => error.downcast::<Status>().map(|status| status.into_http()),
            });
        GrpcServer(self.0.around(inner))
    }
}

/// The service that [`GrpcServerLayer`] makes.
#[derive(Clone)]
pub struct GrpcServer(Top);

opaque_debug!(GrpcServer);

impl<B> Service<Request<B>> for GrpcServer
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<tonic::body::Body>;
    type Error = Infallible;
    type Future = AdapterFuture<Self::Response, Infallible>;

    always_ready!();

    fn call(&mut self, request: Request<B>) -> Self::Future {
        Box::pin(self.0.call(request.map(Body::new)).map(|result| {
            Ok(match result {
                Ok(response) => response.map(tonic::body::Body::new),
                Err(error) => Status::from(error).into_http(),
            })
        }))
    }
}

/// Lets a handler use `?`, with the answers of [`GrpcServerLayer`]: a code, and none of the
/// error's text.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let refusal = Refusal::of(&error);
        let code = match refusal {
            Refusal::CircuitOpen { .. } => Code::Unavailable,
            Refusal::Overloaded => Code::ResourceExhausted,
            Refusal::TimedOut | Refusal::SlowUpload => Code::DeadlineExceeded,
            Refusal::BadRequest => Code::InvalidArgument,
            Refusal::Failed => Code::Internal,
        };
        Self::new(code, refusal.message())
    }
}
