//! Under load, each dependency is frozen and thawed, then killed and started again.

use std::collections::{BTreeMap, HashMap};

use redis::AsyncTypedCommands;

use crate::{
    client::Client,
    load::{Answer, Kind, Load, PER_SECOND, order_id, product_of},
    site::{Part, Site, eventually},
};

const OUTAGE: usize = 3 * PER_SECOND;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Frozen,
    Killed,
}

#[tokio::test]
async fn no_order_is_lost_or_charged_twice_and_what_can_be_served_is() {
    let mut site = Site::whole().await;
    let load = Load::start(Client::customer(&site, "ada").await);
    load.all_served_from(0).await;

    for part in [Part::Postgres, Part::Provider, Part::Redis] {
        for fault in [Fault::Frozen, Fault::Killed] {
            outage(&mut site, &load, part, fault).await;
        }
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
    eventually("it is time", async || load.sent() >= began + OUTAGE).await;
    match fault {
        Fault::Frozen => site.thaw(part),
        Fault::Killed => site.start(part).await,
    }
    let ended = load.sent();
    let recovered = load.all_served_from(ended).await;

    let answers = load.answers(began..ended).await;
    let log = site.log(Part::Checkout).split_off(logged);
    let is_ours = |line: &&str| line.contains(" WARN ") && line.contains("tower_hystrix");
    let warnings: Vec<_> = log.lines().filter(is_ours).collect();
    let served = |is_counted: fn(Kind) -> bool| {
        let counted = || answers.iter().filter(|answer| is_counted(answer.kind));
        100.0 * counted().filter(|it| it.is_served()).count() as f64 / counted().count() as f64
    };
    let mut errors = BTreeMap::new();
    for answer in answers.iter().filter(|answer| !answer.is_served()) {
        let what = format!("{:?} {}", answer.kind, answer.status);
        *errors.entry(what).or_insert(0) += 1;
    }
    println!(
        "{part:?} {fault:?}: {:.1}% of {} served, all again after {:.1} s, {} warnings, {errors:?}",
        served(|_| true),
        answers.len(),
        (recovered - ended) as f64 / PER_SECOND as f64,
        warnings.len(),
    );

    let (command, spared): (_, fn(Kind) -> bool) = match part {
        Part::Postgres => ("postgres", |kind| {
            matches!(kind, Kind::Product | Kind::Suggestions)
        }),
        Part::Provider => ("payments", |kind| kind != Kind::Order),
        _ => ("redis", |_| true),
    };
    assert!(served(spared) >= 99.0);
    if part != Part::Postgres {
        assert!(served(|kind| kind == Kind::MissingProduct) == 100.0);
    }
    assert!(warnings.len() <= 30, "an outage is a few lines");
    // Only after both: the freeze is shorter than a charge's timeout, and a second outage that
    // follows closely may still be waiting for its summary.
    if let Fault::Killed = fault {
        let summary = format!("calls went wrong command=\"{command}\"");
        let has_cause = |line: &str| line.contains(&summary) && line.contains("cause=");
        assert!(site.log(Part::Checkout).lines().any(has_cause));
    }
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
    let finished = paid.len() - confirmed.len();
    assert!(finished > 0, "no outage caught an order halfway");
    println!(
        "{} orders were confirmed. Of {} that got an error, {finished} were finished later.",
        confirmed.len(),
        in_doubt.len(),
    );
}
