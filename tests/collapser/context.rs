use tokio::join;
use tower::{Layer, ServiceExt};
use tracing::{Instrument, Span};
use tracing_subscriber::registry::{LookupSpan, Registry as Spans};

use crate::*;

async fn two_requests(f: &Fixture) {
    join!(
        RequestScope::new().run(f.values([1, 2])),
        RequestScope::new().run(f.values([3, 4])),
        f.values([5, 6]),
    );
}

#[tokio::test(start_paused = true)]
async fn each_scope_has_its_own_batches_and_so_do_lookups_in_none() {
    let f = Fixture::plain();
    two_requests(&f).await;
    assert_eq!(f.sorted_batches(), [[1, 2], [3, 4], [5, 6]]);
}

#[tokio::test(start_paused = true)]
async fn a_global_collapser_batches_across_scopes() {
    let f = Fixture::new(|c| c.global());
    two_requests(&f).await;
    assert_eq!(f.batches(), [[1, 2, 3, 4, 5, 6]]);
}

tokio::task_local!(static USER: &'static str);

#[derive(Clone, Debug, PartialEq)]
struct Seen {
    in_scope: bool,
    in_span: bool,
    knows_user: bool,
    time_left: Option<Duration>,
}

fn is_within_request() -> bool {
    let within = Span::current().with_subscriber(|(id, subscriber)| {
        let span = subscriber
            .downcast_ref::<Spans>()
            .unwrap()
            .span(id)
            .unwrap();
        span.scope().any(|it| it.name() == "request")
    });
    within == Some(true)
}

/// What the batch function sees of a caller that has every kind of context, and that caller's log.
async fn seen_by_the_batch(global: bool) -> (Seen, String) {
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
    let registry = Registry::new();
    let builder = registry.collapser("lookups");
    let builder = if global { builder.global() } else { builder };
    let collapser = builder.build(&registry.command("backend"), |_| async {
        let seen = Seen {
            in_scope: RequestScope::current().is_some(),
            in_span: is_within_request(),
            knows_user: USER.try_with(|_| ()).is_ok(),
            time_left: time_left(),
        };
        Ok([((), seen)].into_iter().collect())
    });
    let lookup = TimeoutLayer::new(ms(50)).layer(collapser.unwrap());
    let lookup = lookup
        .oneshot(())
        .instrument(tracing::info_span!("request"));
    let scope = RequestScope::new();
    let seen = scope.run(USER.scope("ada", lookup)).await.unwrap();
    (seen, scope.log().to_string())
}

#[tokio::test(start_paused = true)]
async fn a_global_batch_has_nothing_of_any_caller() {
    let nothing = Seen {
        in_scope: false,
        in_span: false,
        knows_user: false,
        time_left: Some(ms(1000)),
    };
    assert_eq!(seen_by_the_batch(true).await, (nothing, String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_scopes_batch_runs_in_that_scope_but_under_no_callers_deadline() {
    let (seen, log) = seen_by_the_batch(false).await;
    assert!(seen.in_scope && seen.in_span);
    assert_eq!(seen.time_left, Some(ms(1000)));
    assert_eq!(log, "backend[SUCCESS][0ms]");
}

#[tokio::test(start_paused = true)]
async fn one_callers_timeout_ends_its_own_wait_and_no_other() {
    let f = Fixture::new(|c| c.global());
    let began = Instant::now();
    let hasty = async {
        let lookup = TimeoutLayer::new(ms(30)).layer(f.collapser.clone());
        (lookup.oneshot(1).await.unwrap_err().kind(), began.elapsed())
    };
    let (hasty, patient) = join!(hasty, f.get_after(1, 2));
    assert_eq!((hasty, patient), ((ErrorKind::Timeout, ms(30)), 20));
    assert_eq!((f.count(Event::Success), f.count(Event::Timeout)), (1, 0));
}

#[tokio::test]
async fn callers_and_batches_can_be_on_pools() {
    let registry = Registry::new();
    let pooled = |key| {
        let settings = |c: CommandSettings| c.isolation(Isolation::Thread).timeout_enabled(false);
        registry.command_with(key, settings).unwrap()
    };
    let collapser = registry
        .collapser("lookups")
        .max_requests_in_batch(2)
        .timer_delay(Duration::MAX)
        .build(&pooled("backend"), |keys: Vec<u32>| async move {
            Ok(keys.into_iter().map(|key| (key, key * 10)).collect())
        })
        .unwrap();
    let page = pooled("page");
    let (one, two) = join!(page.run(collapser.get(1)), page.run(collapser.get(2)));
    assert_eq!((one.unwrap(), two.unwrap()), (10, 20));
}

#[tokio::test(start_paused = true)]
async fn a_last_callers_timeout_is_judged_by_the_commands_own() {
    for (own, event) in [(1000, Event::Cancelled), (60, Event::Timeout)] {
        let f = Fixture::plain();
        f.command.update(|it| it.timeout(ms(own))).unwrap();
        let lookup = TimeoutLayer::new(ms(50)).layer(f.collapser.clone());
        lookup.oneshot(1).await.unwrap_err();
        sleep(ms(1)).await;
        assert_eq!((f.count(event), f.command.snapshot().total.calls()), (1, 1));
        assert_eq!(
            f.command.snapshot().circuit.errors,
            u64::from(event == Event::Timeout)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_has_the_highest_priority_among_the_callers_who_still_wait() {
    use Priority::*;

    let registry = Registry::new();
    let load = |ids: Vec<u32>| async {
        Ok(ids
            .into_iter()
            .map(|id| (id, Priority::current()))
            .collect())
    };
    let collapser = registry.collapser("lookups");
    let collapser = collapser.build(&registry.command("backend"), load).unwrap();
    let get = async |priority: Priority, id| priority.run(collapser.get(id)).await.unwrap();

    assert_eq!(
        join!(get(Sheddable, 1), get(Critical, 2), get(Normal, 3)).0,
        Critical
    );
    let leaves = tokio::time::timeout(ms(1), get(Critical, 1));
    assert_eq!(join!(get(Sheddable, 1), leaves).0, Sheddable);
}
