//! Deadlines across hops. A jump of the clock makes every timer of every hop due at once, which is
//! the closest race that ours and tonic's can have.

use std::time::Duration;

use axum::{Router, routing::get};
use http::HeaderName;
use tonic::{Code, Request, Status};
use tower::{Layer, ServiceExt};
use tower_hystrix::*;

use crate::support::{
    clients::plain,
    clock::jump,
    commands::{count, is_open},
    grpc::{Caller, UNARY, grpc_upstream, serve_grpc, unary_route},
    patient::{ISOLATIONS, TIMEOUT, VOLUME, patient_command},
    servers::{Server, serve},
    times::{DAY, ms},
    upstream::{Script, upstream},
    waiting::until,
};

const HEADER: HeaderName = HeaderName::from_static("x-timeout-ms");

fn with_timeout(timeout: Duration, message: &str) -> Request<String> {
    let mut request = Request::new(message.to_owned());
    request.set_timeout(timeout);
    request
}

fn sent_timeout(script: &Script) -> Duration {
    let text = script.last_header("grpc-timeout").unwrap();
    let (count, unit) = text.split_at(text.len() - 1);
    let count = count.parse().unwrap();
    match unit {
        "m" => Duration::from_millis(count),
        "u" => Duration::from_micros(count),
        _ => panic!("unexpected {text}"),
    }
}

#[tokio::test]
async fn a_grpc_client_sends_a_deadline_only_if_a_caller_has_stated_it() {
    let (server, script) = grpc_upstream(None).await;
    for isolation in ISOLATIONS {
        let caller = Caller::guarded(GrpcClientLayer::new(patient_command(isolation)), &server);
        for _ in 0..2 {
            let route = patient_command(Isolation::Semaphore);
            route.run(caller.unary("hello")).await.unwrap();
            assert_eq!(script.last_header("grpc-timeout"), None);
        }
        for asked in [DAY, TIMEOUT / 4] {
            let call = || caller.clone().call(UNARY, with_timeout(asked, "hello"));
            call().await.unwrap();
            assert_eq!(sent_timeout(&script), asked);

            let context = CallContext::current().with_time_left(TIMEOUT / 2);
            context.run(call()).await.unwrap();
            let least = asked.min(TIMEOUT / 2);
            assert!((least / 2..=least).contains(&sent_timeout(&script)));
        }
    }
    let untimed = Caller::guarded(
        GrpcClientLayer::new(SemaphoreBulkheadLayer::new(1)),
        &server,
    );
    untimed.unary("hello").await.unwrap();
    assert_eq!(script.last_header("grpc-timeout"), None);
}

#[tokio::test]
async fn a_hung_grpc_dependency_opens_the_circuits_at_both_ends() {
    for isolation in ISOLATIONS {
        for on_server in [None, Some(patient_command(isolation))] {
            let guard = on_server
                .clone()
                .map(|it| GrpcServerLayer::new(it).finish_if(|_| false));
            let (server, script) = grpc_upstream(guard).await;
            let on_client = patient_command(isolation);
            let caller = Caller::guarded(GrpcClientLayer::new(on_client.clone()), &server);
            for _ in 0..VOLUME {
                let call = tokio::spawn(caller.unary("hang"));
                script.arrived.wait().await;
                jump(TIMEOUT).await;
                assert_eq!(
                    call.await.unwrap().unwrap_err().code(),
                    Code::DeadlineExceeded
                );
                script.dropped.wait().await;
            }
            assert_eq!(count(&on_client, Event::Timeout), VOLUME);
            assert!(is_open(&on_client));
            if let Some(on_server) = on_server {
                until(|| on_server.snapshot().total.calls() == VOLUME).await;
                assert!(is_open(&on_server), "{:?}", on_server.snapshot().total);
            }
        }
    }
}

