//! Asking about circuits from outside: a readiness check, and one subscription to them all.

use std::iter;

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn a_circuit_that_gets_no_calls_stays_open_but_would_admit_one() {
    for registry in [Registry::new(), Registry::adaptive()] {
        let db = registry.command("db");
        let (breaker, service) = (db.circuit_breaker(), Backend::default().behind(db.layer()));
        assert!(breaker.would_admit());
        while breaker.state() == CircuitState::Closed {
            sleep(ms(10)).await;
            call(&service, fails()).await.unwrap_err();
        }
        assert!(!breaker.would_admit());

        sleep(ms(60_000)).await;
        assert_eq!(breaker.state(), CircuitState::Open);
        // Asking does not use up the probe.
        assert!(breaker.would_admit() && breaker.would_admit());
        call(&service, succeeds()).await.unwrap();

        breaker.force_open();
        sleep(ms(60_000)).await;
        assert!(!breaker.would_admit());
    }
}

#[tokio::test(start_paused = true)]
async fn one_subscription_hears_of_every_command_and_of_keys_that_come_later() {
    let registry = Registry::new();
    let earlier = Backend::default().behind(registry.command("earlier").layer());
    let mut changes = registry.subscribe();
    let keyed = Backend::default().behind(registry.keyed("shard", |_: &Request| 7));

    repeat(20, &earlier, fails).await;
    repeat(20, &keyed, fails).await;
    sleep(ms(5001)).await;
    call(&keyed, succeeds()).await.unwrap();

    let heard: Vec<_> = iter::from_fn(|| changes.try_recv().ok()).collect();
    let heard: Vec<_> = heard.iter().map(|it| (&*it.name, it.to)).collect();
    let expected = [
        ("earlier", CircuitState::Open),
        ("shard#7", CircuitState::Open),
        ("shard#7", CircuitState::HalfOpen),
        ("shard#7", CircuitState::Closed),
    ];
    assert_eq!(heard, expected);
}
