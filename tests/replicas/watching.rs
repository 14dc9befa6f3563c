//! What Prometheus and the page are told of each replica.

use axum::{body::Body, response::IntoResponse};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::fleet::{Request::*, *};

async fn with_a_slow_replica() -> Fleet {
    let fleet = Fleet::of(2);
    fleet.let_all(|number| Fate::Answers(ms(if number == 0 { 300 } else { 20 })));
    fleet.offer(Read, 50, 4).await;
    fleet
}

async fn text(response: impl IntoResponse) -> String {
    let body = response.into_response().into_body().collect().await;
    String::from_utf8(body.unwrap().to_bytes().into()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn prometheus_has_each_replica_under_its_command() {
    let fleet = with_a_slow_replica().await;
    let scrape = text(fleet.registry.prometheus_scrape().await).await;
    let value = |name: &str, labels: &str| -> f64 {
        let series = format!("hystrix_replica_{name}{{command=\"stock\",replica={labels}}} ");
        let line = scrape.lines().find_map(|line| line.strip_prefix(&series));
        line.expect(&series).parse().unwrap()
    };
    assert_eq!(value("state", r#""r0:80",state="slow""#), 1.0);
    assert_eq!(value("state", r#""r1:80",state="in_use""#), 1.0);
    assert!(value("share", r#""r1:80""#) > 0.9);
    assert!((value("latency_seconds", r#""r0:80""#) - 0.3).abs() < 0.01);
    assert_eq!(value("running", r#""r0:80""#), 0.0);
}

#[tokio::test(start_paused = true)]
async fn the_page_has_each_replica_under_its_command() {
    let fleet = with_a_slow_replica().await;
    let get = async |query: &str| -> Value {
        let request = http::Request::get(query).body(Body::empty()).unwrap();
        let response = fleet.registry.dashboard::<()>().oneshot(request).await;
        serde_json::from_str(&text(response).await).unwrap()
    };
    let figures = get("/?part=figures").await;
    let states = json!({ "in use": 1, "slow": 1 });
    assert_eq!(figures["commands"][0]["replicas"], states);
    let details = get("/?part=details&kind=command&name=stock").await;
    let slow = &details["replicas"][0];
    assert_eq!([&slow["address"], &slow["state"]], ["r0:80", "slow"]);
    assert!(slow["share"].as_f64().unwrap() < 0.1 && slow["latency"].as_f64().unwrap() > 290.0);
}
