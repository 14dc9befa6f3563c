//! Under load, each dependency is frozen and thawed, then killed and started again.

use std::collections::{BTreeMap, HashMap};

use redis::AsyncTypedCommands;

use crate::{
    client::Client,
    load::{Answer, Kind, Load, order_id, product_of},
    site::{Part, Site, eventually, timeout_line},
};

/// An outage lasts until this many requests have been sent and answered.
const OUTAGE: usize = 300;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Frozen,
    Killed,
}

/// What the outage of one part is about. Only the calls that it hits keep their usual timeouts.
struct Plan {
    command: &'static str,
    timed_routes: &'static [&'static str],
    /// All other requests must be served.
    lost: &'static [Kind],
}

impl Plan {
    fn of(part: Part) -> Self {
        match part {
            Part::Postgres => Self {
                command: "postgres",
                timed_routes: &["api#PUT/orders/{id}", "api#GET/suggestions"],
                lost: &[Kind::Order, Kind::OldOrder, Kind::MissingProduct],
            },
            Part::Provider => Self {
                command: "payments",
                timed_routes: &["api#PUT/orders/{id}"],
                lost: &[Kind::Order],
            },
            _ => Self {
                command: "redis",
                timed_routes: &[],
                lost: &[],
            },
        }
    }
}

#[tokio::test]
async fn no_order_is_lost_or_charged_twice_and_what_can_be_served_is() {
    let mut site = Site::whole().await;
    let load = Load::start(Client::customer(&site, "ada").await).await;
    load.all_served_from(0).await;

    // However long this takes, the products must not expire while the database is down.
    let mut redis = site.redis().await;
    for product in 1..=5 {
        let key = format!("product:{product}:name");
        assert!(redis.persist(key).await.unwrap());
    }

    for part in [Part::Postgres, Part::Provider, Part::Redis] {
        let plan = Plan::of(part);
        let lines = plan.timed_routes.iter().map(|it| timeout_line(it, 1000));
        (site.configure(&[plan.command], &lines.collect::<String>())).await;
        load.all_served_from(load.sent()).await;
        for fault in [Fault::Frozen, Fault::Killed] {
            outage(&mut site, &load, part, fault).await;
        }
        let summary = format!("calls went wrong command=\"{}\"", plan.command);
        let has_cause = |line: &str| line.contains(&summary) && line.contains("cause=");
        eventually("the log names a cause", async || {
            site.log(Part::Checkout).lines().any(has_cause)
        })
        .await;
    }

    // Redis came back empty, and the answers alone would not show whether it is in use again.
    let mut redis = site.redis().await;
    eventually("the cache is filled", async || {
        redis.exists("product:1:name").await.unwrap()
    })
    .await;

    let answers = load.stop().await;
    for answer in &answers {
        let is_honest = answer.is_served() || answer.status >= 500;
        assert!(is_honest, "{answer:?}");
    }
    check_the_books(&site, &answers).await;
}

async fn outage(site: &mut Site, load: &Load, part: Part, fault: Fault) {
    let (began, logged) = (load.sent(), site.log(Part::Checkout).len());
    match fault {
        Fault::Frozen => site.freeze(part),
        Fault::Killed => site.kill(part),
    }
    // They are answered while the part is still down, so none of them has waited for it.
    let while_down = load.answers(began..began + OUTAGE).await;
    match fault {
        Fault::Frozen => site.thaw(part),
        Fault::Killed => site.start(part).await,
    }
    let ended = load.sent();
    let recovered = load.all_served_from(ended).await;

    let log = site.log(Part::Checkout).split_off(logged);
    let is_ours = |line: &&str| line.contains(" WARN ") && line.contains("tower_hystrix");
    let warnings = log.lines().filter(is_ours).count();
    let mut errors = BTreeMap::new();
    for answer in while_down.iter().filter(|answer| !answer.is_served()) {
        let what = format!("{:?} {}", answer.kind, answer.status);
        *errors.entry(what).or_insert(0) += 1;
    }
    println!(
        "{part:?} {fault:?}: {} of {OUTAGE} served, all again after {} more, {warnings} warnings, {errors:?}",
        while_down.iter().filter(|it| it.is_served()).count(),
        recovered - ended,
    );

    let lost = Plan::of(part).lost;
    for answer in load.answers(began..ended).await {
        let may_fail = lost.contains(&answer.kind);
        assert!(answer.is_served() || may_fail, "{answer:?}");
    }
    assert_eq!(errors.is_empty(), lost.is_empty());
    assert!(warnings <= 30, "an outage is a few lines");
}

/// The provider's ledger, the database and what the buyers were told must all agree.
async fn check_the_books(site: &Site, answers: &[Answer]) {
    let database = site.database().await;
    let mut orders: Vec<(String, i64, String)> = Vec::new();
    eventually("every order is settled", async || {
        let query = sqlx::query_as("SELECT id, cents, status FROM orders");
        orders = query.fetch_all(&database).await.unwrap();
        orders.iter().all(|(_, _, status)| status == "paid")
    })
    .await;

    let mut paid: Vec<_> = orders.into_iter().map(|it| (it.0, it.1)).collect();
    let mut charges = site.charges();
    paid.sort();
    charges.sort();
    assert_eq!(paid, charges, "each order has exactly one charge");

    let paid: HashMap<_, _> = paid.into_iter().collect();
    let orders = answers.iter().filter(|answer| answer.kind == Kind::Order);
    let (confirmed, in_doubt): (Vec<&Answer>, _) = orders.partition(|it| it.is_served());
    for answer in &confirmed {
        let cents = 100 * product_of(answer.number) as i64;
        assert_eq!(paid.get(&order_id(answer.number)), Some(&cents));
    }
    let was_paid = |answer: &&&Answer| paid.contains_key(&order_id(answer.number));
    let finished = in_doubt.iter().filter(was_paid).count();
    assert!(finished > 0, "no outage caught an order halfway");
    println!(
        "{} orders were confirmed. Of {} that got an error, {finished} were finished later.",
        confirmed.len(),
        in_doubt.len(),
    );
}
