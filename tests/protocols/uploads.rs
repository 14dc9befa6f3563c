//! A caller's slow or broken request body is not the dependency's fault, and hides none of its own.

use std::io;

use axum::{Router, body::Body as AxumBody, routing::post};
use futures_util::StreamExt;
use http::StatusCode;
use http_body_util::BodyExt;
use tower::Layer;
use tower_hystrix::*;

use crate::support::{
    adapters::{Client, every_client, name_the_error},
    clients::{plain, upload},
    clock::jump,
    commands::count,
    patient::{ISOLATIONS, TIMEOUT, VOLUME, patient_command},
    servers::{dead_port, serve},
    upstream::{Script, upstream},
};

/// Its handlers read one chunk and raise `arrived`.
fn readers(script: &Script) -> Router {
    let (to_the_end, gives_up) = (script.clone(), script.clone());
    let read_to_the_end = async move |mut body: AxumBody| {
        body.frame().await;
        to_the_end.arrived.raise();
        body.collect()
            .await
            .map(drop)
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let give_up = async move |mut body: AxumBody| {
        body.frame().await;
        tokio::select! { biased; _ = body.frame() => {}, () = gives_up.hold() => {} }
        StatusCode::INTERNAL_SERVER_ERROR
    };
    Router::new()
        .route("/read", post(read_to_the_end))
        .route("/give-up", post(give_up))
}

#[tokio::test]
async fn slow_uploaders_cannot_open_a_clients_circuit() {
    let script = Script::default();
    let server = serve(readers(&script)).await;
    for (via, command) in every_client() {
        let client = Client::new(
            via,
            command
                .layer()
                .fallback(FallbackLayer::with(name_the_error)),
        );
        for _ in 0..VOLUME {
            let (_sender, body) = upload();
            let call = tokio::spawn(client.post(server.url("/read"), body));
            script.arrived.wait().await;
            jump(TIMEOUT).await;
            assert_eq!(
                call.await.unwrap().unwrap_err().kind(),
                ErrorKind::BadRequest
            );
        }
        assert_eq!(command.snapshot().circuit.calls, 0);
    }
}

#[tokio::test]
async fn slow_uploaders_cannot_open_a_servers_circuit() {
    for isolation in ISOLATIONS {
        let (script, command) = (Script::default(), patient_command(isolation));
        let server = serve(readers(&script).layer(HttpServerLayer::new(command.clone()))).await;
        for _ in 0..VOLUME {
            let (_sender, body) = upload();
            let call = tokio::spawn(plain().post(server.url("/give-up")).body(body).send());
            script.arrived.wait().await;
            jump(TIMEOUT).await;
            assert_eq!(
                call.await.unwrap().unwrap().status(),
                StatusCode::REQUEST_TIMEOUT
            );
        }
        assert_eq!(command.snapshot().circuit.calls, 0);
    }
}

#[tokio::test]
async fn an_upstream_that_fails_during_a_slow_upload_counts() {
    let script = Script::default();
    let server = serve(readers(&script)).await;
    for (via, command) in every_client() {
        let (_sender, body) = upload();
        let call =
            tokio::spawn(Client::new(via, command.clone()).post(server.url("/give-up"), body));
        script.arrived.wait().await;
        jump(TIMEOUT / 10).await;
        script.go_on.raise();
        assert_eq!(call.await.unwrap().unwrap().status(), 500);
        assert_eq!(count(&command, Event::Failure), 1);
    }
}

#[tokio::test]
async fn a_broken_upload_is_a_bad_request_to_a_client() {
    let script = Script::default();
    let server = serve(readers(&script)).await;
    for (via, command) in every_client() {
        let (sender, body) = upload();
        let call = tokio::spawn(Client::new(via, command.clone()).post(server.url("/read"), body));
        script.arrived.wait().await;
        sender
            .send(Err(io::Error::other("the disk failed")))
            .unwrap();
        call.await.unwrap().unwrap_err();
        assert_eq!(count(&command, Event::BadRequest), 1);
    }
}

#[tokio::test]
async fn a_handlers_500_for_a_broken_upload_is_a_bad_request() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    for isolation in ISOLATIONS {
        let (script, command) = (Script::default(), patient_command(isolation));
        let server = serve(readers(&script).layer(HttpServerLayer::new(command.clone()))).await;
        let address = server.base.trim_start_matches("http://");
        let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
        let head = "POST /read HTTP/1.1\r\nhost: x\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n";
        socket.write_all(head.as_bytes()).await.unwrap();
        script.arrived.wait().await;
        socket.write_all(b"not a chunk\r\n").await.unwrap();

        let mut status_line = [0; 12];
        socket.read_exact(&mut status_line).await.unwrap();
        assert_eq!(&status_line, b"HTTP/1.1 500");
        assert_eq!(count(&command, Event::BadRequest), 1);
    }
}

