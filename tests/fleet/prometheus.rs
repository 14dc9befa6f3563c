//! A real Prometheus, which is killed when its handle is dropped, and its checking tool.

use std::{fs, process::Stdio, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::{Instant, sleep},
};

use crate::support::{
    clients::plain,
    programs::{ROOT, addresses, start},
};

const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) async fn promtool(arguments: &[&str], input: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let mut promtool = Command::new("promtool");
    promtool
        .args(arguments)
        .current_dir(ROOT)
        .stdin(file.reopen().unwrap());
    assert!(
        start(&mut promtool).wait().await.unwrap().success(),
        "promtool {arguments:?}"
    );
}

pub(crate) struct Prometheus {
    address: String,
    _process: Child,
    _folder: TempDir,
}

impl Prometheus {
    /// Scrapes `targets` as the job `shop`, under the shipped alert rules.
    pub(crate) async fn start(targets: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [format!("{ROOT}/docs/prometheus/alerts.yml")],
            "scrape_configs": [{ "job_name": "shop", "static_configs": [{ "targets": targets }] }],
        });
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut process = start(
            Command::new("prometheus")
                .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
                .arg("--web.listen-address=127.0.0.1:0")
                .current_dir(&folder)
                .stderr(Stdio::piped()),
        );
        let log = process.stderr.take().unwrap();
        let [address] = addresses(log, |line| line.contains("Listening on")).await;
        Self {
            address,
            _process: process,
            _folder: folder,
        }
    }

    /// The values of the query's result. There are none until Prometheus is ready.
    pub(crate) async fn query(&self, query: &str) -> Vec<f64> {
        let url = format!("http://{}/api/v1/query", self.address);
        let url = reqwest::Url::parse_with_params(&url, [("query", query)]).unwrap();
        let response = plain().get(url).send().await.unwrap();
        if response.status() == 503 {
            return Vec::new();
        }
        let answer: Value = response.json().await.unwrap();
        let series = answer["data"]["result"].as_array();
        let series = series.unwrap_or_else(|| panic!("{query}: {answer}"));
        let value = |series: &Value| series["value"][1].as_str().unwrap().parse().unwrap();
        series.iter().map(value).collect()
    }

    pub(crate) async fn wait_for(&self, query: &str, expected: f64) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let values = self.query(query).await;
            if values == [expected] {
                return;
            }
            assert!(
                Instant::now() < deadline,
                "{query} is {values:?}, not {expected}"
            );
            sleep(Duration::from_millis(100)).await;
        }
    }
}
