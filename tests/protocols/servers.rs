//! `HttpServerLayer`, on axum and on plain hyper.

use axum::{Router, extract::Request, routing::get};
use http::StatusCode;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::{Layer, ServiceBuilder, service_fn};
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, every_client},
    clients::{http2, plain},
    clock::jump,
    commands::{count, is_open},
    patient::{ISOLATIONS, TIMEOUT, VOLUME, patient_command},
    servers::{Server, listen, serve},
    times::DAY,
    upstream::Script,
};

async fn guarded(stack: impl HttpStack) -> (Server, Script) {
    let script = Script::default();
    (
        serve(script.router().layer(HttpServerLayer::new(stack))).await,
        script,
    )
}

fn fetch(url: String) -> impl Future<Output = reqwest::Response> {
    let call = plain().get(url).send();
    async { call.await.unwrap() }
}

#[tokio::test]
async fn a_500_opens_one_circuit_for_all_routes_and_connections_and_a_404_does_not() {
    for isolation in ISOLATIONS {
        let command = patient_command(isolation);
        let (server, _) = guarded(command.clone()).await;
        for _ in 0..VOLUME {
            assert_eq!(fetch(server.url("/status/404")).await.status(), 404);
        }
        assert!(!is_open(&command));
        for _ in 0..VOLUME {
            let response = fetch(server.url("/status/500?x-own=1")).await;
            assert_eq!(response.status(), 500);
            assert_eq!(response.headers()["x-own"], "1");
            assert_eq!(response.text().await.unwrap(), "the upstream's words");
        }
        let refused = fetch(server.url("/hit")).await;
        assert_eq!(refused.status(), 503);
        let seconds: u64 = refused.headers()["retry-after"]
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        assert!((DAY.as_secs() - 600..=DAY.as_secs()).contains(&seconds));
    }
}

#[tokio::test]
async fn a_full_bulkhead_is_503_and_a_timeout_504() {
    let pool = ThreadPool::builder("one").core_size(1).build().unwrap();
    let stack = ServiceBuilder::new().layer(TimeoutLayer::new(TIMEOUT));
    for (server, script) in [
        guarded(stack.clone().layer(SemaphoreBulkheadLayer::new(1))).await,
        guarded(stack.layer(ThreadPoolBulkheadLayer::new(pool))).await,
    ] {
        let hung = tokio::spawn(fetch(server.url("/hang")));
        script.arrived.wait().await;
        assert_eq!(fetch(server.url("/hit")).await.status(), 503);
        jump(TIMEOUT).await;
        assert_eq!(hung.await.unwrap().status(), 504);
        script.dropped.wait().await;
    }
}

#[tokio::test]
async fn a_handlers_error_has_the_status_of_its_kind_and_only_a_timeout_counts() {
    for (error, status, errors) in [
        (Error::bad_request("no row"), 400, 0),
        (Error::throttled("too many clients"), 503, 0),
        (Error::new(ErrorKind::Timeout, "statement timeout"), 504, 1),
    ] {
        let (api, db) = (
            patient_command(Isolation::Semaphore),
            patient_command(Isolation::Semaphore),
        );
        let handler = async move || {
            db.run(async { Err::<(), anyhow::Error>(error.into()) })
                .await
        };
        let router = Router::new().route("/", get(handler));
        let server = serve(router.layer(HttpServerLayer::new(api.clone()))).await;
        assert_eq!(fetch(server.url("/")).await.status(), status);
        assert_eq!(api.snapshot().circuit.errors, errors);
    }
}

#[tokio::test]
async fn the_refusal_of_a_nested_command_is_still_a_503() {
    let inner = patient_command(Isolation::Semaphore);
    inner.circuit_breaker().force_open();
    let stack = ServiceBuilder::new()
        .layer(patient_command(Isolation::Semaphore))
        .layer(inner);
    let (server, _) = guarded(stack).await;
    assert_eq!(fetch(server.url("/hit")).await.status(), 503);
}

#[tokio::test]
async fn a_caller_who_hangs_up_frees_the_permit_and_is_not_counted() {
    let command = patient_command(Isolation::Semaphore);
    let (server, script) = guarded(command.clone()).await;
    let call = tokio::spawn(fetch(server.url("/hang")));
    script.arrived.wait().await;
    call.abort();
    script.dropped.wait().await;
    assert_eq!(command.snapshot().permits_in_use, 0);
    assert_eq!(
        (
            count(&command, Event::Cancelled),
            command.snapshot().circuit.calls
        ),
        (1, 0)
    );
}

