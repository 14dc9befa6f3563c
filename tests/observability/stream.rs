//! `hystrix.stream`, as the stock dashboard and Turbine read it.

use axum::{Router, body::Body, response::Response};
use futures_util::FutureExt;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::{
    sync::oneshot,
    time::{Instant, advance},
};
use tower::ServiceExt;
use tower_hystrix::*;

use crate::{
    calls::*,
    support::{
        clients::plain,
        servers::{listen, serve},
    },
};

const PING: &str = "ping: \n\n";

async fn ask(router: &Router, method: Method) -> Response {
    let request = Request::builder()
        .method(method)
        .uri("/hystrix.stream?delay=1");
    router
        .clone()
        .oneshot(request.body(Body::empty()).unwrap())
        .await
        .unwrap()
}

async fn connect(router: &Router) -> Body {
    let response = ask(router, Method::GET).await;
    assert_eq!(response.status(), StatusCode::OK);
    response.into_body()
}

async fn fill_every_seat(router: &Router) -> Vec<Body> {
    futures_util::future::join_all((0..5).map(|_| connect(router))).await
}

async fn next_chunk(body: &mut Body) -> Option<String> {
    let data = body.frame().await?.unwrap().into_data().unwrap();
    Some(String::from_utf8(data.into()).unwrap())
}

async fn next_tick(body: &mut Body) -> Vec<Value> {
    loop {
        let chunk = next_chunk(body).await.unwrap();
        if chunk != PING {
            let messages = chunk.strip_suffix("\n\n").unwrap().split("\n\n");
            let json = messages.map(|message| message.strip_prefix("data: ").unwrap());
            let json = json.inspect(|json| assert!(!json.contains(['\n', '\r'])));
            return json
                .map(|json| serde_json::from_str(json).unwrap())
                .collect();
        }
    }
}

