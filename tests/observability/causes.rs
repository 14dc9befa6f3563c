//! A command keeps its last few distinct errors, in words that are safe to show.

use tower::BoxError;
use tower_hystrix::*;

use crate::support::*;

async fn fail_with(command: &Command, error: impl Into<BoxError>) {
    let error = error.into();
    command
        .run(async { Err::<(), _>(error) })
        .await
        .unwrap_err();
}

async fn shown(error: impl Into<BoxError>) -> String {
    let users = command(|it| it);
    fail_with(&users, error).await;
    users.snapshot().recent_errors[0].cause.to_string()
}

#[tokio::test(start_paused = true)]
async fn the_last_five_are_kept_with_their_counts_and_like_ones_are_merged() {
    let users = command(|it| it.circuit_breaker_enabled(false));
    for text in ["a", "b", "no row 17", "c", "d", "no row 18", "e", "c"] {
        fail_with(&users, text).await;
    }
    fail_with(&users, Error::bad_request("not kept")).await;
    users.run(answer_after(5000)).await.unwrap_err();

    let errors = users.snapshot().recent_errors;
    let listed: Vec<_> = errors[1..]
        .iter()
        .map(|it| (&*it.cause, it.count))
        .collect();
    assert_eq!(listed, [("c", 2), ("e", 1), ("no row 18", 2), ("d", 1)]);
    assert!(errors[0].event == Event::Timeout && errors[0].cause.starts_with("timed out after 1s"));
    assert!(errors[1].first_at <= errors[2].first_at && errors[2].last_at <= errors[1].last_at);
}

#[tokio::test(start_paused = true)]
async fn short_circuits_do_not_push_out_what_opened_the_circuit() {
    let users = command(|it| it);
    fail(&users, 500).await;
    let errors = users.snapshot().recent_errors;
    assert_eq!(
        (errors.len(), &*errors[0].cause, errors[0].count),
        (1, "down", 20)
    );
}

#[tokio::test(start_paused = true)]
async fn each_cause_is_given_once_down_to_the_root() {
    #[derive(Debug, thiserror::Error)]
    #[error("cannot connect: {0}")]
    struct Connect(#[source] std::io::Error);

    let root = Connect(std::io::Error::other("connection refused"));
    let error = anyhow::Error::new(root).context("failed to load a user");
    assert_eq!(
        shown(error).await,
        "failed to load a user: cannot connect: connection refused"
    );
}

#[tokio::test(start_paused = true)]
async fn credentials_and_query_strings_are_left_out() {
    for (text, expected) in [
        (
            "for url (https://api.test/v1/u?q=S3)",
            "for url (https://api.test/…)",
        ),
        (
            "postgres://ada:S3@db:5432/shop: refused",
            "postgres://…@db:5432/…: refused",
        ),
        (
            "for url (http://a.test/u?token=S3): refused",
            "for url (http://a.test/…): refused",
        ),
        ("(a) password=S3)", "(a) password=…"),
        ("redis://:S3/S3@S3@cache", "redis://…@cache"),
        ("amqp://ada:S3?S3@queue", "amqp://…"),
        ("http://a.test?to=S3@S3&x=S3", "http://…"),
        (
            "http://a.test#S3 http://a.test/",
            "http://a.test#… http://a.test/",
        ),
        ("GET /find?next=http://S3 failed", "GET /find?… failed"),
        ("ada:S3@tcp(db)/shop", "…@tcp(db)/shop"),
        (
            "host=db password='S3 S3' port=1",
            "host=db password=… port=1",
        ),
        ("Server=db;Pwd = S3;", "Server=db;Pwd = …"),
        (
            r#"{"apiKey": "S3 \" S3", "id": 7}"#,
            r#"{"apiKey": … "id": 7}"#,
        ),
        (r#"Login { token: Some("S3") }"#, "Login { token: … }"),
        ("sent Bearer S3 twice", "sent Bearer … twice"),
        ("Cookie: a=S3; b=S3", "Cookie: …"),
        (
            "password authentication failed. Why?",
            "password authentication failed. Why?",
        ),
        ("two\r\nlines \u{1b}[0m\u{202e}é", "two lines [0m é"),
    ] {
        assert_eq!(shown(text).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_error_keeps_its_start_and_its_root_and_no_half_of_a_secret() {
    let long = anyhow::anyhow!("refused").context("é ".repeat(1_000_000));
    let cause = shown(long).await;
    assert!(cause.len() <= 300 && cause.starts_with("é é") && cause.ends_with(": refused"));

    let cut = format!("at db://ada:{}@host", "S3".repeat(5000));
    assert!(!shown(cut).await.contains("S3"));
}

proptest::proptest! {
    #[test]
    fn any_text_gives_one_short_line(text in "(://|key|[@?/#;=: '\"\\\\\n)é…a1]){0,400}") {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let cause = runtime.block_on(shown(text));
        proptest::prop_assert!(cause.len() <= 300 && !cause.contains('\n'));
    }
}
