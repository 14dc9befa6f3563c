//! A process has one global recorder, so this is its only test that installs one.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use tower_hystrix::{Error, Registry};

use crate::support::logs::Log;

#[tokio::test(start_paused = true)]
async fn a_missing_recorder_is_logged_once_and_a_late_one_misses_nothing() {
    let log = Log::global();
    let registry = Registry::new();
    tokio::spawn(
        registry
            .metrics_publisher()
            .publish_every(Duration::from_secs(1)),
    );
    let call_and_wait = async || {
        let call = registry.command("users").run(async { Ok::<_, Error>(()) });
        call.await.unwrap();
        // The paused clock stands still while the blocking pool works.
        tokio::time::sleep(Duration::from_millis(2500)).await;
    };

    call_and_wait().await;
    let log = log.text();
    assert_eq!(log.matches("no recorder of `metrics`").count(), 1);

    let recorder = PrometheusBuilder::new().install_recorder().unwrap();
    for calls in [2, 3] {
        call_and_wait().await;
        let line =
            format!("hystrix_calls_total{{command=\"users\",outcome=\"success\"}} {calls}\n");
        assert!(recorder.render().contains(&line));
    }
}
