use std::{future::ready, iter, time::Duration};

use tokio::sync::broadcast::Receiver;
use tower::{Layer, Service, service_fn};

use super::{advance, check, finish, spawn};
use crate::{
    circuit_breaker::{
        CircuitBreaker, CircuitBreakerLayer,
        CircuitState::{self, Closed, HalfOpen, Open},
        StateChange,
    },
    error::Error,
    judge::ErrorKind,
};

const SLEEP: Duration = Duration::from_secs(5);
const SUCCESS: Result<(), &str> = Ok(());
const FAILURE: Result<(), &str> = Err("down");

fn breaker(volume: u32) -> CircuitBreaker {
    let builder = CircuitBreaker::builder("model").sleep_window(SLEEP);
    builder.request_volume_threshold(volume).build().unwrap()
}

/// Is admitted or refused now, and counted when it is polled.
fn call(
    breaker: &CircuitBreaker,
    ending: Result<(), &'static str>,
) -> impl Future<Output = Result<(), Error>> + use<> {
    let layer = CircuitBreakerLayer::new(breaker.clone());
    layer.layer(service_fn(ready)).call(ending)
}

fn due_for_a_probe() -> CircuitBreaker {
    let breaker = breaker(1);
    finish(call(&breaker, FAILURE)).unwrap_err();
    advance(SLEEP);
    breaker
}

fn end_together(calls: [impl Future<Output = Result<(), Error>> + Send + 'static; 2]) {
    for thread in calls.map(|call| spawn(|| finish(call))) {
        assert_ne!(thread.join().unwrap(), Err(ErrorKind::ShortCircuited));
    }
}

fn states(mut changes: Receiver<StateChange>) -> Vec<CircuitState> {
    iter::from_fn(|| Some(changes.try_recv().ok()?.to)).collect()
}

#[test]
fn racing_callers_get_one_probe() {
    check(|| {
        let breaker = due_for_a_probe();
        let changes = breaker.subscribe();
        let racers =
            [breaker.clone(), breaker].map(|breaker| spawn(move || call(&breaker, SUCCESS)));
        let replies = racers.map(|racer| racer.join().unwrap()).map(finish);
        assert!(replies.contains(&Ok(())) && replies.contains(&Err(ErrorKind::ShortCircuited)));
        assert_eq!(states(changes), [HalfOpen, Closed]);
    });
}

/// The success takes no lock, and either call may be the one that completes the volume.
#[test]
fn a_success_racing_a_failure_opens_it_once() {
    check(|| {
        let breaker = breaker(2);
        let changes = breaker.subscribe();
        end_together([SUCCESS, FAILURE].map(|ending| call(&breaker, ending)));
        assert_eq!(states(changes), [Open]);
    });
}

#[test]
fn racing_failures_open_it_once() {
    check(|| {
        let breaker = breaker(1);
        let changes = breaker.subscribe();
        end_together([FAILURE; 2].map(|ending| call(&breaker, ending)));
        assert_eq!((states(changes), breaker.snapshot().calls), (vec![Open], 1));
    });
}

#[test]
fn no_success_is_lost_to_a_reader() {
    check(|| {
        let breaker = breaker(20);
        let success = call(&breaker, SUCCESS);
        let caller = spawn(|| finish(success));
        breaker.snapshot();
        caller.join().unwrap().unwrap();
        assert_eq!(breaker.snapshot().calls, 1);
    });
}

#[test]
fn of_two_probes_the_first_to_end_decides() {
    check(|| {
        let breaker = due_for_a_probe();
        let probes = [SUCCESS, FAILURE].map(|ending| {
            advance(SLEEP);
            call(&breaker, ending)
        });
        let changes = breaker.subscribe();
        end_together(probes);
        assert_eq!(states(changes), [breaker.state()]);
    });
}

#[test]
fn a_probe_cannot_undo_a_forced_opening() {
    check(|| {
        let breaker = due_for_a_probe();
        let probe = call(&breaker, SUCCESS);
        let caller = spawn(|| finish(probe));
        breaker.force_open();
        caller.join().unwrap().unwrap();
        assert_eq!(
            finish(call(&breaker, SUCCESS)),
            Err(ErrorKind::ShortCircuited)
        );
    });
}
