use futures_util::future::{join, join_all};

use crate::{backend::*, support::work::in_scope};

fn cached() -> (Svc, Backend) {
    let backend = Backend::default();
    (backend.behind(by_key()), backend)
}

fn read(service: &Svc, key: u32) -> u32 {
    at_once(service, succeeds().keyed(key)).unwrap()
}

#[tokio::test]
async fn an_entry_belongs_to_one_scope_one_cache_and_one_key() {
    let (service, backend) = cached();
    let other_cache = backend.behind(by_key());
    let scope = RequestScope::new();
    scope
        .run(async {
            assert_eq!([1, 2, 1].map(|key| read(&service, key)), [1, 2, 1]);
            assert_eq!(read(&other_cache, 1), 3);
            assert_eq!(in_scope(async { read(&service, 1) }).await, 4);
            assert_eq!(
                [(); 2].map(|()| at_once(&service, succeeds())),
                [Ok(5), Ok(6)]
            );
        })
        .await;
    assert_eq!([1, 1].map(|key| read(&service, key)), [7, 8]);
    assert_eq!(scope.run(async { read(&service, 1) }).await, 1);
}

#[tokio::test]
async fn the_scope_layer_gives_each_call_its_own() {
    let (service, _) = cached();
    let handler = service_fn(|()| read_thrice(&service));
    let server = RequestScopeLayer::new().layer(handler);
    assert_eq!(server.clone().oneshot(()).await.unwrap(), [1, 1, 1]);
    assert_eq!(server.oneshot(()).await.unwrap(), [2, 2, 2]);

    /// Reads in `call`, in the future, and in a task of its own.
    fn read_thrice(service: &Svc) -> impl Future<Output = Result<[u32; 3], Error>> {
        let in_call = read(service, 1);
        async move {
            let task = RequestScope::inherit(call(service, succeeds().keyed(1)));
            Ok([
                in_call,
                read(service, 1),
                tokio::spawn(task).await.unwrap()?,
            ])
        }
    }
}

#[tokio::test]
async fn a_call_finds_the_scope_that_made_it_or_that_polls_it() {
    let ((mut service, _), scope) = (cached(), RequestScope::new());
    assert_eq!(
        scope.run(service.call(succeeds().keyed(1))).await.brief(),
        Ok(1)
    );
    let [made_inside] = scope
        .run(async { [service.call(succeeds().keyed(1))] })
        .await;
    assert_eq!(made_inside.await.brief(), Ok(1));
}

