use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tower::{balance::p2c::Balance, discover::ServiceList, load::Constant};

use crate::backend::*;

fn gated() -> (Svc, CircuitBreaker, Backend) {
    let (breaker, backend) = (
        breaker(|it| it.request_volume_threshold(1)),
        Backend::default(),
    );
    let service = backend.behind((
        CircuitGateLayer::new(breaker.clone()),
        CircuitBreakerLayer::new(breaker.clone()),
    ));
    (service, breaker, backend)
}

/// A task that waits at the gate, and tells how long that took.
async fn wait(service: &Svc) -> JoinHandle<std::time::Duration> {
    let (ready, began) = (service.clone().ready_oneshot(), Instant::now());
    let task = tokio::spawn(ready.map(move |_| began.elapsed()));
    tokio::task::yield_now().await;
    assert!(!task.is_finished());
    task
}

#[tokio::test(start_paused = true)]
async fn is_ready_again_when_a_probe_is_due() {
    let (service, breaker, _) = gated();
    assert_eq!(at_once(&service, fails()), Err(ErrorKind::Failure));
    assert_eq!(wait(&service).await.await.unwrap(), ms(5000));
    assert_eq!(breaker.state(), CircuitState::Open);
    assert_eq!(at_once(&service, succeeds()), Ok(2));
}

#[tokio::test(start_paused = true)]
async fn waits_for_the_probes_verdict() {
    for (request, waited) in [
        (takes as fn(u64) -> Request, 100),
        (|millis| ends_after(millis, Ending::BadRequest), 100),
        (|millis| ends_after(millis, Ending::Failure), 5100),
        (|_| takes(60_000), 5000),
    ] {
        let (service, ..) = gated();
        repeat(1, &service, fails).await;
        advance(ms(5000)).await;
        tokio::spawn(start(&service, request(100)));
        assert_eq!(wait(&service).await.await.unwrap(), ms(waited));
    }
}

#[tokio::test(start_paused = true)]
async fn every_waiter_wakes_when_a_forced_circuit_is_released() {
    let (service, breaker, _) = gated();
    breaker.force_open();
    let waiters = [wait(&service).await, wait(&service).await];
    sleep(ms(60_000)).await;
    breaker.clear_force();
    for waiter in waiters {
        assert_eq!(waiter.await.unwrap(), ms(60_000));
    }
}

#[tokio::test(start_paused = true)]
async fn wakes_when_the_sleep_window_is_shortened() {
    let command = command(|it| it.request_volume_threshold(1));
    let gate = CircuitGateLayer::new(command.circuit_breaker().clone());
    let service = Backend::default().behind((gate, command.layer()));
    repeat(1, &service, fails).await;
    let waiter = wait(&service).await;
    command.update(|it| it.sleep_window(ms(100))).unwrap();
    assert_eq!(waiter.await.unwrap(), ms(100));
}

#[tokio::test(start_paused = true)]
async fn a_balancer_passes_over_an_open_instance_until_it_recovers() {
    let ((sick, _, sick_backend), (well, ..)) = (gated(), gated());
    repeat(1, &sick, fails).await;
    let instances = [sick, well].map(|instance| Constant::new(instance, 0));
    let mut balancer = Balance::new(ServiceList::new::<Request>(instances));
    for is_due in [false, true] {
        for _ in 0..100 {
            balancer
                .ready()
                .await
                .unwrap()
                .call(succeeds())
                .await
                .unwrap();
        }
        assert_eq!(sick_backend.seen().calls > 1, is_due);
        advance(ms(5000)).await;
    }
}
