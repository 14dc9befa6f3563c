use crate::simulation::*;

fn throttled() -> Error {
    Error::throttled("HTTP 429")
}

/// The calls a second that a provider allows: it halves at 20 s, and more than doubles at 40 s.
fn changing(now: f64) -> f64 {
    match now {
        ..20.0 => 100.0,
        ..40.0 => 50.0,
        _ => 120.0,
    }
}

pub fn token_bucket(quota: fn(f64) -> f64) -> Backend {
    let (mut tokens, mut last) = (0.0, -1.0);
    Backend::new(1000, 0.1).behind(move |now, _| {
        (tokens, last) = (
            f64::min(tokens + (now - last) * quota(now), quota(now) / 2.0),
            now,
        );
        (tokens >= 1.0).then(|| tokens -= 1.0).ok_or_else(throttled)
    })
}

/// It counts anew in each `period`, and says when the next one begins.
fn fixed_window(period: f64, quota: fn(f64) -> f64) -> Backend {
    let (mut ends, mut used) = (0.0, 0.0);
    Backend::new(1000, 0.1).behind(move |now, _| {
        if now >= ends {
            (ends, used) = (((now / period).floor() + 1.0) * period, 0.0);
        }
        used += 1.0;
        let refusal = || throttled().with_retry_after(secs((ends - now).ceil()));
        (used <= quota(now) * period)
            .then_some(())
            .ok_or_else(refusal)
    })
}

fn assert_keeps_to_the_quota(api: &Dependency, calls: &[Call], quota: f64) {
    let (answers, sent) = (answered(calls) as f64, api.1.arrivals().len() as f64);
    at_least("quota used", answers / quota, 0.9);
    at_most("calls throttled", 1.0 - answers / sent, 0.05);
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_quota_that_changes() {
    let api = Dependency(adaptive(|it| it), token_bucket(changing));
    let calls = api.offer(anyone(), 0, 200.0, 60.0).await;
    assert_keeps_to_the_quota(&api, &calls, 20.0 * 270.0);
    let sharing = api.0.snapshot().sharing;
    assert!(
        (110.0..130.0).contains(&sharing.quota.unwrap()),
        "{sharing:?}"
    );
    assert!(sharing.refused_by_quota > 5000 && sharing.refused_by_rate_limit == 0);
}

#[tokio::test(start_paused = true)]
async fn and_one_that_is_counted_by_the_second_and_changes_each_minute() {
    let api = Dependency(
        adaptive(|it| it),
        fixed_window(1.0, |now| changing(now / 3.0)),
    );
    let calls = api.offer(anyone(), 0, 200.0, 180.0).await;
    assert_keeps_to_the_quota(&api, &calls, 60.0 * 270.0);
}

#[tokio::test(start_paused = true)]
async fn a_patient_batch_finds_the_quota_too() {
    let providers: [fn() -> Backend; 2] =
        [|| token_bucket(|_| 50.0), || fixed_window(60.0, |_| 50.0)];
    for provider in providers {
        let api = Dependency(adaptive(|it| it), provider());
        let calls = api.at_once(patient(), 15_000).await;
        assert_keeps_to_the_quota(&api, &calls, 50.0 * api.1.now());
    }
}

#[tokio::test(start_paused = true)]
async fn tenants_share_a_quota_that_was_found() {
    let api = Dependency(adaptive(|it| it), token_bucket(|_| 100.0));
    let (quiet, _) = tokio::join!(
        api.offer(tenant(1), 1, 10.0, 40.0),
        api.offer(tenant(0), 0, 300.0, 40.0)
    );
    // The rest were sent, and were among the few that the provider throttled.
    at_least(
        "quiet calls answered",
        served_within(&since(5.0, quiet), 0.25),
        0.95,
    );
}

#[tokio::test(start_paused = true)]
async fn one_callers_own_429s_slow_nobody_else() {
    for (flood, others) in [(5.0, 50.0), (50.0, 50.0), (200.0, 20.0)] {
        for has_tenants in [false, true] {
            let own = || throttled().with_retry_after(secs(60.0));
            let backend = Backend::new(1000, 0.02)
                .behind(move |_, id| (id != 0).then_some(()).ok_or_else(own));
            let api = Dependency(adaptive(|it| it), backend);
            let context = |id| if has_tenants { tenant(id) } else { anyone() };
            let (calls, _) = tokio::join!(
                api.offer(context(1), 1, others, 60.0),
                api.offer(context(0), 0, flood, 60.0)
            );
            at_least("others answered", served_within(&calls, 1.0), 0.995);
            at_least(
                "without delay",
                served_within(&calls, 0.04),
                if has_tenants { 0.999 } else { 0.9 },
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_pauses_the_other_calls() {
    let closed = |now: f64| throttled().with_retry_after(secs((30.0 - now).ceil()));
    let backend = token_bucket(|_| 1e3)
        .behind(move |now, _| (now >= 30.0).then_some(()).ok_or_else(|| closed(now)));
    let api = Dependency(adaptive(|it| it), backend);
    let calls = api.offer(anyone(), 0, 100.0, 40.0).await;
    let sent = api.1.arrivals().iter().filter(|it| it.0 < 30.0).count();
    at_most("share sent into the pause", sent as f64 / 3000.0, 0.15);
    at_least(
        "answered after it",
        served_within(&since(30.0, calls), 1.0),
        0.99,
    );
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_is_lifted_is_forgotten() {
    let api = Dependency(
        adaptive(|it| it),
        token_bucket(|now| if now < 10.0 { 20.0 } else { 1e4 }),
    );
    let calls = api.offer(anyone(), 0, 60.0, 340.0).await;
    assert_eq!(served_within(&since(30.0, calls), 0.16), 1.0);
    assert_eq!(api.0.snapshot().sharing.quota, None);
}

#[tokio::test(start_paused = true)]
async fn only_the_adaptive_policy_paces() {
    for command in [
        Registry::new().command("api"),
        adaptive(|it| it.adaptive_rate_enabled(false)),
    ] {
        let api = Dependency(command, token_bucket(|_| 5.0));
        let calls = api.offer(anyone(), 0, 20.0, 20.0).await;
        assert_eq!(api.1.arrivals().len(), calls.len());
    }
}