/// The peer's timer wins the race by `early` ms of a default command's second.
async fn answered_early(code: Code, early: u64) -> (Command, Code) {
    let command = Registry::new().command("test");
    let peer = tower::service_fn(move |_| async move {
        tokio::time::sleep(Duration::from_millis(1000 - early)).await;
        Ok::<_, Error>(Status::new(code, "Timeout expired").into_http::<Body>())
    });
    let caller = Caller::over(GrpcClientLayer::new(command.clone()).layer(peer));
    let call = caller.call(UNARY, with_timeout(DAY, "hello"));
    (command, call.await.unwrap_err().code())
}

#[tokio::test(start_paused = true)]
async fn a_peers_timer_that_wins_the_race_cannot_hide_a_timeout() {
    for code in [Code::Cancelled, Code::DeadlineExceeded] {
        let (command, seen) = answered_early(code, 5).await;
        assert_eq!(
            (count(&command, Event::Timeout), seen),
            (1, Code::DeadlineExceeded)
        );
    }
    let (command, seen) = answered_early(Code::Cancelled, 500).await;
    assert_eq!(
        (count(&command, Event::Success), seen),
        (1, Code::Cancelled)
    );
}

#[tokio::test]
async fn tiny_grpc_deadlines_open_no_circuit() {
    for isolation in ISOLATIONS {
        let (on_client, on_server) = (patient_command(isolation), patient_command(isolation));
        let (server, _) = grpc_upstream(Some(GrpcServerLayer::new(on_server.clone()))).await;
        let guarded = Caller::guarded(GrpcClientLayer::new(on_client.clone()), &server);
        for caller in [Caller::plain(&server), guarded] {
            caller.unary("hello").await.unwrap();
            for micros in [0, 1, 500, 2000, 2000, 5000, 10_000, 20_000] {
                let request = with_timeout(Duration::from_micros(micros), "hang");
                caller.clone().call(UNARY, request).await.unwrap_err();
            }
        }
        assert_eq!(on_client.snapshot().circuit.errors, 0);
        assert_eq!(on_server.snapshot().circuit.errors, 0);
        assert_eq!(count(&on_client, Event::DeadlineExceeded), 8);
    }
}

#[tokio::test]
async fn a_breaker_alone_is_not_opened_by_tonics_timer_for_a_tiny_deadline() {
    let (server, _) = grpc_upstream(None).await;
    let breaker = CircuitBreaker::builder("test").build().unwrap();
    let layer = GrpcClientLayer::new(CircuitBreakerLayer::new(breaker.clone()));
    let request = with_timeout(Duration::from_millis(2), "hang");
    let status = Caller::guarded(layer, &server)
        .call(UNARY, request)
        .await
        .unwrap_err();
    assert_eq!(
        (status.code(), breaker.snapshot().calls),
        (Code::DeadlineExceeded, 0)
    );
}

#[tokio::test]
async fn a_grpc_servers_fallback_answers_before_tonics_timer() {
    let command = patient_command(Isolation::Semaphore);
    let guest = FallbackLayer::grpc_message(UNARY, &"guest".to_owned());
    let guard = GrpcServerLayer::new(command.layer().fallback(guest));
    let (server, script) = grpc_upstream(Some(guard)).await;
    // hyper's client has no timer, which the jump would end before the answer could travel.
    let h2 = hyper_util::client::legacy::Client::builder(hyper_util::rt::TokioExecutor::new())
        .http2_only(true)
        .build_http();
    let url: http::Uri = server.url(UNARY).parse().unwrap();
    let caller = Caller::over(h2.map_err(Error::failure).map_request(
        move |mut it: http::Request<_>| {
            *it.uri_mut() = url.clone();
            it
        },
    ));

    let call = tokio::spawn(caller.call(UNARY, with_timeout(TIMEOUT / 10, "hang")));
    script.arrived.wait().await;
    jump(TIMEOUT / 10).await;
    assert_eq!(call.await.unwrap().unwrap(), "guest");
    assert_eq!(count(&command, Event::Timeout), 1);
}

