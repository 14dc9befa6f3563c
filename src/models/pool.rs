//! Each model also ends only if the pool's threads do, once its last handle is dropped.

use std::future::ready;

use tower::{Layer, Service, service_fn};

use super::{check, finish, spawn};
use crate::{
    error::Error,
    judge::ErrorKind,
    support::loom_sync::time_out_sleepers,
    thread_pool::ThreadPoolBulkheadFuture,
    thread_pool::{ThreadPool, ThreadPoolBulkheadLayer},
};

fn pool(threads: usize, queue: usize) -> ThreadPool {
    let builder = ThreadPool::builder("model").core_size(threads);
    builder.queue_size(queue).build().unwrap()
}

fn call(pool: &ThreadPool) -> ThreadPoolBulkheadFuture<()> {
    let backend = service_fn(|()| ready(Ok::<_, Error>(())));
    ThreadPoolBulkheadLayer::new(pool.clone())
        .layer(backend)
        .call(())
}

#[test]
fn a_slot_is_free_and_its_thread_wakes_for_the_next_call() {
    check(|| {
        let pool = pool(1, 0);
        assert_eq!([(); 2].map(|()| finish(call(&pool))), [Ok(()); 2]);
        assert_eq!(pool.snapshot().most_threads, 1);
    });
}

#[test]
fn racing_callers_are_each_answered_or_rejected() {
    check(|| {
        let pool = pool(1, 0);
        let others = pool.clone();
        let other = spawn(move || finish(call(&others)));
        let replies = [finish(call(&pool)), other.join().unwrap()];
        let count = |reply| replies.iter().filter(|&&it| it == reply).count() as u64;
        let (answered, rejected) = (count(Ok(())), count(Err(ErrorKind::ThreadPoolRejected)));
        let end = pool.snapshot();
        assert_eq!(
            (end.total_executed, end.total_rejected),
            (answered, rejected)
        );
        assert_eq!(
            (answered + rejected, end.most_threads, end.active),
            (2, 1, 0)
        );
    });
}

#[test]
fn a_caller_who_leaves_strands_nobody_behind_it() {
    check(|| {
        let pool = pool(1, 1);
        let (leaves, stays) = (call(&pool), call(&pool));
        drop(leaves);
        assert_eq!(finish(stays), Ok(()));
        assert_eq!((pool.snapshot().active, pool.snapshot().queued), (0, 0));
    });
}

#[test]
fn a_call_is_not_lost_to_a_retiring_thread() {
    check(|| {
        let pool = pool(1, 0);
        assert_eq!(finish(call(&pool)), Ok(()));
        let keep_alive = spawn(time_out_sleepers);
        assert_eq!(finish(call(&pool)), Ok(()));
        keep_alive.join().unwrap();
    });
}

#[test]
fn admitted_calls_outlive_a_shrinking_and_the_last_handle() {
    check(|| {
        let pool = pool(2, 0);
        let calls = [call(&pool), call(&pool)];
        pool.update(|pool| pool.core_size(1)).unwrap();
        drop(pool);
        assert_eq!(calls.map(finish), [Ok(()); 2]);
    });
}
