//! An axum server's requests per second on one thread, with and without a full command.

#[path = "support/rounds.rs"]
mod rounds;
#[path = "support/serve.rs"]
mod serve;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use axum::{Router, routing::get};
use rounds::{Rounds, timed};
use tower_hystrix::{HttpServerLayer, Registry};

const CONNECTIONS: u64 = 16;

/// Keeps one request outstanding on each connection, so that the server is never idle.
fn load(address: SocketAddr) -> impl FnMut(u64) -> Duration {
    let mut connections: Vec<_> = (0..CONNECTIONS)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    move |requests| {
        timed(|| {
            let mut response = [0; 512];
            for turn in 0..requests + CONNECTIONS {
                let connection = &mut connections[(turn % CONNECTIONS) as usize];
                if turn >= CONNECTIONS {
                    let length = connection.read(&mut response).unwrap();
                    assert!(
                        response.starts_with(b"HTTP/1.1 200")
                            && response[..length].ends_with(b"hello")
                    );
                }
                if turn < requests {
                    connection
                        .write_all(b"GET / HTTP/1.1\r\nhost: bench\r\n\r\n")
                        .unwrap();
                }
            }
        })
    }
}

fn main() {
    let bare = Router::new().route("/", get(async || "hello"));
    let guarded = bare
        .clone()
        .layer(HttpServerLayer::new(Registry::adaptive().command("bench")));
    let passed_on = bare.clone().layer(tower::layer::util::Identity::new());
    let mut rounds = Rounds::default();
    rounds.add("axum", load(serve::in_background(bare, 1)));
    rounds.add(
        "axum with a layer that does nothing",
        load(serve::in_background(passed_on, 1)),
    );
    rounds.add(
        "axum with a command",
        load(serve::in_background(guarded, 1)),
    );
    rounds.measure();
    println!("time per request: 1.064x is 94% of the requests per second, and 1.031x is 97%");
    rounds.compare("axum with a command", "axum", 1.064);
    rounds.compare("axum with a command", "axum", 1.031);
}
