use std::{future::pending, time::Duration};

use futures_util::FutureExt;
use tokio::time::advance;
use tower::{Layer, Service, ServiceExt, service_fn, util::BoxCloneService};
use tower_hystrix::{
    CircuitState, Error, ErrorKind, Event, FallbackLayer, Isolation, KeyedLayer, Registry,
};

use crate::support::{clock::paused_runtime, commands::keys};

#[derive(Clone, Copy)]
enum Reply {
    Ok,
    Fail,
    Hang,
}

type Request = (u32, Reply);
type Guarded = BoxCloneService<Request, u32, Error>;

const WINDOW: Duration = Duration::from_secs(10);

fn echo_key() -> Guarded {
    BoxCloneService::new(service_fn(async |(key, reply): Request| match reply {
        Reply::Ok => Ok(key),
        Reply::Fail => Err(Error::failure("down")),
        Reply::Hang => pending().await,
    }))
}

fn layer(registry: &Registry) -> KeyedLayer<impl Fn(&Request) -> u32 + Clone + use<>> {
    registry.keyed("g", |request: &Request| request.0)
}

fn capped(registry: &Registry, max_keys: usize) -> Guarded {
    let layer = layer(registry)
        .max_keys(max_keys)
        .settings(|s| s.timeout_enabled(false));
    BoxCloneService::new(layer.unwrap().layer(echo_key()))
}

async fn trip(service: &mut Guarded, key: u32) {
    for _ in 0..20 {
        assert_eq!(
            service.call((key, Reply::Fail)).await.unwrap_err().kind(),
            ErrorKind::Failure
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_breaker_and_semaphore() {
    let mut service = capped(&Registry::new(), 10);
    trip(&mut service, 1).await;
    let _held: Vec<_> = (0..10).map(|_| service.call((2, Reply::Hang))).collect();

    let open = service.call((1, Reply::Ok)).await.unwrap_err();
    assert_eq!(
        (open.kind(), open.command()),
        (ErrorKind::ShortCircuited, Some("g#1"))
    );
    assert_eq!(
        service.call((2, Reply::Ok)).await.unwrap_err().kind(),
        ErrorKind::SemaphoreRejected
    );
    assert_eq!(service.call((3, Reply::Ok)).await.unwrap(), 3);
}

/// The group `g` on a pool of this size.
fn on_threads(threads: usize, queue: usize) -> (Registry, Guarded) {
    let registry = Registry::new();
    registry
        .configure_thread_pool("g", |pool| pool.core_size(threads).queue_size(queue))
        .unwrap();
    let service = capped(&registry, 10);
    (registry, service)
}

/// Calls of `key` that hang, as many as are admitted.
fn hog(service: &mut Guarded, key: u32) -> Vec<<Guarded as Service<Request>>::Future> {
    let admitted = |_| {
        let mut call = service.call((key, Reply::Hang));
        (&mut call).now_or_never().is_none().then_some(call)
    };
    (0..100).map_while(admitted).collect()
}

#[tokio::test]
async fn a_slow_key_leaves_threads_for_the_others() {
    for queue in [0, 8] {
        let (registry, mut service) = on_threads(2, queue);
        let _slow = hog(&mut service, 1);
        for _ in 0..100 {
            assert_eq!(service.call((2, Reply::Ok)).await.unwrap(), 2);
        }
        let refusal = service.call((1, Reply::Ok)).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ThreadPoolRejected);
        assert!(refusal.to_string().contains("its share"), "{refusal}");
        assert_eq!(registry.snapshot().thread_pools[0].most_threads, 2);
    }
}

#[tokio::test]
async fn keys_together_can_fill_their_groups_pool_and_no_more() {
    let (registry, mut service) = on_threads(10, 0);
    let calls = [1, 2, 3, 4].map(|key| hog(&mut service, key));
    assert_eq!(calls.each_ref().map(Vec::len), [7, 2, 1, 0]);
    assert_eq!(registry.snapshot().thread_pools[0].most_threads, 10);
}

#[tokio::test]
async fn a_call_that_waits_for_its_keys_share_runs_once_another_key_leaves() {
    let (_registry, mut service) = on_threads(3, 1);
    let (other, _own) = (
        service.call((1, Reply::Hang)),
        service.call((2, Reply::Hang)),
    );
    let waiting = service.call((2, Reply::Ok));
    drop(other);
    assert_eq!(waiting.await.unwrap(), 2);
}

#[tokio::test]
async fn a_key_that_is_given_its_own_pool_has_all_of_it() {
    let (registry, mut service) = on_threads(2, 0);
    registry
        .command_with("g#3", |command| command.thread_pool("own"))
        .unwrap();
    assert_eq!(hog(&mut service, 3).len(), 10);
    let own = registry.command("g#3").snapshot();
    assert_eq!((&*own.group, own.isolation), ("g", Isolation::Thread));
}

#[tokio::test(start_paused = true)]
async fn keys_past_the_cap_share_one_guarded_command() {
    let registry = Registry::new();
    let mut service = capped(&registry, 1);
    service.call((0, Reply::Ok)).await.unwrap();
    for key in 1..=20 {
        service.call((key, Reply::Fail)).await.unwrap_err();
    }

    let error = service.call((21, Reply::Ok)).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.command()),
        (ErrorKind::ShortCircuited, Some("g#overflow"))
    );
    assert_eq!(keys(&registry), ["g#0", "g#overflow"]);
}

