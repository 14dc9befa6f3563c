//! Handlers that call other commands, and timers that are not ours.

use std::{future::pending, time::Duration};

use axum::{Router, routing::get};
use tonic::{Code, transport::server::TcpIncoming};
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, Via, name_the_error},
    clients::{plain, request},
    clock::jump,
    commands::{count, is_open},
    grpc::{Caller, grpc_upstream, serve_grpc, unary_route},
    patient::{TIMEOUT, VOLUME, patient_command},
    servers::{Server, listen, serve},
    upstream::{Script, upstream},
};

fn refusing_commands() -> [Command; 2] {
    let [open, full] = [(); 2].map(|()| patient_command(Isolation::Semaphore));
    open.circuit_breaker().force_open();
    for _ in 0..10 {
        tokio::spawn(full.run(pending::<Result<(), Error>>()));
    }
    [open, full]
}

#[tokio::test]
async fn a_refusal_that_became_a_503_tells_the_routes_breaker_nothing() {
    for users in refusing_commands() {
        let route = patient_command(Isolation::Semaphore);
        let handler = async move || users.run(pending::<Result<(), Error>>()).await;
        let app = Router::new().route("/", get(handler));
        let fallback = route.layer().fallback(FallbackLayer::with(name_the_error));
        let bare = serve(app.clone().layer(HttpServerLayer::new(route.clone()))).await;
        let with_fallback = serve(app.layer(HttpServerLayer::new(fallback))).await;
        for _ in 0..VOLUME {
            assert_eq!(
                plain().get(bare.url("/")).send().await.unwrap().status(),
                503
            );
            let response = plain().get(with_fallback.url("/")).send().await.unwrap();
            assert_eq!(response.text().await.unwrap(), "Failure");
        }
        assert_eq!(route.snapshot().circuit.calls, 0);
    }
}

#[tokio::test]
async fn a_refusal_that_became_a_status_tells_the_methods_breaker_nothing() {
    let (backend, _) = grpc_upstream(None).await;
    for (users, code) in refusing_commands()
        .into_iter()
        .zip([Code::Unavailable, Code::ResourceExhausted])
    {
        let client = Caller::guarded(GrpcClientLayer::new(users.clone()), &backend);
        let by_question_mark =
            move || futures_util::TryFutureExt::err_into(users.run(pending::<Result<_, Error>>()));
        for routes in [
            unary_route(by_question_mark),
            unary_route(move || client.unary("hello")),
        ] {
            let method = patient_command(Isolation::Semaphore);
            let server = serve_grpc(routes, Some(GrpcServerLayer::new(method.clone()))).await;
            assert_eq!(
                Caller::plain(&server)
                    .unary("hello")
                    .await
                    .unwrap_err()
                    .code(),
                code
            );
            assert_eq!(
                (
                    count(&method, Event::Failure),
                    method.snapshot().circuit.calls
                ),
                (1, 0)
            );
        }
    }
}

#[tokio::test]
async fn a_hung_handler_opens_its_circuit_under_tonics_shorter_timeout() {
    let (command, script, (listener, base)) = (
        patient_command(Isolation::Semaphore),
        Script::default(),
        listen().await,
    );
    let server = tonic::transport::Server::builder()
        .timeout(TIMEOUT / 10)
        .layer(GrpcServerLayer::new(command.clone()))
        .add_routes(script.grpc_routes())
        .serve_with_incoming(TcpIncoming::from(listener));
    let task = tokio::spawn(async { server.await.unwrap() });
    let server = Server { base, task };
    for _ in 0..VOLUME {
        let call = tokio::spawn(Caller::plain(&server).unary("hang"));
        script.arrived.wait().await;
        jump(TIMEOUT / 10).await;
        call.await.unwrap().unwrap_err();
    }
    assert!(is_open(&command));
}

#[tokio::test]
async fn reqwests_own_timeout_is_a_timeout_that_counts_only_once_overdue() {
    let (server, script) = upstream().await;
    for via in [Via::Reqwest, Via::Middleware] {
        let command = patient_command(Isolation::Semaphore);
        let client = Client::new(via, command.clone());
        let slow = tokio::spawn(client.get(server.url("/held/200")));
        script.arrived.wait().await;
        jump(Duration::from_secs(50)).await;
        script.go_on.raise();
        slow.await.unwrap().unwrap();

        for (seconds, event) in [(40, Event::DeadlineExceeded), (200, Event::Timeout)] {
            let mut request = request("GET", server.url("/hang"));
            *request.timeout_mut() = Some(Duration::from_secs(seconds));
            let call = tokio::spawn(client.send(request));
            script.arrived.wait().await;
            jump(Duration::from_secs(seconds)).await;
            let error = call.await.unwrap().unwrap_err();
            assert!(error.find_source::<reqwest::Error>().unwrap().is_timeout());
            assert_eq!(count(&command, event), 1);
            if via == Via::Reqwest {
                assert_eq!(
                    axum::response::IntoResponse::into_response(error).status(),
                    504
                );
            }
        }
        assert_eq!(command.snapshot().circuit.errors, 1);
    }
}
