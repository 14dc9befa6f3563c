//! The real programs of a small fleet. Each is killed when its handle is dropped.

use std::{fs, path::PathBuf, process::Stdio, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::{Child, Command},
    time::{Instant, sleep},
};

pub(crate) const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

fn start(command: &mut Command) -> Child {
    let child = command.kill_on_drop(true).spawn();
    child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
}

/// The first address on each of the first `N` lines that `announces` one. The rest is read and dropped.
async fn addresses<const N: usize>(
    output: impl AsyncRead + Send + Unpin + 'static,
    announces: fn(&str) -> bool,
) -> [String; N] {
    let (mut lines, mut found) = (BufReader::new(output).lines(), Vec::new());
    while found.len() < N {
        let line = lines
            .next_line()
            .await
            .unwrap()
            .expect("it ended before it was ready");
        if let Some((_, rest)) = line.split_once("127.0.0.1:").filter(|_| announces(&line)) {
            let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
            found.push(format!("127.0.0.1:{port}"));
        }
    }
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    found.try_into().unwrap()
}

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

pub(crate) struct Gateway {
    pub(crate) proxy: String,
    pub(crate) admin: String,
    _process: Child,
    _folder: TempDir,
}

impl Gateway {
    async fn build() -> PathBuf {
        let arguments = "build --all-features --example gateway --message-format json";
        let mut cargo = Command::new(env!("CARGO"));
        let output = cargo
            .args(arguments.split(' '))
            .current_dir(ROOT)
            .output()
            .await
            .unwrap();
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let mut built =
            messages.filter_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
        built
            .next()
            .unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    pub(crate) async fn start(upstream: &str, properties: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let config = folder.path().join("gateway.properties");
        fs::write(&config, properties).unwrap();
        let mut process = start(
            Command::new(Self::build().await)
                .args(["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])
                .args(["--upstream", &format!("http://{upstream}"), "--config"])
                .arg(config)
                .stdout(Stdio::piped()),
        );
        let [proxy, admin] = addresses(process.stdout.take().unwrap(), |_| true).await;
        Self {
            proxy,
            admin,
            _process: process,
            _folder: folder,
        }
    }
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
        let response = client().get(url).send().await.unwrap();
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
