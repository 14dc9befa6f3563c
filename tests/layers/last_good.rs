use std::time::Duration;

use tokio::time::advance;
use tower::{Layer, Service, service_fn, util::BoxCloneService};
use tower_hystrix::{Error, ErrorKind, Event, FallbackLayer, Registry};

use crate::support::times::MINUTE;

/// A key, and the value that the backend is to give for it, or `None` to fail.
type Request = (u32, Option<u32>);
/// A value, and its age if it is stale.
type Response = (u32, Option<Duration>);

fn echo_value() -> BoxCloneService<Request, Response, Error> {
    BoxCloneService::new(service_fn(async |(_, value): Request| match value {
        Some(value) => Ok((value, None)),
        None => Err(Error::failure("down")),
    }))
}

/// Key 0 stays out of the store.
fn key(request: &Request) -> Option<u32> {
    (request.0 != 0).then_some(request.0)
}

fn mark((value, _): Response, age: Duration) -> Response {
    (value, Some(age))
}

#[tokio::test(start_paused = true)]
async fn a_failure_gets_the_newest_value_of_its_own_key_marked_with_its_age() {
    let mut service = FallbackLayer::last_good(key, mark).layer(echo_value());
    for (key, value) in [(1, 10), (1, 11), (2, 20), (0, 5)] {
        assert_eq!(
            service.call((key, Some(value))).await.unwrap(),
            (value, None)
        );
    }
    advance(MINUTE).await;

    assert_eq!(service.call((1, None)).await.unwrap(), (11, Some(MINUTE)));
    assert_eq!(service.call((2, None)).await.unwrap(), (20, Some(MINUTE)));
    for unknown in [0, 3] {
        let error = service.call((unknown, None)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failure);
        assert!(error.fallback_error().is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn serving_an_answer_does_not_keep_it_young() {
    let mut service = FallbackLayer::last_good(key, mark)
        .max_age(2 * MINUTE)
        .layer(echo_value());
    service.call((1, Some(10))).await.unwrap();
    for minutes in 1..=2 {
        advance(MINUTE).await;
        assert_eq!(
            service.call((1, None)).await.unwrap(),
            (10, Some(minutes * MINUTE))
        );
    }
    advance(Duration::from_millis(1)).await;
    service.call((1, None)).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn the_oldest_entries_make_room() {
    let mut service = FallbackLayer::last_good(key, mark)
        .max_entries(2)
        .layer(echo_value());
    for key in [1, 2, 1, 3] {
        service.call((key, Some(key))).await.unwrap();
    }
    for (key, is_stored) in [(1, true), (2, false), (3, true)] {
        assert_eq!(service.call((key, None)).await.is_ok(), is_stored, "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_command_it_follows_live_settings_and_is_counted() {
    let command = Registry::new().command("prices");
    let mut service = command
        .layer()
        .fallback(FallbackLayer::last_good(key, mark))
        .layer(echo_value());
    service.call((1, Some(10))).await.unwrap();
    advance(2 * MINUTE).await;
    service.call((1, None)).await.unwrap();

    command
        .update(|settings| settings.last_good_max_age(MINUTE))
        .unwrap();
    service.call((1, None)).await.unwrap_err();

    let counts = command.snapshot().total;
    let events = [
        Event::Failure,
        Event::FallbackStale,
        Event::FallbackSuccess,
        Event::FallbackMissing,
    ];
    assert_eq!(events.map(|event| counts[event]), [2, 1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_does_not_replace_the_answer_of_a_later_one() {
    let mut service = FallbackLayer::last_good(key, mark).layer(echo_value());
    let slow = service.call((1, Some(100)));
    service.call((1, Some(200))).await.unwrap();
    slow.await.unwrap();
    assert_eq!(service.call((1, None)).await.unwrap().0, 200);
}

#[tokio::test(start_paused = true)]
async fn a_layers_own_age_limit_holds_inside_a_command() {
    let last_good = FallbackLayer::last_good(key, mark).max_age(MINUTE);
    let layer = Registry::new()
        .command("prices")
        .layer()
        .fallback(last_good);
    let mut service = layer.layer(echo_value());
    service.call((1, Some(10))).await.unwrap();
    advance(2 * MINUTE).await;
    service.call((1, None)).await.unwrap_err();
}
