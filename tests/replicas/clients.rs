//! Each client over real servers on loopback.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::Request,
    response::{IntoResponse, Redirect, Response},
};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client as Hyper, rt::TokioExecutor};
use reqwest::redirect::Policy;
use tonic::transport::{Channel, server::TcpIncoming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{BoxError, ServiceExt};
use tower_hystrix::{
    Body, Command, ErrorKind, GrpcClientLayer, HttpCacheLayer, HttpClientLayer, Registry,
    RequestScope, ReqwestLayer, ReqwestMiddleware,
};

use crate::support::{
    clients::plain,
    servers::{Server, dead_port, listen, serve},
    times::DAY,
};

/// A server, and the method, host and target of each request that it got.
struct Replica {
    server: Server,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Replica {
    async fn answering(answer: impl Fn() -> Response + Clone + Send + Sync + 'static) -> Self {
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let log = seen.clone();
        let handler = async move |request: Request| {
            let (method, host) = (request.method(), request.headers()["host"].to_str());
            let line = format!("{method} {}{}", host.unwrap(), request.uri());
            log.lock().unwrap().push(line);
            answer()
        };
        let server = serve(Router::new().fallback(handler)).await;
        Self { server, seen }
    }

    async fn well() -> Self {
        Self::answering(|| "in stock".into_response()).await
    }

    async fn giving(status: StatusCode) -> Self {
        Self::answering(move || (status, "sorry").into_response()).await
    }

    fn address(&self) -> &str {
        &self.server.base["http://".len()..]
    }

    fn take_seen(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

fn stock(addresses: &[&str]) -> Command {
    let command =
        Registry::adaptive().command_with("stock", |it| it.timeout(DAY).replicas(addresses));
    command.unwrap()
}

type Answer = Result<(u16, String), BoxError>;
type Sender = Box<dyn Fn(Method, &'static str) -> futures_util::future::BoxFuture<'static, Answer>>;

async fn read(response: reqwest::Response) -> Answer {
    Ok((response.status().as_u16(), response.text().await?))
}

/// The three HTTP clients, each with a command of its own.
fn clients(addresses: &[&str]) -> [(&'static str, Sender); 3] {
    let body = |method: &Method| if method.is_safe() { "" } else { "one more" };

    let stock_1 = stock(addresses);
    let client = ReqwestLayer::new(stock_1.clone()).balance(&stock_1, |builder| builder);
    let reqwest: Sender = Box::new(move |method, url| {
        let call = client.send(plain().request(method.clone(), url).body(body(&method)));
        Box::pin(async { read(call.await?).await })
    });

    let stock_2 = stock(addresses);
    let client = reqwest_middleware::ClientBuilder::new(plain())
        .with(ReqwestMiddleware::new(stock_2.clone()).balance(&stock_2, |builder| builder))
        .build();
    let middleware: Sender = Box::new(move |method, url| {
        let call = client.request(method.clone(), url).body(body(&method));
        Box::pin(async { read(call.send().await?).await })
    });

    let (stock_3, hyper) = (
        stock(addresses),
        Hyper::builder(TokioExecutor::new()).build_http(),
    );
    let client =
        HttpClientLayer::new(stock_3.clone()).balance(&stock_3, move |_| Ok(hyper.clone()));
    let hyper: Sender = Box::new(move |method, url| {
        let request = http::Request::builder().method(&method).uri(url);
        let call = (client.clone()).oneshot(request.body(Body::from(body(&method))).unwrap());
        Box::pin(async {
            let (head, body) = call.await?.into_parts();
            let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
            Ok((head.status.as_u16(), text))
        })
    });
    [
        ("reqwest", reqwest),
        ("middleware", middleware),
        ("hyper", hyper),
    ]
}

const ITEM: &str = "http://stock/items/7?full";

#[tokio::test]
async fn a_request_for_the_commands_name_goes_to_its_replicas() {
    let (by_ip, by_name) = (Replica::well().await, Replica::well().await);
    let named = format!("stock-2.test={}", by_name.address());
    let port = by_name.address().parse::<SocketAddr>().unwrap().port();
    for (name, send) in clients(&[by_ip.address(), &named]) {
        for _ in 0..2 {
            let answer = send(Method::GET, ITEM).await.unwrap();
            assert_eq!(answer, (200, "in stock".into()), "{name}");
        }
        let expected = [by_ip.address(), &format!("stock-2.test:{port}")];
        let expected = expected.map(|host| [format!("GET {host}/items/7?full")]);
        assert_eq!([by_ip.take_seen(), by_name.take_seen()], expected, "{name}");
    }
}

#[tokio::test]
async fn a_request_for_another_host_goes_to_no_replica() {
    let (replica, other) = (Replica::well().await, Replica::well().await);
    let url = other.server.url("/pay").leak();
    for (name, send) in clients(&[replica.address()]) {
        match (name, send(Method::GET, url).await) {
            ("middleware", answer) => assert_eq!(answer.unwrap().0, 200),
            (_, answer) => {
                let error = answer
                    .unwrap_err()
                    .downcast::<tower_hystrix::Error>()
                    .unwrap();
                assert_eq!(error.kind(), ErrorKind::BadRequest);
                assert!(format!("{error:#}").contains("host must be `stock`"));
            }
        }
    }
    assert_eq!((replica.take_seen().len(), other.take_seen().len()), (0, 1));
}

#[tokio::test]
async fn any_request_that_could_not_connect_goes_elsewhere_and_runs_once() {
    let (replica, (_first, dead), (_second, also_dead)) =
        (Replica::well().await, dead_port(), dead_port());
    for method in [Method::GET, Method::PUT, Method::POST] {
        for (name, send) in clients(&[&dead, replica.address(), &also_dead]) {
            for _ in 0..6 {
                assert_eq!(send(method.clone(), ITEM).await.unwrap().0, 200, "{name}");
            }
            assert_eq!(replica.take_seen().len(), 6, "{name} {method}");
        }
    }
}

#[tokio::test]
async fn a_failing_status_is_retried_only_for_an_idempotent_request() {
    let broken = Replica::giving(StatusCode::SERVICE_UNAVAILABLE).await;
    let well = Replica::well().await;
    for (method, expected, runs) in [(Method::GET, [200, 200], 3), (Method::POST, [200, 503], 2)] {
        for (name, send) in clients(&[broken.address(), well.address()]) {
            let mut statuses = [0; 2];
            for status in &mut statuses {
                *status = send(method.clone(), ITEM).await.unwrap().0;
            }
            statuses.sort();
            let seen = broken.take_seen().len() + well.take_seen().len();
            assert_eq!((statuses, seen), (expected, runs), "{name} {method}");
        }
    }
}

#[tokio::test]
async fn a_replicas_answer_reaches_the_caller_if_the_others_cannot_be_reached() {
    let (broken, (_socket, dead)) = (Replica::giving(StatusCode::BAD_GATEWAY).await, dead_port());
    for (name, send) in clients(&[broken.address(), &dead]) {
        for method in [Method::GET, Method::GET, Method::PUT, Method::PUT] {
            assert_eq!(
                send(method, ITEM).await.unwrap(),
                (502, "sorry".into()),
                "{name}"
            );
        }
    }
}

#[tokio::test]
async fn a_write_that_was_redirected_to_a_dead_port_is_not_sent_again() {
    let (_socket, dead) = dead_port();
    let redirect = move || Redirect::to(&dead).into_response();
    let replicas = [
        Replica::answering(redirect.clone()).await,
        Replica::answering(redirect).await,
    ];
    let policies: [Option<fn() -> Policy>; 3] = [
        None,
        Some(|| Policy::limited(3)),
        Some(|| Policy::custom(|attempt| attempt.follow())),
    ];
    for policy in policies {
        let stock = stock(&replicas.each_ref().map(Replica::address));
        let client =
            ReqwestLayer::new(stock.clone()).balance(&stock, move |builder| match policy {
                Some(policy) => builder.redirect(policy()),
                None => builder,
            });
        client
            .send(plain().post(ITEM).body("pay"))
            .await
            .unwrap_err();
        assert_eq!(replicas.iter().flat_map(Replica::take_seen).count(), 1);
    }
}

#[tokio::test]
async fn a_replica_that_only_says_not_found_is_left_out() {
    let (empty, well) = (
        Replica::giving(StatusCode::NOT_FOUND).await,
        Replica::well().await,
    );
    let [(_, send), ..] = clients(&[empty.address(), well.address()]);
    for _ in 0..200 {
        send(Method::GET, ITEM).await.unwrap();
    }
    let seen = empty.take_seen().len();
    assert!((1..30).contains(&seen), "{seen}");
}

#[tokio::test]
async fn a_cache_shares_an_answer_and_an_exempt_request_still_finds_a_replica() {
    let replicas = [Replica::well().await, Replica::well().await];
    let stock = stock(&replicas.each_ref().map(Replica::address));
    let layer = ReqwestLayer::new(stock.layer().cache(HttpCacheLayer::new())).exempt("/health");
    let client = layer.balance(&stock, |builder| builder);
    let get = async |url| {
        read(client.send(plain().get(url)).await.unwrap())
            .await
            .unwrap()
    };
    RequestScope::new()
        .run(async { [get(ITEM).await, get(ITEM).await] })
        .await;
    assert_eq!(replicas.iter().flat_map(Replica::take_seen).count(), 1);

    stock.circuit_breaker().force_open();
    assert_eq!(get("http://stock/health").await.0, 200);
}

#[tokio::test]
async fn a_put_is_never_hedged_since_its_loser_could_undo_a_later_one() {
    let (stock, runs) = (stock(&["a:80", "b:80"]), Arc::new(Mutex::new(0)));
    stock.update(|it| it.hedge(true)).unwrap();
    let counted = runs.clone();
    let replica = tower::service_fn(move |request: http::Request<Body>| {
        *counted.lock().unwrap() += 1;
        let millis = if request.uri().path() == "/slow" {
            500
        } else {
            10
        };
        async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            Ok::<_, BoxError>(http::Response::new(Body::empty()))
        }
    });
    let client = HttpClientLayer::new(stock.clone()).balance(&stock, move |_| Ok(replica.clone()));
    let runs_of = async |method: &str, path: &str| {
        let request = http::Request::builder().method(method).uri(path);
        let call = client.clone().oneshot(request.body(Body::empty()).unwrap());
        call.await.unwrap();
        std::mem::take(&mut *runs.lock().unwrap())
    };
    tokio::time::pause();
    for _ in 0..100 {
        runs_of("GET", "/").await;
    }
    for (method, expected) in [("PUT", 1), ("DELETE", 1), ("POST", 1), ("GET", 2)] {
        assert_eq!(runs_of(method, "/slow").await, expected, "{method}");
    }
}

async fn health_server() -> (String, tokio::task::JoinHandle<()>) {
    let ((listener, base), (_, service)) =
        (listen().await, tonic_health::server::health_reporter());
    let server = tonic::transport::Server::builder().add_service(service);
    let serving = server.serve_with_incoming(TcpIncoming::from(listener));
    (base, tokio::spawn(async { serving.await.unwrap() }))
}

#[tokio::test]
async fn a_grpc_call_goes_elsewhere_if_it_was_not_sent_or_is_declared_idempotent() {
    let ((well, _server), (_socket, dead)) = (health_server().await, dead_port());
    let broken = serve(Router::new().fallback(async || StatusCode::SERVICE_UNAVAILABLE)).await;
    for (other, is_declared, lost) in [
        (&dead, false, 0),
        (&broken.base, false, 1),
        (&broken.base, true, 0),
    ] {
        let stock = stock(&[&well, other]);
        let layer = GrpcClientLayer::new(stock.clone())
            .idempotent_if(move |request| is_declared && request.uri().path().ends_with("/Check"));
        let channel = layer.balance(&stock, |it| {
            Ok(Channel::from_shared(it.url())?.connect_lazy())
        });
        let (mut client, mut errors) = (HealthClient::new(channel), 0);
        for _ in 0..2 {
            errors += u8::from(client.check(HealthCheckRequest::default()).await.is_err());
        }
        assert_eq!(errors, lost, "{other} {is_declared}");
    }
}
