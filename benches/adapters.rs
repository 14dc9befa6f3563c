//! What an adapter and a command add to a request, beside tower's timeout, load shed and limit.

#[path = "support/adapters.rs"]
mod adapters;
#[path = "support/rounds.rs"]
mod rounds;

use rounds::{Rounds, timed};

fn main() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().build().unwrap();
    let mut rounds = Rounds::default();
    for (name, mut run) in adapters::cases(&runtime) {
        rounds.add(name, move |requests| timed(|| run(requests)));
    }
    rounds.measure();
    rounds.compare_added("axum, a command", "axum, tower's three", Some("axum"), 1.5);
    rounds.compare_added(
        "axum, keyed by route",
        "axum, tower's three",
        Some("axum"),
        1.75,
    );
}
