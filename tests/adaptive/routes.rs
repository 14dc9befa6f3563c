//! Whatever works under a bare timeout works on a server that is guarded as the README shows.

use std::{
    convert::Infallible,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    http::{Method, StatusCode},
    routing::any,
};
use fastrand::Rng;
use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use tokio::{
    task::JoinHandle,
    time::{Instant, advance, sleep, sleep_until},
};
use tower::ServiceExt;
use tower_hystrix::*;

use crate::{ms, support::random::exponential};

/// One route, under one command. The handler gets the request's last segment, and the seconds since
/// the server began. It runs once the request's body has arrived.
#[derive(Clone)]
struct GuardedRoute {
    app: Router,
    began: Instant,
}

/// When each request was made, and whether it was answered with a success.
struct Outcomes(Vec<(f64, bool)>);

impl GuardedRoute {
    fn new<F>(handler: impl Fn(String, f64) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = StatusCode> + Send + 'static,
    {
        let began = Instant::now();
        let handler = async move |request: Request| {
            let id = request.uri().path().rsplit('/').next().unwrap().to_owned();
            axum::body::to_bytes(request.into_body(), usize::MAX)
                .await
                .unwrap();
            handler(id, began.elapsed().as_secs_f64()).await
        };
        let guard = HttpServerLayer::new(Registry::adaptive().keyed("api", by_route));
        let app = Router::new()
            .route("/items/{id}", any(handler))
            .layer(guard);
        Self { app, began }
    }

    /// Makes random requests, at `rate` a second, during `seconds`.
    fn offer(
        &self,
        seconds: Range<f64>,
        rate: f64,
        request: impl Fn() -> Request + Send + 'static,
    ) -> JoinHandle<Outcomes> {
        let Self { app, began } = self.clone();
        tokio::spawn(async move {
            let (mut rng, mut at, mut calls) =
                (Rng::with_seed(rate.to_bits()), seconds.start, Vec::new());
            while at < seconds.end {
                sleep_until(began + Duration::from_secs_f64(at)).await;
                let answer = app.clone().oneshot(request());
                calls.push(tokio::spawn(async move {
                    (at, answer.await.unwrap().status().is_success())
                }));
                at += exponential(rng.f64()) / rate;
            }
            Outcomes(
                join_all(calls)
                    .await
                    .into_iter()
                    .map(Result::unwrap)
                    .collect(),
            )
        })
    }
}

impl Outcomes {
    fn answers(&self, seconds: Range<f64>) -> f64 {
        self.0
            .iter()
            .filter(|it| it.1 && seconds.contains(&it.0))
            .count() as f64
    }

    fn share_served(&self, seconds: Range<f64>) -> f64 {
        let calls = self.0.iter().filter(|it| seconds.contains(&it.0)).count();
        self.answers(seconds) / calls as f64
    }

    #[track_caller]
    fn assert_serves(&self, seconds: Range<f64>, least: f64) {
        let share = self.share_served(seconds);
        assert!(share >= least, "{share} were served");
    }
}

/// Workers behind a first-come queue, who also finish what nobody waits for.
#[derive(Clone)]
struct Workers(Arc<Mutex<(Vec<Instant>, Rng)>>);

impl Workers {
    fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new((
            vec![Instant::now(); count],
            Rng::with_seed(1),
        ))))
    }

    /// The work takes `millis`, give or take a half.
    fn work(&self, millis: u64) -> impl Future<Output = StatusCode> + use<> {
        let (workers, rng) = &mut *self.0.lock().unwrap();
        let free = workers.iter_mut().min().unwrap();
        *free = Instant::now().max(*free) + ms(millis).mul_f64(0.5 + rng.f64());
        status_after(*free - Instant::now(), StatusCode::OK)
    }
}

async fn status_after(time: Duration, status: StatusCode) -> StatusCode {
    sleep(time).await;
    status
}

fn request(method: Method, id: &str, body: Body) -> Request {
    let request = Request::builder()
        .method(method)
        .uri(format!("/items/{id}"));
    request.body(body).unwrap()
}

fn get(id: &'static str) -> impl Fn() -> Request {
    move || request(Method::GET, id, Body::empty())
}

/// A POST whose body arrives in pieces of 20 kB, `gap` apart.
fn upload(id: &'static str, pieces: usize, gap: Duration) -> impl Fn() -> Request {
    static PIECE: [u8; 20_000] = [0; 20_000];
    move || {
        let pieces = stream::iter(0..pieces).then(move |_| async move {
            sleep(gap).await;
            Ok::<_, Infallible>(Bytes::from_static(&PIECE))
        });
        request(Method::POST, id, Body::from_stream(pieces))
    }
}

