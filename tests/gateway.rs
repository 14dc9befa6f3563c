//! The gateway example's proxy, between raw sockets: the bytes that go in, and those that come out.
#![cfg(all(feature = "axum", feature = "reqwest"))]

#[path = "../examples/gateway/forwarding.rs"]
mod forwarding;
#[path = "../examples/gateway/proxy.rs"]
mod proxy;
mod support;

use std::{net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tower_hystrix::{Command, Event, Registry};

use crate::support::{clients::http2, programs, servers::listen};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\nhi";

struct InProcessGateway {
    address: SocketAddr,
    upstream: TcpListener,
    command: Command,
}

impl InProcessGateway {
    /// Its upstream is at `/base`, and has an hour to answer unless a test says otherwise.
    async fn start() -> Self {
        let command = Registry::new()
            .command_with("upstream", |c| c.timeout(Duration::from_secs(3600)))
            .unwrap();
        let (upstream, origin) = listen().await;
        let url = format!("{origin}/base");
        let (addresses, url) = forwarding::parse_upstreams(&[url]).unwrap();
        command.update(|it| it.replicas(addresses)).unwrap();
        let (listener, _) = listen().await;
        let address = listener.local_addr().unwrap();
        let router = proxy::router(&command, url, Some("x-tenant".parse().unwrap()));
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, service).into_future());
        Self {
            address,
            upstream,
            command,
        }
    }

    /// Sends a request line, then `rest`, and gives all that comes back.
    fn send(&self, start: &str, rest: &str) -> JoinHandle<String> {
        let (address, request) = (
            self.address,
            format!("{start} HTTP/1.1\r\nconnection: close\r\n{rest}"),
        );
        tokio::spawn(async move {
            let mut connection = TcpStream::connect(address).await.unwrap();
            connection.write_all(request.as_bytes()).await.unwrap();
            let mut response = String::new();
            connection.read_to_string(&mut response).await.unwrap();
            response
        })
    }

    /// Plays the upstream: reads a request up to `end`, and writes `response`.
    async fn answer(&self, end: &str, response: &str) -> (String, TcpStream) {
        let (mut connection, _) = self.upstream.accept().await.unwrap();
        let mut request = String::new();
        while !request.ends_with(end) {
            request.push(connection.read_u8().await.unwrap().into());
        }
        connection.write_all(response.as_bytes()).await.unwrap();
        (request, connection)
    }

    /// What the upstream gets, and what the caller gets.
    async fn exchange(&self, start: &str, headers: &str, response: &str) -> (String, String) {
        let caller = self.send(start, &format!("{headers}\r\n"));
        let (request, _) = self.answer("\r\n\r\n", response).await;
        (request, caller.await.unwrap())
    }
}

fn header<'a>(message: &'a str, name: &str) -> Vec<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(": ");
    message.lines().filter_map(value).collect()
}

#[track_caller]
fn assert_fallback(response: &str, cause: &str) {
    let (status, delays) = match cause {
        "failure" => ("HTTP/1.1 502", 0),
        "timeout" => ("HTTP/1.1 504", 0),
        _ => ("HTTP/1.1 503", 1),
    };
    assert!(response.starts_with(status), "{response}");
    assert!(
        response.contains(&format!("x-fallback: {cause}\r\n")),
        "{response}"
    );
    assert_eq!(header(response, "content-type"), ["text/plain"]);
    assert_eq!(header(response, "retry-after").len(), delays, "{response}");
}

#[tokio::test]
async fn other_answers_pass_as_they_came() {
    let gateway = InProcessGateway::start().await;
    for status in [
        "200 OK",
        "302 Found",
        "404 Not Found",
        "501 Not Implemented",
    ] {
        let headers = "location: /elsewhere\r\nset-cookie: a=1\r\nset-cookie: b=2\r\n";
        let answer = format!("HTTP/1.0 {status}\r\n{headers}content-length: 4\r\n\r\nbody");
        let (_, response) = gateway.exchange("GET /", "", &answer).await;
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}\r\n")),
            "{response}"
        );
        assert!(
            response.contains(headers) && response.ends_with("\r\n\r\nbody"),
            "{response}"
        );
    }
    assert_eq!(gateway.command.snapshot().total[Event::Success], 4);
}

