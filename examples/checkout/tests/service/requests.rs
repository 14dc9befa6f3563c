//! What single requests get, and how the service starts and stops.

use std::{fs, net::TcpListener};

use crate::{
    client::Client,
    site::{Part, Site, eventually, timeout_line},
};

#[tokio::test]
async fn a_clients_mistakes_get_their_own_answers_and_open_no_circuit() {
    let site = Site::whole().await;
    let (ada, bob) = (
        Client::customer(&site, "ada").await,
        Client::customer(&site, "bob").await,
    );
    assert_eq!(ada.order("first", 1, "visa").await, 200);
    assert_eq!(ada.order("second", 1, "declined").await, 402);
    assert_eq!(bob.order("first", 1, "visa").await, 409);
    assert_eq!(ada.order("first", 2, "visa").await, 409);
    assert_eq!(bob.get("/orders/first").await.0, 404);
    assert_eq!(Client::guest(&site).order("third", 1, "visa").await, 401);
    assert_eq!(ada.account("/customers", "ada", "other").await.0, 409);
    assert_eq!(ada.account("/sessions", "ada", "other").await.0, 401);
    for _ in 0..50 {
        assert_eq!(ada.get("/products/0").await.0, 404);
    }
    for _ in 0..50 {
        assert_eq!(ada.account("/sessions", "a\0", "secret").await.0, 422);
    }
    assert_eq!(ada.order("third", 0, "visa").await, 404);
    assert_eq!(ada.order("no_such_id", 1, "visa").await, 422);

    assert_eq!(site.charges(), [("first".into(), 100)]);
    assert!(!site.log(Part::Checkout).contains("command=\"postgres\""));
}

#[tokio::test]
async fn a_slow_charge_gets_a_504_and_its_order_is_finished_before_the_service_stops() {
    let mut site = Site::whole().await;
    let ada = Client::customer(&site, "ada").await;
    (site.configure(&[], &timeout_line("api#PUT/orders/{id}", 1000))).await;

    assert_eq!(ada.order("first", 1, "slow").await, 504);
    assert!(site.terminate(Part::Checkout).await.success());

    let status = sqlx::query_scalar("SELECT status FROM orders");
    let status: Vec<String> = status.fetch_all(&site.database().await).await.unwrap();
    assert_eq!(status, ["paid"]);
    assert_eq!(site.charges(), [("first".into(), 100)]);
}

#[tokio::test]
async fn a_charge_beyond_the_providers_rate_is_held_back_and_made_later() {
    let site = Site::whole().await;
    let ada = Client::customer(&site, "ada").await;
    let one_an_hour = "hystrix.command.payments.rateLimit.calls=1
        hystrix.command.payments.rateLimit.periodInMilliseconds=3600000";
    site.configure(&[], one_an_hour).await;

    assert_eq!(ada.order("first", 1, "visa").await, 200);
    assert!(ada.order("second", 2, "visa").await >= 500);
    assert_eq!(site.charges(), [("first".into(), 100)]);

    site.configure(&[], "").await;
    eventually("it is paid", async || {
        ada.get("/orders/second").await.1.contains("paid")
    })
    .await;
    let both = [("first".into(), 100), ("second".into(), 200)];
    assert_eq!(site.charges(), both);
}

#[tokio::test]
async fn a_line_in_the_file_takes_the_database_down_until_it_is_changed() {
    let site = Site::whole().await;
    let guest = Client::guest(&site);
    for (percentage, is_down) in [(100, true), (0, false)] {
        let line = format!("hystrix.command.postgres.experiment.errorPercentage={percentage}");
        site.configure(&[], &line).await;
        eventually("the file applies", async || {
            let (status, suggestions) = guest.get("/suggestions").await;
            assert_eq!(status, 200);
            (suggestions == "[]") == is_down
        })
        .await;
        assert_eq!(guest.get("/ready").await.0, 200);
    }
}

#[tokio::test]
async fn the_script_starts_everything_and_leaves_nothing_behind() {
    let mut site = Site::of(&[]).await;
    let temporary = tempfile::TempDir::new().unwrap();
    // As root, PostgreSQL runs as another user, who must be able to get in.
    let open = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    fs::set_permissions(&temporary, open).unwrap();
    let mut script = site.script(Part::Checkout);
    script.env("TMPDIR", temporary.path());
    site.launch(Part::Checkout, script).await;

    let ada = Client::customer(&site, "ada").await;
    assert_eq!(ada.order("first", 1, "visa").await, 200);
    let page = reqwest::get(format!("http://127.0.0.1:{}/hystrix", site.port + 1));
    assert_eq!(page.await.unwrap().status(), 200);

    site.terminate(Part::Checkout).await;
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    for port in site.port..site.port + 5 {
        TcpListener::bind(("127.0.0.1", port)).unwrap();
    }
}
