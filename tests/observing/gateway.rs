//! The gateway's own program, with `--observe`.

use std::process::Stdio;

use axum::{Router, routing::get};
use http::StatusCode;

use super::*;
use crate::support::{clients::plain, programs, servers::serve};

#[tokio::test]
async fn the_gateway_passes_on_what_it_would_have_cut_or_replaced() {
    let routes = Router::new()
        .route("/slow", get(|| answer_after(3000)))
        .route(
            "/failing",
            get(async || (StatusCode::INTERNAL_SERVER_ERROR, "its own words")),
        );
    let routes = routes.route(
        "/broken",
        get(async || -> () { panic!("it drops the connection") }),
    );
    let upstream = serve(routes).await;

    let mut program = tokio::process::Command::new(programs::Gateway::build().await);
    program
        .args(["--observe", "--upstream", &upstream.base])
        .stdout(Stdio::piped());
    let mut gateway = programs::start(&mut program);
    let [proxy, admin] = programs::addresses(gateway.stdout.take().unwrap(), |_| true).await;
    let get = async |address: &str, path: &str| {
        let response = plain()
            .get(format!("http://{address}{path}"))
            .send()
            .await
            .unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    assert_eq!(get(&proxy, "/failing").await, (500, "its own words".into()));
    assert_eq!(get(&proxy, "/broken").await.0, 502);
    assert_eq!(get(&proxy, "/slow").await.0, 200);
    let (_, metrics) = get(&admin, "/metrics").await;
    assert!(metrics.contains(r#"hystrix_observing{command="upstream"} 1"#));
    assert!(
        !metrics.contains(r#"hystrix_would_have_total{command="upstream",outcome="timeout"} 0"#)
    );
}
