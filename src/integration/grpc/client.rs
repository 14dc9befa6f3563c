use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use tower::{BoxError, Service, util::MapRequest};
use tower_layer::Layer;

use super::{
    protocol::{grpc_options, options},
    status,
};
use crate::{
    command::Command,
    integration::{
        adapter::{Adapter, HttpStack, Side, Top, client_options, finish},
        body::Body,
        http::HttpClient,
    },
    replicas::Address,
    support::debug_fields,
};

/// Puts a stack around a tonic `Channel`, for any generated client.
///
/// A unary call is guarded up to its trailers. A failing status reaches the caller as it came unless
/// a fallback answers. An open circuit gives UNAVAILABLE, a full bulkhead RESOURCE_EXHAUSTED and a
/// timeout DEADLINE_EXCEEDED. A caller's own `grpc-timeout` travels on, and the stack's timeout is
/// not sent.
///
/// Streams pass as they are, and may stay quiet once the response's head has come. If a server may
/// take longer than the timeout to send that, declare the method with
/// [`client_streaming`](Self::client_streaming).
///
/// ```
/// use tonic::transport::Channel;
/// use tonic_health::pb::health_client::HealthClient;
/// use tower::Layer;
/// use tower_hystrix::{GrpcClient, GrpcClientLayer, Registry};
///
/// fn client(registry: &Registry, channel: Channel) -> HealthClient<GrpcClient> {
///     HealthClient::new(GrpcClientLayer::new(registry.command("health")).layer(channel))
/// }
/// ```
#[derive(Clone)]
pub struct GrpcClientLayer(Adapter);

debug_fields!(GrpcClientLayer, |this| { options: this.0 });

impl GrpcClientLayer {
    /// Guards each call with `stack`.
    pub fn new(stack: impl HttpStack) -> Self {
        Self(Adapter::new(stack, options(Side::Client)))
    }

    grpc_options!();
    client_options!();

    /// In place of [`layer`](Layer::layer): a channel that sends each call to one of `command`'s
    /// [replicas](crate::replicas). `connect` makes the channel to one replica, as with
    /// `connect_lazy`.
    pub fn balance<S, B>(
        &self,
        command: &Command,
        connect: impl Fn(&Address) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> GrpcClient
    where
        S: Service<Request<tonic::body::Body>, Response = Response<B>>,
        S: Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let connect = move |address: &_| Ok((MapRequest::new(connect(address)?, to_tonic), None));
        client_on(self.0.balance(command, connect))
    }
}

impl<S, B> Layer<S> for GrpcClientLayer
where
    S: Service<Request<tonic::body::Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Service = GrpcClient;

    fn layer(&self, inner: S) -> GrpcClient {
        client_on(self.0.around(MapRequest::new(inner, to_tonic)))
    }
}

fn to_tonic(request: Request<Body>) -> Request<tonic::body::Body> {
    request.map(tonic::body::Body::new)
}

fn client_on(top: Top) -> GrpcClient {
    HttpClient(top, finish!(|outcome| outcome.map_err(status::for_client)))
}

/// The channel that [`GrpcClientLayer`] makes.
pub type GrpcClient = HttpClient;
