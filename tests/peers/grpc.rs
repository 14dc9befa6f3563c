//! grpcio on each side of the gRPC adapters, with no stream declared.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::process::Child;
use tonic::{Code, transport::Channel};
use tower::Layer;
use tower_hystrix::{
    CircuitState, Command, Event, FallbackLayer, GrpcClient, GrpcClientLayer, GrpcServerLayer,
    HttpStack, Registry,
};

use crate::{
    grpcio,
    patience::{PIECES, checking_throughout, in_time, wait_for},
    script::*,
    support::{grpc::serve_grpc, servers::Server},
    tonic_peer,
};

/// By default gRPC's pauses have no limit, and a hung handler goes on for minutes.
const LIMIT: Duration = Duration::from_secs(1);

/// Which end has the adapter. grpcio is the other.
enum Guarded {
    Client,
    Server,
}

enum Caller {
    Tonic {
        client: GrpcClient,
        _server: Child,
    },
    Grpcio {
        caller: grpcio::Caller,
        _server: Server,
    },
}

struct Pair {
    command: Command,
    caller: Caller,
}

impl Pair {
    async fn start(guarded: Guarded) -> Self {
        Self::with_stack(guarded, |command| command).await
    }

    async fn with_stack<L: HttpStack>(guarded: Guarded, stack: impl FnOnce(Command) -> L) -> Self {
        let command = Registry::new().command("peer");
        let stack = stack(command.clone());
        let caller = match guarded {
            Guarded::Client => {
                let (_server, address) = grpcio::start_server().await;
                let channel = Channel::from_shared(format!("http://{address}")).unwrap();
                let guard = GrpcClientLayer::new(stack).idle_timeout(LIMIT);
                let client = guard.layer(channel.connect().await.unwrap());
                Caller::Tonic { client, _server }
            }
            Guarded::Server => {
                let guard = GrpcServerLayer::new(stack).idle_timeout(LIMIT);
                let guard = Some(guard.finish_timeout(LIMIT));
                let _server = serve_grpc(tonic_peer::routes(), guard).await;
                let caller = grpcio::Caller::start(_server.address());
                Caller::Grpcio { caller, _server }
            }
        };
        Self { command, caller }
    }

    async fn make(&self, call: Call) -> Outcome {
        match &self.caller {
            Caller::Tonic { client, .. } => in_time(tonic_peer::call(client.clone(), call)).await,
            Caller::Grpcio { caller, .. } => in_time(caller.call(call)).await,
        }
    }

    async fn call(&self, method: &'static str, messages: &[&str]) -> Outcome {
        self.make(Call::new(method, messages)).await
    }

    /// Waits until the calls that have ended are exactly `expected`, and none runs.
    async fn counts(&self, expected: &[(Event, u64)]) {
        wait_for((expected.to_vec(), 0), async || {
            let now = self.command.snapshot();
            let ends = Event::ALL.iter().filter(|&&it| it <= Event::Cancelled);
            let counts = ends.map(|&event| (event, now.total[event]));
            (counts.filter(|it| it.1 > 0).collect(), now.permits_in_use)
        })
        .await;
    }

    async fn assert_open(&self) {
        let state = async || self.command.circuit_breaker().state();
        wait_for(CircuitState::Open, state).await;
        for method in KINDS {
            assert_ended(&self.call(method, &["a"]).await, "", Code::Unavailable);
        }
    }
}

#[track_caller]
fn assert_ended(outcome: &Outcome, words: &str, code: Code) {
    let found = (outcome.replies.join(" "), Code::from_i32(outcome.code));
    assert_eq!(found, (words.to_owned(), code), "{outcome:?}");
}

/// Makes each scenario a test of the client adapter and a test of the server adapter.
macro_rules! on_both_sides {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use super::{Guarded, Pair};

            #[tokio::test]
            #[ignore = "needs grpcio"]
            async fn client() {
                super::$scenario(Pair::start(Guarded::Client).await).await;
            }

            #[tokio::test]
            #[ignore = "needs grpcio"]
            async fn server() {
                super::$scenario(Pair::start(Guarded::Server).await).await;
            }
        }
    )+};
}

on_both_sides!(
    messages_and_metadata_pass_unchanged,
    statuses_pass_unchanged,
    a_hung_peer_times_out_and_opens_the_circuit,
    streams_that_keep_moving_pass,
    an_upload_that_stalls_is_the_callers_fault,
    ten_stalled_uploads_leave_other_calls_unrefused,
    twenty_failing_streams_open_the_circuit,
    a_stream_whose_reader_leaves_is_cancelled,
);

async fn messages_and_metadata_pass_unchanged(pair: Pair) {
    let sent = [("x-echo", "text"), ("x-echo-bin", "\0\n\u{ff}")];
    for method in KINDS {
        let mut call = Call::new(method, &["a b"]);
        call.metadata = sent.map(|(key, value)| (key.into(), value.into())).into();
        let outcome = pair.make(call).await;
        assert_ended(&outcome, "a b", Code::Ok);
        for (key, value) in sent {
            assert_eq!(outcome.metadata[key], value, "{method}");
        }
    }
    pair.counts(&[(Event::Success, 4)]).await;
}

