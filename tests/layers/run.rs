//! `Command::run` and its blocking and borrowing forms.

use std::{cell::Cell, future::pending, rc::Rc, sync::mpsc, thread};

use futures_util::{FutureExt, future::join};

use crate::backend::*;

fn is_on_a_pool() -> Result<bool, Error> {
    Ok(thread::current()
        .name()
        .is_some_and(|name| name.starts_with("hystrix-users-")))
}

/// A command that no loaded machine can make time out.
fn patient(isolation: Isolation) -> Command {
    command(|it| it.isolation(isolation).timeout(ms(600_000)))
}

#[tokio::test]
async fn each_form_picks_its_bulkhead() {
    for isolation in [Isolation::Semaphore, Isolation::Thread] {
        let command = patient(isolation);
        let follows_settings = command.run(async { is_on_a_pool() }).await.unwrap();
        assert_eq!(follows_settings, isolation == Isolation::Thread);
        assert!(command.run_blocking(is_on_a_pool).await.unwrap());
        let permits =
            command.run_borrowed(async { Ok::<_, Error>(command.snapshot().permits_in_use) });
        assert_eq!(permits.await.unwrap(), 1);
        assert_eq!(command.snapshot().total[Event::Success], 3);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_begins_until_it_is_awaited() {
    let command = command(|it| it);
    let run = command.run(sleep(ms(5900)).map(Ok::<_, Error>));
    drop(command.run_blocking(is_on_a_pool));
    advance(ms(5000)).await;
    let snapshot = command.snapshot();
    assert_eq!((snapshot.permits_in_use, snapshot.total.calls()), (0, 0));
    run.await.unwrap();
}

#[tokio::test]
async fn every_form_and_error_type_can_be_spawned() {
    macro_rules! spawn_with {
        ($error:expr) => {
            let command = patient(Isolation::Semaphore);
            let task = tokio::spawn(RequestScope::new().run(async move {
                let name = String::from("ada");
                let borrows = || async { Err::<usize, _>($error).map(|_| name.len()) };
                let bare = [
                    command.run(async { Err::<usize, _>($error) }).await,
                    command.run_blocking(|| Err($error)).await,
                    command.run_borrowed(borrows()).await,
                ];
                assert!(
                    bare.iter()
                        .all(|it| format!("{:#}", it.as_ref().unwrap_err())
                            == "`users` failed: down")
                );
                [
                    command
                        .run(async { Err($error) })
                        .fallback(|_| Ok(1))
                        .cache_key(1)
                        .await,
                    command
                        .run(async { Err($error) })
                        .fallback_async(async |_| Ok(2))
                        .cache_key(&name)
                        .await,
                    command
                        .run_blocking(|| Err($error))
                        .fallback(|_| Ok(3))
                        .cache_key(3)
                        .await,
                    command
                        .run_blocking(|| Err($error))
                        .fallback_async(|_| async { Ok(4) })
                        .await,
                    command
                        .run_borrowed(borrows())
                        .fallback(|_| Ok(name.len() + 2))
                        .cache_key(5)
                        .await,
                    command
                        .run_borrowed(borrows())
                        .fallback_async(|_| async { Ok(name.len() + 3) })
                        .await,
                ]
            }));
            assert_eq!(task.await.unwrap().map(Result::unwrap), [1, 2, 3, 4, 5, 6]);
        };
    }
    spawn_with!("down");
    spawn_with!(BoxError::from("down"));
    spawn_with!(std::io::Error::other("down"));
}

#[tokio::test]
async fn a_response_with_a_lifetime_can_be_spawned() {
    let command = patient(Isolation::Semaphore);
    let task = tokio::spawn(async move {
        let ada = || Ok::<_, BoxError>("ada");
        [
            command
                .run(async move { ada() })
                .fallback(|_| Ok("guest"))
                .cache_key(1)
                .await,
            command
                .run_blocking(ada)
                .fallback_async(async |_| Ok("guest"))
                .await,
            command
                .run_borrowed(async { ada() })
                .fallback(|_| Ok("guest"))
                .cache_key(1)
                .await,
            command
                .run_borrowed(async { ada() })
                .fallback_async(async |_| Ok("guest"))
                .await,
        ]
    });
    assert_eq!(task.await.unwrap().map(Result::unwrap), ["ada"; 4]);
}

#[tokio::test]
async fn a_run_outlives_the_handle_that_made_it() {
    let run = patient(Isolation::Thread).run(async { Ok::<_, BoxError>(7) });
    assert_eq!(tokio::spawn(run).await.unwrap().brief(), Ok(7));
}

#[tokio::test(start_paused = true)]
async fn a_borrowed_call_need_not_be_send_and_still_times_out() {
    let (command, steps) = (command(|it| it), Rc::new(Cell::new(0)));
    let run = command.run_borrowed(async {
        steps.set(1);
        pending::<Result<Rc<u32>, Error>>().await
    });
    let reply = run.fallback(|error| {
        assert_eq!(error.kind(), ErrorKind::Timeout);
        Ok(Rc::new(steps.get()))
    });
    assert_eq!(*reply.await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_blocking_call_times_out_to_its_fallback() {
    let _clock = hold_clock();
    let (command, (_release, released)) = (command(|it| it), mpsc::channel::<u32>());
    let run = command
        .run_blocking(move || released.recv())
        .fallback(|_| Ok(SPARE));
    let running = poll_once(run.boxed());
    eventually(|| command.snapshot().running == 1).await;
    advance(ms(1000)).await;
    assert_eq!(running.await.brief(), Ok(SPARE));
    assert_eq!(
        (
            command.snapshot().total[Event::Timeout],
            command.snapshot().running
        ),
        (1, 1)
    );
}

#[tokio::test]
async fn a_blocking_call_may_run_a_runtime_of_its_own_or_panic() {
    let command = patient(Isolation::Semaphore);
    let runtime = || tokio::runtime::Builder::new_current_thread().build();
    let nested = command.run_blocking(move || runtime().map(|it| it.block_on(async { 7 })));
    assert_eq!(nested.await.brief(), Ok(7));
    let panicked = command.run_blocking(|| -> Reply { boom() });
    assert_eq!(panicked.await.brief(), Err(ErrorKind::Failure));
}

#[tokio::test(start_paused = true)]
async fn fallbacks_follow_the_commands_settings_and_can_be_chained() {
    let (command, scope) = (
        command(|it| it.fallback_timeout(ms(30))),
        RequestScope::new(),
    );
    let fails = || command.run(async { Err::<u32, _>(Down) });
    let hung = scope
        .run(fails().fallback_async(|_| pending()))
        .await
        .unwrap_err();
    assert_eq!(hung.fallback_error().unwrap().kind(), ErrorKind::Timeout);
    let chained = fails()
        .fallback(|_| Err("no spare".into()))
        .fallback(|_| Ok(SPARE));
    assert_eq!(scope.run(chained).await.brief(), Ok(SPARE));
    let bad = command
        .run(async { Err(Error::bad_request(Down)) })
        .fallback(|_| Ok(SPARE));
    assert_eq!(scope.run(bad).await.brief(), Err(ErrorKind::BadRequest));
    assert_eq!(
        logged(&scope),
        [
            "FAILURE FALLBACK_FAILURE",
            "FAILURE FALLBACK_FAILURE FALLBACK_SUCCESS",
            "BAD_REQUEST"
        ]
    );
}

#[tokio::test]
async fn all_forms_share_one_cache() {
    let command = patient(Isolation::Semaphore);
    let replies = async |key: u32, first: u32| {
        let forms = [
            command
                .run(async { Ok::<_, Error>(0) })
                .cache_key(key)
                .boxed(),
            command
                .run_blocking(|| Ok::<_, Error>(1))
                .cache_key(key)
                .boxed(),
            command
                .run_borrowed(async { Ok::<_, Error>(2) })
                .cache_key(key)
                .boxed(),
        ];
        let mut forms = Vec::from(forms);
        forms.rotate_left(first as usize);
        futures_util::future::try_join_all(forms).await.unwrap()
    };
    for first in 0..3 {
        assert_eq!(RequestScope::new().run(replies(7, first)).await, [first; 3]);
    }
    let total = command.snapshot().total;
    assert_eq!(
        (total[Event::Success], total[Event::ResponseFromCache]),
        (3, 6)
    );
}

#[tokio::test(start_paused = true)]
async fn those_who_wait_for_a_borrowed_call_share_it_or_make_their_own() {
    let command = command(|it| it);
    let read = |key: u32, value: u32| {
        let work = async move { sleep(ms(100)).map(|()| Ok::<_, Error>(value)).await };
        poll_once(command.run_borrowed(work).cache_key(key).boxed())
    };
    let checks = async {
        let (first, second) = join(read(1, 10), read(1, 20)).await;
        assert_eq!((first.brief(), second.brief()), (Ok(10), Ok(10)));

        let (left, second) = (read(2, 10), read(2, 20));
        drop(left);
        assert_eq!(second.await.brief(), Ok(20));

        let (_never_polled_again, second) = (read(3, 10), read(3, 20));
        assert_eq!(second.await.brief(), Ok(20));
    };
    RequestScope::new().run(checks).await;
}

#[tokio::test(start_paused = true)]
async fn a_fallback_can_call_its_own_command_with_the_same_cache_key() {
    let (command, began) = (command(|it| it), Instant::now());
    let again = |command: Command| async move {
        Ok(command
            .run(async { Ok::<_, Error>(7) })
            .cache_key(1)
            .await?)
    };
    let (first, second) = (command.clone(), command.clone());
    let owned = command
        .run(async { Err(Down) })
        .fallback_async(move |_| again(first));
    assert_eq!(
        RequestScope::new().run(owned.cache_key(1)).await.brief(),
        Ok(7)
    );
    let borrowed = command
        .run_borrowed(async { Err(Down) })
        .fallback_async(|_| again(second));
    assert_eq!(
        RequestScope::new().run(borrowed.cache_key(1)).await.brief(),
        Ok(7)
    );
    assert_eq!(began.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn a_rule_for_bad_requests_may_capture() {
    let users = command(|it| it);
    let kind_of = async |error: &'static str| {
        let missing = String::from("no such row");
        let call = users.run(async move { Err::<(), _>(error) });
        let call = call.bad_request_if(move |error| *error == missing);
        tokio::spawn(call).await.unwrap().unwrap_err().kind()
    };
    assert_eq!(kind_of("no such row").await, ErrorKind::BadRequest);
    assert_eq!(kind_of("down").await, ErrorKind::Failure);
}

/// If a call's type named the one inside it twice, this would pass the compiler's limits.
#[tokio::test(start_paused = true)]
async fn a_nested_calls_type_grows_in_step_with_its_depth() {
    let users = command(|it| it.max_concurrent_requests(20));
    let mut lengths = Vec::new();
    macro_rules! nest {
        ($call:expr;) => { $call };
        ($call:expr; $level:tt $($deeper:tt)*) => {{
            let call = users.run($call).bad_request_if(|_| false).fallback(|_| Ok($level));
            lengths.push(std::any::type_name_of_val(&call).len());
            nest!(call; $($deeper)*)
        }};
    }
    let outermost = nest!(async { Ok::<_, Error>(0) }; 1 2 3 4 5 6 7 8 9 10);
    assert_eq!(outermost.await.unwrap(), 0);
    let steps: Vec<_> = lengths.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(steps.iter().all(|step| *step == steps[0]), "{lengths:?}");
}
