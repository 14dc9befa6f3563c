//! A caller's slow or broken request body is not the dependency's fault, and hides none of its own.

use std::{io, time::Duration};

use axum::{Router, body::Body as AxumBody, routing::post};
use futures_util::{FutureExt, StreamExt};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::*;

use crate::support::*;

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
        let (script, command) = (Script::default(), command(isolation));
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
async fn an_upstream_that_gives_up_on_a_slow_upload_is_not_blamed() {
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
        assert_eq!(count(&command, Event::BadRequest), 1);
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
        let (script, command) = (Script::default(), command(isolation));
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
        jump(TIMEOUT).await;
        assert_eq!(call.await.unwrap().unwrap_err().kind(), ErrorKind::Timeout);
    }
}

/// How a default command counts a handler that reads `chunks` of an upload which sends ten, one
/// each `pace` ms, then works for `work` ms inside a command of its own, and answers 500.
async fn verdict(pace: u64, chunks: usize, work: u64) -> Event {
    let registry = Registry::new();
    let (command, nested) = (registry.command("server"), registry.command("nested"));
    let handler = service_fn(move |request: http::Request<Body>| {
        let nested = nested.clone();
        async move {
            request
                .into_body()
                .into_data_stream()
                .take(chunks)
                .count()
                .await;
            let work = sleep(Duration::from_millis(work)).map(Ok::<_, Error>);
            let _ = nested.run(work).await;
            http::Response::builder().status(500).body(Body::empty())
        }
    });
    let upload = futures_util::stream::iter(0..10).then(move |_| async move {
        sleep(Duration::from_millis(pace)).await;
        io::Result::Ok("x")
    });
    let request = http::Request::new(AxumBody::from_stream(upload));
    HttpServerLayer::new(command.clone())
        .layer(handler)
        .oneshot(request)
        .await
        .unwrap();
    let outcomes = [Event::Failure, Event::Timeout, Event::BadRequest];
    outcomes
        .into_iter()
        .find(|&event| count(&command, event) == 1)
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn blame_goes_to_whoever_held_the_call_up() {
    const ALL: usize = usize::MAX;
    // Refused at the start of a normal upload, and given up on in the middle of a slow one.
    assert_eq!(verdict(5, 2, 0).await, Event::Failure);
    assert_eq!(verdict(90, 5, 0).await, Event::BadRequest);
    // It stopped reading, and failed much later.
    assert_eq!(verdict(60, 2, 500).await, Event::Failure);
    // It had the whole request and time to spare.
    assert_eq!(verdict(70, ALL, 10).await, Event::Failure);
    assert_eq!(verdict(5, ALL, 5000).await, Event::Failure);
    // The upload left it too little time.
    assert_eq!(verdict(95, ALL, 100).await, Event::BadRequest);
}

#[tokio::test]
async fn a_declared_upload_outlives_the_timeout_at_both_ends() {
    for isolation in ISOLATIONS {
        let script = Script::default();
        let guard = HttpServerLayer::new(command(isolation)).client_streaming("/read");
        let server = serve(readers(&script).layer(guard)).await;
        let command = command(isolation);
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

#[tokio::test(start_paused = true)]
async fn an_upload_that_takes_what_a_slow_handler_needs_is_to_blame() {
    for (delay, work, event) in [(430, 650, Event::BadRequest), (50, 2000, Event::Timeout)] {
        let command = Registry::new().command("api");
        let handler = async move |_: bytes::Bytes| sleep(Duration::from_millis(work)).await;
        let server =
            HttpServerLayer::new(command.clone()).layer(Router::new().route("/", post(handler)));
        let late = sleep(Duration::from_millis(delay)).map(|()| io::Result::Ok("late"));
        let request = http::Request::post("/").body(AxumBody::from_stream(late.into_stream()));
        server.oneshot(request.unwrap()).await.unwrap();
        assert_eq!(count(&command, event), 1);
    }
}
