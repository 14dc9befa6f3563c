//! tonic clients and servers.

use std::{future::ready, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryFutureExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::sleep;
use tonic::{Code, Status};
use tonic_health::{
    ServingStatus,
    pb::{HealthCheckRequest, HealthCheckResponse, health_client::HealthClient},
};
use tower::{Layer, ServiceBuilder, service_fn};
use tower_hystrix::*;

use crate::support::{
    clients::http2,
    clock::jump,
    commands::{count, is_open},
    grpc::{
        CHAT, COLLECT, Caller, UNARY, channel, grpc_upstream, messages, serve_grpc, serve_raw,
        unary_route,
    },
    patient::{ISOLATIONS, TIMEOUT, VOLUME, patient_command},
    servers::{Server, dead_port},
    upstream::Script,
    waiting::until,
};

const FAILURES: [Code; 6] = [
    Code::Unknown,
    Code::DeadlineExceeded,
    Code::ResourceExhausted,
    Code::Internal,
    Code::Unavailable,
    Code::DataLoss,
];

/// `command` on the client, and then on the server.
async fn each_side(isolation: Isolation) -> [(Command, Caller, Script, Server); 2] {
    let (on_client, on_server) = (patient_command(isolation), patient_command(isolation));
    let (bare, bare_script) = grpc_upstream(None).await;
    let (guarded, script) = grpc_upstream(Some(GrpcServerLayer::new(on_server.clone()))).await;
    let client = Caller::guarded(GrpcClientLayer::new(on_client.clone()), &bare);
    [
        (on_client, client, bare_script, bare),
        (on_server, Caller::plain(&guarded), script, guarded),
    ]
}

fn assert_unchanged(status: &Status, code: Code) {
    assert_eq!(
        (status.code(), status.message()),
        (code, "the upstream's words")
    );
    assert_eq!(status.details(), b"details");
    assert_eq!(status.metadata().get("x-own").unwrap(), "1");
}

#[tokio::test]
async fn six_codes_in_headers_are_failures_and_every_status_arrives_unchanged() {
    for isolation in ISOLATIONS {
        for (command, caller, _, _server) in each_side(isolation).await {
            command.circuit_breaker().force_closed();
            assert_eq!(caller.unary("hello").await.unwrap(), "hello");
            for number in 1..=16 {
                let (code, before) = (Code::from_i32(number), count(&command, Event::Failure));
                assert_unchanged(
                    &caller.unary(&format!("fail {number}")).await.unwrap_err(),
                    code,
                );
                let counted = count(&command, Event::Failure) - before;
                assert_eq!(counted == 1, FAILURES.contains(&code), "{code:?}");
            }
            assert_eq!(count(&command, Event::Success), 11);
        }
    }
}

#[tokio::test]
async fn a_client_reads_the_status_in_trailers() {
    let (server, script) = grpc_upstream(None).await;
    for isolation in ISOLATIONS {
        let command = patient_command(isolation);
        let caller = Caller::guarded(GrpcClientLayer::new(command.clone()), &server);
        for code in [Code::NotFound, Code::Unavailable] {
            script.go_on.raise();
            let mut stream = caller
                .stream(&format!("fail {}", code as i32))
                .await
                .unwrap();
            assert_eq!(stream.message().await.unwrap().unwrap(), "first");
            assert_unchanged(&stream.message().await.unwrap_err(), code);
        }
        assert_eq!(
            (
                count(&command, Event::Success),
                count(&command, Event::Failure)
            ),
            (1, 1)
        );
    }
}

#[tokio::test]
async fn a_server_reads_the_status_in_trailers_that_are_ready_with_the_head() {
    let [_, (command, caller, _, _server)] = each_side(Isolation::Semaphore).await;
    let mut stream = caller.stream("fail 15").await.unwrap();
    assert_eq!(stream.message().await.unwrap().unwrap(), "first");
    assert_unchanged(&stream.message().await.unwrap_err(), Code::DataLoss);
    assert_eq!(count(&command, Event::Failure), 1);
}

#[tokio::test]
async fn refusals_have_their_own_codes() {
    for isolation in ISOLATIONS {
        for (command, caller, script, _server) in each_side(isolation).await {
            let mut hung = Vec::new();
            for _ in 0..10 {
                hung.push(tokio::spawn(caller.unary("hang")));
                script.arrived.wait().await;
            }
            assert_eq!(
                caller.unary("hello").await.unwrap_err().code(),
                Code::ResourceExhausted
            );
            jump(TIMEOUT).await;
            for call in hung {
                assert_eq!(
                    call.await.unwrap().unwrap_err().code(),
                    Code::DeadlineExceeded
                );
            }
            assert!(is_open(&command));
            assert_eq!(
                caller.unary("hello").await.unwrap_err().code(),
                Code::Unavailable
            );
        }
    }
}

#[tokio::test]
async fn a_refused_connection_stays_unavailable() {
    let ((_socket, dead), command) = (dead_port(), patient_command(Isolation::Semaphore));
    let caller = Caller::over(GrpcClientLayer::new(command.clone()).layer(channel(&dead)));
    assert_eq!(
        caller.unary("hello").await.unwrap_err().code(),
        Code::Unavailable
    );
    assert_eq!(count(&command, Event::Failure), 1);
}

#[tokio::test]
async fn an_answer_without_a_status_is_judged_as_tonic_will_report_it() {
    for (http_status, code) in [
        (200, Code::Unknown),
        (503, Code::Unavailable),
        (404, Code::Unimplemented),
    ] {
        let answer = http::Response::builder()
            .status(http_status)
            .body(Body::empty())
            .unwrap();
        let server = serve_raw(move || ready(answer.clone())).await;
        let command = patient_command(Isolation::Semaphore);
        let caller = Caller::guarded(GrpcClientLayer::new(command.clone()), &server);
        assert_eq!(caller.unary("hello").await.unwrap_err().code(), code);
        assert_eq!(
            count(&command, Event::Failure) == 1,
            FAILURES.contains(&code)
        );
    }
}

#[tokio::test]
async fn the_failing_codes_can_be_replaced() {
    let ((server, _), command) = (
        grpc_upstream(None).await,
        patient_command(Isolation::Semaphore),
    );
    let layer = GrpcClientLayer::new(command.clone()).failure_if(|code| code == Code::Aborted);
    let caller = Caller::guarded(layer, &server);
    caller.unary("fail 14").await.unwrap_err();
    assert_eq!(count(&command, Event::Failure), 0);
    caller.unary("fail 10").await.unwrap_err();
    assert_eq!(count(&command, Event::Failure), 1);
}

#[tokio::test]
async fn declared_streams_outlive_the_timeout_quiet_ones_too() {
    for isolation in ISOLATIONS {
        let (on_client, on_server) = (patient_command(isolation), patient_command(isolation));
        let guard = GrpcServerLayer::new(on_server.clone()).client_streaming(COLLECT);
        let (server, script) = grpc_upstream(Some(guard)).await;
        let layer = GrpcClientLayer::new(on_client.clone())
            .server_streaming("test.Script/Stream")
            .client_streaming(COLLECT)
            .client_streaming(CHAT);
        let caller = Caller::guarded(layer, &server);

        let mut stream = caller.stream("second").await.unwrap();
        assert_eq!(script.last_header("grpc-timeout"), None);
        assert_eq!(stream.message().await.unwrap().unwrap(), "first");
        script.arrived.wait().await;
        let stream = tokio::spawn(async move { stream.message().await });

        let (to_collect, collected) = messages();
        let collect = tokio::spawn(caller.clone().open(COLLECT, collected));
        script.arrived.wait().await;
        assert_eq!(script.last_header("grpc-timeout"), None);

        let (to_chat, chatted) = messages();
        let mut chat = caller.clone().open(CHAT, chatted).await.unwrap();
        assert_eq!(chat.message().await.unwrap().unwrap(), "a");
        let chat = tokio::spawn(async move { chat.message().await });

        jump(3 * TIMEOUT).await;
        script.go_on.raise();
        for sender in [to_collect, to_chat] {
            sender.send("b".to_owned()).unwrap();
        }
        assert_eq!(stream.await.unwrap().unwrap().unwrap(), "second");
        assert_eq!(
            collect
                .await
                .unwrap()
                .unwrap()
                .message()
                .await
                .unwrap()
                .unwrap(),
            "ab"
        );
        assert_eq!(chat.await.unwrap().unwrap().unwrap(), "b");
        until(|| count(&on_server, Event::Success) == 3).await;
        let on_client_so_far = on_client.snapshot().circuit;
        assert_eq!((on_client_so_far.calls, on_client_so_far.errors), (3, 0));

        on_client.circuit_breaker().force_open();
        let refused = caller.open(CHAT, messages().1).await.unwrap_err();
        assert_eq!(refused.code(), Code::Unavailable);
    }
}

#[tokio::test]
async fn a_client_stream_that_pauses_past_a_set_limit_does_not_blame_the_server() {
    let (on_client, on_server) = (
        patient_command(Isolation::Semaphore),
        patient_command(Isolation::Semaphore),
    );
    let guard = GrpcServerLayer::new(on_server.clone()).idle_timeout(TIMEOUT);
    let layer = GrpcClientLayer::new(on_client.clone()).idle_timeout(TIMEOUT);
    let (bare, bare_script) = grpc_upstream(None).await;
    let (guarded, script) = grpc_upstream(Some(guard)).await;
    for (command, caller, script) in [
        (on_client, Caller::guarded(layer, &bare), bare_script),
        (on_server, Caller::plain(&guarded), script),
    ] {
        let (_sender, messages) = messages();
        let call = tokio::spawn(caller.open(COLLECT, messages));
        script.arrived.wait().await;
        jump(TIMEOUT).await;
        assert_eq!(
            call.await.unwrap().unwrap_err().code(),
            Code::DeadlineExceeded
        );
        assert_eq!(count(&command, Event::BadRequest), 1);
    }
}

#[tokio::test]
async fn a_generated_client_works_in_a_spawned_task_and_its_health_watch_is_declared() {
    let (reporter, health) = tonic_health::server::health_reporter();
    let named = tonic::service::LayerExt::named_layer(
        &GrpcServerLayer::new(patient_command(Isolation::Thread)),
        health,
    );
    let server = serve_grpc(tonic::service::Routes::new(named), None).await;
    let guarded =
        GrpcClientLayer::new(patient_command(Isolation::Thread)).layer(channel(&server.base));
    let mut client = HealthClient::new(guarded);

    let task = tokio::spawn(async move {
        client.check(HealthCheckRequest::default()).await.unwrap();
        client
            .watch(HealthCheckRequest::default())
            .await
            .unwrap()
            .into_inner()
    });
    let mut watch = task.await.unwrap();
    assert_eq!(watch.message().await.unwrap().unwrap().status, 1);
    jump(2 * TIMEOUT).await;
    reporter
        .set_service_status("", ServingStatus::NotServing)
        .await;
    assert_eq!(watch.message().await.unwrap().unwrap().status, 2);
}

#[tokio::test]
async fn a_typed_fallback_answers_its_own_method_only() {
    let (_socket, dead) = dead_port();
    let unknown = HealthCheckResponse { status: 3 };
    let fallback = FallbackLayer::grpc_message("grpc.health.v1.Health/Check", &unknown);
    let stack = patient_command(Isolation::Semaphore)
        .layer()
        .fallback(fallback);
    let mut client = HealthClient::new(GrpcClientLayer::new(stack).layer(channel(&dead)));
    for _ in 0..=VOLUME {
        assert_eq!(
            client
                .check(HealthCheckRequest::default())
                .await
                .unwrap()
                .into_inner(),
            unknown
        );
    }
    let status = client
        .watch(HealthCheckRequest::default())
        .await
        .unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
}

#[tokio::test]
async fn a_servers_fallback_answers_with_a_message() {
    let fallback = FallbackLayer::with(|_| Ok(grpc_response(&"guest".to_owned())));
    let (server, _) = grpc_upstream(Some(GrpcServerLayer::new(fallback))).await;
    assert_eq!(
        Caller::plain(&server).unary("fail 14").await.unwrap(),
        "guest"
    );
}

#[tokio::test]
async fn a_unary_call_of_any_size_that_never_connected_goes_to_a_second_channel() {
    let ((_socket, dead), (backup, script)) = (dead_port(), grpc_upstream(None).await);
    let backup =
        GrpcClientLayer::new(patient_command(Isolation::Semaphore)).layer(channel(&backup.base));
    let stack = patient_command(Isolation::Thread)
        .layer()
        .fallback(FallbackLayer::service(backup));
    let caller = Caller::over(GrpcClientLayer::new(stack).layer(channel(&dead)));
    for length in [0, 5, 2 << 20] {
        let message = "x".repeat(length);
        assert!(caller.unary(&message).await.unwrap() == message);
    }
    assert_eq!(script.last_header("content-length"), None);
}

#[tokio::test]
async fn a_server_passes_on_a_middlewares_status_but_no_other_errors_text() {
    use tower::ServiceExt;
    let errors: [(fn() -> tower::BoxError, _, _); 4] = [
        (
            || Error::failure(Status::permission_denied("not you")).into(),
            Code::PermissionDenied,
            "not you",
        ),
        (
            || tower::load_shed::error::Overloaded::new().into(),
            Code::ResourceExhausted,
            "too many requests are running",
        ),
        (
            || Status::unauthenticated("who?").into(),
            Code::Unauthenticated,
            "who?",
        ),
        (
            || "password=hunter2".into(),
            Code::Internal,
            "internal error",
        ),
    ];
    for (error, code, message) in errors {
        let service = ServiceBuilder::new()
            .layer(GrpcServerLayer::new(patient_command(Isolation::Semaphore)))
            .service_fn(move |_| ready(Err::<http::Response<Body>, _>(error())));
        let caller = Caller::over(ServiceExt::<http::Request<tonic::body::Body>>::map_err(
            service,
            Error::failure,
        ));
        let status = caller.unary("hello").await.unwrap_err();
        assert_eq!((status.code(), status.message()), (code, message));
    }
}

#[tokio::test]
async fn requests_that_tonic_cannot_decode_do_not_count_against_a_server() {
    let command = patient_command(Isolation::Semaphore);
    let (server, _) = grpc_upstream(Some(GrpcServerLayer::new(command.clone()))).await;
    let client = http2();
    let malformed: [&[u8]; 6] = [
        b"",
        b"\0\0\0\0\x01\xff",
        b"\0\0\0\0\x09short",
        b"\x01\0\0\0\0",
        b"\x07\0\0\0\0",
        b"\0\0\0\0\0\0\0\0\0\0",
    ];
    for body in malformed {
        let response = client
            .post(server.url(UNARY))
            .body(body)
            .send()
            .await
            .unwrap();
        assert_eq!(response.headers()["grpc-status"], "13", "{body:?}");
        assert_eq!(
            command.snapshot().circuit.calls,
            0,
            "{:?}",
            response.headers()
        );
    }
}

#[tokio::test]
async fn a_response_that_stalls_past_the_limit_is_deadline_exceeded() {
    let (server, _) = grpc_upstream(None).await;
    let layer = GrpcClientLayer::new(patient_command(Isolation::Semaphore))
        .read_ahead_limit(1)
        .idle_timeout(std::time::Duration::from_millis(1));
    let mut stream = Caller::guarded(layer, &server)
        .stream("second")
        .await
        .unwrap();
    assert_eq!(stream.message().await.unwrap().unwrap(), "first");
    assert_eq!(
        stream.message().await.unwrap_err().code(),
        Code::DeadlineExceeded
    );
}

#[tokio::test]
async fn a_call_that_was_sent_does_not_go_to_a_second_channel() {
    let ((first, _), (backup, script)) = (grpc_upstream(None).await, grpc_upstream(None).await);
    let backup =
        GrpcClientLayer::new(patient_command(Isolation::Semaphore)).layer(channel(&backup.base));
    let stack = patient_command(Isolation::Semaphore)
        .layer()
        .fallback(FallbackLayer::service(backup));
    let caller = Caller::guarded(GrpcClientLayer::new(stack), &first);
    assert_unchanged(
        &caller.unary("fail 14").await.unwrap_err(),
        Code::Unavailable,
    );
    assert_eq!(script.hits(), 0);
}

#[tokio::test]
async fn an_undeclared_stream_is_handed_on_at_its_second_message_and_its_end_counts() {
    let message = |text: &str| {
        grpc_response(&text.to_owned())
            .into_body()
            .as_bytes()
            .unwrap()
            .to_vec()
    };
    for (status, event) in [
        ("0", Event::Success),
        ("5", Event::Success),
        ("14", Event::Failure),
    ] {
        let (frames, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let body = futures_util::stream::poll_fn(move |cx| {
            receiver.poll_recv(cx).map(|it| it.map(Ok::<_, Error>))
        });
        let answer =
            grpc_response(&String::new()).map(|_| Body::new(http_body_util::StreamBody::new(body)));
        let answer = std::sync::Arc::new(std::sync::Mutex::new(Some(answer)));
        let server = serve_raw(move || ready(answer.lock().unwrap().take().unwrap())).await;
        let command = patient_command(Isolation::Semaphore);
        let caller = Caller::guarded(GrpcClientLayer::new(command.clone()), &server);

        for text in ["one", "two"] {
            frames
                .send(http_body::Frame::data(message(text).into()))
                .unwrap();
        }
        let mut stream = caller.stream("").await.unwrap();
        assert_eq!(
            (
                command.snapshot().open_streams,
                command.snapshot().total.calls()
            ),
            (1, 0)
        );
        let trailers = [("grpc-status".parse().unwrap(), status.parse().unwrap())];
        frames
            .send(http_body::Frame::trailers(trailers.into_iter().collect()))
            .unwrap();
        while let Ok(Some(_)) = stream.message().await {}
        let end = command.snapshot();
        assert_eq!(
            (end.open_streams, end.total[event], end.total.calls()),
            (0, 1, 1)
        );
        assert_eq!(
            (end.circuit.calls, end.circuit.errors),
            (1, u64::from(event == Event::Failure))
        );
    }
}

#[tokio::test]
async fn an_undeclared_conversation_gets_each_reply_before_it_sends_again() {
    for (command, caller, _, _server) in each_side(Isolation::Semaphore).await {
        let (sender, messages) = messages();
        let mut chat = caller.open(CHAT, messages).await.unwrap();
        assert_eq!(chat.message().await.unwrap().unwrap(), "a");
        sender.send("b".to_owned()).unwrap();
        assert_eq!(chat.message().await.unwrap().unwrap(), "b");
        drop(sender);
        assert_eq!(chat.message().await.unwrap(), None);
        assert_eq!(count(&command, Event::Success), 1);
    }
}

#[tokio::test]
async fn a_server_that_aborts_a_declared_upload_has_failed() {
    let script = Script::default();
    let held = script.clone();
    let server = serve_raw(move || {
        let held = held.clone();
        async move {
            held.hold().await;
            Status::unavailable("going down").into_http()
        }
    })
    .await;
    let command = patient_command(Isolation::Semaphore);
    let layer = GrpcClientLayer::new(command.clone()).client_streaming(COLLECT);
    let (_sender, messages) = messages();
    let call = tokio::spawn(Caller::guarded(layer, &server).open(COLLECT, messages));
    script.arrived.wait().await;
    jump(TIMEOUT).await;
    script.go_on.raise();
    assert_eq!(call.await.unwrap().unwrap_err().code(), Code::Unavailable);
    assert_eq!(command.snapshot().circuit.errors, 1);
}

#[tokio::test]
async fn what_is_not_grpc_is_judged_and_refused_as_http() {
    let (command, script) = (patient_command(Isolation::Semaphore), Script::default());
    let server = serve_grpc(
        script.router().into(),
        Some(GrpcServerLayer::new(command.clone())),
    )
    .await;
    let client = http2();
    let status = async |path| client.get(server.url(path)).send().await.unwrap().status();
    for _ in 0..VOLUME {
        assert_eq!(status("/status/200").await, 200);
    }
    assert_eq!(count(&command, Event::Success), VOLUME);
    for _ in 0..VOLUME {
        assert_eq!(status("/status/500").await, 500);
    }
    assert_eq!(status("/status/200").await, 503);
}

#[tokio::test]
async fn health_checks_and_exempt_methods_pass_an_open_circuit() {
    let command = patient_command(Isolation::Semaphore);
    command.circuit_breaker().force_open();
    let (_reporter, health) = tonic_health::server::health_reporter();
    let routes = Script::default().grpc_routes().add_service(health);
    let server = serve_grpc(
        routes,
        Some(GrpcServerLayer::new(command.clone()).exempt(UNARY)),
    )
    .await;

    let mut client = HealthClient::new(channel(&server.base));
    client.check(HealthCheckRequest::default()).await.unwrap();
    client.watch(HealthCheckRequest::default()).await.unwrap();
    let caller = Caller::guarded(
        GrpcClientLayer::new(command.clone()).exempt("test.Script/Unary"),
        &server,
    );
    assert_eq!(caller.unary("hello").await.unwrap(), "hello");
    assert_eq!(command.snapshot().total.calls(), 0);
    assert_eq!(
        Caller::plain(&server).stream("").await.unwrap_err().code(),
        Code::Unavailable
    );
}

#[tokio::test]
async fn a_backends_answer_that_cannot_be_decoded_is_no_bad_request() {
    let html = http::Response::builder()
        .status(502)
        .body(Body::from("<html>Bad Gateway</html>"));
    let not_a_string = grpc_response(&7_u32);
    for answer in [html.unwrap(), not_a_string] {
        let backend = serve_raw(move || ready(answer.clone())).await;
        let (command, backend_caller) = (
            patient_command(Isolation::Semaphore),
            Caller::plain(&backend),
        );
        let relay = unary_route(move || backend_caller.unary("hello"));
        let server = serve_grpc(relay, Some(GrpcServerLayer::new(command.clone()))).await;
        Caller::plain(&server).unary("hello").await.unwrap_err();
        assert_eq!(command.snapshot().circuit.errors, 1);
    }
}

/// A server whose every answer has one message after each pause, in ms.
fn paced_stream(pauses: &'static [u64]) -> http::Response<Body> {
    let (head, body) = grpc_response(&"message".to_owned()).into_parts();
    let message = Bytes::copy_from_slice(body.as_bytes().unwrap());
    let messages = stream::iter(pauses).then(move |&pause| {
        let frame = Frame::data(message.clone());
        sleep(Duration::from_millis(pause)).map(|()| frame)
    });
    let trailers = Frame::trailers(body.trailers().unwrap().clone());
    let frames = messages.chain(stream::iter([trailers])).map(Ok::<_, Error>);
    http::Response::from_parts(head, Body::new(StreamBody::new(frames)))
}

#[tokio::test(start_paused = true)]
async fn an_undeclared_stream_may_begin_late_and_go_quiet_and_gets_no_timeout_of_ours() {
    const HOUR: u64 = 3_600_000;
    let cases: [&[u64]; 5] = [&[0], &[HOUR], &[0, HOUR], &[0, 0, HOUR], &[0, 500, HOUR]];
    let server = service_fn(move |request: http::Request<tonic::body::Body>| {
        assert!(!request.headers().contains_key("grpc-timeout"));
        let body = request.into_body().collect();
        body.map_ok(move |it| paced_stream(cases[it.to_bytes().len() - 8]))
    });
    let registry = Registry::adaptive();
    let caller = Caller::over(GrpcClientLayer::new(registry.command("watch")).layer(server));
    for (case, pauses) in cases.into_iter().enumerate() {
        let open = caller.stream(&"x".repeat(case + 1));
        let began = tokio::time::Instant::now();
        let mut stream = registry.command("route").run(open).await.unwrap();
        assert!(began.elapsed() <= Duration::from_millis(100));
        for _ in pauses {
            stream.message().await.unwrap().unwrap();
        }
        assert_eq!(stream.message().await.unwrap(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_stalls_within_its_first_message_gets_the_fallback() {
    let server = service_fn(async |_| {
        let start = Ok::<_, Error>(Frame::data(Bytes::from("\0\0\0\0\x09short")));
        let frames = stream::iter([start]).chain(stream::pending());
        Ok::<_, Error>(grpc_response(&0_u32).map(|_| StreamBody::new(frames)))
    });
    let guest = FallbackLayer::grpc_message(UNARY, &"guest".to_owned());
    let stack = Registry::adaptive().command("test").layer().fallback(guest);
    let caller = Caller::over(GrpcClientLayer::new(stack).layer(server));
    assert_eq!(caller.unary("hello").await.unwrap(), "guest");
}

#[tokio::test(start_paused = true)]
async fn an_undeclared_client_stream_may_stay_quiet() {
    let guard = GrpcServerLayer::new(Registry::adaptive().command("api"));
    let server = guard.layer(Script::default().grpc_routes());
    let caller =
        Caller::over(GrpcClientLayer::new(Registry::adaptive().command("it")).layer(server));
    let (sender, messages) = messages();
    let call = tokio::spawn(caller.open(COLLECT, messages));
    sleep(Duration::from_secs(3600)).await;
    sender.send("b".to_owned()).unwrap();
    drop(sender);
    let mut answer = call.await.unwrap().unwrap();
    assert_eq!(answer.message().await.unwrap().unwrap(), "ab");
}

#[tokio::test]
async fn a_request_is_whole_even_if_its_task_has_spent_its_cooperative_budget() {
    let backup = GrpcClientLayer::new(TimeoutLayer::new(TIMEOUT));
    let backup = backup.layer(service_fn(|_| ready(Ok::<_, Error>(paced_stream(&[0])))));
    let command = patient_command(Isolation::Semaphore);
    command.circuit_breaker().force_open();
    let stack = command.layer().fallback(FallbackLayer::service(backup));
    let caller = Caller::over(GrpcClientLayer::new(stack).layer(Script::default().grpc_routes()));
    // What tonic's `unary` sends, if tokio-stream has its `rt` feature.
    let once = || stream::once(tokio::task::coop::cooperative(ready("hello".to_owned())));
    while tokio::task::coop::has_budget_remaining() {
        tokio::task::coop::consume_budget().await;
    }
    caller.open(UNARY, once()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_message_that_cannot_be_decoded_is_a_bad_request_whenever_the_handler_meets_it() {
    let collect = async |call: axum::extract::Request| {
        let handler = async |request: tonic::Request<tonic::Streaming<String>>| {
            let mut messages = request.into_inner();
            loop {
                let message = messages.message().await;
                sleep(Duration::from_millis(10)).await;
                if message?.is_none() {
                    return Ok(tonic::Response::new(String::new()));
                }
            }
        };
        let mut grpc = tonic::server::Grpc::new(tonic_prost::ProstCodec::default());
        grpc.client_streaming(service_fn(handler), call).await
    };
    let command = Registry::adaptive().command("api");
    let router = axum::Router::new().route(COLLECT, axum::routing::post(collect));
    let server = GrpcServerLayer::new(command.clone()).layer(router);
    let bodies: [&[u8]; 3] = [
        b"\0\0\0\0\0\0\0\0\0\x01\xff",
        b"\0\0\0\0\x01\xff",
        b"\0\0\0\0\0\0\0\0\0\x09short",
    ];
    for (earlier, body) in (0..).zip(bodies) {
        let request = http::Request::post(COLLECT).body(Body::from(body)).unwrap();
        let response = tower::ServiceExt::oneshot(server.clone(), request).await;
        assert_eq!(response.unwrap().headers()["grpc-status"], "13");
        assert_eq!(count(&command, Event::BadRequest), earlier + 1, "{body:?}");
    }
}

#[tokio::test]
async fn a_server_exempts_only_the_very_method() {
    let command = patient_command(Isolation::Semaphore);
    command.circuit_breaker().force_open();
    let files = axum::Router::new().fallback(async || "a file");
    let server = GrpcServerLayer::new(command.clone())
        .exempt(UNARY)
        .layer(files);
    for (earlier, (method, path, media_type)) in (0..).zip([
        ("GET", "/files/grpc.health.v1.Health/Check", "text/plain"),
        ("GET", "/grpc.health.v1.Health/Check", "application/grpc"),
        ("POST", "/grpc.health.v1.Health/Check", "text/plain"),
        (
            "POST",
            "/files/grpc.health.v1.Health/Check",
            "application/grpc",
        ),
        ("POST", "/files/test.Script/Unary", "application/grpc"),
    ]) {
        let request = http::Request::builder().method(method).uri(path);
        let request = request
            .header("content-type", media_type)
            .body(Body::empty());
        tower::ServiceExt::oneshot(server.clone(), request.unwrap())
            .await
            .unwrap();
        assert_eq!(
            count(&command, Event::ShortCircuited),
            earlier + 1,
            "{method} {path}"
        );
    }
}