#[tokio::test]
async fn a_head_keeps_its_length() {
    let gateway = InProcessGateway::start().await;
    let (_, response) = gateway
        .exchange(
            "HEAD /",
            "",
            "HTTP/1.1 200 OK\r\ncontent-length: 42\r\n\r\n",
        )
        .await;
    assert!(
        response.contains("content-length: 42\r\n") && response.ends_with("\r\n\r\n"),
        "{response}"
    );
}

#[tokio::test]
async fn hop_by_hop_headers_are_dropped_both_ways() {
    let gateway = InProcessGateway::start().await;
    let headers = "connection: é, X-Hop, close\r\nx-hop: 1\r\nkeep-alive: timeout=5\r\nupgrade: h2c\r\nx-kept: 1\r\n";
    let answer = format!("HTTP/1.1 200 OK\r\n{headers}content-length: 0\r\n\r\n");
    let (request, response) = gateway.exchange("GET /", headers, &answer).await;
    for message in [request, response] {
        let message = message.to_lowercase();
        assert!(message.contains("x-kept: 1"), "{message}");
        assert!(
            !["x-hop", "keep-alive", "upgrade"]
                .iter()
                .any(|name| message.contains(name)),
            "{message}"
        );
    }
}

#[tokio::test]
async fn no_request_chooses_the_host_or_leaves_the_base_path() {
    let gateway = InProcessGateway::start().await;
    let (decoy, _) = listen().await;
    let (other, own) = (
        decoy.local_addr().unwrap(),
        gateway.upstream.local_addr().unwrap(),
    );
    let targets = [
        (
            format!("http://{other}/a?b=%20c"),
            "/base/a?b=%20c".to_owned(),
        ),
        (format!("//{other}/a"), format!("/base//{other}/a")),
        (format!("/@{other}/a"), format!("/base/@{other}/a")),
        ("/../secret".to_owned(), "/base/secret".to_owned()),
        ("/%2e%2e/secret".to_owned(), "/base/secret".to_owned()),
        ("/a%2Fb%25".to_owned(), "/base/a%2Fb%25".to_owned()),
    ];
    for (target, path) in targets {
        let (request, _) = gateway
            .exchange(&format!("GET {target}"), &format!("host: {other}\r\n"), OK)
            .await;
        assert!(
            request.starts_with(&format!("GET {path} HTTP/1.1\r\n")),
            "{request}"
        );
        assert_eq!(header(&request, "host"), [own.to_string()]);
    }
    let tunnel = format!("CONNECT {other}");
    for start in [
        &tunnel,
        "GET /..%2fsecret",
        "GET /%2E%2e%5Csecret",
        "GET /..;/secret",
    ] {
        let response = gateway.send(start, "\r\n").await.unwrap();
        assert!(response.starts_with("HTTP/1.1 400"), "{response}");
    }
}

#[tokio::test]
async fn request_bodies_arrive_whole() {
    let gateway = InProcessGateway::start().await;
    let framings = [
        ("content-length: 4", "body"),
        ("transfer-encoding: chunked", "4\r\nbody\r\n0\r\n\r\n"),
    ];
    for method in ["POST /", "GET /"] {
        for (header, body) in framings {
            let caller = gateway.send(method, &format!("{header}\r\n\r\n{body}"));
            let (request, _) = gateway.answer(body, OK).await;
            assert!(request.contains(header), "{request}");
            assert!(caller.await.unwrap().ends_with("hi"));
        }
    }
}

#[tokio::test]
async fn a_500_and_a_body_cut_short_are_failures() {
    let gateway = InProcessGateway::start().await;
    for answer in [
        OK.replace("200 OK", "500 Oops"),
        OK.replace("length: 2", "length: 9"),
    ] {
        assert_fallback(&gateway.exchange("GET /", "", &answer).await.1, "failure");
    }
}

