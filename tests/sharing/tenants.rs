use crate::simulation::*;

/// Nine tenants send 15 calls a second each, and from 10 s on one more sends 600.
async fn beside_a_noisy_tenant(command: Command, capacity: f64) {
    let api = Dependency(command, Backend::usual());
    let quiet = join_all((1..10).map(|id| api.offer(tenant(id), id, 15.0, 30.0)));
    let noisy = async {
        sleep(secs(10.0)).await;
        api.offer(tenant(0), 0, 600.0, 30.0).await
    };
    let (quiet, noisy) = tokio::join!(quiet, noisy);
    let quiet = since(10.0, quiet.concat());
    at_least("quiet calls answered", served_within(&quiet, 1.0), 0.99);
    let answers = (answered(&quiet) + answered(&noisy)) as f64;
    at_least("capacity used", answers / (20.0 * capacity), 0.95);
}

#[tokio::test(start_paused = true)]
async fn quiet_tenants_keep_their_calls_under_an_adaptive_limit() {
    beside_a_noisy_tenant(adaptive(|it| it), 300.0).await;
}

#[tokio::test(start_paused = true)]
async fn and_under_a_fixed_limit() {
    beside_a_noisy_tenant(adaptive(|it| it.max_concurrent_requests(15)), 300.0).await;
}

#[tokio::test(start_paused = true)]
async fn and_in_a_queue_that_the_user_has_set() {
    beside_a_noisy_tenant(
        adaptive(|it| it.max_concurrent_requests(15).max_wait(secs(0.5))),
        300.0,
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn and_under_a_rate_limit() {
    beside_a_noisy_tenant(adaptive(|it| it.rate_limit(250, secs(1.0))), 250.0).await;
}

#[tokio::test(start_paused = true)]
async fn a_noisy_tenant_cannot_spend_a_minutes_allowance_at_once() {
    let api = Dependency(
        adaptive(|it| it.rate_limit(3000, secs(60.0))),
        Backend::new(1000, 0.05),
    );
    let (quiet, noisy) = tokio::join!(
        api.offer(tenant(1), 1, 5.0, 180.0),
        api.offer(tenant(0), 0, 150.0, 180.0)
    );
    at_least("quiet calls answered", served_within(&quiet, 1.0), 0.99);
    at_least(
        "rate used",
        (answered(&quiet) + answered(&noisy)) as f64 / 9000.0,
        0.95,
    );
    assert!(api.1.most_in(60.0) <= 3000);
}

#[tokio::test(start_paused = true)]
async fn a_small_batch_does_not_wait_for_another_tenants_large_one() {
    let api = Dependency(
        adaptive(|it| it.max_concurrent_requests(15)),
        Backend::usual(),
    );
    let small = async {
        sleep(secs(1.0)).await;
        api.at_once(patient().with_tenant("small"), 150).await
    };
    let (_, small) = tokio::join!(api.at_once(patient().with_tenant("large"), 5000), small);
    assert_eq!(served_within(&small, 1.2), 1.0);
}

#[tokio::test(start_paused = true)]
async fn priority_comes_before_fairness() {
    let api = Dependency(
        adaptive(|it| it.max_concurrent_requests(15)),
        Backend::usual(),
    );
    let critical = tower_hystrix::Priority::Critical
        .run(async { CallContext::current() })
        .await;
    let others = join_all((1..4).map(|id| api.offer(tenant(id), id, 200.0, 10.0)));
    let (critical, _) = tokio::join!(api.offer(critical.with_tenant(0), 0, 200.0, 10.0), others);
    at_least(
        "critical calls answered",
        served_within(&critical, 1.0),
        0.99,
    );
}
