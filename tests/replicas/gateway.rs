//! The gateway program in front of several servers.

use std::{collections::BTreeSet, fs, process::Stdio};

use axum::Router;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{
    clients::plain,
    programs::{Gateway, addresses, start},
    servers::{dead_port, serve},
};

#[tokio::test]
async fn upstreams_come_from_options_and_live_from_the_file() {
    let named = |name: &'static str| serve(Router::new().fallback(async move || name));
    let (a, b, c) = (named("a").await, named("b").await, named("c").await);
    let ((_socket, dead), folder) = (dead_port(), TempDir::new().unwrap());
    let (file, draft) = (
        folder.path().join("app.properties"),
        folder.path().join("draft"),
    );
    let configure = |line: &str| {
        let timeout = "hystrix.command.upstream.execution.timeout.enabled=false";
        fs::write(&draft, format!("{timeout}\n{line}\n")).unwrap();
        fs::rename(&draft, &file).unwrap();
    };
    configure("");
    let upstreams = [&a.base, &dead, &b.base].map(|url| format!("--upstream={url}"));
    let mut gateway = Command::new(Gateway::build().await);
    gateway.args(upstreams).arg("--config").arg(&file);
    let mut gateway = start(gateway.stdout(Stdio::piped()).stderr(Stdio::null()));
    let [proxy, _] = addresses(gateway.stdout.take().unwrap(), |_| true).await;

    let client = plain();
    let post = async || {
        let response = client.post(format!("http://{proxy}/")).body("pay").send();
        response.await.unwrap().text().await.unwrap()
    };
    let mut answers = BTreeSet::new();
    for _ in 0..6 {
        answers.insert(post().await);
    }
    assert_eq!(Vec::from_iter(answers), ["a", "b"]);

    configure(&format!("upstream.ribbon.listOfServers={}", c.base));
    loop {
        match &*post().await {
            "c" => break,
            "a" | "b" => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
            lost => panic!("{lost}"),
        }
    }
    assert_eq!([post().await, post().await], ["c"; 2]);
}
