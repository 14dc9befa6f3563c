//! Ribbon's lines in a configuration file.

use tower_hystrix::Severity;

use crate::{
    fleet::{Request::*, *},
    support::configs::properties,
};

#[tokio::test(start_paused = true)]
async fn a_files_list_is_live_and_outranks_code_and_discovery() {
    let fleet = Fleet::of(1);
    let load = |text: &str| fleet.registry.load(&properties(text));
    load("stock.ribbon.listOfServers=r1:80, r2:80").unwrap();
    let discovered = futures_util::stream::iter([addresses([9])]);
    fleet.command.follow_replicas(discovered);
    let log = fleet.offer(Read, 100, 1).await;
    assert_eq!(log.share_of(1) + log.share_of(2), 1.0);

    let error = load("stock.ribbon.listOfServers=r3:80,http://ann:secret@r4").unwrap_err();
    let error = error.to_string();
    assert!(error.contains("app.properties:1") && error.contains("number 2 has"));
    assert!(!error.contains("secret"), "{error}");
    assert_eq!(fleet.numbers(), [1, 2]);

    load("hystrix.command.stock.replicas.listOfServers=r5:80").unwrap();
    assert_eq!(fleet.call(Read).await.unwrap(), 5);
    load("hystrix.command.stock.fallback.enabled=true").unwrap();
    assert_eq!(fleet.call(Read).await.unwrap(), 9);
}

#[tokio::test(start_paused = true)]
async fn an_emptied_list_keeps_the_last() {
    let fleet = Fleet::with(|it| it);
    for list in ["r1:80", ""] {
        let text = format!("stock.ribbon.listOfServers={list}\nribbon.MaxAutoRetriesNextServer=1");
        fleet.registry.load(&properties(&text)).unwrap();
        assert_eq!(fleet.call(Write).await.unwrap(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn ribbons_count_of_other_servers_applies_and_no_line_repeats_a_write() {
    let fleet = Fleet::of(6);
    fleet.let_all(|_| Fate::Fails(ms(1)));
    let all = "ribbon.MaxAutoRetriesNextServer=1\nribbon.OkToRetryOnAllOperations=true";
    let own = format!("{all}\nstock.ribbon.MaxAutoRetriesNextServer=4");
    for (text, attempts) in [(all, 2), (&own, 5)] {
        fleet.registry.load(&properties(text).strict(true)).unwrap();
        for (request, attempts) in [(Read, attempts), (Write, 1)] {
            fleet.call(request).await.unwrap_err();
            assert_eq!(fleet.take_attempts().len(), attempts);
        }
    }
    let report = properties(all).check().unwrap();
    let [applied, noted] = report.diagnostics() else {
        panic!("{:?}", report.diagnostics());
    };
    assert_eq!([applied.severity, noted.severity], [Severity::Note; 2]);
    assert!(applied.message.contains("replicas.maxRetries"));
    assert!(noted.message.contains("`idempotent_if`"));
}
