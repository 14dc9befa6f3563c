//! A scripted upstream, and one way to call it through each HTTP client adapter.
//!
//! Timeouts here are far longer than any test, and pass only when a test [`jump`]s the clock.

use std::{
    future::pending,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, Query, Request, State},
    middleware::map_request,
    response::IntoResponse,
    routing::any,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use hyper_util::{client::legacy::Client as Hyper, rt::TokioExecutor};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::{Semaphore, mpsc},
    task::JoinHandle,
};
use tower::{Layer, ServiceExt, service_fn, util::BoxCloneSyncService};
use tower_hystrix::*;

pub const TIMEOUT: Duration = Duration::from_secs(600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// How many failures open a [`command`]'s circuit.
pub const VOLUME: u64 = 4;
pub const ISOLATIONS: [Isolation; 2] = [Isolation::Semaphore, Isolation::Thread];

pub fn patient(settings: CommandSettings) -> CommandSettings {
    settings
        .timeout(TIMEOUT)
        .fallback_timeout(DAY)
        .request_volume_threshold(VOLUME as u32)
        .rolling_window(DAY)
        .sleep_window(DAY)
}

pub fn command(isolation: Isolation) -> Command {
    Registry::new()
        .command_with("test", |it| patient(it).isolation(isolation))
        .unwrap()
}

pub fn count(command: &Command, event: Event) -> u64 {
    command.snapshot().total[event]
}

pub fn is_open(command: &Command) -> bool {
    command.circuit_breaker().state() == CircuitState::Open
}

/// Moves the clock on at once, from timer to timer, since a late one would look like a stall. It
/// stays paused for no longer, or it would outrun the sockets.
pub async fn jump(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

pub async fn until(is_done: impl Fn() -> bool) {
    while !is_done() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Each `wait` takes one `raise`, whichever comes first.
#[derive(Clone)]
pub struct Signal(Arc<Semaphore>);

impl Default for Signal {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }
}

impl Signal {
    pub fn raise(&self) {
        self.0.add_permits(1);
    }

    pub async fn wait(&self) {
        self.0.acquire().await.unwrap().forget();
    }

    /// Raises it when the guard is dropped.
    pub fn on_drop(&self) -> impl Sized + use<> {
        struct Guard(Signal);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.raise();
            }
        }
        Guard(self.clone())
    }
}

pub struct Server {
    pub base: String,
    pub task: JoinHandle<()>,
}

impl Server {
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    (listener, base)
}

pub async fn serve(router: Router) -> Server {
    let (listener, base) = listen().await;
    let listener = axum::serve::ListenerExt::tap_io(listener, |io| io.set_nodelay(true).unwrap());
    let task = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    Server { base, task }
}

/// A port that refuses connections, and that no other test can take while the socket lives.
pub fn dead_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let base = format!("http://{}", socket.local_addr().unwrap());
    (socket, base)
}

/// What an upstream has seen, and what it waits for.
#[derive(Clone, Default)]
pub struct Script {
    pub seen: Arc<Mutex<Vec<HeaderMap>>>,
    /// Raised by a handler that is about to wait.
    pub arrived: Signal,
    /// Raised when a hung handler is dropped.
    pub dropped: Signal,
    pub go_on: Signal,
}

impl Script {
    pub fn hits(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    pub fn last_header(&self, name: &str) -> Option<String> {
        let seen = self.seen.lock().unwrap();
        Some(seen.last()?.get(name)?.to_str().unwrap().to_owned())
    }

    pub async fn hang<T>(&self) -> T {
        let _dropped = self.dropped.on_drop();
        self.arrived.raise();
        pending().await
    }

    pub async fn hold(&self) {
        self.arrived.raise();
        self.go_on.wait().await;
    }

    /// `first`, and then `rest` once the test says so.
    fn in_two_parts(self, rest: io::Result<&'static str>) -> axum::body::Body {
        let rest = stream::once(async move {
            self.go_on.wait().await;
            rest
        });
        axum::body::Body::from_stream(stream::iter([Ok("first ")]).chain(rest))
    }

    pub fn router(&self) -> Router {
        type Pairs = Query<Vec<(String, String)>>;
        let headers = |pairs: Pairs| axum::response::AppendHeaders(pairs.0);
        let seen = self.seen.clone();
        Router::new()
            .route(
                "/hit",
                any(async |State(it): State<Self>| format!("hit {}", it.hits())),
            )
            .route(
                "/hang",
                any(async |State(it): State<Self>| it.hang::<()>().await),
            )
            .route("/echo", any(async |body: Bytes| body))
            .route(
                "/redirect",
                any(async || axum::response::Redirect::temporary("/echo")),
            )
            .route(
                "/status/{code}",
                any(async move |Path(code): Path<u16>, pairs: Pairs| {
                    (
                        StatusCode::from_u16(code).unwrap(),
                        headers(pairs),
                        "the upstream's words",
                    )
                }),
            )
            .route(
                "/held/{code}",
                any(async |State(it): State<Self>, Path(code): Path<u16>| {
                    it.hold().await;
                    (StatusCode::from_u16(code).unwrap(), "held")
                }),
            )
            .route(
                "/parts",
                any(async move |State(it): State<Self>, pairs: Pairs| {
                    (headers(pairs), it.in_two_parts(Ok("second")))
                }),
            )
            .route(
                "/cut",
                any(async |State(it): State<Self>| it.in_two_parts(Err(io::Error::other("cut")))),
            )
            .route(
                "/bytes/{code}/{length}",
                any(async |Path((code, length)): Path<(u16, usize)>| {
                    let bytes = Bytes::from(pattern(length));
                    let chunks = (0..length)
                        .step_by(1 << 16)
                        .map(move |at| io::Result::Ok(bytes.slice(at..length.min(at + (1 << 16)))));
                    let body = axum::body::Body::from_stream(stream::iter(chunks));
                    (StatusCode::from_u16(code).unwrap(), body).into_response()
                }),
            )
            .layer(map_request(move |request: Request| {
                seen.lock().unwrap().push(request.headers().clone());
                std::future::ready(request)
            }))
            .with_state(self.clone())
    }
}

pub fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

pub async fn upstream() -> (Server, Script) {
    let script = Script::default();
    (serve(script.router()).await, script)
}

pub fn plain() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Reqwest,
    Middleware,
    Hyper,
}