const HANGS: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn a_backend_that_comes_back_slower_serves_everyone_again() {
    let workers = Workers::new(30);
    let server = GuardedRoute::new(move |_, at| {
        workers.work(match at {
            ..20.0 => 100,
            ..25.0 => 1200,
            _ => 175,
        })
    });
    let log = server.offer(0.0..70.0, 50.0, get("1")).await.unwrap();
    log.assert_serves(35.0..70.0, 1.0);
}

#[tokio::test(start_paused = true)]
async fn an_overloaded_backend_stays_busy_after_its_work_has_doubled() {
    let workers = Workers::new(10);
    let server = GuardedRoute::new(move |_, at| workers.work(if at < 10.0 { 50 } else { 100 }));
    let log = server.offer(0.0..130.0, 180.0, get("1")).await.unwrap();
    for from in [10.0, 40.0, 70.0, 100.0] {
        let used = log.answers(from..from + 30.0) / (30.0 * 100.0);
        assert!(used >= 0.9, "{used} from {from} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_loops_on_an_error_shuts_nobody_else_out() {
    for loop_begins in [0.0, 20.0] {
        let server = GuardedRoute::new(|id, _| match &*id {
            "13" => status_after(ms(2), StatusCode::INTERNAL_SERVER_ERROR),
            _ => status_after(ms(2), StatusCode::OK),
        });
        server.offer(loop_begins..60.0, 50.0, get("13"));
        let others = server.offer(0.0..60.0, 3.0, get("1")).await.unwrap();
        others.assert_serves(loop_begins..60.0, 0.95);
    }
}

#[tokio::test(start_paused = true)]
async fn slow_requests_that_share_nothing_cost_the_quick_ones_nothing() {
    for (quick_rate, slow_rate, slow, least) in [(3.0, 8.0, 3000, 0.95), (100.0, 101.0, 800, 0.99)]
    {
        let server = GuardedRoute::new(move |id, _| {
            status_after(ms(if id == "slow" { slow } else { 5 }), StatusCode::OK)
        });
        server.offer(10.0..40.0, slow_rate, get("slow"));
        let quick = server
            .offer(0.0..40.0, quick_rate, get("quick"))
            .await
            .unwrap();
        quick.assert_serves(10.0..40.0, least);
    }
}

#[tokio::test(start_paused = true)]
async fn writes_that_succeed_after_their_timeout_are_all_made() {
    for (rate, takes_at_first, reads) in [(5.0, 1200, 0.0), (50.0, 1200, 0.0), (50.0, 50, 2.0)] {
        let made = Arc::new(AtomicUsize::new(0));
        let count = made.clone();
        let server = GuardedRoute::new(move |id, at| {
            let (count, takes) = (count.clone(), if at < 10.0 { takes_at_first } else { 1200 });
            async move {
                sleep(ms(if id == "write" { takes } else { 5 })).await;
                count.fetch_add(usize::from(id == "write"), Relaxed);
                StatusCode::OK
            }
        });
        let reads = (reads > 0.0).then(|| server.offer(0.0..40.0, reads, get("read")));
        let post = || request(Method::POST, "write", Body::empty());
        let writes = server.offer(0.0..40.0, rate, post).await.unwrap();
        sleep(ms(2000)).await;
        assert_eq!(made.load(Relaxed), writes.0.len(), "at {rate} a second");
        if let Some(reads) = reads {
            reads.await.unwrap().assert_serves(0.0..40.0, 1.0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_overload_of_large_posts_gets_the_goodput_of_small_ones() {
    for pieces in [3, 5] {
        let workers = Workers::new(5);
        let server = GuardedRoute::new(move |_, _| workers.work(100));
        let log = server.offer(0.0..30.0, 150.0, upload("1", pieces, ms(1)));
        let used = log.await.unwrap().answers(10.0..30.0) / (20.0 * 50.0);
        assert!(used >= 0.9, "{used} with {pieces} pieces");
    }
}

#[tokio::test(start_paused = true)]
async fn permits_that_lost_writes_hold_do_not_keep_later_calls_out() {
    let server = GuardedRoute::new(|_, at| {
        status_after(
            if (10.0..11.5).contains(&at) {
                HANGS
            } else {
                ms(20)
            },
            StatusCode::OK,
        )
    });
    let post = || request(Method::POST, "1", Body::empty());
    let log = server.offer(0.0..17.0, 200.0, post).await.unwrap();
    log.assert_serves(11.5..16.5, 0.9);
}

#[tokio::test(start_paused = true)]
async fn permits_that_long_uploads_hold_do_not_keep_later_calls_out() {
    let server = GuardedRoute::new(|id, at| {
        let is_lost = id == "read" && (10.0..13.0).contains(&at);
        status_after(if is_lost { HANGS } else { ms(20) }, StatusCode::OK)
    });
    let uploads = server.offer(5.0..6.0, 30.0, upload("file", 150, ms(100)));
    let reads = server.offer(0.0..19.0, 200.0, get("read")).await.unwrap();
    reads.assert_serves(13.0..18.0, 0.9);
    uploads.await.unwrap().assert_serves(5.0..6.0, 1.0);
}

#[tokio::test(start_paused = true)]
async fn all_are_served_soon_after_an_overload_in_which_rare_calls_hold_most_of_the_work() {
    let (workers, rng) = (Workers::new(10), Arc::new(Mutex::new(Rng::with_seed(0))));
    let server = GuardedRoute::new(move |_, _| {
        workers.work(match rng.lock().unwrap().u8(..100) {
            0 => 400,
            1..5 => 50,
            _ => 5,
        })
    });
    server.offer(5.0..15.0, 2000.0, get("1"));
    let log = server.offer(0.0..35.0, 200.0, get("1")).await.unwrap();
    log.assert_serves(25.0..35.0, 1.0);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_sheddable_calls_leaves_the_critical_ones_served() {
    let (workers, began) = (Workers::new(20), Instant::now());
    let handler = move |request: Request| {
        workers.work(if request.uri().path() == "/items/bulk" {
            200
        } else {
            50
        })
    };
    let guard =
        HttpServerLayer::new(Registry::adaptive().keyed("api", by_route)).priority(|request| {
            match request.uri().path() {
                "/items/bulk" => Priority::Sheddable,
                _ => Priority::Critical,
            }
        });
    let app = Router::new()
        .route("/items/{id}", any(handler))
        .layer(guard);
    let server = GuardedRoute { app, began };
    server.offer(10.0..40.0, 300.0, get("bulk"));
    let critical = server.offer(0.0..40.0, 340.0, get("1")).await.unwrap();
    critical.assert_serves(10.0..40.0, 0.95);
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_handlers_compute_and_never_await_is_protected() {
    let server = GuardedRoute::new(|_, _| {
        // `advance` moves the clock at its first poll, as computing would.
        advance(ms(20)).now_or_never();
        std::future::ready(StatusCode::OK)
    });
    // Each is due at its own time, so the runtime takes it up no sooner than it would a socket.
    let calls = (0..125 * 30).map(|number| {
        let (app, due) = (server.app.clone(), server.began + ms(8 * number));
        tokio::spawn(async move {
            sleep_until(due).await;
            let status = app.oneshot(get("1")()).await.unwrap().status();
            (
                0.008 * number as f64,
                status.is_success() && due.elapsed() <= ms(1000),
            )
        })
    });
    let log = Outcomes(
        join_all(calls)
            .await
            .into_iter()
            .map(Result::unwrap)
            .collect(),
    );
    let used = log.answers(0.0..30.0) / (30.0 * 50.0);
    assert!(used >= 0.7, "{used}");
}

/// A client whose upstream's streams stall after their heads during `stalls`, and otherwise go on
/// for ever. Gives the seconds at which calls reached it.
async fn streams_sent(stalls: Range<f64>) -> Vec<f64> {
    let (began, sent) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let command = Registry::adaptive().command("events");
    let log = sent.clone();
    let upstream = move || {
        let at = began.elapsed().as_secs_f64();
        log.lock().unwrap().push(at);
        let gap = if stalls.contains(&at) { HANGS } else { ms(500) };
        let events = stream::repeat(()).then(move |()| async move {
            sleep(gap).await;
            Ok::<_, Infallible>("data: 1\n\n")
        });
        std::future::ready((
            [("content-type", "text/event-stream")],
            Body::from_stream(events),
        ))
    };
    let client = tower::ServiceBuilder::new()
        .layer(HttpClientLayer::new(command).idle_timeout(ms(1000)))
        .service(Router::<()>::new().fallback(upstream));
    for _ in 0..50 * 20 {
        let call = client.clone().oneshot(get("1")());
        tokio::spawn(async move {
            if let Ok(response) = call.await {
                let _ = axum::body::to_bytes(Body::new(response.into_body()), usize::MAX).await;
            }
        });
        sleep(ms(50)).await;
    }
    sent.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn an_upstream_whose_streams_all_stall_is_spared_until_one_survives() {
    let sent = streams_sent(10.0..40.0).await;
    let share = |seconds: Range<f64>| {
        sent.iter().filter(|at| seconds.contains(at)).count() as f64
            / 20.0
            / (seconds.end - seconds.start)
    };
    assert!(share(15.0..40.0) < 0.2, "{}", share(15.0..40.0));
    assert!(share(44.0..50.0) > 0.99, "{}", share(44.0..50.0));
}
