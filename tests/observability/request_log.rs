use futures_util::{FutureExt, future::join};
use tower_hystrix::{telemetry::RequestLog, *};

use crate::calls::*;

async fn log_of(request: impl Future) -> RequestLog {
    let scope = RequestScope::new();
    scope.run(request).await;
    scope.log()
}

#[tokio::test(start_paused = true)]
async fn it_prints_as_hystrix_does() {
    let registry = Registry::new();
    let (users, ads) = (registry.command("users"), registry.command("ads"));
    let log = log_of(async {
        for _ in 0..4 {
            users.run(answer_after(12)).cache_key(7).await.unwrap();
        }
        ads.run(answer_after(5000))
            .fallback(|_| Ok(()))
            .await
            .unwrap();
    });
    assert_eq!(
        log.await.to_string(),
        "users[SUCCESS][12ms], users[SUCCESS, RESPONSE_FROM_CACHE][0ms]x3, ads[TIMEOUT, FALLBACK_SUCCESS][1000ms]"
    );
}

#[tokio::test(start_paused = true)]
async fn like_calls_merge_and_their_times_add_up() {
    let users = command(|it| it);
    let log = log_of(async {
        users.run(answer_after(30)).await.unwrap();
        fail(&users, 1).await;
        succeed(&users, 1).await;
    });
    assert_eq!(
        log.await.to_string(),
        "users[SUCCESS][30ms]x2, users[FAILURE, FALLBACK_MISSING][0ms]"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cache_hit_repeats_the_events_of_its_own_key() {
    let users = command(|it| it);
    let good = || users.run(answer_after(5)).cache_key("good");
    let bad = || users.run(broken()).fallback(|_| Ok(())).cache_key("bad");
    let log = log_of(async { (join(good(), bad()).await, bad().await) }).await;
    let expected = [
        Event::Failure,
        Event::FallbackSuccess,
        Event::ResponseFromCache,
    ];
    assert_eq!(log.calls[2].events, expected);
}

#[tokio::test(start_paused = true)]
async fn a_running_call_has_no_events_yet() {
    let (users, scope) = (command(|it| it), RequestScope::new());
    let mut call = Box::pin(scope.run(users.run(answer_after(5))));
    assert!((&mut call).now_or_never().is_none());
    assert_eq!(scope.log().to_string(), "users[Executed][0ms]");
    drop(call);
    assert_eq!(scope.log().to_string(), "users[CANCELLED][0ms]");
}

#[tokio::test(start_paused = true)]
async fn it_holds_a_thousand_calls_and_counts_the_rest() {
    let users = command(|it| it);
    let log = log_of(succeed(&users, 1007)).await;
    assert_eq!((log.calls.len(), log.omitted), (1000, 7));
    assert_eq!(log.to_string(), "users[SUCCESS][0ms]x1000, and 7 more");
    assert_eq!(users.snapshot().total.calls(), 1007);
}

#[tokio::test(start_paused = true)]
async fn a_name_cannot_break_the_line() {
    let forger = Registry::new().command("a\nERROR b");
    assert_eq!(
        log_of(succeed(&forger, 1)).await.to_string(),
        r"a\nERROR b[SUCCESS][0ms]"
    );
}

#[tokio::test(start_paused = true)]
async fn scopes_keep_apart_and_a_setting_turns_it_off() {
    let users = command(|it| it);
    let (one, two) = join(log_of(succeed(&users, 1)), log_of(succeed(&users, 2))).await;
    assert_eq!((one.calls.len(), two.calls.len()), (1, 2));
    users.update(|it| it.request_log_enabled(false)).unwrap();
    assert_eq!(log_of(succeed(&users, 1)).await, RequestLog::default());
}

#[tokio::test]
async fn it_follows_a_call_onto_a_pool() {
    let registry = Registry::new();
    let untimed = |it: CommandSettings| it.timeout_enabled(false);
    let outer = registry
        .command_with("outer", |it| untimed(it).thread_pool("io"))
        .unwrap();
    let inner = registry.command_with("inner", untimed).unwrap();
    let log = log_of(outer.run(inner.run(answer_after(0)))).await;
    let names: Vec<_> = log.calls.iter().map(|call| &*call.command).collect();
    assert_eq!(names, ["outer", "inner"]);
}
