//! The instructions of one call to a set of replicas, as valgrind's callgrind counts them.
//!
//! The program runs itself under callgrind, with two numbers of calls. The difference between the
//! counts leaves out the cost of starting.

use std::{convert::Infallible, env, future::ready, hint::black_box, process::Command};

use futures_util::FutureExt;
use tower::{Service, service_fn};
use tower_hystrix::Registry;

const CALLS: u64 = 20_000;

fn make_calls(replicas: u64, calls: u64) {
    // Under callgrind a real clock would run fifty times too fast.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let _context = runtime.enter();
    let addresses = (1..=replicas).map(|port| format!("replica:{port}"));
    let command = Registry::adaptive().command_with("bench", |it| it.replicas(addresses));
    let echo = service_fn(|request: u64| ready(Ok::<_, Infallible>(request)));
    let mut service = command.unwrap().balance(move |_| Ok(echo));
    for request in 0..calls {
        let answer = service.call(black_box(request)).now_or_never();
        assert_eq!(answer.unwrap().unwrap(), request);
    }
}

fn instructions(replicas: u64, calls: u64) -> u64 {
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
        .arg(env::current_exe().unwrap())
        .args([replicas, calls].map(|number| number.to_string()))
        .output()
        .expect("this benchmark needs valgrind");
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{report}");
    let (_, count) = report.split_once("Collected : ").expect(&report);
    count.lines().next().unwrap().parse().unwrap()
}

fn main() {
    let numbers = Vec::from_iter(env::args().filter_map(|it| it.parse().ok()));
    if let [replicas, calls] = numbers[..] {
        return make_calls(replicas, calls);
    }
    for replicas in [3, 1000] {
        let each = (instructions(replicas, 2 * CALLS) - instructions(replicas, CALLS)) / CALLS;
        println!("a call to one of {replicas} replicas: {each} instructions");
    }
}
