//! A snapshot shows the bulkhead that calls meet, and a pool's counts agree with its commands'.

use std::{io, sync::mpsc};

use tower_hystrix::*;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_shows_once_it_can_hold_calls_back() {
    let registry = Registry::adaptive();
    let free = registry.command("free");
    traffic(&free, 10, 1, |_| answer_after(10)).await;
    assert_eq!(free.snapshot().bulkhead.limit, None);

    let capped = registry
        .command_with("capped", |it| it.max_adaptive_limit(5))
        .unwrap();
    traffic(&capped, 20, 5, |_| answer_after(500)).await;
    let bulkhead = capped.snapshot().bulkhead;
    assert_eq!((bulkhead.peak, bulkhead.limit), (5, Some(5)));
}

#[tokio::test]
async fn a_blocking_call_shows_its_pool() {
    for registry in [Registry::new(), Registry::adaptive()] {
        let disk = registry
            .command_with("disk", |it| it.timeout_enabled(false))
            .unwrap();
        assert_eq!(disk.snapshot().bulkhead.pool, None);
        let (release, wait) = mpsc::channel::<()>();
        let mut call = Box::pin(disk.run_blocking(move || wait.recv().map_err(io::Error::other)));
        assert!(futures_util::FutureExt::now_or_never(&mut call).is_none());

        let bulkhead = disk.snapshot().bulkhead;
        assert_eq!(bulkhead.pool.as_deref(), Some("disk"));
        assert_eq!((bulkhead.in_use, bulkhead.limit), (1, Some(10)));
        release.send(()).unwrap();
        call.await.unwrap();
    }
}
