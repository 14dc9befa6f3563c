//! Waiting for a registry's work at shutdown.

use std::{pin::pin, sync::mpsc, time::Duration};

use futures_util::FutureExt;

use crate::backend::*;

#[tokio::test(start_paused = true)]
async fn an_idle_registry_is_drained_at_once() {
    let registry = Registry::new();
    registry
        .command("users")
        .run(async { Ok::<_, Down>(()) })
        .await
        .unwrap();
    assert!(
        registry
            .drain(Duration::ZERO)
            .now_or_never()
            .unwrap()
            .is_ok()
    );
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_work_whose_caller_has_gone_and_admits_its_calls() {
    let registry = Registry::new();
    let checkout = registry.command_with("checkout", |it| it.interrupt_on_timeout(false));
    let db = registry.command("db");
    let work = async move {
        sleep(ms(2000)).await;
        db.run(sleep(ms(500)).map(Ok::<_, Down>)).await
    };
    let began = Instant::now();
    checkout.unwrap().run(work).await.unwrap_err();

    let error = registry.drain(ms(1200)).await.unwrap_err();
    assert_eq!(began.elapsed(), ms(2200));
    assert_eq!(
        error.to_string(),
        "calls are still running: 1 in command `checkout`, 1 in command `db`"
    );
    registry.drain(Duration::MAX).await.unwrap();
    assert!((ms(2500)..=ms(2510)).contains(&began.elapsed()));
    assert_eq!(registry.command("db").snapshot().total[Event::Success], 1);
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_a_fallback() {
    let registry = Registry::new();
    let call = registry.command("users").run(async { Err(Down) });
    let call = tokio::spawn(call.fallback_to(sleep(ms(300)).map(Ok::<_, Down>)));
    sleep(ms(1)).await;
    registry.drain(ms(1000)).await.unwrap();
    assert!(call.is_finished());
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_blocking_work_that_has_timed_out() {
    let (_clock, registry) = (hold_clock(), Registry::new());
    let (disk, (release, released)) = (registry.command("disk"), mpsc::channel::<()>());
    let mut call = pin!(disk.run_blocking(move || released.recv()));
    assert!(call.as_mut().now_or_never().is_none());
    eventually(|| disk.snapshot().running == 1).await;
    advance(ms(1000)).await;
    assert_eq!(call.await.unwrap_err().kind(), ErrorKind::Timeout);

    let error = registry.drain(Duration::ZERO).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "calls are still running: 1 in pool `disk`"
    );
    drop(release);
    eventually(|| {
        registry
            .drain(Duration::ZERO)
            .now_or_never()
            .unwrap()
            .is_ok()
    })
    .await;
    assert_eq!(disk.snapshot().running, 0);
}
