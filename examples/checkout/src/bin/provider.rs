//! Stands in for a payment provider: `provider ADDRESS LEDGER`.
//!
//! It charges once for each `Idempotency-Key`, and writes each charge to the ledger file as
//! `key order cents`. The card `declined` is refused, and the card `slow` takes two seconds.

use std::{
    collections::HashSet,
    env,
    fs::File,
    io::{self, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::bail;
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde::Deserialize;
use tokio::net::TcpListener;

#[derive(Deserialize)]
struct Charge {
    order: String,
    cents: i64,
    card: String,
}

struct Ledger {
    file: File,
    keys: HashSet<String>,
}

impl Ledger {
    fn open(path: &str) -> io::Result<Self> {
        let file = (File::options().read(true).append(true).create(true)).open(path)?;
        let text = io::read_to_string(&file)?;
        let keys = text.lines().filter_map(|line| line.split(' ').next());
        let keys = keys.map(String::from).collect();
        Ok(Self { file, keys })
    }

    fn charge_once(&mut self, key: &str, charge: &Charge) -> io::Result<()> {
        if !self.keys.contains(key) {
            let line = format!("{key} {} {}\n", charge.order, charge.cents);
            self.file.write_all(line.as_bytes())?;
            self.keys.insert(key.into());
        }
        Ok(())
    }
}

async fn charge(
    State(ledger): State<Arc<Mutex<Ledger>>>,
    headers: HeaderMap,
    Json(charge): Json<Charge>,
) -> StatusCode {
    let Some(Ok(key)) = headers.get("idempotency-key").map(|key| key.to_str()) else {
        return StatusCode::BAD_REQUEST;
    };
    if charge.card == "declined" {
        return StatusCode::PAYMENT_REQUIRED;
    }
    if ledger.lock().unwrap().charge_once(key, &charge).is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    // The money has moved, and the caller does not know it yet.
    let millis = if charge.card == "slow" { 2000 } else { 20 };
    tokio::time::sleep(Duration::from_millis(millis)).await;
    StatusCode::OK
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, address, ledger] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: provider ADDRESS LEDGER");
    };
    let ledger = Arc::new(Mutex::new(Ledger::open(ledger)?));
    let routes = Router::new().route("/charges", post(charge));
    let listener = TcpListener::bind(address).await?;
    println!("ready to accept connections");
    Ok(axum::serve(listener, routes.with_state(ledger)).await?)
}
