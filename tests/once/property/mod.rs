//! Random stacks over backends that fail at random points. Whatever the stack:
//!
//! - no request that is not idempotent runs twice;
//! - no call that is reported as refused has run; and
//! - no user gets a response that was made for another.
//!
//! `ONCE_SEEDS=0..100000` runs more seeds, or a single one again.

mod backend;
mod stack;

use std::{collections::BTreeMap, env, ops::Range, time::Duration};

use fastrand::Rng;
use futures_util::future::join_all;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;
use tower_hystrix::{Body, ErrorKind, RequestScope};

use self::{
    backend::{Call, Journal},
    stack::{Client, Plan},
};

use crate::support::clock::paused_runtime;

const SEEDS: Range<u64> = 0..400;
const CALLS: u32 = 40;
const USERS: [&str; 2] = ["ann", "bob"];

/// What a caller learned.
enum Seen {
    Refusal,
    Answer { user: String, is_stale: bool },
    Nothing,
}

async fn make(client: Client, call: Call, mut rng: Rng) -> Seen {
    // Calls come in bunches, so that equal ones overlap.
    sleep(Duration::from_millis(400 * rng.u64(..8) + rng.u64(..3))).await;
    // Most writes go elsewhere, or they would outdate all that is stored.
    let is_elsewhere = !call.method.is_safe() && rng.u8(..8) > 0;
    let path = if is_elsewhere { "orders" } else { "account" };
    let request = Request::builder()
        .method(&call.method)
        .uri(format!("http://first/{path}"))
        // No cache key holds this header, so the backends' clients can sign by it unseen.
        .header("x-request-id", format!("{} {}", call.id, call.user));
    let request = match rng.u8(..3) > 0 {
        true => request.header("authorization", call.user),
        false => request,
    };
    let body = match call.method.is_safe() || rng.bool() {
        true => Body::empty(),
        false => Body::from("pay"),
    };
    let patience = Duration::from_millis([30, 300, 60_000, 60_000][rng.usize(..4)]);
    match timeout(patience, client.oneshot(request.body(body).unwrap())).await {
        Ok(Ok(response)) if response.status() == StatusCode::SERVICE_UNAVAILABLE => Seen::Refusal,
        Ok(Ok(response)) => {
            let is_stale = response.headers().contains_key("x-fallback");
            let text = response.into_body().collect().await.unwrap_or_default();
            let text = String::from_utf8(text.to_bytes().into()).unwrap();
            let user = text.strip_prefix("for ").map(str::to_owned);
            user.map_or(Seen::Nothing, |user| Seen::Answer { user, is_stale })
        }
        Ok(Err(error)) => match error.kind() {
            ErrorKind::Failure | ErrorKind::Timeout | ErrorKind::BadRequest => Seen::Nothing,
            _ => Seen::Refusal,
        },
        Err(_) => Seen::Nothing,
    }
}

/// Checks one stack, and counts the cases that put the properties to a test.
async fn check(seed: u64, tally: &mut BTreeMap<&str, u32>) {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let (plan, journal) = (Plan::random(&mut rng), Journal::new(rng.fork()));
    let client = plan.build(&journal);
    let methods = ["GET", "GET", "GET", "POST", "POST", "PATCH", "PUT"];
    let calls = Vec::from_iter((0..CALLS).map(|id| Call {
        id,
        user: USERS[rng.usize(..USERS.len())],
        method: Method::from_bytes(methods[rng.usize(..methods.len())].as_bytes()).unwrap(),
    }));
    let running = (calls.iter()).map(|call| make(client.clone(), call.clone(), rng.fork()));
    // One scope for all users, as in a job that acts for many.
    let seen = RequestScope::new().run(join_all(running)).await;
    // Work that was left running has its chance to send.
    sleep(Duration::from_secs(60)).await;

    *tally.entry("hedges").or_default() += journal.hedges() as u32;
    for (call, seen) in calls.iter().zip(seen) {
        let runs = journal.runs_of(call.id);
        let case = || format!("seed {seed}: {call:?} ran at {runs:?} under {plan:#?}");
        let mut count = |what| *tally.entry(what).or_default() += 1;
        if !call.method.is_idempotent() {
            assert!(runs.len() <= 1, "it ran twice: {}", case());
            if runs == ["second"] {
                count("writes that went to a second upstream");
            } else if runs == ["replica"] {
                count("writes that went to a replica");
            }
        }
        match seen {
            Seen::Refusal if plan.may_hide_a_run(&call.method) => {}
            Seen::Refusal => {
                assert!(runs.is_empty(), "it was refused: {}", case());
                count("refusals");
            }
            Seen::Answer { user, is_stale } => {
                assert_eq!(user, call.user, "another's answer: {}", case());
                if is_stale {
                    count("stale answers");
                } else if runs.is_empty() {
                    count("shared answers");
                }
            }
            Seen::Nothing => {}
        }
    }
}

#[test]
fn once_and_private() {
    let chosen = env::var("ONCE_SEEDS").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("a range such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let mut tally = BTreeMap::new();
    for seed in chosen.clone().unwrap_or(SEEDS) {
        paused_runtime().block_on(check(seed, &mut tally));
    }
    println!("{tally:#?}");
    let often_seen = tally.values().filter(|&&count| count >= 20).count();
    assert!(chosen.is_some() || often_seen == 6, "{tally:#?}");
}
