//! A pool's threads are real, so each test holds the clock still, and moves it by hand.

use std::sync::mpsc;

use futures_util::poll;
use tokio::{sync::mpsc::unbounded_channel, task::yield_now, time::advance};
use tower_hystrix::{Isolation, time_left};

use crate::{simulation::*, support::clock::hold_clock};

fn of_one_thread(settings: impl FnOnce(CommandSettings) -> CommandSettings) -> Command {
    let registry = Registry::adaptive();
    registry
        .configure_thread_pool("api", |it| it.core_size(1))
        .unwrap();
    registry.command_with("api", settings).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_patient_calls_timeout_starts_on_its_thread() {
    let (_clock, command) = (hold_clock(), of_one_thread(|it| it));
    let (began, mut beginnings) = unbounded_channel();
    let calls: Vec<_> = (0..12)
        .map(|_| {
            let (command, began) = (command.clone(), began.clone());
            tokio::spawn(patient().run(async move {
                let work = move || {
                    let (release, released) = mpsc::channel::<()>();
                    began.send((time_left().unwrap(), release)).unwrap();
                    Ok::<_, Error>(released.recv().is_err())
                };
                command.run_blocking(work).await.map_err(|it| it.kind())
            }))
        })
        .collect();
    for _ in 0..11 {
        let (left, _release) = beginnings.recv().await.unwrap();
        assert_eq!(left, secs(0.99));
        advance(secs(0.9)).await;
    }
    let _release = beginnings.recv().await.unwrap();
    advance(secs(1.0)).await;
    let ends: Vec<_> = join_all(calls)
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert_eq!(ends.iter().filter(|&&it| it == Ok(true)).count(), 11);
    assert!(ends.contains(&Err(ErrorKind::Timeout)));
    assert_eq!(command.snapshot().total[Event::Timeout], 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_counts_toward_the_rate_from_when_it_gets_its_thread() {
    let _clock = hold_clock();
    let command = of_one_thread(|it| it.rate_limit(2, secs(1.0)).timeout(secs(60.0)));
    let quick = || Box::pin(command.run_blocking(|| Ok::<_, Error>(())).into_future());
    let ((began, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let stall = command.run_blocking(move || {
        began.send(()).unwrap();
        Ok::<_, Error>(released.recv().is_err())
    });
    let (mut stall, mut queued) = (Box::pin(stall.into_future()), quick());
    assert!(poll!(&mut stall).is_pending() && poll!(&mut queued).is_pending());
    has_begun.recv().unwrap();
    advance(secs(5.0)).await;
    drop(release);
    stall.await.unwrap();
    queued.await.unwrap();
    quick().await.unwrap();
    assert_eq!(quick().await.unwrap_err().kind(), ErrorKind::RateLimited);
}

#[tokio::test(start_paused = true)]
async fn a_pool_serves_tenants_in_turn() {
    let (_clock, command) = (hold_clock(), of_one_thread(|it| it));
    let (order, gate) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(())));
    let mut calls = [0, 1, 1, 1, 2, 2].map(|id| {
        let (order, gate) = (order.clone(), gate.clone());
        let work = move || {
            drop(gate.lock());
            order.lock().unwrap().push(id);
            Ok::<_, Error>(())
        };
        Box::pin(tenant(id).run(command.run_blocking(work).into_future()))
    });
    let closed = gate.lock();
    let mut cx = std::task::Context::from_waker(std::task::Waker::noop());
    assert!(
        calls
            .iter_mut()
            .all(|call| call.as_mut().poll(&mut cx).is_pending())
    );
    drop(closed);
    assert!(join_all(calls).await.iter().all(Result::is_ok));
    let order = order.lock().unwrap();
    assert!(
        [[0, 1, 2, 1, 2, 1], [0, 2, 1, 2, 1, 1]]
            .iter()
            .any(|it| **order == *it),
        "{order:?}"
    );
}

/// Two calls come in each 20 ms, and the one thread ends one.
#[tokio::test(start_paused = true)]
async fn in_a_lasting_overload_an_adaptive_registrys_pool_keeps_waits_short() {
    let (_clock, command) = (hold_clock(), of_one_thread(|it| it));
    let (began, mut beginnings) = unbounded_channel();
    let mut lefts = Vec::new();
    for _ in 0..400 {
        for began in [began.clone(), began.clone()] {
            let work = move || {
                let (release, released) = mpsc::channel::<()>();
                let _ = began.send((time_left().unwrap(), release));
                Ok::<_, Error>(released.recv().is_err())
            };
            let mut call = Box::pin(command.run_blocking(work).into_future());
            if poll!(&mut call).is_pending() {
                tokio::spawn(call);
            }
        }
        let (left, release) = beginnings.recv().await.unwrap();
        lefts.push(left.as_secs_f64());
        advance(secs(0.02)).await;
        drop(release);
        // The next calls must not race the thread, which may find that all who wait are too late.
        while beginnings.is_empty() && command.snapshot().bulkhead.in_use > 0 {
            yield_now().await;
        }
    }
    at_least("time left", lefts[300..].iter().sum::<f64>() / 100.0, 0.85);
}

#[test]
fn streams_cannot_be_told_to_hold_a_pools_permits() {
    let error = Registry::adaptive().command_with("api", |it| {
        it.isolation(Isolation::Thread).streams_hold_permits(true)
    });
    assert!(error.unwrap_err().to_string().contains("max_open_streams"));
}