async fn statuses_pass_unchanged(pair: Pair) {
    for method in KINDS {
        for code in [Code::NotFound, Code::Unavailable] {
            let outcome = pair.call(method, &[&format!("fail:{}", code as i32)]).await;
            assert_ended(&outcome, "", code);
            assert_eq!(outcome.message, WORDS);
            assert_eq!(outcome.metadata["x-own"], "1");
        }
    }
    let expected = [(Event::Success, 4), (Event::Failure, 4)];
    pair.counts(&expected).await;
}

async fn a_hung_peer_times_out_and_opens_the_circuit(pair: Pair) {
    for ended in [10, 20] {
        let methods = KINDS.into_iter().cycle().take(10);
        for outcome in join_all(methods.map(|method| pair.call(method, &["hang"]))).await {
            assert_ended(&outcome, "", Code::DeadlineExceeded);
        }
        pair.counts(&[(Event::Timeout, ended)]).await;
    }
    pair.assert_open().await;
}

async fn streams_that_keep_moving_pass(pair: Pair) {
    let steps = ["a", "pause"].repeat(PIECES);
    let as_one_message = [&*steps.join(" ")];
    let calls = [
        pair.call(SERVER_STREAM, &as_one_message),
        pair.call(CLIENT_STREAM, &steps),
        pair.call(BIDIRECTIONAL, &steps),
    ];
    for outcome in join_all(calls).await {
        assert_ended(&outcome, &["a"; PIECES].join(" "), Code::Ok);
    }
    pair.counts(&[(Event::Success, 3)]).await;
}

async fn an_upload_that_stalls_is_the_callers_fault(pair: Pair) {
    let outcome = pair.call(CLIENT_STREAM, &["a", "stall"]).await;
    assert_ended(&outcome, "", Code::DeadlineExceeded);
    pair.counts(&[(Event::BadRequest, 1)]).await;
}

async fn ten_stalled_uploads_leave_other_calls_unrefused(pair: Pair) {
    let uploads = join_all((0..10).map(|_| pair.call(CLIENT_STREAM, &["a", "stall"])));
    let check = async || assert_ended(&pair.call(UNARY, &["a"]).await, "a", Code::Ok);
    for outcome in checking_throughout(uploads, check).await {
        let code = Code::from_i32(outcome.code);
        let is_ended = matches!(code, Code::DeadlineExceeded | Code::ResourceExhausted);
        assert!(is_ended, "{outcome:?}");
    }
}

async fn twenty_failing_streams_open_the_circuit(pair: Pair) {
    for (round, method) in (1..).zip([SERVER_STREAM, BIDIRECTIONAL].repeat(2)) {
        let calls = (0..5).map(|_| pair.call(method, &["a b pause fail:14"]));
        for outcome in join_all(calls).await {
            assert_ended(&outcome, "a b", Code::Unavailable);
            assert_eq!(outcome.message, WORDS);
        }
        let total = async || pair.command.snapshot().total.calls();
        wait_for(5 * round, total).await;
        assert_eq!(pair.command.snapshot().total[Event::Failure], 5 * round);
    }
    pair.assert_open().await;
}

async fn a_stream_whose_reader_leaves_is_cancelled(pair: Pair) {
    for method in [SERVER_STREAM, BIDIRECTIONAL] {
        let mut call = Call::new(method, &["forever"]);
        call.leave_after = Some(2);
        assert_ended(&pair.make(call).await, "more more", Code::Cancelled);
    }
    pair.counts(&[(Event::Cancelled, 2)]).await;
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_stream_whose_head_never_comes_gets_the_fallback() {
    let fallback = FallbackLayer::grpc_message(SERVER_STREAM, &"fallback".to_owned());
    let pair = Pair::with_stack(Guarded::Client, |it| it.layer().fallback(fallback)).await;
    let outcome = pair.call(SERVER_STREAM, &["hang"]).await;
    assert_ended(&outcome, "fallback", Code::Ok);
    pair.counts(&[(Event::Timeout, 1)]).await;
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_clients_stream_that_stalls_is_cut() {
    let pair = Pair::start(Guarded::Client).await;
    let calls = [SERVER_STREAM, BIDIRECTIONAL].map(|method| pair.call(method, &["a b hang"]));
    for outcome in join_all(calls).await {
        assert_ended(&outcome, "a b", Code::DeadlineExceeded);
    }
    pair.counts(&[(Event::Timeout, 2)]).await;
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_stream_whose_server_dies_is_a_failure() {
    let pair = Pair::start(Guarded::Client).await;
    let outcome = pair.call(SERVER_STREAM, &["a b pause die"]).await;
    assert_eq!(outcome.replies, ["a", "b"]);
    assert_ne!(Code::from_i32(outcome.code), Code::Ok);
    pair.counts(&[(Event::Failure, 1)]).await;
}

#[tokio::test]
#[ignore = "needs grpcio"]
async fn a_health_check_passes_a_servers_open_circuit() {
    let pair = Pair::start(Guarded::Server).await;
    pair.command.circuit_breaker().force_open();
    assert_ended(&pair.call(UNARY, &["a"]).await, "", Code::Unavailable);
    let health = pair.call("/grpc.health.v1.Health/Check", &[""]).await;
    assert_ended(&health, "", Code::Ok);
    pair.counts(&[(Event::ShortCircuited, 1)]).await;
}
