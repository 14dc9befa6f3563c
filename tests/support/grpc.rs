//! A tonic service with every kind of call, made without a code generator.

use std::convert::Infallible;

use axum::{Router, extract::State, routing::post};
use futures_util::{Stream, StreamExt, stream};
use tonic::{
    Code, Request, Response, Status, Streaming,
    server::Grpc,
    service::Routes,
    transport::{Channel, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{Layer, service_fn};
use tower_hystrix::*;

use super::{
    servers::{Server, listen, serve},
    upstream::Script,
};

pub const UNARY: &str = "/test.Script/Unary";
pub const STREAM: &str = "/test.Script/Stream";
pub const COLLECT: &str = "/test.Script/Collect";
pub const CHAT: &str = "/test.Script/Chat";

type Codec = ProstCodec<String, String>;

/// The status that a message such as `fail 14` asks for.
fn asked_status(message: &str) -> Option<Status> {
    let code = Code::from_i32(message.strip_prefix("fail ")?.parse().unwrap());
    let mut status = Status::with_details(code, "the upstream's words", "details".into());
    status.metadata_mut().insert("x-own", "1".parse().unwrap());
    Some(status)
}

impl Script {
    async fn unary(self, request: Request<String>) -> Result<Response<String>, Status> {
        self.seen
            .lock()
            .unwrap()
            .push(request.metadata().clone().into_headers());
        match request.into_inner() {
            message if message == "hang" => self.hang().await,
            message => asked_status(&message).map_or(Ok(Response::new(message)), Err),
        }
    }

    /// `first`, and once the test says so, the message again or the status that it asks for.
    fn stream(self, request: Request<String>) -> impl Stream<Item = Result<String, Status>> {
        self.seen
            .lock()
            .unwrap()
            .push(request.metadata().clone().into_headers());
        let message = request.into_inner();
        stream::iter([Ok("first".to_owned())]).chain(stream::once(async move {
            if message != "fail 15" {
                self.hold().await;
            }
            asked_status(&message).map_or(Ok(message), Err)
        }))
    }

    async fn collect(
        self,
        request: Request<Streaming<String>>,
    ) -> Result<Response<String>, Status> {
        self.seen
            .lock()
            .unwrap()
            .push(request.metadata().clone().into_headers());
        let (mut messages, mut all) = (request.into_inner(), String::new());
        while let Some(message) = messages.message().await? {
            all += &message;
            self.arrived.raise();
        }
        Ok(Response::new(all))
    }

    pub fn grpc_routes(&self) -> Routes {
        type Call = axum::extract::Request;
        let grpc = || Grpc::new(Codec::default());
        let unary = async move |State(it): State<Self>, call: Call| {
            grpc()
                .unary(service_fn(|request| it.clone().unary(request)), call)
                .await
        };
        let stream = async move |State(it): State<Self>, call: Call| {
            let reply = |request| std::future::ready(Ok(Response::new(it.clone().stream(request))));
            grpc().server_streaming(service_fn(reply), call).await
        };
        let collect = async move |State(it): State<Self>, call: Call| {
            grpc()
                .client_streaming(service_fn(|request| it.clone().collect(request)), call)
                .await
        };
        let chat = async move |call: Call| {
            let echo = |request: Request<Streaming<String>>| {
                std::future::ready(Ok(Response::new(request.into_inner())))
            };
            grpc().streaming(service_fn(echo), call).await
        };
        let router = Router::new()
            .route(UNARY, post(unary))
            .route(STREAM, post(stream))
            .route(COLLECT, post(collect))
            .route(CHAT, post(chat));
        router.with_state(self.clone()).into()
    }
}

/// A tonic server, with its own timer for `grpc-timeout` outside `guard`.
pub async fn serve_grpc(routes: Routes, guard: Option<GrpcServerLayer>) -> Server {
    let (listener, base) = listen().await;
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let task = tokio::spawn(async move {
        let mut server = tonic::transport::Server::builder();
        match guard {
            Some(guard) => {
                server
                    .layer(guard)
                    .add_routes(routes)
                    .serve_with_incoming(incoming)
                    .await
            }
            None => {
                server
                    .add_routes(routes)
                    .serve_with_incoming(incoming)
                    .await
            }
        }
        .unwrap();
    });
    Server { base, task }
}

pub async fn grpc_upstream(guard: Option<GrpcServerLayer>) -> (Server, Script) {
    let script = Script::default();
    (serve_grpc(script.grpc_routes(), guard).await, script)
}

pub fn channel(base: &str) -> Channel {
    Channel::from_shared(base.to_owned())
        .unwrap()
        .connect_lazy()
}

type Transport = tower::util::BoxCloneSyncService<
    http::Request<tonic::body::Body>,
    http::Response<tonic::body::Body>,
    Error,
>;

/// What a generated client would be.
#[derive(Clone)]
pub struct Caller(tonic::client::Grpc<Transport>);

impl Caller {
    pub fn guarded(layer: GrpcClientLayer, server: &Server) -> Self {
        Self::over(layer.layer(channel(&server.base)))
    }

    pub fn plain(server: &Server) -> Self {
        Self::over(tower::util::MapErr::new(
            channel(&server.base),
            Error::failure,
        ))
    }

    pub fn over<S, B>(transport: S) -> Self
    where
        S: tower::Service<
                http::Request<tonic::body::Body>,
                Response = http::Response<B>,
                Error = Error,
            >,
        S: Clone + Send + Sync + 'static,
        S::Future: Send,
        B: http_body::Body<Data = bytes::Bytes, Error: Into<tower::BoxError>> + Send + 'static,
    {
        let to_tonic = |response: http::Response<B>| response.map(tonic::body::Body::new);
        let transport = tower::util::MapResponse::new(transport, to_tonic);
        Self(tonic::client::Grpc::new(Transport::new(transport)))
    }

    pub async fn call(mut self, path: &str, request: Request<String>) -> Result<String, Status> {
        self.0.ready().await.unwrap();
        let response = self
            .0
            .unary(request, path.parse().unwrap(), Codec::default())
            .await?;
        Ok(response.into_inner())
    }

    pub fn unary(&self, message: &str) -> impl Future<Output = Result<String, Status>> + use<> {
        self.clone().call(UNARY, Request::new(message.to_owned()))
    }

    pub async fn open(
        mut self,
        path: &str,
        messages: impl Stream<Item = String> + Send + 'static,
    ) -> Result<Streaming<String>, Status> {
        self.0.ready().await.unwrap();
        let request = Request::new(messages);
        Ok(self
            .0
            .streaming(request, path.parse().unwrap(), Codec::default())
            .await?
            .into_inner())
    }

    pub fn stream(
        &self,
        message: &str,
    ) -> impl Future<Output = Result<Streaming<String>, Status>> + use<> {
        self.clone()
            .open(STREAM, stream::iter([message.to_owned()]))
    }
}

/// Messages that a test feeds, which begin with `a`.
pub fn messages() -> (
    tokio::sync::mpsc::UnboundedSender<String>,
    impl Stream<Item = String>,
) {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    sender.send("a".to_owned()).unwrap();
    (sender, stream::poll_fn(move |cx| receiver.poll_recv(cx)))
}

/// A server that is not tonic's: it gives `answer` to every call and knows no deadlines.
pub async fn serve_raw<F>(answer: impl Fn() -> F + Clone + Send + Sync + 'static) -> Server
where
    F: Future<Output = http::Response<Body>> + Send + 'static,
{
    let service = service_fn(move |_| futures_util::FutureExt::map(answer(), Ok::<_, Infallible>));
    serve(Router::new().fallback_service(service)).await
}

/// A server's one unary method, which `handler` answers.
pub fn unary_route<F>(handler: impl Fn() -> F + Clone + Send + Sync + 'static) -> Routes
where
    F: Future<Output = Result<String, Status>> + Send + 'static,
{
    let unary = move |call: axum::extract::Request| async move {
        let reply =
            move |_: Request<String>| futures_util::TryFutureExt::map_ok(handler(), Response::new);
        Grpc::new(Codec::default())
            .unary(service_fn(reply), call)
            .await
    };
    Router::new().route(UNARY, post(unary)).into()
}
