//! Serves dashboards on loopback, and has Node drive Chromium against them. `./check` runs it.
#![cfg(all(feature = "dashboard", feature = "config"))]

mod site;

use tokio::{net::TcpListener, process::Command};

async fn run_node(arguments: &[&str]) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, site::router()).into_future());
    let status = Command::new("node")
        .args(arguments)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser"))
        .env("SITE", format!("http://{address}"))
        .kill_on_drop(true)
        .status();
    assert!(status.await.expect("node is on the PATH").success());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs chromium, node, and `npm ci` in tests/browser"]
async fn the_page_works_in_chromium() {
    run_node(&["--test-reporter=spec", "page.test.js"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the same, and takes two minutes to stage an outage"]
async fn screenshots() {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots");
    run_node(&["screenshots.js", folder]).await;
}
