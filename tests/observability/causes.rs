//! A command keeps its last few distinct errors, in words that are safe to show.

use tower::BoxError;
use tower_hystrix::*;

use crate::{calls::*, support::clock::runtime};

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
async fn the_last_five_are_kept_with_their_counts() {
    let users = command(|it| it.circuit_breaker_enabled(false));
    for text in ["a", "b", "no row 17", "c", "d", "no row 17", "e", "c"] {
        fail_with(&users, text).await;
    }
    fail_with(&users, Error::bad_request("not kept")).await;
    users.run(answer_after(5000)).await.unwrap_err();

    let errors = users.snapshot().recent_errors;
    let listed: Vec<_> = errors[1..]
        .iter()
        .map(|it| (&*it.cause, it.count))
        .collect();
    assert_eq!(listed, [("c", 2), ("e", 1), ("no row 17", 2), ("d", 1)]);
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
        ("redis://:S3@S3@cache", "redis://…@cache"),
        ("redis://:S3/S3@S3@cache", "redis://…"),
        ("https://api.test/users/S3@S3.org/orders", "https://…"),
        (
            "Key (email)=(S3 S3) already exists",
            "Key (email)=… already exists",
        ),
        (
            "duplicate key: users_email_idx",
            "duplicate key: users_email_idx",
        ),
        ("bad key: S3", "bad key: …"),
        (
            "password: Some(\n    \"S3\",\n), port: 1",
            "password: … port: 1",
        ),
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

#[tokio::test(start_paused = true)]
async fn no_message_has_a_count_that_it_did_not_earn() {
    for (usual, rare) in [
        ("ORA-00060", "ORA-01017"),
        ("cannot reach 10.0.0.1", "cannot reach 10.0.0.2"),
        ("HTTP 520", "HTTP 522"),
        ("连接池已满(20)", "用户7的密码错误"),
    ] {
        let users = command(|it| it.circuit_breaker_enabled(false));
        for text in [usual; 30].into_iter().chain([rare]) {
            fail_with(&users, text).await;
        }
        let errors = users.snapshot().recent_errors;
        let listed = Vec::from_iter(errors.iter().map(|it| (&*it.cause, it.count)));
        assert_eq!(listed, [(rare, 1), (usual, 30)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_longer_timeout_is_advised_only_while_calls_succeed_close_to_it() {
    for registry in [Registry::new(), Registry::adaptive()] {
        for (successes, millis, is_advised) in [(0, 0, false), (3, 20, false), (3, 900, true)] {
            let users = registry.command(format!("users-{millis}"));
            for _ in 0..successes {
                users.run(answer_after(millis)).await.unwrap();
            }
            let error = users.run(answer_after(5000)).await.unwrap_err().to_string();
            assert!(error.contains("timeoutInMilliseconds"), "{error}");
            assert_eq!(error.contains("raise"), is_advised, "{error}");
            assert_eq!(
                users.snapshot().recent_errors[0].outline.contains("raise"),
                is_advised
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_that_are_passed_on_are_one_entry_for_each_command_and_push_nothing_out() {
    let registry = Registry::new();
    let [route, db, mail] = ["route", "db", "mail"].map(|key| registry.command(key));
    fail_with(&route, "its own").await;
    for dependency in [&db, &mail] {
        fail(dependency, 20).await;
        for user in 0..30 {
            // Each says how long it is until the next probe.
            let refusal = dependency.run(broken()).await.unwrap_err();
            fail_with(
                &route,
                anyhow::Error::new(refusal).context(format!("user {user}")),
            )
            .await;
            tokio::time::advance(ms(100)).await;
        }
    }
    let errors = route.snapshot().recent_errors;
    let listed = errors
        .iter()
        .map(|it| (it.cause.split(':').next().unwrap(), it.count));
    let expected = [
        ("`mail` was short-circuited", 30),
        ("`db` was short-circuited", 30),
        ("its own", 1),
    ];
    assert_eq!(Vec::from_iter(listed), expected);
}

async fn outline<E: Into<BoxError> + Send + 'static>(error: E) -> String {
    let users = command(|it| it);
    users.run(async { Err::<(), _>(error) }).await.unwrap_err();
    users.snapshot().recent_errors[0].outline.to_string()
}

#[tokio::test(start_paused = true)]
async fn an_outline_has_types_and_kinds_and_none_of_an_errors_text() {
    use std::io;

    #[derive(Debug, thiserror::Error)]
    #[error("S3")]
    struct DbError(#[source] io::Error);

    let refused = || io::Error::new(io::ErrorKind::ConnectionRefused, "S3");
    let typed = outline(DbError(refused())).await;
    assert!(typed.ends_with("::DbError: connection refused"), "{typed}");
    assert_eq!(outline(Error::failure(DbError(refused()))).await, typed);
    assert_eq!(
        outline(anyhow::Error::new(DbError(refused())).context("S3")).await,
        "connection refused"
    );

    let unknown = "an error whose text is in the log";
    assert_eq!(outline("S3").await, unknown);
    assert_eq!(outline(String::from("S3")).await, unknown);
    assert_eq!(outline(BoxError::from("S3")).await, unknown);
    assert_eq!(
        outline(Error::new(ErrorKind::SemaphoreRejected, "S3")).await,
        unknown
    );

    let db = Registry::new().command("db");
    let nested = db.run(async { Err::<(), _>("S3") }).await.unwrap_err();
    assert_eq!(
        outline(anyhow::Error::new(nested).context("S3")).await,
        format!("`db`: {unknown}")
    );
    #[cfg(feature = "tonic")]
    assert!(
        outline(tonic::Status::unavailable("S3"))
            .await
            .ends_with("Status: gRPC status Unavailable")
    );
}

#[cfg(feature = "reqwest")]
#[tokio::test]
async fn an_outline_of_a_request_has_its_host_or_its_status() {
    use crate::support::{clients::plain, servers::serve};

    let broken = axum::Router::new().fallback(async || (http::StatusCode::BAD_GATEWAY, "S3"));
    let server = serve(broken).await;
    let url = format!("http://S3:S3@{}/S3?S3", server.address());
    let client = plain();
    let response = client.get(&url).send().await.unwrap();
    let words = outline(response.error_for_status().unwrap_err()).await;
    assert!(
        words.ends_with("Error: 127.0.0.1 answered HTTP 502 Bad Gateway"),
        "{words}"
    );

    let users = command(|it| it.timeout_enabled(false));
    let guarded = tower::Layer::layer(&ReqwestLayer::new(users.layer()), client.clone());
    let request = client.get(&url).build().unwrap();
    tower::ServiceExt::oneshot(guarded, request).await.unwrap();
    let error = &users.snapshot().recent_errors[0];
    assert_eq!(&*error.outline, "the response was HTTP 502 Bad Gateway");
}

proptest::proptest! {
    #[test]
    fn any_text_gives_one_short_line(text in "(://|key|[@?/#;=: '\"\\\\\n)é…a1]){0,400}") {
        let cause = runtime().block_on(shown(text));
        proptest::prop_assert!(cause.len() <= 300 && !cause.contains('\n'));
    }
}
