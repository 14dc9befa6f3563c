//! A snapshot shows the bulkhead that calls meet, and a pool's counts agree with its commands'.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
};

use tower_hystrix::*;

use crate::calls::*;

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

#[tokio::test(flavor = "multi_thread")]
async fn a_pools_counts_agree_with_its_commands() {
    for registry in [Registry::new(), Registry::adaptive()] {
        registry
            .configure_thread_pool("io", |it| it.core_size(2).queue_size(5))
            .unwrap();
        let began = Arc::new(AtomicU64::new(0));
        let mut calls = Vec::new();
        // The queue holds more work than the timeout allows, so some calls get their turn too late.
        for key in ["a", "b"].repeat(40) {
            let command = registry.command_with(key, |it| {
                it.thread_pool("io").timeout(ms(100)).force_closed(true)
            });
            let began = began.clone();
            calls.push(tokio::spawn(command.unwrap().run_blocking(move || {
                began.fetch_add(1, Relaxed);
                std::thread::sleep(ms(40));
                io::Result::Ok(())
            })));
            tokio::time::sleep(ms(5)).await;
        }
        futures_util::future::join_all(calls).await;
        while registry.snapshot().thread_pools[0].active > 0 {
            tokio::time::sleep(ms(5)).await;
        }

        let snapshot = registry.snapshot();
        let rejected = snapshot
            .commands
            .iter()
            .map(|it| it.total[Event::ThreadPoolRejected]);
        let pool = &snapshot.thread_pools[0];
        assert!(pool.total_rejected > 0);
        assert_eq!(pool.total_rejected, rejected.sum::<u64>());
        assert_eq!(pool.total_executed, began.load(Relaxed));
    }
}