/// An HTTP service that asks a hung gRPC one, and has a fallback for it.
async fn chain(isolation: Isolation) -> (Server, Server, Script, [Command; 2]) {
    let (front, middle) = (patient_command(isolation), patient_command(isolation));
    let (back, script) = grpc_upstream(None).await;
    let stack = middle
        .layer()
        .fallback(FallbackLayer::grpc_message(UNARY, &"guest".to_owned()));
    let caller = Caller::guarded(GrpcClientLayer::new(stack), &back);
    let app = Router::new()
        .route("/", get(async move || caller.unary("hang").await.unwrap()))
        .layer(HttpServerLayer::new(front.clone()).deadline_header(HEADER));
    (serve(app).await, back, script, [front, middle])
}

#[tokio::test]
async fn a_deadline_crosses_two_hops_and_an_inner_fallback_still_answers() {
    let (server, _back, script, [front, middle]) = chain(Isolation::Semaphore).await;
    for (given, blamed) in [(TIMEOUT / 4, 1), (TIMEOUT * 3 / 4, 2)] {
        let request = plain()
            .get(server.url("/"))
            .header(HEADER, given.as_millis().to_string());
        let call = tokio::spawn(request.send());
        script.arrived.wait().await;
        assert!((given / 2..given).contains(&sent_timeout(&script)));
        jump(given).await;
        assert_eq!(call.await.unwrap().unwrap().text().await.unwrap(), "guest");
        script.dropped.wait().await;
        assert_eq!(middle.snapshot().circuit.errors, blamed);
    }
    assert_eq!(count(&front, Event::Success), 2);
}

#[tokio::test]
async fn tiny_http_deadlines_open_no_circuit_and_a_spent_one_starts_nothing() {
    for isolation in ISOLATIONS {
        let (server, _back, script, commands) = chain(isolation).await;
        let send = async |millis: u32| {
            plain()
                .get(server.url("/"))
                .header(HEADER, millis)
                .send()
                .await
                .unwrap()
        };
        assert_eq!((send(0).await.status().as_u16(), script.hits()), (504, 0));
        for millis in [1, 2, 5, 10, 20] {
            send(millis).await;
        }
        assert_eq!(commands.map(|it| it.snapshot().circuit.errors), [0, 0]);
    }
}

