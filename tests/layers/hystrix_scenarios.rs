//! Cases adapted from Hystrix's own test suite. A comment says where this crate differs on purpose.

use CircuitState::{Closed, HalfOpen, Open};
use ErrorKind::{Failure, SemaphoreRejected, ShortCircuited, ThreadPoolRejected, Timeout};
use futures_util::future::join_all;

use crate::backend::*;

/// One command with a request cache, called in one scope.
struct Case {
    registry: Registry,
    command: Command,
    backend: Backend,
    scope: RequestScope,
    service: Svc,
}

impl Case {
    fn new(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Self {
        let (registry, backend) = (Registry::new(), Backend::default());
        let command = registry.command_with("users", settings).unwrap();
        Self {
            service: backend.behind(command.layer().cache(by_key())),
            scope: RequestScope::new(),
            registry,
            command,
            backend,
        }
    }

    /// The breaker that Hystrix's breaker tests use.
    fn breaker(volume: u32) -> Self {
        Self::new(|it| {
            it.error_threshold_percentage(40)
                .request_volume_threshold(volume)
                .sleep_window(ms(200))
                .rolling_window(ms(5000))
                .timeout(ms(500))
        })
    }

    /// Open, with its sleep window over.
    async fn tripped() -> Self {
        let case = Self::breaker(1);
        case.play("F").await;
        assert_eq!(case.state(), Open);
        advance(ms(250)).await;
        case
    }

    fn health(volume: u32) -> Self {
        Self::new(|it| it.rolling_window(ms(1000)).request_volume_threshold(volume))
    }

    fn on_pool(self, threads: usize, queue: usize) -> Self {
        let sizes = |pool: ThreadPoolBuilder| pool.core_size(threads).queue_size(queue);
        self.registry.configure_thread_pool("users", sizes).unwrap();
        self
    }

    fn with_fallback(mut self) -> Self {
        let layer = self.command.layer().fallback(FallbackLayer::value(SPARE));
        self.service = self.backend.behind(layer.cache(by_key()));
        self
    }

    fn with_async_fallback(mut self, millis: u64, answer: Result<u32, &'static str>) -> Self {
        let fallback = FallbackLayer::with_async(move |_| async move {
            sleep(ms(millis)).await;
            Ok(answer?)
        });
        self.service = self.backend.behind(self.command.layer().fallback(fallback));
        self
    }

    fn start(&self, request: Request) -> Call {
        poll_once(Box::pin(self.scope.run(call(&self.service, request))))
    }

    async fn call(&self, request: Request) -> Result<u32, ErrorKind> {
        self.start(request).await.brief()
    }

    /// Calls that succeed (S), fail (F) and time out (T), one after another.
    async fn play(&self, script: &str) {
        for step in script.chars() {
            let (request, expected) = match step {
                'S' => (succeeds(), None),
                'F' => (fails(), Some(Failure)),
                _ => (hangs(), Some(Timeout)),
            };
            assert_eq!(self.call(request).await.err(), expected);
        }
    }

    fn state(&self) -> CircuitState {
        self.command.circuit_breaker().state()
    }

    fn counts(&self) -> (u64, u64) {
        health(self.command.circuit_breaker())
    }

    fn log(&self) -> Vec<String> {
        logged(&self.scope)
    }

    fn pool(&self) -> ThreadPoolSnapshot {
        self.registry.snapshot().thread_pools.remove(0)
    }

    fn calls(&self) -> u32 {
        self.backend.seen().calls
    }
}

#[tokio::test(start_paused = true)]
async fn b1_trips_at_the_error_percentage() {
    let case = Case::breaker(8);
    case.play("SSSS").await;
    assert_eq!(case.state(), Closed);
    case.play("FFFF").await;
    assert_eq!(case.state(), Open);
    assert_eq!(case.call(succeeds()).await, Err(ShortCircuited));
    assert_eq!(case.calls(), 8);
}

#[tokio::test(start_paused = true)]
async fn b2_stays_closed_below_the_percentage() {
    let case = Case::breaker(1);
    case.play("SSFSSFSF").await;
    assert_eq!((case.state(), case.counts()), (Closed, (8, 3)));
}

#[tokio::test(start_paused = true)]
async fn b3_stays_closed_below_the_volume() {
    let case = Case::breaker(5);
    case.play("FFFF").await;
    assert_eq!(case.state(), Closed);
    case.play("F").await;
    assert_eq!(case.state(), Open);
}

#[tokio::test(start_paused = true)]
async fn b4_timeouts_are_errors() {
    let case = Case::breaker(9);
    case.play("SSTSTTSTT").await;
    assert_eq!((case.state(), case.counts()), (Open, (9, 5)));
}

/// Hystrix shows a half-open circuit as open.
#[tokio::test(start_paused = true)]
async fn b5_admits_one_probe_after_the_sleep_window() {
    let case = Case::tripped().await;
    let _probe = case.start(hangs());
    assert_eq!(case.call(succeeds()).await, Err(ShortCircuited));
    assert_eq!((case.state(), case.calls()), (HalfOpen, 2));
}

#[tokio::test(start_paused = true)]
async fn b6_a_good_probe_closes_it_and_forgets_old_errors() {
    let case = Case::tripped().await;
    assert_eq!(case.call(takes(60)).await, Ok(2));
    assert_eq!(case.state(), Closed);
    case.play("SSS").await;
    assert_eq!((case.state(), case.counts()), (Closed, (4, 0)));
}

#[tokio::test(start_paused = true)]
async fn b7_each_failed_probe_starts_another_sleep() {
    let case = Case::tripped().await;
    for (ending, state) in [
        (Ending::Failure, Open),
        (Ending::Failure, Open),
        (Ending::Success, Closed),
    ] {
        let probe = case.start(ends_after(60, ending));
        assert_eq!(case.call(succeeds()).await, Err(ShortCircuited));
        let _ = probe.await;
        assert_eq!(case.state(), state);
        assert_eq!(case.call(succeeds()).await.is_ok(), state == Closed);
        advance(ms(250)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn b8_a_cancelled_probe_does_not_leave_it_stuck() {
    let case = Case::tripped().await;
    drop(case.start(hangs()));
    advance(ms(2000)).await;
    case.play("S").await;
    assert_eq!(case.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn b9_a_probe_closes_it_while_others_are_refused() {
    let case = Case::tripped().await;
    let probe = case.start(takes(100));
    assert_eq!(case.call(succeeds()).await, Err(ShortCircuited));
    assert_eq!(probe.await.brief(), Ok(2));
    assert_eq!(case.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn b10_handles_with_one_key_share_one_breaker() {
    let case = Case::breaker(3);
    for _ in 0..4 {
        let command = case.registry.command("users");
        let run = command.run(async { Err(Down) }).fallback(|_| Ok(SPARE));
        assert_eq!(case.scope.run(run).await.brief(), Ok(SPARE));
    }
    assert_eq!(case.log()[..3], ["FAILURE FALLBACK_SUCCESS"; 3]);
    assert_eq!(case.log()[3], "SHORT_CIRCUITED FALLBACK_SUCCESS");
}

#[tokio::test(start_paused = true)]
async fn b11_settings_force_it_open_or_closed() {
    let open = Case::new(|it| it.force_open(true)).with_fallback();
    assert_eq!(
        (open.call(succeeds()).await, open.state()),
        (Ok(SPARE), Open)
    );
    let closed = Case::new(|it| it.force_closed(true)).with_fallback();
    assert_eq!(
        (closed.call(succeeds()).await, closed.state()),
        (Ok(1), Closed)
    );
}

#[tokio::test(start_paused = true)]
async fn h1_a_bad_request_is_not_counted() {
    let case = Case::health(20);
    let reply = case.call(ends(Ending::BadRequest)).await;
    assert_eq!((reply, case.counts()), (Err(ErrorKind::BadRequest), (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn h2_cache_hits_are_not_counted() {
    let case = Case::health(20);
    for _ in 0..3 {
        assert_eq!(case.call(succeeds().keyed(1)).await, Ok(1));
    }
    assert_eq!(case.counts(), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn h3_short_circuits_are_not_counted() {
    let case = Case::health(3);
    case.play("FFF").await;
    advance(ms(500)).await;
    for _ in 0..2 {
        assert_eq!(case.call(succeeds()).await, Err(ShortCircuited));
    }
    assert_eq!(case.counts(), (3, 3));
}

/// Hystrix always counts rejections. Here that takes a setting.
#[tokio::test(start_paused = true)]
async fn h4_rejections_count_only_when_asked() {
    let _clock = hold_clock();
    for (count_rejections, counts) in [(false, (10, 0)), (true, (12, 2))] {
        for (isolation, rejection) in [
            (Isolation::Semaphore, SemaphoreRejected),
            (Isolation::Thread, ThreadPoolRejected),
        ] {
            let case = Case::new(|it| it.isolation(isolation).count_rejections(count_rejections));
            let (requests, releases): (Vec<_>, Vec<_>) = (0..10).map(|_| held()).unzip();
            let running: Vec<_> = requests.into_iter().map(|it| case.start(it)).collect();
            for _ in 0..2 {
                assert_eq!(case.call(succeeds()).await, Err(rejection));
            }
            drop(releases);
            assert!(join_all(running).await.iter().all(Result::is_ok));
            assert_eq!(case.counts(), counts);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn h5_calls_count_whatever_becomes_of_their_fallbacks() {
    let case =
        Case::new(|it| it.fallback_max_concurrent_requests(5)).with_async_fallback(400, Ok(SPARE));
    join_all((0..7).map(|_| case.start(fails()))).await;
    assert_eq!(case.log()[..5], ["FAILURE FALLBACK_SUCCESS"; 5]);
    assert_eq!(case.log()[5..], ["FAILURE FALLBACK_REJECTION"; 2]);
    assert_eq!(case.counts(), (7, 7));
}

#[tokio::test(start_paused = true)]
async fn h6_counts_age_out() {
    let case = Case::health(20);
    case.play("SF").await;
    assert_eq!(case.counts(), (2, 1));
    advance(ms(3000)).await;
    assert_eq!(case.counts(), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn to1_times_out_with_no_fallback() {
    let (case, began) = (Case::new(|it| it.timeout(ms(50))), Instant::now());
    assert_eq!(case.call(takes(200)).await, Err(Timeout));
    assert_eq!(began.elapsed(), ms(50));
    assert_eq!(case.log(), ["TIMEOUT FALLBACK_MISSING"]);
}

#[tokio::test(start_paused = true)]
async fn to2_times_out_to_the_fallback_under_either_isolation() {
    let _clock = hold_clock();
    for isolation in [Isolation::Semaphore, Isolation::Thread] {
        let case = Case::new(|it| it.timeout(ms(50)).isolation(isolation)).with_fallback();
        let slow = case.start(takes(200));
        case.backend.until_running(1).await;
        advance(ms(50)).await;
        assert_eq!(slow.await.brief(), Ok(SPARE));
        assert_eq!(case.log(), ["TIMEOUT FALLBACK_SUCCESS"]);
    }
}

#[tokio::test(start_paused = true)]
async fn to3_a_disabled_timeout_never_fires() {
    let case = Case::new(|it| it.timeout(ms(100)).timeout_enabled(false));
    assert_eq!(case.call(takes(900)).await, Ok(1));
    assert_eq!(case.log(), ["SUCCESS"]);
}

/// No thread can be interrupted: by default async work is dropped, and blocking work runs on.
#[tokio::test(start_paused = true)]
async fn to4_a_timeout_drops_async_work_but_not_blocking_work() {
    let _clock = hold_clock();
    let case = Case::new(|it| it.timeout(ms(100))).on_pool(2, 0);
    let (blocks, release) = blocking();
    let calls = [case.start(takes(2000)), case.start(blocks)];
    case.backend.until_running(2).await;
    advance(ms(100)).await;
    for call in calls {
        assert_eq!(call.await.brief(), Err(Timeout));
    }
    eventually(|| case.pool().active == 1).await;
    assert_eq!(case.backend.seen().running, 1);
    drop(release);
    eventually(|| case.pool().active == 0).await;
}

#[tokio::test(start_paused = true)]
async fn to5_the_timeout_does_not_cover_the_fallback() {
    let case = Case::new(|it| it).with_async_fallback(1500, Ok(SPARE));
    assert_eq!(case.call(fails()).await, Ok(SPARE));
}

#[tokio::test(start_paused = true)]
async fn p1_a_full_pool_rejects_to_the_fallback() {
    let _clock = hold_clock();
    let case = Case::new(|it| it).on_pool(1, 1).with_fallback();
    let (request, release) = held();
    let (first, second) = (case.start(request), case.start(succeeds()));
    assert_eq!(case.call(succeeds()).await, Ok(SPARE));
    drop(release);
    assert_eq!((first.await.brief(), second.await.brief()), (Ok(1), Ok(2)));
    assert_eq!(case.log()[2], "THREAD_POOL_REJECTED FALLBACK_SUCCESS");
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn p2_the_rejection_threshold_caps_a_longer_queue() {
    let _clock = hold_clock();
    let case = Case::new(|it| it);
    let pool =
        "hystrix.threadpool.users: {coreSize: 1, maxQueueSize: 10, queueSizeRejectionThreshold: 1}";
    case.registry
        .load(&Config::new().text("pool", ConfigFormat::Yaml, pool))
        .unwrap();
    let _admitted = [case.start(hangs()), case.start(hangs())];
    assert_eq!(case.call(succeeds()).await, Err(ThreadPoolRejected));
    assert_eq!(
        case.log(),
        ["", "", "THREAD_POOL_REJECTED FALLBACK_MISSING"]
    );
}

#[tokio::test(start_paused = true)]
async fn p3_a_cancelled_call_leaves_the_queue_at_once() {
    let _clock = hold_clock();
    let case = Case::new(|it| it).on_pool(1, 1);
    let (request, release) = held();
    let (first, second) = (case.start(request), case.start(succeeds()));
    assert_eq!(case.pool().queued, 1);
    drop(second);
    assert_eq!(case.pool().queued, 0);
    drop(release);
    assert_eq!(first.await.brief(), Ok(1));
    assert_eq!(case.log(), ["SUCCESS", "CANCELLED"]);
    assert_eq!(case.call(succeeds()).await, Ok(2));
}

/// There is no global registry to shut down: a pool ends with its last handle.
#[tokio::test(start_paused = true)]
async fn p4_dropping_the_registry_ends_its_threads() {
    thread_local!(static UNTIL_EXIT: std::sync::Arc<()> = Default::default());
    let _clock = hold_clock();
    let case = Case::new(|it| it).on_pool(1, 0);
    let work = || Ok::<_, Error>(UNTIL_EXIT.with(std::sync::Arc::downgrade));
    let thread = case.command.run_blocking(work).await.unwrap();
    assert_eq!(thread.strong_count(), 1);
    drop(case);
    eventually(|| thread.strong_count() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn s1_a_full_semaphore_rejects_at_once() {
    let one_permit = || Case::new(|it| it.max_concurrent_requests(1));
    for (case, reply, then) in [
        (one_permit(), Err(SemaphoreRejected), "FALLBACK_MISSING"),
        (one_permit().with_fallback(), Ok(SPARE), "FALLBACK_SUCCESS"),
    ] {
        let (first, began) = (case.start(takes(200)), Instant::now());
        assert_eq!(
            (case.call(succeeds()).await, began.elapsed()),
            (reply, ms(0))
        );
        assert_eq!(first.await.brief(), Ok(1));
        assert_eq!(case.log()[1], format!("SEMAPHORE_REJECTED {then}"));
    }
}

#[tokio::test(start_paused = true)]
async fn s2_each_key_has_its_own_permits() {
    let a = Case::new(|it| it.max_concurrent_requests(3));
    let one_permit = |it: CommandSettings| it.max_concurrent_requests(1);
    let b = a.registry.command_with("ads", one_permit).unwrap();
    let in_use = || [&a.command, &b].map(|it| it.snapshot().permits_in_use);
    let mut calls: Vec<_> = (0..6).map(|_| a.start(takes(100))).collect();
    calls.push(start(&a.backend.behind(b.layer()), takes(100)));
    assert_eq!(in_use(), [3, 1]);
    assert_eq!(a.command.snapshot().total[Event::SemaphoreRejected], 3);
    join_all(calls).await;
    assert_eq!(in_use(), [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn s3_cancelling_frees_either_kind_of_permit() {
    let case = Case::new(|it| it).with_async_fallback(500, Ok(SPARE));
    let in_use = || {
        let snapshot = case.command.snapshot();
        (snapshot.permits_in_use, snapshot.fallbacks_running)
    };
    for (request, taken) in [(takes(500), (1, 0)), (fails(), (0, 1))] {
        let call = case.start(request);
        advance(ms(10)).await;
        assert_eq!(in_use(), taken);
        drop(call);
        assert_eq!(in_use(), (0, 0));
    }
    assert_eq!(case.log(), ["CANCELLED", "FAILURE"]);
}

#[tokio::test(start_paused = true)]
async fn f1_a_failure_goes_to_the_fallback_if_there_is_one() {
    let case = Case::new(|it| it).with_fallback();
    assert_eq!(case.call(fails()).await, Ok(SPARE));
    assert_eq!(case.log(), ["FAILURE FALLBACK_SUCCESS"]);

    let case = Case::new(|it| it);
    let error = case.start(fails()).await.unwrap_err();
    assert!(error.find_source::<Down>().is_some());
    assert_eq!(case.log(), ["FAILURE FALLBACK_MISSING"]);
}

#[tokio::test(start_paused = true)]
async fn f2_a_failed_fallback_leaves_both_errors() {
    let case = Case::new(|it| it).with_async_fallback(0, Err("no spare"));
    let error = case.start(fails()).await.unwrap_err();
    assert!(error.find_source::<Down>().is_some());
    assert!(format!("{:#}", error.fallback_error().unwrap()).ends_with("no spare"));
    assert_eq!(case.log(), ["FAILURE FALLBACK_FAILURE"]);
}

#[tokio::test(start_paused = true)]
async fn f3_a_disabled_fallback_is_not_run() {
    let case = Case::new(|it| it.fallback_enabled(false)).with_fallback();
    assert_eq!(case.call(fails()).await, Err(Failure));
    assert_eq!(case.log(), ["FAILURE"]);
}

#[tokio::test(start_paused = true)]
async fn f4_async_fallbacks_have_a_limit() {
    let case =
        Case::new(|it| it.fallback_max_concurrent_requests(1)).with_async_fallback(800, Ok(SPARE));
    let first = case.start(fails());
    advance(ms(50)).await;
    assert_eq!(case.call(fails()).await, Err(Failure));
    assert_eq!(first.await.brief(), Ok(SPARE));
    assert_eq!(
        case.log(),
        ["FAILURE FALLBACK_SUCCESS", "FAILURE FALLBACK_REJECTION"]
    );
}

/// Hystrix replays the error from its cache. Errors are not kept here.
#[tokio::test(start_paused = true)]
async fn f5_a_bad_request_gets_no_fallback() {
    let case = Case::new(|it| it).with_fallback();
    for _ in 0..2 {
        let error = case
            .start(ends(Ending::BadRequest).keyed(1))
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRequest);
        assert!(std::error::Error::source(&error).unwrap().is::<Down>());
    }
    assert_eq!(case.log(), ["BAD_REQUEST"; 2]);
}

#[tokio::test(start_paused = true)]
async fn c1_equal_keys_hit_unless_the_cache_is_off() {
    for (enabled, reply, events) in [
        (true, 1, "SUCCESS RESPONSE_FROM_CACHE"),
        (false, 3, "SUCCESS"),
    ] {
        let case = Case::new(|it| it.request_cache_enabled(enabled));
        for (key, reply) in [(1, 1), (2, 2), (1, reply)] {
            assert_eq!(case.call(succeeds().keyed(key)).await, Ok(reply));
        }
        assert_eq!(case.log(), ["SUCCESS", "SUCCESS", events]);
    }
}

#[tokio::test(start_paused = true)]
async fn c2_overlapping_calls_share_one_execution() {
    let case = Case::new(|it| it);
    for reply in join_all((0..4).map(|_| case.start(takes(200).keyed(1)))).await {
        assert_eq!(reply.brief(), Ok(1));
    }
    assert_eq!(case.calls(), 1);
    assert_eq!(case.log()[1..], ["SUCCESS RESPONSE_FROM_CACHE"; 3]);
}

/// A fallback's answer is kept, as in Hystrix. An error is only shared by those who overlap.
#[tokio::test(start_paused = true)]
async fn c3_a_timeout_is_shared_and_the_late_result_never_shows() {
    let short = || Case::new(|it| it.timeout(ms(200)));
    for (case, reply, executions) in [
        (short(), Err(Timeout), 2),
        (short().with_fallback(), Ok(SPARE), 1),
    ] {
        for shared in join_all((0..2).map(|_| case.start(takes(300).keyed(1)))).await {
            assert_eq!(shared.brief(), reply);
        }
        assert_eq!(case.calls(), 1);
        advance(ms(500)).await;
        assert_eq!(case.call(takes(300).keyed(1)).await, reply);
        assert_eq!(case.calls(), executions);
    }
}

/// Hystrix replays the rejection for the rest of the request.
#[tokio::test(start_paused = true)]
async fn c4_a_rejection_is_not_kept() {
    let _clock = hold_clock();
    let case = Case::new(|it| it).on_pool(1, 0);
    let (request, release) = held();
    let first = case.start(request);
    assert_eq!(
        case.call(succeeds().keyed(1)).await,
        Err(ThreadPoolRejected)
    );
    drop(release);
    assert_eq!(first.await.brief(), Ok(1));
    assert_eq!(case.call(succeeds().keyed(1)).await, Ok(2));
}

/// The log has the execution, which succeeded, where Hystrix has its first caller as cancelled.
#[tokio::test(start_paused = true)]
async fn c5_shared_work_goes_on_until_its_last_caller_leaves() {
    let case = Case::new(|it| it);
    let three = |key| [(); 3].map(|()| case.start(takes(500).keyed(key)));
    let [first, second, third] = three(1);
    drop(first);
    assert_eq!((second.await.brief(), third.await.brief()), (Ok(1), Ok(1)));

    drop(three(2));
    assert_eq!(case.backend.seen().running, 0);
    assert_eq!(case.command.snapshot().permits_in_use, 0);
    let hit = "SUCCESS RESPONSE_FROM_CACHE";
    assert_eq!(case.log(), ["SUCCESS", hit, hit, "CANCELLED"]);
}

#[tokio::test(start_paused = true)]
async fn c6_entries_belong_to_one_command_and_one_scope() {
    let (registry, scope) = (Registry::new(), RequestScope::new());
    let (a, b) = (registry.command("a"), registry.command("b"));
    let store = async |command: &Command, value: u32| {
        let run = command.run(async move { Ok::<_, Error>(value) });
        run.cache_key("key").await.unwrap()
    };
    scope
        .run(async {
            assert_eq!((store(&a, 1).await, store(&b, 2).await), (1, 2));
            assert_eq!((store(&a, 3).await, store(&b, 4).await), (1, 2));
            a.invalidate("key");
            assert_eq!((store(&a, 5).await, store(&b, 6).await), (5, 2));
        })
        .await;
    assert_eq!(RequestScope::new().run(store(&b, 7)).await, 7);
}

/// Hystrix throws when a call with a cache key has no request context.
#[tokio::test(start_paused = true)]
async fn c7_outside_a_scope_calls_run_uncached() {
    let case = Case::new(|it| it);
    assert_eq!(at_once(&case.service, succeeds().keyed(1)), Ok(1));
    assert_eq!(at_once(&case.service, succeeds().keyed(1)), Ok(2));
    assert_eq!(at_once(&case.service, succeeds()), Ok(3));
}