#[tokio::test]
async fn responses_are_freed_with_the_scope() {
    let inner = service_fn(|()| async move { Ok::<_, Error>(std::sync::Arc::new(())) });
    let (service, scope) = (
        RequestCacheLayer::new(|(): &()| Some(1)).layer(inner),
        RequestScope::new(),
    );
    let response =
        std::sync::Arc::downgrade(&scope.run(service.clone().oneshot(())).await.unwrap());
    assert_eq!(response.strong_count(), 1);
    drop(scope);
    assert_eq!(response.strong_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_error_is_shared_but_not_kept() {
    let (service, backend) = cached();
    in_scope(async {
        let calls = (0..3).map(|_| start(&service, ends_after(10, Ending::Failure).keyed(1)));
        for reply in join_all(calls).await {
            assert!(reply.unwrap_err().find_source::<Down>().is_some());
        }
        assert_eq!((backend.seen().calls, read(&service, 1)), (1, 2));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_execution_survives_any_caller_and_ends_with_the_last() {
    for order in orders(&[0, 1, 2]) {
        let (service, backend) = cached();
        in_scope(async {
            let spawn = |key| tokio::spawn(start(&service, takes(100).keyed(key)));
            let mut tasks = [(); 3].map(|()| spawn(1));
            for &leaves in &order[..2] {
                sleep(ms(10)).await;
                tasks[leaves].abort();
            }
            assert_eq!((&mut tasks[order[2]]).await.unwrap().brief(), Ok(1));

            drop([(); 3].map(|()| start(&service, hangs().keyed(2))));
            assert_eq!((backend.seen().running, read(&service, 2)), (0, 3));
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_caller_that_is_no_longer_polled_holds_up_nobody() {
    let (service, _) = cached();
    in_scope(async {
        let idle = start(&service, takes(100).keyed(1));
        assert_eq!(call(&service, succeeds().keyed(1)).await.brief(), Ok(1));
        assert_eq!(idle.await.brief(), Ok(1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_unwinds_in_one_caller_and_fails_the_rest() {
    let (service, _) = cached();
    in_scope(async {
        let [first, second] =
            [(); 2].map(|()| start(&service, ends_after(10, Ending::Panic).keyed(1)));
        assert!(panics(first).await);
        assert_eq!(second.await.brief(), Err(ErrorKind::Failure));
        assert_eq!(read(&service, 1), 2);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn invalidating_disowns_a_call_in_flight() {
    let (cache, backend) = (by_key(), Backend::default());
    let service = backend.behind(&cache);
    in_scope(async {
        let stale = start(&service, takes(100).keyed(1));
        cache.invalidate(&1);
        assert_eq!(stale.await.brief(), Ok(1));
        assert_eq!(read(&service, 1), 2);

        let [stale, dropped] = [(); 2].map(|()| {
            let call = start(&service, takes(100).keyed(2));
            cache.invalidate(&2);
            call
        });
        assert_eq!(read(&service, 2), 5);
        drop(dropped);
        assert_eq!(stale.await.brief(), Ok(3));
        assert_eq!([1, 2].map(|key| read(&service, key)), [2, 5]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_write_invalidates_as_it_begins_and_however_it_ends() {
    for ending in [Some(Ending::Success), Some(Ending::Failure), None] {
        let cache = by_key();
        let reads = Backend::default().behind(&cache);
        let writes = Backend::default().behind(cache.invalidate_layer(|write: &Request| write.key));
        in_scope(async {
            let read_both = || [1, 2].map(|key| read(&reads, key));
            assert_eq!(read_both(), [1, 2]);
            let (request, release) = held();
            let write = start(&writes, request.keyed(1));
            assert_eq!(read_both(), [3, 2]);
            match ending {
                Some(ending) => drop(join(write, async { release.end(ending) }).await),
                None => drop(write),
            }
            assert_eq!(read_both(), [4, 2]);
        })
        .await;
    }
}

#[tokio::test]
async fn one_cache_keeps_response_types_apart() {
    let cache = RequestCacheLayer::new(|id: &u32| Some(*id));
    let numbers = cache.layer(service_fn(|id| async move { Ok::<u32, Error>(id) }));
    let names = cache.layer(service_fn(|_| async move { Ok::<_, Error>("ada") }));
    let (number, name) = in_scope(join(numbers.oneshot(7), names.oneshot(7))).await;
    assert_eq!((number.unwrap(), name.unwrap()), (7, "ada"));
}

#[tokio::test(start_paused = true)]
async fn a_call_never_waits_for_the_execution_that_it_is_part_of() {
    let _clock = hold_clock();
    let cache = by_key();
    let inner = Backend::default().behind(&cache);
    let pooled = Svc::new(ThreadPoolBulkheadLayer::new(pool(|it| it)).layer(inner.clone()));
    let by_way_of_another = Svc::new(by_key().layer(inner.clone()));
    for (inner, number) in [inner, by_way_of_another, pooled].into_iter().zip(1..) {
        let twice = Svc::new(cache.layer(inner));
        let task = tokio::spawn(in_scope(async move {
            let first = call(&twice, succeeds().keyed(1)).await.brief();
            (first, read(&twice, 1))
        }));
        eventually(|| task.is_finished()).await;
        assert_eq!(task.await.unwrap(), (Ok(number), number));
    }
}

#[tokio::test]
async fn past_ten_thousand_keys_new_ones_run_uncached() {
    let (service, _) = cached();
    tokio::task::unconstrained(in_scope(async {
        for key in 1..=10_000 {
            read(&service, key);
        }
        let replies = [1, 10_000, 0, 0].map(|key| read(&service, key));
        assert_eq!(replies, [1, 10_000, 10_001, 10_002]);
    }))
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_that_race_for_a_key_execute_it_once() {
    let ((service, backend), scope) = (cached(), RequestScope::new());
    for key in 1..=200 {
        let spawn = |_| tokio::spawn(scope.run(call(&service, succeeds().keyed(key))));
        for reply in join_all((0..8).map(spawn)).await {
            assert_eq!(reply.unwrap().brief(), Ok(key));
        }
    }
    assert_eq!(backend.seen().calls, 200);
}

#[cfg(feature = "http")]
#[tokio::test(start_paused = true)]
async fn a_response_that_cannot_be_copied_goes_to_one_caller() {
    use futures_util::FutureExt;
    use http_body_util::{BodyExt, StreamBody};

    let streams = service_fn(|caller: &'static str| async move {
        sleep(ms(10)).await;
        let frame = http_body::Frame::data(bytes::Bytes::from(caller));
        let frames = futures_util::stream::iter([Ok::<_, Error>(frame)]);
        Ok::<_, Error>(Body::new(StreamBody::new(frames)))
    });
    for (first_leaves, expected) in [(false, &["a", "b", "c"][..]), (true, &["b", "c"])] {
        let service = RequestCacheLayer::new(|_: &&str| Some(())).layer(streams);
        let bodies = in_scope(async {
            let mut calls =
                Vec::from(["a", "b", "c"].map(|it| Box::pin(service.clone().oneshot(it))));
            assert!(join_all(&mut calls).now_or_never().is_none());
            calls.drain(..usize::from(first_leaves));
            join_all(calls).await
        });
        let mut texts = Vec::new();
        for body in bodies.await {
            texts.push(body.unwrap().collect().await.unwrap().to_bytes());
        }
        assert_eq!(texts, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_made_in_one_scope_and_run_in_another_belongs_to_the_second() {
    let (command, cache, backend) = (command(|it| it), by_key(), Backend::default());
    let mut reads = backend.behind(cache.clone());
    let mut writes = backend.behind(cache.invalidate_layer(|request: &Request| request.key));
    let batch = async {
        for tenant in [1, 4] {
            let scope = RequestScope::new();
            let who = command.run(async move { Ok::<_, Error>(tenant) });
            assert_eq!(scope.run(who.cache_key("me")).await.brief(), Ok(tenant));

            assert_eq!(
                scope.run(reads.call(succeeds().keyed(7))).await.brief(),
                Ok(tenant)
            );
            scope.run(writes.call(succeeds().keyed(7))).await.unwrap();
            assert_eq!(
                scope.run(reads.call(succeeds().keyed(7))).await.brief(),
                Ok(tenant + 2)
            );
        }
    };
    RequestScope::new().run(batch).await;
}
