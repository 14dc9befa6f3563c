use std::{future::ready, sync::Arc, time::Duration};

use loom::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tower::{Layer, Service, service_fn};

use super::{check, finish, spawn};
use crate::{
    error::Error,
    judge::ErrorKind,
    semaphore::{Permits, SemaphoreBulkheadLayer},
    settings::{Assignments, Resolved, Section, table},
};

const PATIENCE: Duration = Duration::from_secs(1);

/// Holds a permit, or a place in the queue, until it is polled.
fn call(layer: &SemaphoreBulkheadLayer) -> impl Future<Output = Result<(), Error>> + use<> {
    layer
        .layer(service_fn(|()| ready(Ok::<_, Error>(()))))
        .call(())
}

fn assert_has_one_free_permit(layer: SemaphoreBulkheadLayer) {
    assert_eq!(layer.in_use(), 0);
    let layer = layer.max_wait(Duration::ZERO);
    let calls = [call(&layer), call(&layer)];
    assert_eq!(
        calls.map(finish),
        [Ok(()), Err(ErrorKind::SemaphoreRejected)]
    );
}

#[test]
fn admission_is_exact() {
    check(|| {
        let layer = SemaphoreBulkheadLayer::new(2);
        let racers = [(); 3]
            .map(|()| layer.clone())
            .map(|layer| spawn(move || call(&layer)));
        let replies = racers.map(|racer| racer.join().unwrap()).map(finish);
        assert_eq!((replies.iter().flatten().count(), layer.in_use()), (2, 0));
    });
}

#[test]
fn waiters_take_turns_and_none_misses_a_release() {
    check(|| {
        let layer = SemaphoreBulkheadLayer::new(1).max_wait(PATIENCE);
        let running = Arc::new(AtomicUsize::new(0));
        let backend = service_fn(move |()| {
            assert_eq!(running.fetch_add(1, SeqCst), 0);
            running.fetch_sub(1, SeqCst);
            ready(Ok::<_, Error>(()))
        });
        let services = [backend.clone(), backend].map(|backend| layer.layer(backend));
        for caller in services.map(|mut service| spawn(move || finish(service.call(())))) {
            assert_eq!(caller.join().unwrap(), Ok(()));
        }
        assert_has_one_free_permit(layer);
    });
}

#[test]
fn a_waiter_who_leaves_loses_no_permit() {
    check(|| {
        let layer = SemaphoreBulkheadLayer::new(1).max_wait(PATIENCE);
        let [holder, leaves, stays] = [(); 3].map(|()| call(&layer));
        let others = [holder, leaves].map(|call| spawn(|| drop(call)));
        assert_eq!(finish(stays), Ok(()));
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_has_one_free_permit(layer);
    });
}

#[test]
fn a_raised_limit_reaches_a_caller_who_is_about_to_wait() {
    check(|| {
        let permits = Arc::new(Permits::of_command());
        let configure = |limit| {
            let mut code = Assignments::default();
            code.set(&table::MAX_CONCURRENT, limit);
            code.set(&table::MAX_WAIT, PATIENCE);
            permits.configure(&Resolved::new(Section::Command, [&code]));
        };
        configure(1);
        let layer = SemaphoreBulkheadLayer::of(permits.clone());
        let _holder = call(&layer);
        let waiter = spawn(move || finish(call(&layer)));

        configure(2);
        assert_eq!(waiter.join().unwrap(), Ok(()));
    });
}

#[test]
fn no_permit_is_lost_while_the_limit_turns_adaptive() {
    check(|| {
        let permits = Arc::new(Permits::of_command());
        let mut code = Assignments::default();
        code.set(&table::MAX_CONCURRENT, 1);
        permits.configure(&Resolved::new(Section::Command, [&code]));
        let layer = SemaphoreBulkheadLayer::of(permits.clone()).max_wait(PATIENCE);
        let calls = [call(&layer), call(&layer)];
        let callers = calls.map(|call| spawn(|| finish(call)));

        code.set(&table::ADAPTIVE_ENABLED, true);
        code.set(&table::ADAPTIVE_MIN, 1);
        code.set(&table::ADAPTIVE_MAX, 1);
        permits.configure(&Resolved::new(Section::Command, [&code]));
        assert_eq!(callers.map(|caller| caller.join().unwrap()), [Ok(()); 2]);
        assert_has_one_free_permit(layer);
    });
}