#[tokio::test]
async fn each_refusal_names_its_cause() {
    let gateway = InProcessGateway::start().await;
    gateway
        .command
        .update(|command| command.max_concurrent_requests(1))
        .unwrap();
    let waiting = gateway.send("GET /", "\r\n");
    let (_, upstream) = gateway.answer("\r\n\r\n", "").await;
    assert_fallback(&gateway.send("GET /", "\r\n").await.unwrap(), "rejected");
    drop(upstream);
    assert_fallback(&waiting.await.unwrap(), "failure");

    // Nobody accepts this connection, so only the timeout can end the call.
    gateway
        .command
        .update(|command| command.timeout(Duration::from_millis(10)))
        .unwrap();
    assert_fallback(&gateway.send("GET /", "\r\n").await.unwrap(), "timeout");

    gateway.command.circuit_breaker().force_open();
    assert_fallback(
        &gateway.send("GET /", "\r\n").await.unwrap(),
        "short-circuited",
    );
}

#[tokio::test]
async fn the_upstream_learns_who_called_and_no_caller_can_forge_that() {
    let gateway = InProcessGateway::start().await;
    let forged = "host: shop.test:81\r\nconnection: x-forwarded-for\r\nx-forwarded-for: forged\r\n\
        x-forwarded-host: forged\r\nx-forwarded-proto: forged\r\nx-forwarded-port: forged\r\n\
        forwarded: for=forged\r\nx-real-ip: forged\r\n";
    let (request, _) = gateway.exchange("GET /", forged, OK).await;
    assert_eq!(header(&request, "x-forwarded-for"), ["127.0.0.1"]);
    assert_eq!(header(&request, "x-forwarded-host"), ["shop.test:81"]);
    assert_eq!(header(&request, "x-forwarded-proto"), ["http"]);
    assert!(!request.contains("forged"), "{request}");
}

#[tokio::test]
async fn an_http2_request_arrives_with_its_host_and_one_cookie_header() {
    let gateway = InProcessGateway::start().await;
    let call = http2().get(format!("http://{}/", gateway.address));
    let call = call.header("cookie", "a=1").header("cookie", "b=2").send();
    let (_, (request, _)) = tokio::join!(call, gateway.answer("\r\n\r\n", OK));
    let host = gateway.address.to_string();
    assert_eq!(header(&request, "x-forwarded-host"), [host]);
    assert_eq!(header(&request, "via"), ["2 gateway"]);
    assert_eq!(header(&request, "cookie"), ["a=1; b=2"]);
}

#[tokio::test]
async fn redirects_lead_back_to_the_gateway() {
    let gateway = InProcessGateway::start().await;
    let own = gateway.upstream.local_addr().unwrap();
    for (given, passed) in [
        (&*format!("http://{own}/base/a/?b=1#c"), "/a/?b=1#c"),
        (&format!("//{own}/base"), "/"),
        ("/base/a", "/a"),
        ("next", "/dir/next"),
        ("http://shop.test/base/a", "/a"),
        ("/base//other.test/a", "/.//other.test/a"),
        ("/basement", "/basement"),
        ("https://shop.test/base/a", "https://shop.test/base/a"),
        ("http://other.test/base/a", "http://other.test/base/a"),
    ] {
        let headers = format!("location: {given}\r\ncontent-location: {given}\r\n");
        let answer = OK.replace("200 OK\r\n", &format!("302 Found\r\n{headers}"));
        let (_, response) = gateway
            .exchange("GET /dir/page", "host: shop.test\r\n", &answer)
            .await;
        assert_eq!(header(&response, "location"), [passed]);
        assert_eq!(header(&response, "content-location"), [passed]);
    }
}

#[tokio::test]
async fn an_answer_without_a_body_gains_no_length() {
    let gateway = InProcessGateway::start().await;
    for (method, status) in [("HEAD", "200 OK"), ("GET", "304 Not Modified")] {
        let answer = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
        let (_, response) = gateway.exchange(&format!("{method} /"), "", &answer).await;
        assert!(!response.contains("content-length"), "{response}");

        let url = format!("http://{}/", gateway.address);
        let call = http2().request(method.parse().unwrap(), url).send();
        let (response, _) = tokio::join!(call, gateway.answer("\r\n\r\n", &answer));
        assert_eq!(response.unwrap().headers().get("content-length"), None);
    }
}