#[tokio::test]
async fn the_http_header_is_opt_in_and_a_bad_one_is_ignored() {
    let left = || {
        Router::new().route(
            "/",
            get(async || (time_left().unwrap() > TIMEOUT / 2).to_string()),
        )
    };
    let layer = HttpServerLayer::new(patient_command(Isolation::Semaphore));
    let (off, on) = (
        serve(left().layer(layer.clone())).await,
        serve(left().layer(layer.deadline_header(HEADER))).await,
    );
    let has_its_own_time = async |server: &Server, value: &str| {
        plain()
            .get(server.url("/"))
            .header(HEADER, value)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    assert_eq!(has_its_own_time(&off, "100000").await, "true");
    assert_eq!(has_its_own_time(&on, "100000").await, "false");
    for value in [
        "",
        "-1",
        "1.5",
        "soon",
        "18446744073709551615",
        "99999999999999999999999",
    ] {
        assert_eq!(has_its_own_time(&on, value).await, "true", "{value}");
    }
}

#[tokio::test]
async fn an_http_client_sends_the_time_left_only_if_asked_and_never_for_a_stream() {
    let (server, script) = upstream().await;
    let sent = async |layer: ReqwestLayer| {
        layer
            .layer(plain())
            .send(plain().get(server.url("/hit")))
            .await
            .unwrap();
        script
            .last_header(HEADER.as_str())
            .map(|it| Duration::from_millis(it.parse().unwrap()))
    };
    let layer = ReqwestLayer::new(patient_command(Isolation::Thread));
    assert_eq!(sent(layer.clone()).await, None);
    let layer = layer.deadline_header(HEADER);
    assert!((TIMEOUT / 2..=TIMEOUT).contains(&sent(layer.clone()).await.unwrap()));
    assert_eq!(sent(layer.server_streaming("/hit")).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_refuses_a_short_deadline_at_once_is_not_blamed() {
    let command = Registry::new().command("test");
    let peer =
        tower::service_fn(async |_| http::Response::builder().status(504).body(Body::empty()));
    let client = HttpClientLayer::new(command.clone())
        .deadline_header(HEADER)
        .layer(peer);
    for (millis, errors) in [(100, 0), (900, 1)] {
        let request = http::Request::get("/")
            .header(HEADER, millis)
            .body(Body::empty());
        assert_eq!(
            client
                .clone()
                .oneshot(request.unwrap())
                .await
                .unwrap()
                .status(),
            504
        );
        assert_eq!(command.snapshot().circuit.errors, errors);
    }
}

/// The second kind of caller has started its timer first, and hangs up before ours fires.
#[tokio::test(start_paused = true)]
async fn an_adopted_deadline_counts_once_the_call_is_overdue() {
    for (own, asked, leaves_after, event) in [
        (300, 200, 999, Event::Timeout),
        (300, 100, 999, Event::DeadlineExceeded),
        (300, 200, 180, Event::Timeout),
        (2000, 800, 780, Event::Timeout),
        (2000, 400, 385, Event::DeadlineExceeded),
        (300, 200, 100, Event::Cancelled),
    ] {
        let command = Registry::new()
            .command_with("api", |it| it.timeout(ms(own)))
            .unwrap();
        let server = HttpServerLayer::new(command.clone()).deadline_header(HEADER);
        let server = server.layer(Router::new().route("/", get(std::future::pending::<()>)));
        let request = http::Request::get("/").header(HEADER, asked);
        let call = server.oneshot(request.body(Body::empty()).unwrap());
        let _ = tokio::time::timeout(ms(leaves_after), call).await;
        assert_eq!(count(&command, event), 1, "{own} {asked} {leaves_after}");
        assert_eq!(
            command.snapshot().circuit.errors,
            u64::from(event == Event::Timeout)
        );
    }
}

#[tokio::test]
async fn a_callers_grpc_timeout_travels_on_through_a_handler_and_its_commands() {
    let (back, script) = grpc_upstream(None).await;
    for (isolation, finishes) in ISOLATIONS.into_iter().zip([false, true]) {
        let caller = Caller::guarded(GrpcClientLayer::new(patient_command(isolation)), &back);
        let relay = unary_route(move || {
            let call = patient_command(Isolation::Semaphore).run(caller.unary("hello"));
            async { Ok(call.await?) }
        });
        let guard = GrpcServerLayer::new(patient_command(isolation));
        let guard = if finishes {
            guard
        } else {
            guard.finish_if(|_| false)
        };
        let front = serve_grpc(relay, Some(guard)).await;
        Caller::plain(&front)
            .call(UNARY, with_timeout(DAY, "hello"))
            .await
            .unwrap();
        assert!((DAY / 2..DAY).contains(&sent_timeout(&script)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_at_the_deadline_is_a_timeout() {
    for (after, event) in [(995, Event::Timeout), (600, Event::Failure)] {
        let command = Registry::new().command("test");
        let peer = tower::service_fn(move |_| async move {
            tokio::time::sleep(Duration::from_millis(after)).await;
            Err::<http::Response<Body>, _>(h2::Error::from(h2::Reason::CANCEL))
        });
        let caller = Caller::over(GrpcClientLayer::new(command.clone()).layer(peer));
        let status = caller
            .call(UNARY, with_timeout(DAY, "hello"))
            .await
            .unwrap_err();
        assert_eq!(count(&command, event), 1);
        assert_eq!(
            status.code() == Code::DeadlineExceeded,
            event == Event::Timeout
        );
    }
}
