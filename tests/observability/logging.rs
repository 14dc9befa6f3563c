//! An outage must not flood the log.

use std::{
    io::{Read, Seek},
    sync::Arc,
};

use futures_util::future::join_all;
use tracing::Level;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn only_changes_of_state_are_logged_at_info() {
    let file = Arc::new(tempfile::tempfile().unwrap());
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_max_level(Level::INFO);
    // With a single subscriber, tracing would cache the lack of one on another test's thread.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _guard = tracing::subscriber::set_default(subscriber.with_writer(file.clone()).finish());

    let users = command(|it| it.max_concurrent_requests(1));
    join_all((0..200).map(|_| users.run(answer_after(10)))).await;
    fail(&users, 200).await;
    tokio::time::advance(ms(5001)).await;
    succeed(&users, 200).await;

    let mut text = String::new();
    (&*file).rewind().unwrap();
    (&*file).read_to_string(&mut text).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines.len(), 3, "{text}");
    let expected = [
        ("WARN", "open cause=too many errors"),
        ("INFO", "half-open cause=sleep window over"),
        ("INFO", "closed cause=probe succeeded"),
    ];
    for (line, (level, state)) in lines.into_iter().zip(expected) {
        assert!(line.contains(level), "{line}");
        assert!(
            line.contains("users") && line.contains(&format!("to={state}")),
            "{line}"
        );
    }
}