pub const ADAPTERS: [Via; 3] = [Via::Reqwest, Via::Middleware, Via::Hyper];

/// Every HTTP client adapter under each isolation.
pub fn every_client() -> impl Iterator<Item = (Via, Command)> {
    let cases = ADAPTERS
        .into_iter()
        .flat_map(|via| ISOLATIONS.map(|it| (via, it)));
    cases.map(|(via, isolation)| {
        println!("{via:?} under {isolation:?}");
        (via, command(isolation))
    })
}

#[derive(Clone)]
pub struct Client {
    service: BoxCloneSyncService<reqwest::Request, reqwest::Response, Error>,
    /// Raised when a response's head reaches the adapter.
    pub got_head: Signal,
}

impl Client {
    pub fn new(via: Via, stack: impl HttpStack) -> Self {
        let got_head = Signal::default();
        let signal = got_head.clone();
        let service = match via {
            Via::Reqwest => {
                let inner = plain().map_response(move |it| (signal.raise(), it).1);
                BoxCloneSyncService::new(ReqwestLayer::new(stack).layer(inner))
            }
            Via::Middleware => {
                let client = reqwest_middleware::ClientBuilder::new(plain())
                    .with(ReqwestMiddleware::new(stack))
                    .with(RaiseOnResponse(signal))
                    .build();
                BoxCloneSyncService::new(client.map_err(|error| match error {
                    reqwest_middleware::Error::Middleware(ours) => ours.downcast().unwrap(),
                    reqwest_middleware::Error::Reqwest(theirs) => Error::failure(theirs),
                }))
            }
            Via::Hyper => {
                let inner = Hyper::builder(TokioExecutor::new()).build_http();
                let inner = ServiceExt::<http::Request<Body>>::map_response(inner, move |it| {
                    (signal.raise(), it).1
                });
                let client = HttpClientLayer::new(stack).layer(inner);
                BoxCloneSyncService::new(service_fn(move |request: reqwest::Request| {
                    let call = client
                        .clone()
                        .oneshot(http::Request::try_from(request).unwrap());
                    async { Ok(call.await?.map(reqwest::Body::wrap).into()) }
                }))
            }
        };
        Self { service, got_head }
    }

    pub fn send(
        &self,
        request: reqwest::Request,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + use<> {
        self.service.clone().oneshot(request)
    }

    pub fn get(
        &self,
        url: String,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + use<> {
        self.send(request("GET", url))
    }

    pub fn post(
        &self,
        url: String,
        body: reqwest::Body,
    ) -> impl Future<Output = Result<reqwest::Response, Error>> + use<> {
        let mut request = request("POST", url);
        *request.body_mut() = Some(body);
        self.send(request)
    }

    pub async fn text(&self, url: String) -> String {
        self.get(url).await.unwrap().text().await.unwrap()
    }
}

pub fn request(method: &str, url: String) -> reqwest::Request {
    reqwest::Request::new(method.parse().unwrap(), url.parse().unwrap())
}

struct RaiseOnResponse(Signal);

#[async_trait::async_trait]
impl reqwest_middleware::Middleware for RaiseOnResponse {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: reqwest_middleware::Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        next.run(request, extensions)
            .await
            .inspect(|_| self.0.raise())
    }
}

/// A request body that a test feeds, which ends when the sender is dropped.
pub fn upload() -> (
    mpsc::UnboundedSender<io::Result<&'static str>>,
    reqwest::Body,
) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    sender.send(Ok("first ")).unwrap();
    let chunks = stream::poll_fn(move |cx| receiver.poll_recv(cx));
    (sender, reqwest::Body::wrap_stream(chunks))
}

/// A fallback that names the error's kind.
pub fn name_the_error(error: Error) -> Result<http::Response<Body>, tower::BoxError> {
    Ok(http::Response::new(format!("{:?}", error.kind()).into()))
}
