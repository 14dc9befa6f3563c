//! Bodies that take their time, through default commands, on the paused clock.

use std::{
    future::pending,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::{Instant, sleep};
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, filter::AsyncFilterLayer, service_fn};
use tower_hystrix::{integration::http::HttpServer, *};

use crate::support::{
    adapters::name_the_error,
    commands::{adaptive_command, count, is_open},
    paced::{CUT, paced},
    times::ms,
};

/// A pause that never ends.
const STALL: u64 = 1 << 30;

fn default_command() -> Command {
    Registry::new().command("test")
}

/// The same, of a length that it states.
fn sized(length: u64, body: Body) -> Body {
    struct Sized(u64, Body);
    impl http_body::Body for Sized {
        type Data = Bytes;
        type Error = BoxError;

        fn poll_frame(
            mut self: std::pin::Pin<&mut Self>,
            cx: &mut std::task::Context<'_>,
        ) -> std::task::Poll<Option<Result<Frame<Bytes>, BoxError>>> {
            std::pin::Pin::new(&mut self.1).poll_frame(cx)
        }

        fn size_hint(&self) -> http_body::SizeHint {
            http_body::SizeHint::with_exact(self.0)
        }
    }
    Body::new(Sized(length, body))
}

/// Its handler works `before` ms, reads the body with `per_piece` ms of work on each piece, and
/// then works `after` ms in a nested command.
fn server(guard: HttpServerLayer, [before, per_piece, after]: [u64; 3]) -> HttpServer {
    guard.layer(service_fn(move |request: Request<Body>| async move {
        sleep(ms(before)).await;
        let mut body = request.into_body();
        while body.frame().await.transpose()?.is_some() {
            sleep(ms(per_piece)).await;
        }
        default_command()
            .run(sleep(ms(after)).map(Ok::<_, Error>))
            .await?;
        Ok::<_, BoxError>(Response::new(Body::empty()))
    }))
}

fn post(server: &HttpServer, body: Body) -> impl Future<Output = u16> + use<> {
    let call = server
        .clone()
        .oneshot(Request::post("/").body(body).unwrap());
    call.map(|response| response.unwrap().status().as_u16())
}