#[tokio::test]
async fn an_upstream_that_is_down_during_an_upload_still_counts() {
    let (_socket, dead) = dead_port();
    for (via, command) in every_client() {
        let (_sender, body) = upload();
        Client::new(via, command.clone())
            .post(dead.clone(), body)
            .await
            .unwrap_err();
        assert_eq!(count(&command, Event::Failure), 1);
    }
}

#[tokio::test]
async fn an_upstream_that_hangs_after_an_upload_still_counts() {
    let script = Script::default();
    let hang = script.clone();
    let server =
        serve(Router::new().route("/", post(async move |_: String| hang.hang::<()>().await))).await;
    for (via, command) in every_client() {
        let (_, body) = upload();
        let call = tokio::spawn(Client::new(via, command.clone()).post(server.url("/"), body));
        script.arrived.wait().await;
        jump(TIMEOUT).await;
        assert_eq!(call.await.unwrap().unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!(command.snapshot().circuit.errors, 1);
    }
}

#[tokio::test]
async fn an_upstream_that_stops_reading_a_ready_upload_still_counts() {
    let (server, script) = upstream().await;
    for (via, command) in every_client() {
        let endless = futures_util::stream::repeat(&[0_u8; 1 << 16][..]).map(io::Result::Ok);
        let body = reqwest::Body::wrap_stream(endless);
        let call = tokio::spawn(Client::new(via, command.clone()).post(server.url("/hang"), body));
        script.arrived.wait().await;
        jump(TIMEOUT * 2).await;
        assert_eq!(call.await.unwrap().unwrap_err().kind(), ErrorKind::Timeout);
    }
}

#[tokio::test]
async fn a_declared_upload_outlives_the_timeout_at_both_ends() {
    for isolation in ISOLATIONS {
        let script = Script::default();
        let guard = HttpServerLayer::new(patient_command(isolation)).client_streaming("/read");
        let server = serve(readers(&script).layer(guard)).await;
        let command = patient_command(isolation);
        let guarded = ReqwestLayer::new(command.clone())
            .client_streaming_if(|request| request.method() == "POST")
            .layer(plain());

        let (sender, body) = upload();
        let builder = plain().post(server.url("/read")).body(body);
        let call = tokio::spawn(guarded.send(builder));
        script.arrived.wait().await;
        jump(2 * TIMEOUT).await;
        assert_eq!(command.snapshot().running, 1);
        drop(sender);
        assert_eq!(call.await.unwrap().unwrap().status(), 200);
        assert_eq!(count(&command, Event::Success), 1);
    }
}

#[tokio::test]
async fn a_body_over_a_limit_outside_the_guard_is_413() {
    let limit = axum::middleware::map_request(async |request: axum::extract::Request| {
        request.map(|body| AxumBody::new(http_body_util::Limited::new(body, 4)))
    });
    let guard = HttpServerLayer::new(patient_command(Isolation::Semaphore));
    let server = serve(Script::default().router().layer(guard).layer(limit)).await;
    let (_sender, body) = upload();
    let response = plain().post(server.url("/echo")).body(body).send().await;
    assert_eq!(response.unwrap().status(), 413);
}
