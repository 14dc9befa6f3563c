//! Whole arrangements under load, with default settings: the guard causes no outage and misses none.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use CircuitState::{Closed, Open};
use futures_util::{FutureExt, future::join_all};
use tokio::{task::JoinSet, time::timeout};

use crate::{backend::*, support::clock::paused_runtime};

/// Starts `calls` calls, one each `every` ms, and gives their results.
async fn spaced_calls<F>(calls: u32, every: u64, mut call: impl FnMut(u32) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    for number in 0..calls {
        tasks.spawn(call(number));
        sleep(ms(every)).await;
    }
    tasks.join_all().await
}

fn has_opened(command: &Command) -> bool {
    let changes = command.snapshot().circuit.recent_changes;
    changes.iter().any(|change| change.to == Open)
}

fn guarded(command: &Command) -> Svc {
    Backend::default().behind(command.layer())
}

/// Whether a task that makes one `call` after another lets a second task run.
async fn lets_others_run<F: Future>(mut call: impl FnMut() -> F) -> bool {
    let has_run = Arc::new(AtomicBool::new(false));
    let flag = has_run.clone();
    tokio::spawn(async move { flag.store(true, Relaxed) });
    for _ in 0..1000 {
        call().await;
    }
    has_run.load(Relaxed)
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_refusals_or_cache_hits_lets_other_tasks_run() {
    let _clock = hold_clock();
    let open = command(|it| it.force_open(true));
    let short_circuit = || open.run(pending::<Reply>()).fallback(|_| Ok(SPARE));
    assert!(lets_others_run(short_circuit).await);

    for isolation in [Isolation::Semaphore, Isolation::Thread] {
        let service = guarded(&command(|it| it.isolation(isolation)));
        let _full = [(); 10].map(|()| start(&service, hangs()));
        assert!(lets_others_run(|| call(&service, hangs())).await);
    }

    let spent = Backend::default().behind(TimeoutLayer::per_request(|_: &Request| ms(0)));
    assert!(lets_others_run(|| call(&spent, hangs())).await);

    let cached = Backend::default().behind(by_key());
    let hits = lets_others_run(|| call(&cached, succeeds().keyed(1)));
    assert!(RequestScope::new().run(hits).await);

    let load = async |_: Vec<u32>| Ok(BatchResults::<u32, u32>::new());
    let collapser = Registry::new().collapser("names").max_pending_keys(1);
    let collapser = collapser.build(&open, load).unwrap();
    let _full = poll_once(collapser.get(1).boxed());
    assert!(lets_others_run(|| collapser.get(2)).await);
}

#[tokio::test(start_paused = true)]
async fn quick_failures_do_not_outvote_slow_successes() {
    for (one_in, fails_after, succeeds_after) in [(10, 2, 300), (3, 2, 900), (10, 600, 900)] {
        let command = command(|it| it.max_concurrent_requests(1000));
        let service = guarded(&command);
        for after_an_outage in [false, true] {
            if after_an_outage {
                sleep(ms(10_000)).await;
                repeat(20, &service, fails).await;
                sleep(ms(5000)).await;
                call(&service, takes(succeeds_after)).await.unwrap();
            }
            let request = |number| match number % one_in {
                0 => ends_after(fails_after, Ending::Failure),
                _ => takes(succeeds_after),
            };
            spaced_calls(3000, 1, |number| call(&service, request(number))).await;
            assert_eq!(command.snapshot().total[Event::ShortCircuited], 0);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_still_run_do_not_keep_a_dead_dependency_closed() {
    for fails_after in [2, 400, 900] {
        let command = command(|it| {
            it.max_concurrent_requests(1000)
                .error_threshold_percentage(100)
        });
        let service = guarded(&command);
        let request = || ends_after(fails_after, Ending::Failure);
        spaced_calls(1200, 1, |_| call(&service, request())).await;
        assert!(command.snapshot().total[Event::ShortCircuited] > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_further_in_gets_the_outer_fallback_and_tells_the_outer_breaker_nothing() {
    let registry = Registry::new();
    let (users, page) = (registry.command("users"), registry.command("page"));
    let inner = guarded(&users);
    let bare = breaker(|it| it);
    let outer = page.layer().fallback(FallbackLayer::value(SPARE));
    let routes = [
        Svc::new(outer.layer(late(0, inner.clone()))),
        Svc::new(
            (
                FallbackLayer::value(SPARE),
                CircuitBreakerLayer::new(bare.clone()),
            )
                .layer(inner.clone()),
        ),
    ];
    let _full = [(); 10].map(|()| start(&inner, hangs()));
    for is_open in [false, true] {
        users.update(|it| it.force_open(is_open)).unwrap();
        for route in routes.iter().cycle().take(60) {
            assert_eq!(call(route, succeeds()).await.brief(), Ok(SPARE));
        }
    }
    assert_eq!([page.circuit_breaker(), &bare].map(health), [(0, 0); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_dependency_opens_whoever_ends_the_wait() {
    type Caller = fn(Svc) -> Call;
    let callers: [(u64, Caller); 4] = [
        (1000, |users| {
            let left = timeout(ms(990), users.oneshot(hangs()));
            left.map(|_| Ok(SPARE)).boxed()
        }),
        (3000, |users| {
            command(|it| it).run(users.oneshot(hangs())).boxed()
        }),
        (1000, |users| {
            let handler = late(510, users).oneshot(hangs());
            command(|it| it).run(handler).boxed()
        }),
        (1000, |users| {
            let impatient = tower::timeout::Timeout::new(users, ms(100));
            impatient.oneshot(hangs()).map(|_| Ok(SPARE)).boxed()
        }),
    ];
    for (case, (own_timeout, caller)) in callers.into_iter().enumerate() {
        let users = command(|it| it.timeout(ms(own_timeout)));
        let service = guarded(&users);
        spaced_calls(20, 50, |_| call(&service, takes(20))).await;
        spaced_calls(100, 50, |_| caller(service.clone())).await;
        assert!(has_opened(&users), "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn impatient_callers_do_not_open_a_slow_healthy_dependency() {
    for patient_one_in in [2, 19] {
        let users = command(|it| it.max_concurrent_requests(100));
        let service = guarded(&users);
        let hasty = Svc::new(TimeoutLayer::new(ms(550)).layer(service.clone()));
        let caller = |number: u32| match (number + 1) % patient_one_in {
            0 => call(&service, takes(600)),
            _ => call(&hasty, takes(600)),
        };
        spaced_calls(400, 100, caller).await;
        assert!(!has_opened(&users), "one in {patient_one_in}");
    }
}

#[tokio::test(start_paused = true)]
async fn callers_who_leave_a_slow_path_early_do_not_shut_out_those_of_a_quick_one() {
    for is_open_at_first in [false, true] {
        let users = command(|it| it);
        let service = guarded(&users);
        let hasty = Svc::new(TimeoutLayer::new(ms(100)).layer(service.clone()));
        if is_open_at_first {
            call(&service, takes(2)).await.unwrap();
            spaced_calls(50, 40, |_| call(&hasty, hangs())).await;
            assert!(has_opened(&users));
        }
        let caller = |number: u32| match number % 7 {
            0 => call(&service, takes(2)),
            _ => call(&hasty, takes(200)),
        };
        spaced_calls(200, 40, caller).await;
        let served = spaced_calls(700, 40, caller).await;
        assert_eq!(served.iter().filter(|it| it.is_ok()).count(), 100);
        assert_eq!(has_opened(&users), is_open_at_first);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_has_time_to_use_the_fallback_for_a_hung_dependency() {
    let (page, users) = (
        command(|it| it.max_concurrent_requests(100)),
        command(|it| it),
    );
    let answers = spaced_calls(240, 125, |_| {
        let lookup = users.run(pending::<Reply>()).fallback(|_| Ok(SPARE));
        page.run(lookup.then(|answer| sleep(ms(20)).map(|()| answer)))
    });
    assert!(answers.await.iter().all(Result::is_ok));
    assert!(has_opened(&users) && !has_opened(&page));
}

#[tokio::test(start_paused = true)]
async fn time_in_our_queue_is_not_the_dependencys() {
    let users = command(|it| it.max_concurrent_requests(4).max_wait(ms(5000)));
    let backend = Backend::default();
    let service = backend.behind(users.layer());
    let replies = spaced_calls(600, 50, |_| call(&service, takes(600))).await;
    let served = replies.iter().flatten().count() as u32;
    assert!(!has_opened(&users));
    assert_eq!(backend.seen().calls, served, "a call began too late");
    assert!(served >= 190, "{served}");

    spaced_calls(400, 50, |_| call(&service, hangs())).await;
    assert!(has_opened(&users));
}

#[tokio::test(start_paused = true)]
async fn a_queue_does_not_hide_a_hung_dependency() {
    for has_succeeded in [false, true] {
        let users = command(|it| it.max_wait(ms(5000)));
        let service = guarded(&users);
        if has_succeeded {
            call(&service, takes(5)).await.unwrap();
        }
        spaced_calls(1000, 4, |_| call(&service, hangs())).await;
        assert!(has_opened(&users));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_refuses_a_queued_call_that_is_too_late_to_finish() {
    let _clock = hold_clock();
    let registry = Registry::new();
    let one_thread = |pool: ThreadPoolBuilder| pool.core_size(1).queue_size(1);
    registry.configure_thread_pool("users", one_thread).unwrap();
    let (users, backend) = (registry.command("users"), Backend::default());
    let service = backend.behind(users.layer());

    let (request, release) = held();
    let [first, queued] = [request, hangs()].map(|it| start(&service, it));
    backend.until_running(1).await;
    advance(ms(600)).await;
    drop(release);
    assert_eq!(first.await.brief(), Ok(1));
    eventually(|| backend.seen().calls == 2 || users.snapshot().running == 0).await;
    eventually(|| backend.seen().calls == 2 || registry.snapshot().thread_pools[0].active == 0)
        .await;
    assert_eq!(backend.seen().calls, 1);
    assert_eq!(queued.await.brief(), Err(ErrorKind::ThreadPoolRejected));
    assert_eq!(health(users.circuit_breaker()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn answers_that_came_in_time_survive_a_stall_of_our_own() {
    for stall in [1000, 1100, 11_000] {
        let users = command(|it| it.max_concurrent_requests(1000));
        let service = guarded(&users);
        let (requests, releases): (Vec<_>, Vec<_>) = (0..1000).map(|_| held()).unzip();
        let calls: Vec<_> = requests.into_iter().map(|it| start(&service, it)).collect();
        drop(releases);
        advance(ms(stall)).await;
        assert_eq!(join_all(calls).await.iter().flatten().count(), 1000);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_a_stall_of_our_own_interrupted_do_not_count() {
    let users = command(|it| it.max_concurrent_requests(100));
    let service = guarded(&users);
    let two_steps = || {
        Request::new(async || {
            sleep(ms(20)).await;
            sleep(ms(20)).await;
            Ending::Success
        })
    };
    let [stay, leave] = [(); 2].map(|()| [(); 50].map(|()| start(&service, two_steps())));
    advance(ms(11_000)).await;
    drop(leave);
    assert_eq!(join_all(stay).await.iter().flatten().count(), 50);
    assert_eq!(health(users.circuit_breaker()), (50, 0));
}

#[tokio::test(start_paused = true)]
async fn an_async_fallback_is_left_time_to_answer() {
    let registry = Registry::new();
    let [page, cache] = ["page", "cache"].map(|key| registry.command(key));
    let query = async |_| {
        sleep(ms(200)).await;
        Ok(SPARE)
    };
    let lookup = cache.run(pending::<Reply>()).fallback_async(query);
    assert_eq!(page.run(lookup).await.brief(), Ok(SPARE));

    let hangs = |_: Vec<u32>| pending::<Result<BatchResults<u32, u32>, BoxError>>();
    let names = registry.collapser("names").build(&cache, hangs).unwrap();
    let lookup = FallbackLayer::with_async(query).layer(names.clone());
    assert_eq!(
        page.run_borrowed(lookup.oneshot(1)).await.brief(),
        Ok(SPARE)
    );
    let lookup = FallbackLayer::value(SPARE).layer(names);
    assert_eq!(
        page.run_borrowed(lookup.oneshot(1)).await.brief(),
        Ok(SPARE)
    );
}

#[tokio::test(start_paused = true)]
async fn the_order_of_joined_calls_does_not_decide_the_blame() {
    for is_first in [true, false] {
        let bare = breaker(|it| it);
        let buffered = ServiceBuilder::new()
            .map_err(Error::from)
            .buffer(1)
            .layer(TimeoutLayer::new(ms(10_000)))
            .service(Backend::default());
        let hung = Backend::default().behind(CircuitBreakerLayer::new(bare.clone()));
        let mut calls = vec![call(&Svc::new(buffered), hangs()), call(&hung, hangs())];
        if is_first {
            calls.reverse();
        }
        let handler = service_fn(|calls: Vec<Call>| join_all(calls).map(Ok::<_, Error>));
        let timed = TimeoutLayer::new(ms(1000)).layer(handler);
        timed.oneshot(calls).await.unwrap_err();
        assert_eq!(health(&bare), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn shared_work_does_not_run_under_the_deadline_of_whoever_polls_it() {
    let registry = Registry::new();
    let [users, replica] = ["users", "replica"].map(|key| registry.command(key));
    let hasty = registry.command_with("hasty", |it| it.timeout(ms(100)));
    let lookup = || {
        let query = replica.run(sleep(ms(220)).map(|()| Ok::<_, Error>(SPARE)));
        let failing = users.run(sleep(ms(20)).map(|()| Err::<u32, _>(Down)));
        let query = async |_| Ok(query.await?);
        failing.fallback_async(query).cache_key(7)
    };
    let scope = RequestScope::new();
    let first = poll_once(scope.run(lookup()).boxed());
    let second = scope.run(hasty.unwrap().run(lookup())).await;
    assert_eq!(second.brief(), Err(ErrorKind::Timeout));
    assert_eq!(first.await.brief(), Ok(SPARE));
}

#[tokio::test(start_paused = true)]
async fn a_buffer_between_a_commands_layers_changes_no_count() {
    let users = command(|it| it);
    let service = ServiceBuilder::new()
        .layer(users.fallback_layer(FallbackLayer::value(SPARE)))
        .buffer(1)
        .layer(users.circuit_breaker_layer())
        .buffer(1)
        .layer(users.timeout_layer())
        .service(Backend::default().bare());
    let scope = RequestScope::new();
    let reply = scope.run(call(&Svc::new(service), fails())).await;
    assert_eq!(reply.brief(), Ok(SPARE));
    assert_eq!(logged(&scope), ["FAILURE FALLBACK_SUCCESS"]);
    let counts = format!("{:?}", users.snapshot().total);
    assert_eq!(counts, "{Failure: 1, FallbackSuccess: 1}");
}

#[cfg(feature = "retry")]
#[tokio::test(start_paused = true)]
async fn an_error_that_is_retried_is_not_counted_as_reaching_the_caller() {
    for (failures, counts) in [
        (1, "{Success: 1, Failure: 1, Retry: 1}"),
        (
            9,
            "{Failure: 2, FallbackMissing: 1, ExceptionThrown: 1, Retry: 1}",
        ),
    ] {
        let (users, attempts) = (
            command(|it| it.max_retries(1)),
            Arc::new(std::sync::atomic::AtomicU32::new(0)),
        );
        let flaky = ServiceBuilder::new()
            .retry(users.retry_policy().idempotent_if(|(): &()| true))
            .layer(users.layer())
            .service_fn(move |()| {
                let is_up = attempts.fetch_add(1, Relaxed) >= failures;
                std::future::ready(is_up.then_some(()).ok_or(Down))
            });
        let _held = flaky.oneshot(()).await;
        assert_eq!(format!("{:?}", users.snapshot().total), counts);
    }
}

#[tokio::test(start_paused = true)]
async fn each_error_names_its_own_origin() {
    let (users, db) = (
        command(|it| it),
        CircuitBreaker::builder("db").build().unwrap(),
    );
    db.force_open();
    let query = Backend::default().behind(CircuitBreakerLayer::new(db));
    let error = users.run(query.oneshot(succeeds())).await.unwrap_err();
    let message = format!("{error:#}");
    assert!(message.contains("`db` was short-circuited"), "{message}");
    assert_eq!(users.snapshot().total[Event::ShortCircuited], 0);
    assert_eq!(users.circuit_breaker().state(), Closed);

    let backend = Backend::default();
    let hung = || FallbackLayer::with_async(|_| pending::<Result<u32, BoxError>>());
    let full = backend.behind(SemaphoreBulkheadLayer::new(1));
    let full_fallback = backend.behind(hung().max_concurrent_requests(1));
    let _running = (start(&full, hangs()), start(&full_fallback, fails()));
    for (service, request, advice) in [
        (
            backend.behind(TimeoutLayer::new(ms(5))),
            hangs(),
            "TimeoutLayer",
        ),
        (full, hangs(), "SemaphoreBulkheadLayer"),
        (backend.behind(hung()), fails(), "FallbackLayer::timeout"),
        (full_fallback, fails(), "FallbackLayer::max_"),
    ] {
        let message = call(&service, request).await.unwrap_err().to_string();
        assert!(
            message.contains(advice) && !message.contains("isolation."),
            "{message}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn commands_that_share_a_cache_layer_keep_their_own_entries() {
    let (registry, cache, backend) = (Registry::new(), by_key(), Backend::default());
    let [users, orders] = ["users", "orders"]
        .map(|key| backend.behind(registry.command(key).layer().cache(cache.clone())));
    let both = async || {
        let user = call(&users, succeeds().keyed(7)).await.unwrap();
        [user, call(&orders, succeeds().keyed(7)).await.unwrap()]
    };
    let in_one_request = async {
        assert_eq!([both().await, both().await], [[1, 2]; 2]);
        cache.invalidate(&7);
        assert_eq!(both().await, [3, 4]);
    };
    RequestScope::new().run(in_one_request).await;
}

#[tokio::test(start_paused = true)]
async fn each_nested_command_adds_less_than_a_kibibyte_to_a_future() {
    let users = command(|it| it);
    let work = async {
        let buffer = [7_u8; 1024];
        sleep(ms(1)).await;
        Ok::<_, Error>(u32::from(std::hint::black_box(buffer)[0]))
    };
    let mut sizes = vec![size_of_val(&work)];
    let one = users.run(work).fallback(|_| Ok(SPARE));
    sizes.push(size_of_val(&one));
    let two = users.run_borrowed(one).fallback_async(async |_| Ok(SPARE));
    sizes.push(size_of_val(&two));
    let three = users.run(two).fallback(|_| Ok(SPARE));
    sizes.push(size_of_val(&three));
    let four = users.run(three).fallback(|_| Ok(SPARE)).cache_key(1);
    sizes.push(size_of_val(&four));
    assert!(
        sizes.is_sorted_by(|inner, outer| *outer < inner + 1024),
        "{sizes:?}"
    );
    assert_eq!(four.await.brief(), Ok(7));
}

#[test]
fn a_batch_sent_from_an_idle_runtime_does_not_hang_callers_on_another() {
    let (busy, idle, registry) = (paused_runtime(), paused_runtime(), Registry::new());
    let load = async |ids: Vec<u32>| Ok(ids.into_iter().map(|id| (id, id)).collect());
    let names = registry
        .collapser("names")
        .global()
        .max_requests_in_batch(2);
    let names = names.build(&registry.command("users"), load).unwrap();

    let join = |runtime: &tokio::runtime::Runtime, key| {
        let _runtime = runtime.enter();
        poll_once(names.get(key).boxed())
    };
    let (waits, _fills_the_batch) = (join(&busy, 1), join(&idle, 2));
    let reply = busy.block_on(async { timeout(ms(1200), waits).await });
    assert_eq!(reply.unwrap().brief(), Err(ErrorKind::Timeout));
}
