//! Serves dashboards on loopback, and has Node drive browsers against them. `./check` runs it.
#![cfg(all(feature = "dashboard", feature = "config"))]

mod site;
#[path = "../support/mod.rs"]
mod support;

use tokio::process::Command;

use crate::support::{programs, servers::serve};

/// `ONLY=phone` picks the tests whose names match.
async fn run_node(browser: &str, arguments: &[&str]) {
    let server = serve(site::router()).await;
    let gateway = match arguments[0] {
        "page.test.js" | "observing.test.js" => Default::default(),
        _ => programs::Gateway::build().await,
    };
    let status = Command::new("node")
        .arg("--test-reporter=spec")
        .args(std::env::var("ONLY").map(|it| format!("--test-name-pattern={it}")))
        .args(arguments)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser"))
        .env("BROWSER", browser)
        .env("SITE", &server.base)
        .env("GATEWAY", gateway)
        .kill_on_drop(true)
        .status();
    assert!(status.await.expect("node is on the PATH").success());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium, node, and `npm ci` in tests/browser"]
async fn the_page_works_in_chromium() {
    run_node("chromium", &["page.test.js"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the same"]
async fn the_page_shows_observing() {
    run_node("chromium", &["observing.test.js"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the same, with firefox"]
async fn the_page_works_in_firefox() {
    run_node("firefox", &["page.test.js"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the same, and takes a minute"]
async fn the_page_follows_the_gateway() {
    run_node("chromium", &["gateway.test.js"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the same, and takes a minute"]
async fn screenshots() {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots");
    run_node("chromium", &["screenshots.js", folder]).await;
}
