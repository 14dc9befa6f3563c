//! What the rolling figures forget, and when.

use futures_util::future::join_all;
use tokio::time::advance;
use tower_hystrix::*;

use crate::calls::*;

fn rolling_calls(command: &Command) -> u64 {
    command.snapshot().rolling.calls()
}

#[tokio::test(start_paused = true)]
async fn counts_leave_a_bucket_at_a_time_and_totals_stay() {
    let users = command(|it| it);
    succeed(&users, 3).await;
    advance(ms(4000)).await;
    succeed(&users, 2).await;
    advance(ms(5999)).await;
    assert_eq!(rolling_calls(&users), 5);
    advance(ms(1)).await;
    assert_eq!(rolling_calls(&users), 2);
    advance(ms(4000)).await;
    assert_eq!(rolling_calls(&users), 0);
    assert_eq!(users.snapshot().total.calls(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_long_silence_empties_the_window() {
    let users = command(|it| it);
    succeed(&users, 3).await;
    advance(ms(30 * 24 * 3600 * 1000)).await;
    succeed(&users, 1).await;
    let snapshot = users.snapshot();
    assert_eq!((snapshot.rolling.calls(), snapshot.latency.count()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_new_window_length_keeps_the_counts() {
    let users = command(|it| it);
    succeed(&users, 3).await;
    users.update(|it| it.rolling_window(ms(1000))).unwrap();
    assert_eq!(rolling_calls(&users), 3);
    advance(ms(1000)).await;
    assert_eq!(rolling_calls(&users), 0);
}

#[tokio::test(start_paused = true)]
async fn latencies_have_a_window_of_their_own() {
    let users = command(|it| it);
    succeed(&users, 3).await;
    advance(ms(59_999)).await;
    assert_eq!(users.snapshot().latency.count(), 3);
    advance(ms(1)).await;
    assert_eq!(users.snapshot().latency.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_peak_lasts_one_window() {
    let users = command(|it| it);
    join_all((0..7).map(|_| users.run(answer_after(100)))).await;
    advance(ms(5000)).await;
    join_all((0..2).map(|_| users.run(answer_after(100)))).await;
    assert_eq!(users.snapshot().peak_running, 7);
    advance(ms(5000)).await;
    assert_eq!(users.snapshot().peak_running, 2);
    advance(ms(5000)).await;
    assert_eq!(users.snapshot().peak_running, 0);
}

#[tokio::test(start_paused = true)]
async fn calls_that_outlast_the_window_stay_in_the_peak() {
    let users = command(|it| it.timeout_enabled(false));
    let calls = tokio::spawn(join_all((0..3).map(|_| users.run(answer_after(60_000)))));
    tokio::time::sleep(ms(30_000)).await;
    let snapshot = users.snapshot();
    assert_eq!((snapshot.running, snapshot.peak_running), (3, 3));

    calls.await.unwrap();
    let snapshot = users.snapshot();
    assert_eq!((snapshot.running, snapshot.peak_running), (0, 3));
    advance(ms(11_000)).await;
    assert_eq!(users.snapshot().peak_running, 0);
}

#[tokio::test(start_paused = true)]
async fn a_long_call_that_times_out_was_in_the_peak() {
    let users = command(|it| it.timeout(ms(30_000)));
    users.run(answer_after(60_000)).await.unwrap_err();
    assert_eq!(users.snapshot().peak_running, 1);
}

#[tokio::test(start_paused = true)]
async fn refused_calls_never_ran() {
    let users = command(|it| it.force_open(true));
    advance(ms(5000)).await;
    fail(&users, 3).await;
    assert_eq!(users.snapshot().peak_running, 0);
}
