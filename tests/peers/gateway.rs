//! The gateway's binary in front of nginx.

use std::{collections::BTreeMap, fs, io};

use futures_util::{StreamExt, future::join_all, stream};
use reqwest::{Body, Client, Response};
use tokio::{process::Command, time::sleep};

use crate::{
    nginx::Nginx,
    patience::{PAUSE, PIECES, checking_throughout, in_time, wait_for},
    support::{
        bodies::pattern,
        clients::{http2, plain},
        programs::Gateway,
    },
};

const UPLOAD: usize = 5_000_000;
/// 2 MB a second.
const UPLOAD_PIECE: usize = 400_000;

struct ProxiedNginx {
    gateway: Gateway,
    nginx: Nginx,
    client: Client,
}

impl ProxiedNginx {
    async fn start() -> Self {
        Self::with("").await
    }

    async fn with(properties: &str) -> Self {
        let nginx = Nginx::start().await;
        Self {
            gateway: Gateway::start(&nginx.address, properties).await,
            nginx,
            client: plain(),
        }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.gateway.proxy)
    }

    async fn get(&self, path: &str) -> Response {
        let call = self.client.get(self.url(path)).send();
        in_time(call).await.unwrap()
    }

    async fn put(&self, path: &str, body: Body) -> reqwest::Result<Response> {
        let request = self.client.put(self.url(path)).body(body);
        in_time(request.header("content-length", UPLOAD).send()).await
    }

    async fn stalled_upload(&self) -> reqwest::Result<Response> {
        let pieces = stream::iter([io::Result::Ok("only this")]).chain(stream::pending());
        self.put("/stalled", Body::wrap_stream(pieces)).await
    }

    /// A chunked response of one byte for each piece, which then stalls for `seconds`.
    async fn stream(&self, pieces: usize, seconds: u32) -> Response {
        let pieces = vec!["x"; pieces].join(",");
        let path = format!("/stream?pieces={pieces}&stall={seconds}");
        self.get(&path).await
    }

    /// A response that has begun, and would keep moving for minutes.
    async fn open_stream(&self) -> Response {
        let response = self.stream(1000, 0).await;
        assert_eq!(response.status(), 200);
        response
    }

    /// Waits until the calls that have ended are exactly `expected`.
    async fn counts(&self, expected: &[(&str, u64)]) {
        let expected = expected.iter().map(|&(name, n)| (name.to_owned(), n));
        wait_for(expected.collect::<BTreeMap<_, _>>(), async || {
            let url = format!("http://{}/metrics", self.gateway.admin);
            let metrics = self.client.get(url).send().await.unwrap();
            let metrics = metrics.text().await.unwrap();
            let counts = metrics.lines().filter_map(|line| {
                let series = line.strip_prefix("hystrix_calls_total{")?;
                let (outcome, count) = series.split_once("outcome=\"")?.1.split_once("\"} ")?;
                Some((outcome.to_owned(), count.parse().unwrap()))
            });
            counts.filter(|&(_, count)| count > 0).collect()
        })
        .await;
    }
}

