//! `CallContext`, where a user carries it.

use std::{cell::Cell, future::pending, time::Duration};

use crate::backend::*;

fn seen() -> (bool, Option<Duration>) {
    (RequestScope::current().is_some(), time_left())
}

#[tokio::test(start_paused = true)]
async fn it_carries_the_scope_and_the_deadline_into_a_task_or_a_thread() {
    let handler = async {
        let context = CallContext::current();
        let task = tokio::spawn(context.clone().run(async { seen() })).await?;
        let thread = tokio::task::spawn_blocking(move || (context.enter(seen), seen())).await?;
        let detached = CallContext::default().run(async { seen() }).await;
        Ok::<_, BoxError>([task, thread.0, thread.1, detached, seen()])
    };
    let found = RequestScope::new().run(command(|it| it).run(handler)).await;
    let (all, nothing) = ((true, Some(ms(1000))), (false, None));
    assert_eq!(found.unwrap(), [all, all, nothing, nothing, all]);
}

#[tokio::test(start_paused = true)]
async fn it_crosses_a_buffer_to_reach_service_call() {
    let backend = service_fn(|()| std::future::ready(Ok::<_, Error>(seen())));
    let service = ServiceBuilder::new()
        .layer(TimeoutLayer::new(ms(300)))
        .map_request(|request| (CallContext::current(), request))
        .buffer(1)
        .service_fn(move |(context, request): (CallContext, ())| {
            context.enter(|| backend.clone().call(request))
        });
    let found = RequestScope::new().run(service.oneshot(())).await;
    assert_eq!(found.unwrap(), (true, Some(ms(300))));
}

#[tokio::test(start_paused = true)]
async fn an_adopted_deadline_only_ever_shortens_the_time() {
    for (times, took) in [([200, 700], 200), ([700, 200], 200), ([5000, 3000], 1000)] {
        let adopt = |context: CallContext, time| context.with_time_left(ms(time));
        let context = times.into_iter().fold(CallContext::current(), adopt);
        let (call, began) = (command(|it| it).run(pending::<Reply>()), Instant::now());
        let reply = context.with_time_left(Duration::MAX).run(call).await;
        assert_eq!(
            (reply.brief(), began.elapsed()),
            (Err(ErrorKind::Timeout), ms(took))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_carry_a_users_own_locals_when_a_command_moves_to_a_pool() {
    tokio::task_local!(static TENANT: u32);
    thread_local!(static ENTERED: Cell<u32> = const { Cell::new(0) });
    for _start_up in 0..2 {
        CallContext::carry_to_pools(
            || TENANT.try_get().ok(),
            |tenant, call| {
                ENTERED.set(ENTERED.get() + 1);
                TENANT.sync_scope(tenant, call);
            },
        );
    }
    let _clock = hold_clock();
    let users = command(|it| it);
    let look = || {
        users.run(async {
            tokio::task::yield_now().await;
            Ok::<_, Error>((TENANT.try_get().ok(), ENTERED.get()))
        })
    };
    assert_eq!(TENANT.scope(7, look()).await.unwrap(), (Some(7), 0));
    users.update(|it| it.isolation(Isolation::Thread)).unwrap();
    assert_eq!(TENANT.scope(7, look()).await.unwrap(), (Some(7), 1));
    assert_eq!(look().await.unwrap().0, None);
}

/// Function pointers of one type can be told apart by nothing, so each is kept.
#[tokio::test(start_paused = true)]
async fn hooks_of_one_type_are_all_kept() {
    tokio::task_local!(static FIRST: u8);
    tokio::task_local!(static SECOND: u8);
    type Hook = (fn() -> Option<u8>, fn(u8, &mut dyn FnMut()));
    let hooks: [Hook; 2] = [
        (
            || FIRST.try_get().ok(),
            |it, call| FIRST.sync_scope(it, call),
        ),
        (
            || SECOND.try_get().ok(),
            |it, call| SECOND.sync_scope(it, call),
        ),
    ];
    for (capture, enter) in hooks {
        CallContext::carry_to_pools(capture, enter);
    }
    let _clock = hold_clock();
    let look = command(|it| it).run_blocking(|| Ok::<_, Error>((FIRST.get(), SECOND.get())));
    assert_eq!(FIRST.scope(1, SECOND.scope(2, look)).await.unwrap(), (1, 2));
}
