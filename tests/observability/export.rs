use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::UNIX_EPOCH,
};

use futures_util::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use tokio::{sync::Semaphore, time::advance};
use tower::{ServiceBuilder, ServiceExt};
use tower_hystrix::*;

use crate::calls::*;

type Samples = BTreeMap<String, f64>;

fn samples(text: &str) -> Samples {
    let lines = text.lines().filter(|line| line.starts_with("hystrix_"));
    let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
    pairs
        .map(|(series, value)| (series.into(), value.parse().unwrap()))
        .collect()
}

fn recorder() -> PrometheusRecorder {
    PrometheusBuilder::new().build_recorder()
}

fn scrape(publisher: &MetricsPublisher, recorder: &PrometheusRecorder) -> Samples {
    metrics::with_local_recorder(recorder, || publisher.publish());
    samples(&recorder.handle().render())
}

const SUCCESSES: &str = r#"hystrix_calls_total{command="users",outcome="success"}"#;

#[tokio::test(start_paused = true)]
async fn outcomes_add_up_to_the_calls_and_outlast_the_window() {
    let registry = Registry::new();
    let users = registry.command("users");
    succeed(&users, 10).await;
    fail(&users, 15).await;
    advance(ms(3_600_000)).await;

    let samples = samples(&registry.prometheus_text());
    let calls = samples
        .iter()
        .filter(|(series, _)| series.starts_with("hystrix_calls_total"));
    assert_eq!(calls.map(|(_, count)| count).sum::<f64>(), 25.0);
    for (series, value) in [
        (SUCCESSES, 10.0),
        (
            r#"hystrix_calls_total{command="users",outcome="short_circuited"}"#,
            5.0,
        ),
        (
            r#"hystrix_calls_total{command="users",outcome="timeout"}"#,
            0.0,
        ),
        (
            r#"hystrix_events_total{command="users",event="fallback_missing"}"#,
            15.0,
        ),
        (r#"hystrix_latency_seconds_count{command="users"}"#, 20.0),
        (
            r#"hystrix_circuit_state{command="users",state="open"}"#,
            1.0,
        ),
        (
            r#"hystrix_circuit_state{command="users",state="closed"}"#,
            0.0,
        ),
    ] {
        assert_eq!(samples[series], value, "{series}");
    }
}

#[tokio::test(start_paused = true)]
async fn latency_is_a_cumulative_histogram() {
    let registry = Registry::new();
    let users = registry
        .command_with("users", |it| it.timeout_enabled(false))
        .unwrap();
    join_all([3, 40, 40, 700, 90_000].map(|time| users.run(answer_after(time)))).await;

    let text = registry.prometheus_text();
    assert!(text.contains("# TYPE hystrix_latency_seconds histogram\n"));
    let samples = samples(&text);
    let bucket =
        |le| samples[&format!(r#"hystrix_latency_seconds_bucket{{command="users",le="{le}"}}"#)];
    let bounds = ["0.0025", "0.005", "0.025", "0.05", "1", "60", "+Inf"];
    assert_eq!(bounds.map(bucket), [0.0, 1.0, 1.0, 3.0, 4.0, 4.0, 5.0]);
    let sum = samples[r#"hystrix_latency_seconds_sum{command="users"}"#];
    assert!((sum - 90.783).abs() < 1e-6, "{sum}");
}

#[test]
fn each_half_of_the_policy_is_marked() {
    let registry = Registry::adaptive();
    registry
        .command_with("sized", |it| it.max_concurrent_requests(5))
        .unwrap();
    registry
        .command_with("tuned", |it| it.request_volume_threshold(5))
        .unwrap();
    let samples = samples(&registry.prometheus_text());
    for (key, marks) in [("sized", [0.0, 1.0]), ("tuned", [1.0, 0.0])] {
        let mark = |half| samples[&format!(r#"hystrix_{half}_adaptive{{command="{key}"}}"#)];
        assert_eq!(["semaphore", "circuit"].map(mark), marks);
    }
}

#[tokio::test(start_paused = true)]
async fn an_overload_shows_the_limit_its_cause_and_whose_calls_were_rejected() {
    let (registry, workers) = (Registry::adaptive(), Semaphore::new(4));
    let users = registry.command("users");
    let serve = async || {
        let _worker = workers.acquire().await;
        answer_after(10).await
    };
    // Twice what the workers can take, for ten seconds.
    let call = async |n: u64| {
        tokio::time::sleep(ms(n * 5 / 4)).await;
        Priority::Sheddable.run(users.run_borrowed(serve())).await
    };
    let outcomes = FuturesUnordered::from_iter((0..8000).map(call));
    let outcomes: Vec<_> = outcomes.collect().await;
    let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    let rejected = errors.filter(|it| it.kind() == ErrorKind::SemaphoreRejected);

    let (samples, snapshot) = (samples(&registry.prometheus_text()), users.snapshot());
    let sample =
        |name, labels: String| samples[&format!(r#"hystrix_{name}{{command="users"{labels}}}"#)];
    let of_priority = |name| sample("calls_rejected_total", format!(r#",priority="{name}""#));
    assert_eq!(
        ["critical", "normal", "sheddable"].map(of_priority),
        [0.0, 0.0, rejected.count() as f64]
    );
    let change = snapshot.last_limit_change.unwrap();
    assert_eq!(
        sample("semaphore_permit_limit", String::new()),
        snapshot.permit_limit as f64
    );
    let cause = format!(r#",cause="{}""#, change.cause.as_str());
    let at = sample("semaphore_limit_moved_timestamp_seconds", cause);
    assert_eq!(
        at,
        change.at.duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
    );
}

#[tokio::test(start_paused = true)]
async fn an_experiment_shows_until_it_ends_and_its_calls_stay_counted() {
    let registry = Registry::new();
    let experiment = |it: CommandSettings| it.inject_errors(100).experiment_duration(ms(60_000));
    let users = registry.command_with("users", experiment).unwrap();
    users.run(answer_after(0)).await.unwrap_err();
    for left in [20.0, 0.0] {
        advance(ms(40_000)).await;
        let samples = samples(&registry.prometheus_text());
        assert_eq!(
            samples[r#"hystrix_experiment_seconds_left{command="users"}"#],
            left
        );
        assert_eq!(
            samples[r#"hystrix_injected_calls_total{command="users"}"#],
            1.0
        );
    }
}

#[test]
fn a_name_stays_one_label_value() {
    let registry = Registry::new();
    registry.command("a\"} 1\n\\é");
    let samples = samples(&registry.prometheus_text());
    assert_eq!(
        samples[r#"hystrix_calls_running{command="a\"} 1\n\\é"}"#],
        0.0
    );
}

#[tokio::test]
async fn the_facade_gets_the_same_series_from_an_exporter_with_no_set_up() {
    let registry = Registry::new();
    use_pool(&registry).await;
    collapse(&registry).await;
    fail(&registry.command("with \"quotes\"\n"), 3).await;

    let published = scrape(&registry.metrics_publisher(), &recorder());
    assert_eq!(
        published[r#"hystrix_thread_pool_executed_total{thread_pool="io"}"#],
        1.0
    );
    assert_eq!(
        published[r#"hystrix_collapser_keys_total{collapser="names"}"#],
        3.0
    );
    let mut direct = samples(&registry.prometheus_text());
    // On the real clock, a peak may have aged out between the two readings.
    for (series, value) in direct
        .iter_mut()
        .filter(|(series, _)| series.contains("_peak"))
    {
        *value = published[series];
    }
    assert_eq!(published, direct);
}

#[tokio::test(start_paused = true)]
async fn a_recorder_misses_nothing_whenever_it_is_installed() {
    let (registry, early, late) = (Registry::new(), recorder(), recorder());
    let publisher = registry.metrics_publisher();
    assert!(scrape(&publisher, &early).is_empty());
    succeed(&registry.command("users"), 3).await;
    publisher.publish();
    assert_eq!(scrape(&publisher, &early)[SUCCESSES], 3.0);
    assert_eq!(scrape(&publisher, &late)[SUCCESSES], 3.0);
}

#[tokio::test(start_paused = true)]
async fn publishing_again_counts_nothing_twice() {
    let (registry, recorder) = (Registry::new(), recorder());
    succeed(&registry.command("users"), 3).await;
    let publisher = registry.metrics_publisher();
    let first = scrape(&publisher, &recorder);
    assert_eq!(scrape(&publisher, &recorder), first);
    assert_eq!(scrape(&registry.metrics_publisher(), &recorder), first);
}

/// A recorder of the older `metrics` that, like statsd's, can only add to a counter.
#[derive(Clone, Default)]
struct Statsd(Arc<Mutex<Vec<u64>>>);

mod statsd {
    use metrics_0_24::*;

    use super::{Arc, Statsd};

    impl CounterFn for Statsd {
        fn increment(&self, value: u64) {
            self.0.lock().unwrap().push(value);
        }

        fn absolute(&self, _: u64) {}
    }

    impl Recorder for Statsd {
        fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
        fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

        fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
            if key.labels().any(|label| label.value() == "success") {
                Counter::from_arc(Arc::new(self.clone()))
            } else {
                Counter::noop()
            }
        }

        fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
            Gauge::noop()
        }

        fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
            Histogram::noop()
        }
    }
}

#[tokio::test(start_paused = true)]
async fn recorders_of_both_versions_get_each_call_once() {
    let (registry, new, old) = (Registry::new(), recorder(), Statsd::default());
    let _installed = metrics_0_24::set_default_local_recorder(&old);
    for (calls, total) in [(3, 3.0), (0, 3.0), (2, 5.0)] {
        succeed(&registry.command("users"), calls).await;
        assert_eq!(
            scrape(&registry.metrics_publisher(), &new)[SUCCESSES],
            total
        );
    }
    assert_eq!(*old.0.lock().unwrap(), [3, 0, 2]);
}

#[test]
fn a_scrape_waits_for_the_blocking_pool_and_not_on_a_worker() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.max_blocking_threads(1).build().unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    runtime.spawn_blocking(move || released.recv());

    let registry = Registry::new();
    runtime.block_on(async {
        let mut scrape = Box::pin(registry.prometheus_scrape());
        assert!((&mut scrape).now_or_never().is_none());
        registry.command("users");
        drop(release);
        assert_eq!(samples(&scrape.await)[SUCCESSES], 0.0);
    });
}

#[tokio::test(start_paused = true)]
async fn a_command_that_is_evicted_and_made_again_keeps_counting() {
    let (registry, recorder) = (Registry::new(), recorder());
    let publisher = registry.metrics_publisher();
    let hosts = ServiceBuilder::new()
        .layer(registry.keyed("host", |host: &char| *host).max_keys(1))
        .service_fn(|_| answer_after(0));
    let call_after_a_pause = async |host, times| {
        advance(ms(60_000)).await;
        for _ in 0..times {
            hosts.clone().oneshot(host).await.unwrap();
        }
    };
    let [calls, timed, closed] = [
        r#"hystrix_calls_total{command="host#a",outcome="success"}"#,
        r#"hystrix_latency_seconds_count{command="host#a"}"#,
        r#"hystrix_circuit_state{command="host#a",state="closed"}"#,
    ];
    let figures = || {
        let samples = scrape(&publisher, &recorder);
        [calls, timed, closed].map(|series| samples[series])
    };

    call_after_a_pause('a', 5).await;
    assert_eq!(figures(), [5.0, 5.0, 1.0]);
    call_after_a_pause('b', 1).await;
    assert_eq!(figures(), [5.0, 5.0, 0.0]);
    assert!(!registry.prometheus_text().contains("host#a"));
    call_after_a_pause('a', 2).await;
    assert_eq!(figures(), [7.0, 7.0, 1.0]);

    // Evicted, made again and past its old count, all between two scrapes.
    call_after_a_pause('b', 1).await;
    call_after_a_pause('a', 10).await;
    assert_eq!(figures(), [17.0, 17.0, 1.0]);
}

#[tokio::test(start_paused = true)]
async fn a_new_group_leaves_one_current_info_series() {
    let (registry, recorder) = (Registry::new(), recorder());
    let (publisher, users) = (registry.metrics_publisher(), registry.command("users"));
    scrape(&publisher, &recorder);
    users.update(|it| it.group("accounts")).unwrap();
    let mut current = scrape(&publisher, &recorder);
    current.retain(|series, value| series.starts_with("hystrix_command_info") && *value == 1.0);
    let expected = r#"hystrix_command_info{command="users",group="accounts",thread_pool="accounts",isolation="semaphore"}"#;
    assert_eq!(Vec::from_iter(current.keys()), [expected]);
}