#[track_caller]
fn assert_fallback(response: &Response, cause: &str) {
    let status = match cause {
        "failure" => 502,
        "timeout" => 504,
        _ => 503,
    };
    assert_eq!(response.status(), status);
    assert_eq!(response.headers()["x-fallback"], cause);
    assert_eq!(response.headers()["content-type"], "text/plain");
    assert_eq!(
        response.headers().contains_key("retry-after"),
        status == 503
    );
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn files_ranges_and_statuses_pass_unchanged() {
    let proxied = ProxiedNginx::start().await;
    fs::write(proxied.nginx.file("file"), pattern(100_000)).unwrap();
    let whole = proxied.get("/file").await;
    let etag = whole.headers()["etag"].clone();
    assert!(whole.bytes().await.unwrap() == pattern(100_000));

    let get = |name, value| proxied.client.get(proxied.url("/file")).header(name, value);
    let part = get("range", "bytes=0-9").send().await.unwrap();
    assert_eq!(part.status(), 206);
    assert_eq!(part.bytes().await.unwrap(), pattern(10));
    let unchanged = get("if-none-match", etag.to_str().unwrap()).send().await;
    assert_eq!(unchanged.unwrap().status(), 304);
    assert_eq!(proxied.get("/missing").await.status(), 404);
    assert_fallback(&proxied.get("/broken").await, "failure");
    proxied.counts(&[("success", 4), ("failure", 1)]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_learns_who_called_and_its_redirects_lead_back() {
    let proxied = ProxiedNginx::start().await;
    assert_eq!(
        proxied.get("/caller").await.text().await.unwrap(),
        format!("127.0.0.1 {} http", proxied.gateway.proxy)
    );

    fs::create_dir(proxied.nginx.file("folder")).unwrap();
    fs::write(proxied.nginx.file("folder/index.html"), "index").unwrap();
    let response = proxied.get("/folder?a=1").await;
    assert_eq!(response.url().as_str(), proxied.url("/folder/?a=1"));
    assert_eq!(response.text().await.unwrap(), "index");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_head_has_a_length_only_if_nginx_gave_one() {
    let proxied = ProxiedNginx::start().await;
    fs::write(proxied.nginx.file("file"), pattern(100_000)).unwrap();
    for client in [plain(), http2()] {
        let head = || client.head(proxied.url("/file"));
        let plain = head().send().await.unwrap();
        assert_eq!(plain.headers()["content-length"], "100000");

        let gzipped = head().header("accept-encoding", "gzip").send().await;
        let gzipped = gzipped.unwrap();
        assert_eq!(gzipped.headers()["content-encoding"], "gzip");
        assert_eq!(gzipped.headers().get("content-length"), None);
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_download_is_finished_after_a_signal_to_stop() {
    // More than the sockets' buffers hold.
    let file = pattern(32 << 20);
    for signal in ["TERM", "INT"] {
        let mut proxied = ProxiedNginx::start().await;
        fs::write(proxied.nginx.file("file"), &file).unwrap();
        let download = proxied.get("/file").await;

        let kill = format!("kill -{signal} {}", proxied.gateway.process.id().unwrap());
        let killed = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(killed.unwrap().success());
        assert!(in_time(download.bytes()).await.unwrap() == file);
        let status = in_time(proxied.gateway.process.wait()).await.unwrap();
        assert!(status.success(), "{status}");
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn an_upload_that_keeps_moving_passes() {
    let proxied = ProxiedNginx::start().await;
    let file = pattern(UPLOAD);
    let pieces: Vec<_> = file.chunks(UPLOAD_PIECE).map(<[u8]>::to_vec).collect();
    let pieces = stream::iter(pieces).then(async |piece| {
        sleep(PAUSE).await;
        io::Result::Ok(piece)
    });
    let response = proxied.put("/upload", Body::wrap_stream(pieces)).await;
    assert_eq!(response.unwrap().status(), 201);
    assert!(fs::read(proxied.nginx.file("upload")).unwrap() == file);
    proxied.counts(&[("success", 1)]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn an_upload_that_stalls_gets_408() {
    let proxied = ProxiedNginx::start().await;
    assert_eq!(proxied.stalled_upload().await.unwrap().status(), 408);
    proxied.counts(&[("bad_request", 1)]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn ten_stalled_uploads_leave_other_calls_unrefused() {
    let proxied = ProxiedNginx::with(
        "hystrix.command.upstream.execution.isolation.semaphore.maxConcurrentRequests=10",
    )
    .await;
    let uploads = join_all((0..10).map(|_| proxied.stalled_upload()));
    let check = async || assert_eq!(proxied.get("/caller").await.status(), 200);
    // One that is refused unread may see its connection reset instead.
    let responses = checking_throughout(uploads, check)
        .await
        .into_iter()
        .flatten();
    let statuses: Vec<_> = responses.map(|it| it.status().as_u16()).collect();
    assert!(statuses.contains(&408), "{statuses:?}");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_response_that_keeps_moving_passes() {
    let proxied = ProxiedNginx::start().await;
    let text = in_time(proxied.stream(PIECES, 0).await.text()).await;
    assert_eq!(text.unwrap(), "x".repeat(PIECES));
    proxied.counts(&[("success", 1)]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_response_that_stalls_before_it_is_a_stream_gets_the_fallback() {
    let proxied = ProxiedNginx::start().await;
    assert_fallback(&proxied.stream(1, 3600).await, "timeout");
    proxied.counts(&[("timeout", 1)]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_stream_that_stalls_is_cut() {
    let proxied = ProxiedNginx::start().await;
    let response = proxied.stream(3, 3600).await;
    assert_eq!(response.status(), 200);
    in_time(response.text()).await.unwrap_err();
    proxied.counts(&[("timeout", 1)]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_stream_whose_reader_leaves_is_cancelled() {
    let proxied = ProxiedNginx::start().await;
    drop(proxied.open_stream().await);
    proxied.counts(&[("cancelled", 1)]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn twenty_streams_that_are_cut_open_hystrixs_circuit() {
    let mut proxied =
        ProxiedNginx::with("hystrix.command.default.circuitBreaker.requestVolumeThreshold=20")
            .await;
    let mut streams = Vec::new();
    for _ in 0..4 {
        streams.extend(join_all((0..5).map(|_| proxied.open_stream())).await);
    }
    proxied.nginx.process.kill().await.unwrap();
    for stream in streams {
        in_time(stream.text()).await.unwrap_err();
    }
    proxied.counts(&[("failure", 20)]).await;
    assert_fallback(&proxied.get("/caller").await, "short-circuited");
}