#[tokio::test(start_paused = true)]
async fn only_keys_that_are_idle_and_that_no_user_has_claimed_are_evicted() {
    let registry = Registry::new();
    let mut service = capped(&registry, 8);
    for key in 0..8 {
        service.call((key, Reply::Ok)).await.unwrap();
    }
    let _in_flight = service.call((1, Reply::Hang));
    registry.command("g#2").circuit_breaker().force_closed();
    registry
        .command("g#3")
        .update(|command| command.max_concurrent_requests(99))
        .unwrap();
    let handles = (
        registry.command("g#4"),
        registry.command("g#5").circuit_breaker().clone(),
        registry.command("g#6").circuit_breaker().subscribe(),
    );
    advance(WINDOW).await;
    service.call((7, Reply::Fail)).await.unwrap_err();

    service.call((8, Reply::Ok)).await.unwrap();
    assert_eq!(
        keys(&registry),
        ["g#1", "g#2", "g#3", "g#4", "g#5", "g#6", "g#7", "g#8"]
    );

    drop(handles);
    advance(WINDOW).await;
    service.call((9, Reply::Ok)).await.unwrap();
    assert_eq!(keys(&registry), ["g#1", "g#2", "g#3", "g#9"]);
}

#[tokio::test(start_paused = true)]
async fn an_open_key_makes_room_once_it_is_idle() {
    let registry = Registry::new();
    let mut service = capped(&registry, 2);
    trip(&mut service, 1).await;
    trip(&mut service, 2).await;
    advance(WINDOW - Duration::from_secs(2)).await;
    service.call((2, Reply::Fail)).await.unwrap_err();
    advance(Duration::from_secs(2)).await;

    service.call((3, Reply::Ok)).await.unwrap();
    assert_eq!(keys(&registry), ["g#2", "g#3"]);
    let busy = registry.command("g#2");
    assert_eq!(busy.circuit_breaker().state(), CircuitState::Open);
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_forces_every_key_keeps_none_of_them() {
    let registry = Registry::new();
    let forced = layer(&registry).settings(|it| it.force_closed(true));
    let mut service = forced.unwrap().max_keys(1).layer(echo_key());
    service.call((1, Reply::Ok)).await.unwrap();
    advance(WINDOW).await;
    service.call((2, Reply::Ok)).await.unwrap();
    assert_eq!(keys(&registry), ["g#2"]);
}

#[tokio::test(start_paused = true)]
async fn a_claimed_key_gets_its_own_command_in_a_full_table() {
    let registry = Registry::new();
    let mut service = capped(&registry, 1);
    for key in 0..4 {
        service.call((key, Reply::Ok)).await.unwrap();
    }
    let held = registry.command("g#1");
    registry.command("g#2").circuit_breaker().force_open();
    registry
        .command_with("g#3", |it| it.force_open(true))
        .unwrap();

    service.call((1, Reply::Ok)).await.unwrap();
    assert_eq!(held.snapshot().total[Event::Success], 1);
    for key in [2, 3] {
        let refusal = service.call((key, Reply::Ok)).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ShortCircuited);
    }
}

#[tokio::test(start_paused = true)]
async fn keys_that_a_user_made_take_no_place_from_the_others() {
    let registry = Registry::new();
    let mut service = capped(&registry, 1);
    let _held = registry.command("g#1");
    service.call((1, Reply::Ok)).await.unwrap();
    service.call((2, Reply::Ok)).await.unwrap();
    assert_eq!(keys(&registry), ["g#1", "g#2"]);
}

#[test]
fn a_handle_taken_while_its_key_is_evicted_still_controls_the_key() {
    let registry = Registry::new();
    let mut service = capped(&registry, 1);
    std::thread::scope(|threads| {
        let user = threads.spawn(|| {
            for _ in 0..2000 {
                let held = registry.command("g#0");
                let again = registry.command("g#0");
                assert!(std::ptr::eq(
                    held.circuit_breaker(),
                    again.circuit_breaker()
                ));
            }
        });
        paused_runtime().block_on(async {
            while !user.is_finished() {
                for key in [0, 1, 2] {
                    service.call((key, Reply::Ok)).await.unwrap();
                    advance(WINDOW).await;
                }
            }
        });
    });
}

#[tokio::test(start_paused = true)]
async fn two_layers_of_one_group_share_a_key_across_its_eviction() {
    let registry = Registry::new();
    let (mut first, mut second) = (capped(&registry, 1), capped(&registry, 1));
    first.call((0, Reply::Ok)).await.unwrap();
    second.call((0, Reply::Ok)).await.unwrap();
    advance(WINDOW).await;
    first.call((1, Reply::Ok)).await.unwrap();

    second.call((0, Reply::Ok)).await.unwrap();
    assert_eq!(registry.command("g#0").snapshot().total[Event::Success], 1);
}

#[tokio::test(start_paused = true)]
async fn a_huge_key_goes_to_the_overflow_command() {
    let registry = Registry::new();
    let service = registry
        .keyed("g", |_: &Request| "k".repeat(513))
        .layer(echo_key());
    service.oneshot((0, Reply::Ok)).await.unwrap();
    assert_eq!(keys(&registry), ["g#overflow"]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_counts_for_the_key_that_needed_it() {
    let registry = Registry::new();
    let service = layer(&registry)
        .fallback(FallbackLayer::value(99))
        .layer(echo_key());
    assert_eq!(
        tokio::spawn(service.oneshot((7, Reply::Fail)))
            .await
            .unwrap()
            .unwrap(),
        99
    );

    let counts = registry.command("g#7").snapshot().total;
    assert_eq!(
        [
            Event::Failure,
            Event::FallbackSuccess,
            Event::FallbackMissing
        ]
        .map(|e| counts[e]),
        [1, 1, 0]
    );
}

#[test]
fn a_bad_setting_is_an_error() {
    let error = layer(&Registry::new())
        .settings(|s| s.error_threshold_percentage(101))
        .unwrap_err();
    assert!(
        error.to_string().contains("must be from 1 to 100"),
        "{error}"
    );
}