async fn first_tick(registry: &Registry) -> Vec<Value> {
    let mut messages = next_tick(&mut connect(&registry.dashboard()).await).await;
    for message in &mut messages {
        let time = message
            .as_object_mut()
            .unwrap()
            .remove("currentTime")
            .unwrap();
        assert!(time.as_u64().unwrap() > 1_600_000_000_000);
    }
    messages
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_command_has_every_field() {
    let registry = Registry::new();
    let users = registry
        .command_with("users", |it| it.group("accounts").timeout(ms(20)))
        .unwrap();
    for _ in 0..4 {
        users.run(answer_after(4)).await.unwrap();
    }
    users
        .run(answer_after(50))
        .fallback(|_| Ok(()))
        .await
        .unwrap();
    fail(&users, 1).await;

    let latencies = r#"{"0":0,"25":4,"50":4,"75":4,"90":20,"95":20,"99":20,"99.5":20,"100":20}"#;
    let mut expected = parse(
        r#"{
        "type": "HystrixCommand", "name": "users", "group": "accounts", "threadPool": "accounts",
        "reportingHosts": 1, "isCircuitBreakerOpen": false,
        "requestCount": 6, "errorCount": 2, "errorPercentage": 33,
        "rollingCountSuccess": 4, "rollingCountFailure": 1, "rollingCountTimeout": 1,
        "rollingCountShortCircuited": 0, "rollingCountThreadPoolRejected": 0,
        "rollingCountSemaphoreRejected": 0, "rollingCountBadRequests": 0,
        "rollingCountFallbackSuccess": 1, "rollingCountFallbackFailure": 0,
        "rollingCountFallbackRejection": 0, "rollingCountFallbackMissing": 1,
        "rollingCountEmit": 0, "rollingCountFallbackEmit": 0, "rollingCountExceptionsThrown": 1,
        "rollingCountResponsesFromCache": 0, "rollingCountCollapsedRequests": 0,
        "currentConcurrentExecutionCount": 0, "rollingMaxConcurrentExecutionCount": 1,
        "latencyExecute_mean": 6, "latencyTotal_mean": 6,
        "propertyValue_circuitBreakerRequestVolumeThreshold": 20,
        "propertyValue_circuitBreakerSleepWindowInMilliseconds": 5000,
        "propertyValue_circuitBreakerErrorThresholdPercentage": 50,
        "propertyValue_circuitBreakerForceOpen": false,
        "propertyValue_circuitBreakerForceClosed": false,
        "propertyValue_circuitBreakerEnabled": true,
        "propertyValue_executionIsolationStrategy": "SEMAPHORE",
        "propertyValue_executionIsolationThreadTimeoutInMilliseconds": 20,
        "propertyValue_executionTimeoutInMilliseconds": 20,
        "propertyValue_executionIsolationThreadInterruptOnTimeout": true,
        "propertyValue_executionIsolationThreadPoolKeyOverride": null,
        "propertyValue_executionIsolationSemaphoreMaxConcurrentRequests": 10,
        "propertyValue_fallbackIsolationSemaphoreMaxConcurrentRequests": 10,
        "propertyValue_metricsRollingStatisticalWindowInMilliseconds": 10000,
        "propertyValue_requestCacheEnabled": true, "propertyValue_requestLogEnabled": true
    }"#,
    );
    expected["latencyExecute"] = parse(latencies);
    expected["latencyTotal"] = parse(latencies);
    assert_eq!(first_tick(&registry).await, [expected]);
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_has_worked_follows_the_commands_and_then_come_collapsers() {
    let registry = Registry::new();
    registry
        .command_with("idle", |it| it.thread_pool("unused"))
        .unwrap();
    use_pool(&registry).await;
    collapse(&registry).await;

    let messages = first_tick(&registry).await;
    let names: Vec<_> = messages.iter().map(|message| &message["name"]).collect();
    assert_eq!(names, ["batch", "disk", "idle", "io", "names"]);
    assert_eq!(messages[0]["rollingCountCollapsedRequests"], 3);
    assert_eq!(
        messages[1]["propertyValue_executionIsolationStrategy"],
        "THREAD"
    );
    let pool = json!({
        "type": "HystrixThreadPool", "name": "io", "reportingHosts": 1,
        "currentActiveCount": 0, "currentQueueSize": 0,
        "currentPoolSize": 1, "currentLargestPoolSize": 1,
        "currentCorePoolSize": 10, "currentMaximumPoolSize": 10,
        "currentTaskCount": 1, "currentCompletedTaskCount": 1,
        "rollingCountThreadsExecuted": 1, "rollingMaxActiveThreads": 1,
        "rollingCountCommandRejections": 0, "propertyValue_queueSizeRejectionThreshold": 5,
        "propertyValue_metricsRollingStatisticalWindowInMilliseconds": 10000,
    });
    let collapser = json!({
        "type": "HystrixCollapser", "name": "names", "reportingHosts": 1,
        "rollingCountRequestsBatched": 3, "rollingCountBatches": 1,
        "rollingCountResponsesFromCache": 0, "batchSize_mean": 3,
        "batchSize": {"25": 3, "50": 3, "75": 3, "90": 3, "95": 3, "99": 3, "99.5": 3, "100": 3},
        "propertyValue_maxRequestsInBatch": i32::MAX, "propertyValue_timerDelayInMilliseconds": 10,
        "propertyValue_requestCacheEnabled": true,
    });
    assert_eq!(messages[3..], [pool, collapser]);
}

#[tokio::test(start_paused = true)]
async fn the_circuit_shows_as_it_is_however_it_got_there() {
    let registry = Registry::new();
    fail(&registry.command("a\n\ntripped"), 25).await;
    registry.command("b").circuit_breaker().force_open();
    registry.command("c").circuit_breaker().force_closed();
    registry
        .command_with("d", |it| it.circuit_breaker_enabled(false))
        .unwrap();

    let messages = first_tick(&registry).await;
    let flags = |message: &Value| {
        let property = |name| message[format!("propertyValue_circuitBreaker{name}")] == true;
        let is_open = message["isCircuitBreakerOpen"] == true;
        [
            is_open,
            property("ForceOpen"),
            property("ForceClosed"),
            property("Enabled"),
        ]
        .map(u8::from)
    };
    let expected = [[1, 0, 0, 1], [1, 1, 0, 1], [0, 0, 1, 1], [0, 0, 0, 0]];
    assert_eq!(Vec::from_iter(messages.iter().map(flags)), expected);
    assert_eq!(messages[0]["requestCount"], 20);
    assert_eq!(messages[0]["rollingCountShortCircuited"], 5);
}

#[tokio::test(start_paused = true)]
async fn it_has_hystrixs_headers_and_pings_with_nothing_to_say() {
    let response = ask(&Registry::new().dashboard(), Method::GET).await;
    let headers = response.headers();
    assert_eq!(headers["content-type"], "text/event-stream;charset=UTF-8");
    assert_eq!(
        headers["cache-control"],
        "no-cache, no-store, max-age=0, must-revalidate"
    );
    assert_eq!(headers["pragma"], "no-cache");
    assert!(!headers.contains_key("access-control-allow-origin"));

    let (mut body, start) = (response.into_body(), Instant::now());
    for elapsed in [0, 500, 1000] {
        assert_eq!(next_chunk(&mut body).await.unwrap(), PING);
        assert_eq!(start.elapsed(), ms(elapsed));
    }
}

#[tokio::test(start_paused = true)]
async fn readers_share_ticks_and_a_slow_one_misses_some() {
    let registry = Registry::new();
    let (users, router) = (registry.command("users"), registry.dashboard());
    let (mut quick, mut slow) = (connect(&router).await, connect(&router).await);
    let start = Instant::now();
    for tick in 1..=4 {
        succeed(&users, 1).await;
        assert_eq!(next_tick(&mut quick).await[0]["rollingCountSuccess"], tick);
        assert_eq!(start.elapsed(), ms(500 * tick));
    }
    succeed(&users, 1).await;
    assert_eq!(next_tick(&mut slow).await[0]["rollingCountSuccess"], 4);
    assert_eq!(next_tick(&mut slow).await[0]["rollingCountSuccess"], 5);
}

#[tokio::test(start_paused = true)]
async fn a_sixth_reader_is_refused_until_one_leaves() {
    let router = Registry::new().dashboard();
    let mut readers = fill_every_seat(&router).await;
    let refusal = ask(&router, Method::GET).await;
    assert_eq!(refusal.status(), StatusCode::SERVICE_UNAVAILABLE);
    let why = next_chunk(&mut refusal.into_body()).await.unwrap();
    assert_eq!(why, "MaxConcurrentConnections reached: 5");
    readers.pop();
    drop(connect(&router).await);
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn the_tick_and_the_limit_follow_the_configuration() {
    let registry = Registry::new();
    registry.command("users");
    let router = registry.dashboard();
    let config = Config::new().pairs([
        ("hystrix.stream.dashboard.intervalInMilliseconds", 1200),
        ("hystrix.config.stream.maxConcurrentConnections", 1),
    ]);
    registry.load(&config).unwrap();

    let (mut reader, start) = (connect(&router).await, Instant::now());
    assert_eq!(
        ask(&router, Method::GET).await.status(),
        StatusCode::SERVICE_UNAVAILABLE
    );
    for (elapsed, is_ping) in [
        (0, true),
        (500, true),
        (1000, true),
        (1200, false),
        (1500, true),
    ] {
        let chunk = next_chunk(&mut reader).await.unwrap();
        assert_eq!((start.elapsed(), chunk == PING), (ms(elapsed), is_ping));
    }
}

#[tokio::test(start_paused = true)]
async fn a_head_takes_no_seat() {
    let (router, mut kept) = (Registry::new().dashboard(), Vec::new());
    for _ in 0..10 {
        assert_eq!(
            kept.push_mut(ask(&router, Method::HEAD).await).status(),
            StatusCode::OK
        );
    }
}

#[tokio::test(start_paused = true)]
async fn stalled_readers_lose_their_seats_and_a_live_one_keeps_its_own() {
    let router = Registry::new().dashboard();
    let mut readers = fill_every_seat(&router).await;
    for _ in 0..10 {
        advance(ms(1000)).await;
        next_chunk(&mut readers[0]).await.unwrap();
    }
    let _newcomers = futures_util::future::join_all((0..4).map(|_| connect(&router))).await;
    assert_eq!(
        ask(&router, Method::GET).await.status(),
        StatusCode::SERVICE_UNAVAILABLE
    );
    assert!(next_chunk(&mut readers[0]).await.is_some());
    assert!(next_chunk(&mut readers[1]).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn no_task_runs_for_it() {
    let registry = Registry::new();
    registry.command("users");
    let router = registry.dashboard();
    next_tick(&mut connect(&router).await).await;
    assert_eq!(
        tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks(),
        0
    );
}

#[tokio::test]
async fn a_client_that_hangs_up_frees_its_seat() {
    let server = serve(Registry::new().dashboard()).await;
    let (client, url) = (plain(), server.url("/hystrix.stream"));
    let readers = (0..5).map(|_| client.get(&url).send());
    let readers = futures_util::future::try_join_all(readers).await.unwrap();
    assert_eq!(client.get(&url).send().await.unwrap().status(), 503);

    drop(readers);
    while client.get(&url).send().await.unwrap().status() != 200 {
        tokio::time::sleep(ms(10)).await;
    }
}

#[tokio::test]
async fn a_graceful_shutdown_ends_open_streams_and_refuses_new_ones() {
    let ((listener, base), (stop, stopped)) = (listen().await, oneshot::channel::<()>());
    let shutdown = stopped.map(drop).shared();
    let router = Registry::new().dashboard_until(shutdown.clone());
    let server = axum::serve(listener, router.clone()).with_graceful_shutdown(shutdown);
    let server = tokio::spawn(server.into_future());
    let url = format!("{base}/hystrix.stream");
    let reader = plain().get(url).send().await.unwrap();

    drop(stop);
    server.await.unwrap().unwrap();
    assert_eq!(reader.text().await.unwrap().replace(PING, ""), "");
    assert_eq!(
        ask(&router, Method::GET).await.status(),
        StatusCode::SERVICE_UNAVAILABLE
    );
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_is_all_errors_for_as_long_as_it_is_open() {
    let registry = Registry::new();
    let users = registry.command("users");
    let health = async || {
        let message = first_tick(&registry).await.remove(0);
        ["requestCount", "errorCount", "errorPercentage"].map(|it| message[it].as_u64().unwrap())
    };
    fail(&users, 25).await;
    advance(ms(12_000)).await;
    assert_eq!(health().await, [0, 0, 100]);
    // One is a probe.
    fail(&users, 25).await;
    assert_eq!(health().await, [1, 1, 100]);
}

#[tokio::test(start_paused = true)]
async fn rejections_are_errors_as_in_hystrix() {
    let registry = Registry::new();
    let users = registry.command("users");
    futures_util::future::join_all((0..40).map(|_| users.run(answer_after(10)))).await;
    assert_eq!(first_tick(&registry).await[0]["errorPercentage"], 75);
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn a_shorter_tick_reaches_a_reader_that_waits_for_a_long_one() {
    let registry = Registry::new();
    registry.command("users");
    let set_tick = |millis| {
        let text = format!("hystrix.stream.dashboard.intervalInMilliseconds={millis}");
        crate::support::configs::load(&registry, &text);
    };
    set_tick(30_000);
    let mut body = connect(&registry.dashboard()).await;
    next_tick(&mut body).await;
    set_tick(500);
    let start = Instant::now();
    next_tick(&mut body).await;
    assert_eq!(start.elapsed(), ms(500));
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_command_gives_the_fallback_limit_that_is_in_force() {
    let registry = Registry::adaptive();
    registry
        .command("users")
        .run(answer_after(1))
        .await
        .unwrap();
    let message = &first_tick(&registry).await[0];
    assert_eq!(
        message["propertyValue_fallbackIsolationSemaphoreMaxConcurrentRequests"],
        10_000
    );
}