#[tokio::test]
async fn a_refusal_to_a_head_has_no_body() {
    let gateway = InProcessGateway::start().await;
    gateway.command.circuit_breaker().force_open();
    let response = gateway.send("HEAD /", "\r\n").await.unwrap();
    assert_fallback(&response, "short-circuited");
    assert!(response.ends_with("\r\n\r\n"), "{response}");

    for path in ["/", "/a"] {
        let call = http2().head(format!("http://{}{path}", gateway.address));
        let response = call.send().await.unwrap();
        assert_eq!(response.status(), 503);
        assert_eq!(response.bytes().await.unwrap(), "");
    }
}

#[tokio::test]
async fn only_the_upstream_can_invite_a_sent_request_again() {
    let gateway = InProcessGateway::start().await;
    let answer = OK.replace("200 OK", "503 Busy\r\nretry-after: 30");
    let (_, response) = gateway.exchange("GET /", "", &answer).await;
    assert!(response.starts_with("HTTP/1.1 503"), "{response}");
    assert_eq!(header(&response, "retry-after"), ["30"]);

    let answer = OK.replace("200 OK", "500 Oops\r\nretry-after: 30");
    assert_fallback(&gateway.exchange("POST /", "", &answer).await.1, "failure");
}

#[tokio::test]
async fn tenants_take_turns_at_a_busy_upstream() {
    let gateway = InProcessGateway::start().await;
    let command = &gateway.command;
    (command.update(|it| {
        it.max_concurrent_requests(1)
            .max_wait(Duration::from_secs(3600))
    }))
    .unwrap();
    let _first = gateway.send("GET /", "\r\n");
    let (_, mut busy) = gateway.answer("\r\n\r\n", "").await;
    for (ahead, tenant) in ["noisy", "noisy", "noisy", "quiet"].into_iter().enumerate() {
        gateway.send("GET /", &format!("x-tenant: {tenant}\r\n\r\n"));
        while command.snapshot().sharing.waiting == ahead {
            assert_eq!(command.snapshot().total.calls(), 0, "it was refused");
            tokio::task::yield_now().await;
        }
    }
    busy.write_all(OK.as_bytes()).await.unwrap();
    let mut served = Vec::new();
    for _ in 0..4 {
        let (request, _) = gateway.answer("\r\n\r\n", OK).await;
        served.push(header(&request, "x-tenant").concat());
    }
    assert!(served[..2].contains(&"quiet".to_owned()), "{served:?}");
}

#[tokio::test]
async fn the_gateway_counts_as_a_hop() {
    let gateway = InProcessGateway::start().await;
    let headers = "via: 1.0 edge\r\nmax-forwards: 2\r\n";
    for (start, left) in [("OPTIONS /", "1"), ("GET /", "2")] {
        let (request, _) = gateway.exchange(start, headers, OK).await;
        assert_eq!(header(&request, "via"), ["1.0 edge", "1.1 gateway"]);
        assert_eq!(header(&request, "max-forwards"), [left]);
    }
    let last = gateway.send("TRACE /", "max-forwards: 0\r\n\r\n");
    assert!(last.await.unwrap().starts_with("HTTP/1.1 400"));
}

#[tokio::test]
async fn an_upstream_with_a_password_is_refused_and_not_shown() {
    let program = programs::Gateway::build().await;
    for start in ["http://bob", "http://", "https://bob", "bob"] {
        let mut gateway = tokio::process::Command::new(&program);
        gateway.args(["--upstream", &format!("{start}:hunter2@127.0.0.1:0")]);
        let output = gateway.kill_on_drop(true).output().await.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success());
        assert!(
            said.contains("--upstream") && !said.contains("hunter2"),
            "{said}"
        );
    }
}