#[tokio::test]
async fn a_streamed_response_is_never_cut() {
    for isolation in ISOLATIONS {
        let command = patient_command(isolation);
        let (server, script) = guarded(command.clone()).await;
        let response = fetch(server.url("/parts")).await;
        assert_eq!(command.snapshot().running, 0);
        jump(2 * TIMEOUT).await;
        script.go_on.raise();
        assert_eq!(response.text().await.unwrap(), "first second");
    }
}

#[tokio::test]
async fn an_upgrade_passes_a_guarded_server_and_client() {
    let echo = async |request: Request| {
        tokio::spawn(async {
            let io = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
            let (mut from, mut to) = tokio::io::split(io);
            tokio::io::copy(&mut from, &mut to).await
        });
        (
            StatusCode::SWITCHING_PROTOCOLS,
            [("connection", "upgrade"), ("upgrade", "echo")],
        )
    };
    for (via, client_command) in every_client() {
        let guard = HttpServerLayer::new(patient_command(client_command.snapshot().isolation));
        let server = serve(Router::new().route("/", get(echo)).layer(guard)).await;
        let request = plain()
            .get(server.url("/"))
            .header("connection", "upgrade")
            .header("upgrade", "echo");
        let response = Client::new(via, client_command)
            .send(request.build().unwrap())
            .await
            .unwrap();
        let mut socket = response.upgrade().await.unwrap();
        jump(2 * TIMEOUT).await;
        socket.write_u8(7).await.unwrap();
        assert_eq!(socket.read_u8().await.unwrap(), 7);
    }
}

#[tokio::test]
async fn a_handler_can_return_our_error_and_shows_none_of_its_text() {
    let failing = async || Err::<(), _>(Error::failure("password=hunter2"));
    let server = serve(Router::new().route("/", get(failing))).await;
    let response = fetch(server.url("/")).await;
    assert_eq!(response.status(), 500);
    assert_eq!(response.text().await.unwrap(), "internal error");
}

#[tokio::test]
async fn a_plain_hyper_server_answers_errors_without_their_text() {
    for isolation in ISOLATIONS {
        let command = patient_command(isolation);
        let handler = service_fn(
            async |request: http::Request<Body>| match request.uri().path() {
                "/fail" => Err(Error::failure("password=hunter2")),
                "/bad" => Err(Error::bad_request("password=hunter2")),
                _ => Ok(http::Response::new(request.into_body())),
            },
        );
        let service =
            TowerToHyperService::new(HttpServerLayer::new(command.clone()).layer(handler));
        let (listener, base) = listen().await;
        let task = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let http1 = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http1.serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        let server = Server { base, task };

        for (path, status, text) in [
            ("/", 200, "hello"),
            ("/fail", 500, "internal error"),
            ("/bad", 400, "bad request"),
        ] {
            let response = plain()
                .post(server.url(path))
                .body("hello")
                .send()
                .await
                .unwrap();
            assert_eq!(response.status(), status);
            assert_eq!(response.text().await.unwrap(), text);
        }
        assert_eq!(command.snapshot().circuit.errors, 1);
    }
}

#[tokio::test]
async fn an_answer_to_head_has_no_body_over_http2() {
    let command = patient_command(Isolation::Semaphore);
    command.circuit_breaker().force_open();
    let fixed = FallbackLayer::response(StatusCode::OK, "text/plain", "sorry");
    let client = http2();
    for ((server, _), status, length) in [
        (guarded(command.clone()).await, 503, "19"),
        (guarded(command.layer().fallback(fixed)).await, 200, "5"),
    ] {
        let response = client.head(server.url("/hit")).send().await.unwrap();
        assert_eq!(
            (
                response.status().as_u16(),
                &response.headers()["content-length"]
            ),
            (status, &length.parse().unwrap())
        );
        assert_eq!(response.bytes().await.unwrap(), "");
    }
}

#[tokio::test]
async fn a_path_a_route_or_a_request_can_be_exempt() {
    let command = patient_command(Isolation::Semaphore);
    command.circuit_breaker().force_open();
    let guard = HttpServerLayer::new(command.clone())
        .exempt("/hit")
        .exempt("/status/{code}");
    let server = serve(Script::default().router().layer(guard)).await;
    let client = ReqwestLayer::new(command.clone()).exempt_if(|request| request.method() == "GET");
    let client = client.layer(plain());
    for (path, status) in [("/hit", 200), ("/status/500", 500), ("/echo", 503)] {
        let response = client.send(plain().get(server.url(path))).await.unwrap();
        assert_eq!(response.status(), status);
    }
    assert_eq!(command.snapshot().total.calls(), 1);
}
