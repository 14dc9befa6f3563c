//! Where a list comes from, and what a change or a mistake in it does.

use std::sync::Arc;

use futures_util::{Stream, stream};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use tower::{Layer, ServiceExt, service_fn};
use tower_hystrix::{CircuitState, Error, Registry};

use crate::fleet::{Request::*, *};

type Lists = mpsc::UnboundedSender<Vec<String>>;

fn channel() -> (Lists, impl Stream<Item = Vec<String>>) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (sender, stream::poll_fn(move |cx| receiver.poll_recv(cx)))
}

async fn announce(lists: &Lists, list: Vec<String>) {
    lists.send(list).unwrap();
    sleep(ms(1)).await;
}

#[test]
fn addresses_are_read_as_ribbon_and_urls_spell_them() {
    let list = [
        "10.0.0.1:8080",
        " Stock-1.internal ",
        "https://stock-2.internal:8443/",
        "[::1]:81",
        "stock.internal=10.0.0.2:443",
        "http://10.0.0.1:8080",
    ];
    let fleet = Fleet::with(|it| it.replicas(list));
    let replicas = fleet.command.snapshot().replicas;
    let read = Vec::from_iter(
        replicas
            .iter()
            .map(|it| (it.address.url(), it.address.name())),
    );
    let expected = [
        ("http://10.0.0.1:8080", None),
        ("http://stock-1.internal", Some("stock-1.internal")),
        ("https://stock-2.internal:8443", Some("stock-2.internal")),
        ("http://[::1]:81", None),
        ("http://10.0.0.2:443", Some("stock.internal")),
    ];
    assert_eq!(read, expected.map(|(url, name)| (url.to_owned(), name)));
}

#[test]
fn a_bad_list_in_code_is_refused_with_its_cause() {
    let refusal = |list: Vec<String>| {
        let command = Registry::new().command_with("stock", |it| it.replicas(list));
        command.unwrap_err().to_string()
    };
    for (address, cause) in [
        ("a:0", "has a port"),
        ("a:65536", "has a port"),
        ("a:", "has a port"),
        ("ftp://a:21", "has a scheme"),
        ("a:80/items", "has a path"),
        ("ann@a:80", "has a path, a query or a user name"),
        ("a b:80", "is not of the form"),
        ("::1", "is not of the form"),
        ("10.0.0:80", "is not of the form"),
        ("a=b:80", "is not of the form"),
        (":80", "is not of the form"),
    ] {
        let message = refusal(vec!["good:80".into(), address.into()]);
        assert!(message.contains(&format!("number 2 {cause}")), "{message}");
    }
    assert!(!refusal(vec!["ann:secret@a:80".into()]).contains("secret"));
    assert!(refusal(Vec::new()).contains("must not be empty"));
    assert!(refusal(addresses(0..10_001)).contains("at most 10000"));
}

#[tokio::test(start_paused = true)]
async fn a_call_with_no_list_says_how_to_give_one() {
    let (fleet, began) = (Fleet::with(|it| it), Instant::now());
    for _ in 0..100 {
        let message = format!("{:#}", fleet.call(Read).await.unwrap_err());
        assert!(
            message.contains("`stock.ribbon.listOfServers`"),
            "{message}"
        );
    }
    assert_eq!(began.elapsed(), ms(0));
    assert_eq!(
        fleet.command.circuit_breaker().state(),
        CircuitState::Closed
    );
    fleet
        .command
        .update(|it| it.replicas(addresses([4])))
        .unwrap();
    assert_eq!(fleet.call(Read).await.unwrap(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_the_first_list_within_its_timeout() {
    let (fleet, (lists, stream)) = (Fleet::with(|it| it), channel());
    fleet.command.follow_replicas(stream);
    let began = Instant::now();
    fleet.call(Read).await.unwrap_err();
    assert_eq!(began.elapsed(), ms(1000));

    let call = tokio::spawn(fleet.client.clone().oneshot(Write));
    sleep(ms(300)).await;
    announce(&lists, addresses([7])).await;
    assert_eq!(call.await.unwrap().unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn an_empty_or_bad_list_keeps_the_last_and_so_does_the_streams_end() {
    let (fleet, (lists, stream)) = (Fleet::of(1), channel());
    fleet.command.follow_replicas(stream);
    assert_eq!(fleet.call(Read).await.unwrap(), 0);
    announce(&lists, addresses([1, 2])).await;
    for list in [Vec::new(), vec!["r3:80".into(), "not an address".into()]] {
        announce(&lists, list).await;
        assert_eq!(fleet.numbers(), [1, 2]);
    }
    drop(lists);
    let log = fleet.offer(Read, 100, 1).await;
    assert_eq!((log.lost(), log.share_of(0)), (0, 0.0));
}

#[tokio::test(start_paused = true)]
async fn a_list_that_changes_each_second_leaks_nothing_and_disturbs_no_call() {
    let (command, (lists, stream)) = (Registry::adaptive().command("stock"), channel());
    command.follow_replicas(stream);
    let token = Arc::new(());
    let services = Arc::downgrade(&token);
    let service = command.layer().layer(command.balance(move |address| {
        let (token, number) = (token.clone(), number_of(address));
        Ok(service_fn(move |()| {
            let _alive = &token;
            async move {
                sleep(ms(700)).await;
                Ok::<_, Error>(number)
            }
        }))
    }));
    let mut calls = Vec::new();
    for second in 0..200 {
        announce(&lists, addresses(second..second + 3)).await;
        for _ in 0..10 {
            calls.push((second, tokio::spawn(service.clone().oneshot(()))));
            sleep(ms(100)).await;
        }
        // One is the closure's own.
        assert!(services.strong_count() <= 1 + 3);
    }
    for (second, call) in calls {
        let number = call.await.unwrap().unwrap();
        assert!((second..second + 3).contains(&number));
    }
    // A replica that stays keeps its record.
    let replicas = command.snapshot().replicas;
    assert!(replicas[0].attempts > replicas[2].attempts);

    drop((command, service));
    sleep(ms(1)).await;
    assert!(lists.is_closed() && services.strong_count() == 0);
}

#[tokio::test]
async fn a_name_stands_for_the_addresses_that_dns_gives() {
    let command = Registry::new().command_with("stock", |it| it.timeout(ms(600_000)));
    let command = command.unwrap();
    let refusal = command.look_up_replicas("127.0.0.1:80").unwrap_err();
    assert!(refusal.to_string().contains("is an IP address"));

    command.look_up_replicas("localhost:8080").unwrap();
    let replicas = command.balance(|address| {
        let found = (address.to_string(), address.name().map(String::from));
        Ok(service_fn(move |()| {
            std::future::ready(Ok::<_, Error>(found.clone()))
        }))
    });
    let (socket, name) = command.layer().layer(replicas).oneshot(()).await.unwrap();
    let socket: std::net::SocketAddr = socket.parse().unwrap();
    assert!(socket.ip().is_loopback() && socket.port() == 8080);
    assert_eq!(name.as_deref(), Some("localhost"));
}
