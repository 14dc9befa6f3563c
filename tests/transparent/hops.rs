//! The real servers and clients between the two ends, with or without their guards.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{Router, body::Body, extract::Request, response::Response};
use bytes::Bytes;
use futures_util::{TryFutureExt, stream};
use http_body::Body as HttpBody;
use hyper_util::{
    client::legacy::Client as Hyper,
    rt::{TokioExecutor, TokioIo},
};
use tempfile::TempDir;
use tokio::{
    net::{UnixListener, UnixStream},
    task::JoinSet,
};
use tonic::transport::{Endpoint, Server};
use tower::{BoxError, Layer, Service, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_hystrix::{
    Command, GrpcClientLayer, GrpcServerLayer, HttpClientLayer, HttpServerLayer, ReqwestLayer,
    ReqwestMiddleware,
};

use crate::{
    Guard,
    plan::{Plan, Wire},
    support::adapters::Via,
};

/// It takes a request whose URI is only a path. One whose body is in memory has its `Bytes` as an
/// extension too.
pub type Client = BoxCloneSyncService<Request, Response, BoxError>;

const ORIGIN: &str = "http://peer.test";

pub struct Hops {
    plan: Arc<Plan>,
    guard: Option<Guard>,
    pub commands: Vec<Command>,
    sockets: TempDir,
    servers: JoinSet<()>,
}

impl Hops {
    pub fn new(plan: &Arc<Plan>, guard: Option<Guard>) -> Self {
        Self {
            plan: plan.clone(),
            guard,
            commands: Vec::new(),
            sockets: TempDir::new().unwrap(),
            servers: JoinSet::new(),
        }
    }

    /// Serves `peer`, and gives the caller's way to it.
    pub fn around(&mut self, peer: Router) -> Client {
        let plan = self.plan.clone();
        let mut socket = self.serve(peer, plan.guards_peer);
        if plan.has_gateway {
            let upstream = self.connect(&socket, Via::Hyper, true);
            let relay = service_fn(move |request| {
                let failed = |error| {
                    Response::builder()
                        .status(502)
                        .body(format!("{error}").into())
                };
                let call = upstream.clone().oneshot(request);
                call.or_else(
                    move |error| async move { Ok::<_, Infallible>(failed(error).unwrap()) },
                )
            });
            socket = self.serve(Router::new().fallback_service(relay), true);
        }
        self.connect(&socket, plan.via, plan.guards_caller)
    }

    fn command(&mut self, is_wanted: bool) -> Option<Command> {
        let command = self.guard.filter(|_| is_wanted)?();
        self.commands.push(command.clone());
        Some(command)
    }

    fn serve(&mut self, router: Router, is_guarded: bool) -> PathBuf {
        let path = self.sockets.path().join(self.servers.len().to_string());
        let (listener, command) = (UnixListener::bind(&path).unwrap(), self.command(is_guarded));
        if self.plan.wire != Wire::Grpc {
            let router = command
                .into_iter()
                .map(HttpServerLayer::new)
                .fold(router, Router::layer);
            self.servers
                .spawn(async { axum::serve(listener, router).await.unwrap() });
            return path;
        }
        let incoming =
            stream::poll_fn(move |cx| listener.poll_accept(cx).map_ok(|it| it.0).map(Some));
        let routes = tonic::service::Routes::from(router);
        let service = match command {
            Some(command) => BoxCloneSyncService::new(GrpcServerLayer::new(command).layer(routes)),
            None => BoxCloneSyncService::new(routes),
        };
        let server = Server::builder().serve_with_incoming(service, incoming);
        self.servers.spawn(async { server.await.unwrap() });
        path
    }

    fn connect(&mut self, socket: &Path, via: Via, is_guarded: bool) -> Client {
        let (command, wire, path) = (self.command(is_guarded), self.plan.wire, socket.to_owned());
        let connector =
            service_fn(move |_| Box::pin(UnixStream::connect(path.clone()).map_ok(TokioIo::new)));
        if wire == Wire::Grpc {
            let channel = Endpoint::from_static(ORIGIN).connect_with_connector_lazy(connector);
            return match command {
                Some(command) => of_http(GrpcClientLayer::new(command).layer(channel), |it| it),
                None => of_http(channel, tonic::body::Body::new),
            };
        }
        if via == Via::Hyper {
            let mut hyper = Hyper::builder(TokioExecutor::new());
            hyper.http2_only(wire == Wire::Http2);
            return match command.map(HttpClientLayer::new) {
                Some(layer) => of_http(layer.layer(hyper.build(connector)), |it| it),
                None => of_http(hyper.build(connector), |it| it),
            };
        }
        let mut builder = reqwest::Client::builder().no_proxy().unix_socket(socket);
        if wire == Wire::Http2 {
            builder = builder.http2_prior_knowledge();
        }
        let client = builder.build().unwrap();
        match command {
            None => of_reqwest(client),
            Some(command) if via == Via::Reqwest => {
                of_reqwest(ReqwestLayer::new(command).layer(client))
            }
            Some(command) => {
                let chain = reqwest_middleware::ClientBuilder::new(client);
                of_reqwest(chain.with(ReqwestMiddleware::new(command)).build())
            }
        }
    }
}

fn addressed<B>(mut request: Request<B>) -> Request<B> {
    let path = request.uri().path_and_query().unwrap();
    *request.uri_mut() = format!("{ORIGIN}{path}").parse().unwrap();
    request
}

fn of_http<S, In: 'static, Out>(client: S, convert: fn(Body) -> In) -> Client
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Send + Sync + 'static,
    S: Service<Request<In>, Error: Into<BoxError>, Future: Send>,
    Out: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let client = client.map_request(move |request| addressed(request).map(convert));
    Client::new(
        client
            .map_response(|it| it.map(Body::new))
            .map_err(Into::into),
    )
}

fn of_reqwest<S>(client: S) -> Client
where
    S: Service<reqwest::Request, Response = reqwest::Response> + Clone + Send + Sync + 'static,
    S: Service<reqwest::Request, Error: Into<BoxError>, Future: Send>,
{
    let to_reqwest = |mut request: Request| {
        let bytes = request.extensions_mut().remove::<Bytes>();
        let wrap = |body| reqwest::Body::wrap(tower_hystrix::Body::new(body));
        let request = addressed(request).map(|body| bytes.map_or_else(|| wrap(body), Into::into));
        reqwest::Request::try_from(request).unwrap()
    };
    let from_reqwest = |response: reqwest::Response| {
        let known = format!("{} {:?}", response.url(), response.content_length());
        let mut response = Response::from(response).map(Body::new);
        response
            .headers_mut()
            .insert("url-and-length", known.parse().unwrap());
        response
    };
    Client::new(
        client
            .map_request(to_reqwest)
            .map_response(from_reqwest)
            .map_err(Into::into),
    )
}
