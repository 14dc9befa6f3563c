//! Fixed kinds of trouble, each scored by what matters in it.

mod run;
pub mod table;

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use tower::{ServiceExt, service_fn};
use tower_hystrix::Priority;

use self::{
    run::{Answer, Call, Run, TIMEOUT},
    table::Row,
};
use super::{
    Backend, Guard, Request,
    clock::{Clock, simulate},
};

struct Ledger {
    run: Run,
    /// Each call and whether it has reached the backend, by its request's id.
    calls: Vec<(Call, bool)>,
}

/// The score of `guard`, from 0 to 100. `size` multiplies the row's calls and workers.
pub fn play(guard: Guard, row: Row, size: f64, seed: u64) -> f64 {
    simulate(seed, make_calls(guard, Run::new(row, size, seed)))
}

async fn make_calls(guard: Guard, run: Run) -> f64 {
    let clock = Clock::starting_at(run.start, Duration::from_secs_f64(TIMEOUT));
    let ledger = Arc::new(Mutex::new(Ledger {
        run,
        calls: Vec::new(),
    }));
    let client = guard(backend(ledger.clone(), clock), clock.timeout);

    let next_call = || ledger.lock().unwrap().run.next_call();
    for (id, call) in std::iter::from_fn(next_call).enumerate() {
        clock.wait_until(call.at).await;
        // The wait is counted from here, since tokio's timers round up to a millisecond.
        let call = call.made_at(clock.now());
        ledger.lock().unwrap().calls.push((call, false));
        let priority = match call.is_critical {
            true => Priority::Critical,
            false => Priority::Normal,
        };
        let request = Request {
            id: id as u64,
            stranger: None,
        };
        let (client, ledger) = (client.clone(), ledger.clone());
        tokio::spawn(async move {
            let is_served = priority.run(client.oneshot(request)).await.is_ok();
            let Ledger { run, calls } = &mut *ledger.lock().unwrap();
            run.record(call, calls[id].1, is_served, clock.now());
        });
    }
    clock.wait(2.0 * TIMEOUT).await;
    ledger.lock().unwrap().run.score()
}

fn backend(ledger: Arc<Mutex<Ledger>>, clock: Clock) -> Backend {
    let answer = move |request: Request| {
        let Ledger { run, calls } = &mut *ledger.lock().unwrap();
        let (call, was_sent) = &mut calls[request.id as usize];
        *was_sent = true;
        let answer = run.send(*call, clock.now());
        async move {
            match answer {
                Answer::SuccessAt(time) => clock.wait_until(time).await,
                Answer::Failure => return Err(io::ErrorKind::ConnectionRefused.into()),
                Answer::Never => std::future::pending().await,
            }
            Ok(())
        }
    };
    Backend::new(service_fn(answer))
}