#[tokio::test(start_paused = true)]
async fn the_timeout_is_the_dependencys_time() {
    for (case, (work, body, status, event)) in [
        // The caller or the handler is the slow one, and the body keeps moving.
        ([0, 0, 900], paced(100_000, [900; 50]), 200, Event::Success),
        ([0, 400, 0], paced(100_000, [0; 50]), 200, Event::Success),
        (
            [600, 0, 600],
            paced(20_000, [0, 900, 900]),
            504,
            Event::Timeout,
        ),
        ([120, 0, STALL], paced(8192, [0; 4]), 504, Event::Timeout),
        ([0, STALL, 0], paced(100_000, [0; 50]), 504, Event::Timeout),
        (
            [0, 0, 0],
            paced(100_000, [0, 900, 30_100]),
            408,
            Event::BadRequest,
        ),
        (
            [0, 0, 0],
            sized(9, paced(1, [0, STALL])),
            408,
            Event::BadRequest,
        ),
        ([0, 0, 0], paced(100_000, [0, CUT]), 400, Event::BadRequest),
    ]
    .into_iter()
    .enumerate()
    {
        let command = default_command();
        let server = server(HttpServerLayer::new(command.clone()), work);
        assert_eq!(
            (post(&server, body).await, count(&command, event)),
            (status, 1),
            "case {case}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stall_ends_30_seconds_after_the_last_bytes() {
    let server = server(HttpServerLayer::new(default_command()), [0; 3]);
    for body in [
        paced(100_000, [300, STALL]),
        sized(9, paced(1, [300, STALL])),
    ] {
        let began = Instant::now();
        assert_eq!(
            (post(&server, body).await, began.elapsed()),
            (408, ms(30_300))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_callers_own_deadline_does_not_stop_for_its_upload() {
    let guard = HttpServerLayer::new(default_command());
    for guard in [guard.clone(), guard.client_streaming("/")] {
        let (call, began) = (
            post(&server(guard, [0; 3]), paced(100_000, [500; 50])),
            Instant::now(),
        );
        let status = CallContext::current()
            .with_time_left(ms(2200))
            .run(call)
            .await;
        assert_eq!((status, began.elapsed()), (504, ms(2200)));
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_passes_a_guarded_server_and_the_guarded_client_that_it_calls() {
    let upstream = server(HttpServerLayer::new(default_command()), [0; 3]);
    let client = HttpClientLayer::new(default_command()).layer(upstream);
    let gateway = HttpServerLayer::new(default_command()).layer(client);
    assert_eq!(post(&gateway, paced(100_000, [600; 20])).await, 200);
}

#[tokio::test(start_paused = true)]
async fn stalled_uploads_leave_permits_for_other_calls() {
    let stalled: [fn() -> Body; 2] = [|| paced(1, [0, STALL]), || sized(9, paced(1, [0, STALL]))];
    for (is_declared, body) in [false, true]
        .into_iter()
        .flat_map(|it| stalled.map(|body| (it, body)))
    {
        let guard = HttpServerLayer::new(default_command());
        let server = server(
            guard.client_streaming_if(move |it| is_declared && it.body().as_bytes().is_none()),
            [0, 0, 10],
        );
        for _ in 0..20 {
            let server = server.clone();
            tokio::spawn(async move {
                loop {
                    post(&server, body()).await;
                    sleep(ms(1)).await;
                }
            });
        }
        for _ in 0..60 {
            let others = join_all([(); 5].map(|()| post(&server, "small".into())));
            assert_eq!(others.await, [200; 5]);
            sleep(ms(33)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn small_slow_bodies_hold_no_permit() {
    let server = server(HttpServerLayer::new(default_command()), [0; 3]);
    let calls = (0..100).map(|n| post(&server, sized(3, paced(1, [0, 800, 2 * n + 2]))));
    assert_eq!(join_all(calls).await, [200; 100]);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_waits_for_its_caller_is_joined_by_the_next_call() {
    let command = default_command();
    for _ in 0..20 {
        command
            .run(async { Err::<(), _>("down") })
            .await
            .unwrap_err();
    }
    sleep(ms(5000)).await;
    let server = server(HttpServerLayer::new(command.clone()), [0; 3]);
    tokio::spawn(post(&server, paced(100_000, [0, STALL])));
    sleep(ms(100)).await;
    assert_eq!(command.circuit_breaker().state(), CircuitState::HalfOpen);
    assert_eq!(post(&server, Body::empty()).await, 200);
    assert_eq!(command.circuit_breaker().state(), CircuitState::Closed);
}

#[tokio::test(start_paused = true)]
async fn side_calls_of_a_declared_upload_keep_their_own_timeouts() {
    let side = default_command();
    let hung = side
        .layer()
        .layer(service_fn(|()| pending::<Result<(), Error>>()));
    let hung = tower::util::BoxCloneSyncService::new(hung);
    let in_filter = hung.clone();
    let filter = AsyncFilterLayer::new(move |request: Request<Body>| {
        in_filter
            .clone()
            .oneshot(())
            .map(|_| Ok::<_, Error>(request))
    });
    let fallback =
        FallbackLayer::with_async(move |error| hung.clone().oneshot(()).map(|_| Err(error.into())));
    let stack = ServiceBuilder::new()
        .layer(fallback)
        .layer(filter)
        .layer(default_command());
    let server = server(
        HttpServerLayer::new(stack).client_streaming("/"),
        [0, 0, STALL],
    );
    assert_eq!(post(&server, paced(1, [0, 60_000])).await, 504);
    assert_eq!(count(&side, Event::Timeout), 2);
}

fn client(stack: impl HttpStack, body: fn() -> Body) -> HttpClient {
    HttpClientLayer::new(stack).layer(service_fn(move |_| async move {
        Ok::<_, Error>(Response::new(body()))
    }))
}

async fn get(client: &HttpClient) -> Result<Body, Error> {
    Ok(client
        .clone()
        .oneshot(Request::new(Body::empty()))
        .await?
        .into_body())
}

#[tokio::test(start_paused = true)]
async fn a_response_that_keeps_moving_is_handed_on_and_its_end_counts() {
    type Case = (fn() -> Body, u64, Option<usize>, Event);
    let cases: [Case; 6] = [
        (|| paced(1, [200; 50]), 400, Some(50), Event::Success),
        (|| paced(1, [10; 500]), 110, Some(500), Event::Success),
        (
            || paced(1, [0, 900, 999, 999]),
            900,
            Some(4),
            Event::Success,
        ),
        (|| paced(1, [0, 200, STALL]), 200, None, Event::Timeout),
        (|| paced(1, [0, 200, 200, CUT]), 200, None, Event::Failure),
        (
            || sized(2_000_000, paced(1, [STALL])),
            0,
            None,
            Event::Timeout,
        ),
    ];
    for (body, handed_on_after, length, event) in cases {
        let (command, began) = (default_command(), Instant::now());
        let body = get(&client(command.clone(), body)).await.unwrap();
        let open = command.snapshot();
        assert_eq!(
            (began.elapsed(), open.open_streams, open.permits_in_use),
            (ms(handed_on_after), 1, 0)
        );

        assert_eq!(
            body.collect().await.ok().map(|it| it.to_bytes().len()),
            length
        );
        let end = command.snapshot();
        assert_eq!(
            (end.total[event], end.total.calls(), end.open_streams),
            (1, 1, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_stalls_before_it_is_a_stream_gets_the_fallback() {
    let bodies: [fn() -> Body; 3] = [
        || paced(1, [200, STALL]),
        || paced(1, [0, 20, STALL]),
        || sized(9, paced(1, [200, STALL])),
    ];
    for body in bodies {
        let stack = default_command()
            .layer()
            .fallback(FallbackLayer::with(name_the_error));
        assert_eq!(
            get(&client(stack, body)).await.unwrap().as_bytes().unwrap(),
            b"Timeout"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn streams_that_all_fail_open_the_circuit_and_readers_who_leave_do_not() {
    for (is_read, pause) in [(true, CUT), (true, STALL), (false, STALL)] {
        let command = default_command();
        let body: fn() -> Body = match pause {
            CUT => || paced(1, [0, 100, 100, CUT]),
            _ => || paced(1, [0, 100, STALL]),
        };
        let (client, mut streams) = (client(command.clone(), body), Vec::new());
        for _ in 0..20 {
            streams.push(get(&client).await.unwrap());
        }
        join_all(
            streams
                .into_iter()
                .filter(|_| is_read)
                .map(BodyExt::collect),
        )
        .await;
        assert_eq!(is_open(&command), is_read);
        assert_eq!(
            count(&command, Event::Cancelled),
            if is_read { 0 } else { 20 }
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_streams_are_counted_and_never_cut() {
    for (pause, event) in [(60_000, Event::Success), (CUT, Event::Failure)] {
        let command = default_command();
        let handler =
            service_fn(move |_| async move { Ok::<_, Error>(Response::new(paced(1, [0, pause]))) });
        let server = HttpServerLayer::new(command.clone()).layer(handler);
        let body = server
            .oneshot(Request::new(Body::empty()))
            .await
            .unwrap()
            .into_body();
        assert_eq!(body.collect().await.is_ok(), event == Event::Success);
        assert_eq!(
            (count(&command, event), command.snapshot().total.calls()),
            (1, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn open_streams_have_a_limit_of_their_own() {
    let command = default_command();
    command.update(|it| it.max_open_streams(15)).unwrap();
    let streaming = client(command.clone(), || paced(1, [200; 50]));
    let mut streams = Vec::new();
    for _ in 0..15 {
        streams.push(get(&streaming).await.unwrap());
    }
    let message = get(&streaming).await.unwrap_err().to_string();
    assert!(
        message.contains("15 streams are open") && message.contains("max_open_streams"),
        "{message}"
    );
    streams.pop();
    get(&streaming).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stall_of_our_own_cuts_no_stream() {
    let command = default_command();
    let relayed = || {
        let twice = stream::iter(0..3).then(|_| async {
            sleep(ms(100)).await;
            sleep(ms(100)).await;
            io::Result::Ok(Frame::data(Bytes::from("x")))
        });
        Body::new(StreamBody::new(twice))
    };
    let mut read = Box::pin(
        get(&client(command.clone(), relayed))
            .await
            .unwrap()
            .collect(),
    );
    assert!((&mut read).now_or_never().is_none());
    tokio::time::advance(ms(60_000)).await;
    assert_eq!(read.await.unwrap().to_bytes(), "xxx");
}

#[tokio::test(start_paused = true)]
async fn a_reader_who_leaves_a_stream_counts_only_if_its_pause_is_overdue() {
    let stalls: fn() -> Body = || paced(1, [0, 150, STALL]);
    let is_slow: fn() -> Body = || paced(1, [0, 200, 20_000, 20_000]);
    for (body, event) in [(stalls, Event::Timeout), (is_slow, Event::Cancelled)] {
        let command = default_command();
        let client = client(command.clone(), body);
        let read = async || {
            let body = get(&client).await.unwrap();
            let patience = if event == Event::Timeout {
                16_000
            } else {
                36_000
            };
            tokio::time::timeout(ms(patience), body.collect())
                .await
                .unwrap_err();
        };
        for _ in 0..2 {
            join_all([(); 10].map(|()| read())).await;
        }
        assert_eq!(count(&command, event), 20);
        assert_eq!(is_open(&command), event == Event::Timeout);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_may_not_resend_a_request_takes_none_of_its_time() {
    let answer = |millis| {
        service_fn(move |_: Request<Body>| {
            sleep(ms(millis)).map(|()| Ok::<_, Error>(Response::new(Body::empty())))
        })
    };
    let backup = HttpClientLayer::new(default_command()).layer(answer(0));
    let upstream = FallbackLayer::upstream("http://backup".parse().unwrap(), backup.clone());
    let by_upstream =
        HttpClientLayer::new(default_command().layer().fallback(upstream)).layer(answer(900));
    let stack = default_command()
        .layer()
        .fallback(FallbackLayer::service(backup));
    for client in [by_upstream, HttpClientLayer::new(stack).layer(answer(900))] {
        let post = client.oneshot(Request::post("/pay").body(Body::from("5 EUR")).unwrap());
        default_command().run(post).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_can_have_no_body_is_not_followed() {
    let command = default_command();
    let handler = service_fn(async |_: Request<Body>| {
        Response::builder().status(204).body(paced(1, [STALL]))
    });
    let server = HttpServerLayer::new(command.clone()).layer(handler);
    assert_eq!(post(&server, Body::empty()).await, 204);
    assert_eq!(count(&command, Event::Success), 1);
}

#[tokio::test(start_paused = true)]
async fn a_steady_download_passes_whatever_its_length_and_however_late_its_head() {
    for (head, size, pause) in [
        (0, 50_000, 100),
        (0, 55_000, 100),
        (0, 1, 700),
        (950, 1, 10),
        (950, 1, 400),
    ] {
        for is_sized in [true, false] {
            let upstream = service_fn(move |_| async move {
                sleep(ms(head)).await;
                let body = paced(size, [pause; 20]);
                let length = 20 * size as u64;
                Ok::<_, Error>(Response::new(if is_sized {
                    sized(length, body)
                } else {
                    body
                }))
            });
            let command = adaptive_command();
            let client = HttpClientLayer::new(command.clone()).layer(upstream);
            let body = get(&client).await.unwrap().collect().await.unwrap();
            assert_eq!(body.to_bytes().len(), 20 * size);
            assert_eq!(count(&command, Event::Success), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_of_known_length_that_is_about_to_end_is_read_whole() {
    let client = client(adaptive_command(), || sized(4, paced(1, [70; 4])));
    assert_eq!(get(&client).await.unwrap().as_bytes().unwrap().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_route_has_time_to_relay_slow_downloads_of_known_length() {
    for method in ["GET", "POST"] {
        let patient = Registry::new().command_with("files", |it| it.timeout(ms(5000)));
        let files = client(patient.unwrap(), || {
            sized(500_000, paced(25_000, [100; 20]))
        });
        let relay = service_fn(move |_| {
            let files = files.clone();
            async move {
                sleep(ms(200)).await;
                let (_first, _second) = (get(&files).await?, get(&files).await?);
                get(&files).await.map(Response::new)
            }
        });
        let server = HttpServerLayer::new(default_command()).layer(relay);
        let request = Request::builder().method(method).body(Body::empty());
        let response = server.oneshot(request.unwrap()).await.unwrap();
        assert_eq!(response.status(), 200, "{method}");
        assert_eq!(response.collect().await.unwrap().to_bytes().len(), 500_000);
    }
}

/// Takes the request at once, as a socket's buffers do, and answers after `millis`.
fn buffering_client(command: Command, millis: u64) -> HttpClient {
    HttpClientLayer::new(command).layer(service_fn(move |request: Request<Body>| async move {
        request.into_body().collect().await?;
        sleep(ms(millis)).await;
        Ok::<_, BoxError>(Response::new(Body::empty()))
    }))
}

#[tokio::test(start_paused = true)]
async fn a_large_request_has_time_to_travel_through_a_client_and_a_gateway() {
    let bodies: [fn() -> Body; 3] = [
        || paced(100_000, [0; 30]),
        || vec![0; 3_000_000].into(),
        || vec![0; 96 << 20].into(),
    ];
    for body in bodies {
        let client = buffering_client(adaptive_command(), 3000);
        let gateway = HttpServerLayer::new(adaptive_command()).layer(client);
        assert_eq!(post(&gateway, body()).await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_after_a_large_request_counts_once_the_time_it_earned_is_up() {
    const KIB: usize = 1 << 10;
    for (body, seconds) in [
        (vec![0; 64 * KIB].into(), 1),
        (vec![0; 320 * KIB].into(), 3),
        (paced(64 * KIB, [0; 5]), 3),
        // No more than 8 MiB and the largest piece can still be on their way.
        (paced(128 * KIB, [0; 200]), 66),
    ] {
        let (command, began) = (default_command(), Instant::now());
        let call = buffering_client(command.clone(), STALL).oneshot(Request::new(body));
        assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Timeout);
        assert_eq!(began.elapsed(), Duration::from_secs(seconds));
        assert_eq!(command.snapshot().circuit.errors, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_may_pause_for_longer_than_the_timeout() {
    for pause in [1500, 29_000] {
        let client = buffering_client(adaptive_command(), 0);
        let gateway = HttpServerLayer::new(adaptive_command()).layer(client);
        assert_eq!(post(&gateway, paced(100_000, [0, pause, 0])).await, 200);
        assert_eq!(post(&gateway, sized(2, paced(1, [0, pause]))).await, 200);
    }
    let client = client(adaptive_command(), || paced(1, [0, 200, 1500, 29_000]));
    get(&client).await.unwrap().collect().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_limit_on_pauses_that_the_user_sets_holds_for_every_body() {
    let answer = |media_type: &'static str| {
        service_fn(move |_: Request<Body>| async move {
            let response = Response::builder().header("content-type", media_type);
            response.body(paced(1, [0, STALL]))
        })
    };
    for (media_type, is_declared) in [
        ("text/event-stream", false),
        ("text/plain", true),
        ("text/plain", false),
    ] {
        let (command, began) = (adaptive_command(), Instant::now());
        let layer = HttpClientLayer::new(command.clone())
            .server_streaming_if(move |_| is_declared)
            .idle_timeout(ms(500));
        if let Ok(body) = get(&layer.layer(answer(media_type))).await {
            let read = tokio::time::timeout(ms(60_000), body.collect());
            read.await.unwrap().unwrap_err();
        }
        assert_eq!(began.elapsed(), ms(500));
        assert_eq!(count(&command, Event::Timeout), 1);
    }
    for (is_declared, body) in [
        (true, paced(100_000, [0, 700])),
        (false, sized(2, paced(1, [0, 700]))),
    ] {
        let guard =
            HttpServerLayer::new(adaptive_command()).client_streaming_if(move |_| is_declared);
        let (server, began) = (server(guard.idle_timeout(ms(500)), [0; 3]), Instant::now());
        assert_eq!((post(&server, body).await, began.elapsed()), (408, ms(500)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_refused_for_open_streams_was_never_made() {
    let made = Arc::new(AtomicUsize::new(0));
    let counter = made.clone();
    let events = service_fn(move |_: Request<Body>| {
        counter.fetch_add(1, Relaxed);
        let response = Response::builder().header("content-type", "text/event-stream");
        sleep(ms(10)).map(|()| response.body(paced(1, [STALL])))
    });
    for (is_server, at_once) in [(false, 1), (true, 1), (false, 4), (true, 4)] {
        let command = default_command();
        command.update(|it| it.max_open_streams(5)).unwrap();
        let client = HttpClientLayer::new(command.clone()).layer(events.clone());
        let server = HttpServerLayer::new(command.clone()).layer(events.clone());
        let send = async |_| {
            let request = Request::post("/").body(Body::empty()).unwrap();
            match is_server {
                true => server.clone().oneshot(request).await.ok(),
                false => client.clone().oneshot(request).await.ok(),
            }
        };
        let mut open = Vec::new();
        for _ in 0..20 / at_once {
            let responses = join_all((0..at_once).map(send)).await;
            open.extend(
                responses
                    .into_iter()
                    .flatten()
                    .filter(|it| it.status() == 200),
            );
        }
        assert_eq!(open.len(), 5_usize.next_multiple_of(at_once));
        assert_eq!(made.swap(0, Relaxed), open.len());
        assert_eq!(
            count(&command, Event::SemaphoreRejected) as usize,
            20 - open.len()
        );
    }
}
