//! Random calls, endings, cancellations, clock jumps and changes of settings, through every order of
//! the layers. After each step the real stack must agree with a plain model of it.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake},
};

use futures_util::{FutureExt, future::BoxFuture};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

use super::reference::{Answer, Model, Settings};
use crate::{backend::*, support::clock::paused_runtime};

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Its backend ends at once, or is held.
    Call {
        key: Option<u32>,
        ending: Option<Ending>,
    },
    /// Ends the backend's work for the nth newest call.
    End(usize, Ending),
    /// The nth newest caller leaves.
    Leave(usize),
    Jump(u64),
    Timeout(u64),
    Limit(usize),
    Percentage(u32),
    Invalidate(u32),
    Force(Option<CircuitState>),
    /// Compares the counts.
    Look,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use Ending::*;
    let ending = || {
        select(
            &[
                Success, Success, Success, Failure, Failure, BadRequest, Panic,
            ][..],
        )
    };
    let forces = [
        None,
        None,
        None,
        None,
        Some(CircuitState::Open),
        Some(CircuitState::Closed),
    ];
    let step = prop_oneof![
        16 => (prop::option::of(0..3u32), prop::option::weighted(0.4, ending()))
            .prop_map(|(key, ending)| Step::Call { key, ending }),
        8 => (0..5usize, ending()).prop_map(|(call, ending)| Step::End(call, ending)),
        3 => (0..5usize).prop_map(Step::Leave),
        8 => select(&[1, 9, 10, 40, 50, 90, 100, 200, 950, 5000][..]).prop_map(Step::Jump),
        1 => select(&[10, 100, 400][..]).prop_map(Step::Timeout),
        1 => (1..5usize).prop_map(Step::Limit),
        1 => (1..=100u32).prop_map(Step::Percentage),
        2 => (0..3u32).prop_map(Step::Invalidate),
        1 => select(forces.to_vec()).prop_map(Step::Force),
        4 => Just(Step::Look),
    ];
    vec(step, 0..120)
}

const FIRST_SETTINGS: Settings = Settings {
    timeout: 100,
    limit: 3,
    volume: 4,
    percentage: 50,
    sleep: 40,
    window: 1000,
};

/// The layers under test, and the handles to them.
struct Stack {
    service: Svc,
    breaker: CircuitBreaker,
    cache: Cache,
    owner: Owner,
}

enum Owner {
    Command(Command),
    Nobody {
        semaphore: SemaphoreBulkheadLayer,
        timeout: Arc<AtomicU64>,
    },
}

impl Stack {
    fn plain(order: &[Part], backend: &Backend) -> Self {
        let first = FIRST_SETTINGS;
        let breaker = breaker(|it| {
            it.request_volume_threshold(first.volume)
                .sleep_window(ms(first.sleep))
                .rolling_window(ms(first.window))
        });
        let (cache, semaphore) = (by_key(), SemaphoreBulkheadLayer::new(first.limit));
        let timeout = Arc::new(AtomicU64::new(first.timeout));
        let wrap = |inner, part: &Part| match part {
            Part::Cache => Svc::new(cache.layer(inner)),
            Part::Fallback => Svc::new(FallbackLayer::value(SPARE).layer(inner)),
            Part::Breaker => Svc::new(CircuitBreakerLayer::new(breaker.clone()).layer(inner)),
            Part::Bulkhead => Svc::new(semaphore.layer(inner)),
            Part::Timeout => {
                let timeout = timeout.clone();
                let choose = move |_: &Request| ms(timeout.load(Relaxed));
                Svc::new(TimeoutLayer::per_request(choose).layer(inner))
            }
        };
        Self {
            service: order.iter().rev().fold(backend.bare(), wrap),
            owner: Owner::Nobody { semaphore, timeout },
            breaker,
            cache,
        }
    }

    fn of_command(layers: impl FnOnce(&Command, &Cache) -> Svc) -> Self {
        let (command, cache) = (command(|it| settings_of(FIRST_SETTINGS, it)), by_key());
        Self {
            service: layers(&command, &cache),
            breaker: command.circuit_breaker().clone(),
            owner: Owner::Command(command),
            cache,
        }
    }

    /// Applies as much of `wanted` as these layers can change.
    fn change(&self, settings: &mut Settings, wanted: Settings) {
        match &self.owner {
            Owner::Command(command) => {
                command.update(|it| settings_of(wanted, it)).unwrap();
                *settings = wanted;
            }
            Owner::Nobody { timeout, .. } => {
                timeout.store(wanted.timeout, Relaxed);
                settings.timeout = wanted.timeout;
            }
        }
    }

    fn assert_agrees(&self, model: &Model, backend: &Backend) {
        assert_eq!(self.breaker.state(), model.circuit.state);
        assert_eq!(
            (backend.seen().calls, backend.seen().running),
            (model.executions, model.running())
        );
    }

    /// Not for every step: a snapshot makes the breaker catch up, which could hide a fault.
    fn assert_counts_agree(&self, model: &Model) {
        assert_eq!(health(&self.breaker), model.health());
        match &self.owner {
            Owner::Nobody { semaphore, .. } => assert_eq!(semaphore.in_use(), model.permits),
            Owner::Command(command) => {
                let snapshot = command.snapshot();
                assert_eq!(
                    [snapshot.permits_in_use, snapshot.running],
                    [model.permits; 2]
                );
                for event in Event::ALL
                    .iter()
                    .filter(|&&it| it <= Event::FallbackSuccess)
                {
                    let expected = model.events.get(event).copied().unwrap_or(0);
                    assert_eq!(snapshot.total[*event], expected, "{event}");
                }
            }
        }
    }
}

fn settings_of(settings: Settings, it: CommandSettings) -> CommandSettings {
    it.timeout(ms(settings.timeout))
        .max_concurrent_requests(settings.limit)
        .request_volume_threshold(settings.volume)
        .error_threshold_percentage(settings.percentage)
        .sleep_window(ms(settings.sleep))
        .rolling_window(ms(settings.window))
}

/// Polled only when woken, so that a lost wake-up shows.
struct Caller {
    future: BoxFuture<'static, Answer>,
    woken: Arc<Woken>,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Caller {
    fn new(call: Call) -> Self {
        let answer = |ending: Result<Reply, _>| match ending.map(Reply::brief) {
            Ok(Ok(response)) => Answer::Response(response),
            Ok(Err(kind)) => Answer::Error(kind),
            Err(_) => Answer::Panic,
        };
        Self {
            future: AssertUnwindSafe(call).catch_unwind().map(answer).boxed(),
            woken: Arc::new(Woken(true.into())),
        }
    }

    fn poll(&mut self) -> Poll<Answer> {
        if !self.woken.0.swap(false, Relaxed) {
            return Poll::Pending;
        }
        let waker = self.woken.clone().into();
        self.future.poll_unpin(&mut Context::from_waker(&waker))
    }
}

fn poll_all(callers: &mut [Option<Caller>], model: &mut Model, step: Step) {
    for (index, slot) in callers.iter_mut().enumerate() {
        let Some(caller) = slot else { continue };
        let answer = caller.poll();
        assert_eq!(answer, model.poll(index), "call {index} after {step:?}");
        slot.take_if(|_| answer.is_ready());
    }
}

async fn play(order: &[Part], stack: Stack, backend: &Backend, steps: &[Step]) {
    let mut model = Model::new(order, FIRST_SETTINGS);
    let (mut callers, mut releases) = (Vec::<Option<Caller>>::new(), Vec::new());
    let whatever_is_left_times_out = [Step::Jump(400), Step::Look];
    for &step in steps.iter().chain(&whatever_is_left_times_out) {
        let (settings, calls) = (model.settings, callers.len());
        let mut change = |wanted| stack.change(&mut model.settings, wanted);
        match step {
            Step::Timeout(timeout) => change(Settings {
                timeout,
                ..settings
            }),
            Step::Limit(limit) => change(Settings { limit, ..settings }),
            Step::Percentage(percentage) => change(Settings {
                percentage,
                ..settings
            }),
            Step::Call { key, ending } => {
                let (mut request, release) = held();
                if let Some(ending) = ending {
                    request = ends(ending);
                }
                request.key = key;
                callers.push(Some(Caller::new(call(&stack.service, request))));
                releases.push(Some(release));
                model.call(key, ending);
            }
            Step::End(age, ending) if age < calls => {
                if let Some(release) = releases[calls - 1 - age].take() {
                    release.end(ending);
                    model.end(calls - 1 - age, ending);
                }
            }
            Step::Leave(age) if age < calls => {
                callers[calls - 1 - age] = None;
                model.leave(calls - 1 - age);
            }
            Step::End(..) | Step::Leave(_) => {}
            Step::Jump(millis) => {
                // It stops at each deadline, since a timer that fires late shows a stall.
                let end = model.now + millis;
                while model.now < end {
                    let next = model.next_deadline().min(end);
                    advance(ms(next - model.now)).await;
                    model.now = next;
                    poll_all(&mut callers, &mut model, step);
                }
            }
            Step::Look => stack.assert_counts_agree(&model),
            Step::Invalidate(key) => {
                stack.cache.invalidate(&key);
                model.invalidate(key);
            }
            Step::Force(state) => {
                match state {
                    Some(CircuitState::Open) => stack.breaker.force_open(),
                    Some(_) => stack.breaker.force_closed(),
                    None => stack.breaker.clear_force(),
                }
                model.circuit.force(model.now, state);
            }
        }
        poll_all(&mut callers, &mut model, step);
        stack.assert_agrees(&model, backend);
    }
    assert!(callers.iter().all(Option::is_none));
    assert_eq!((model.permits, model.running()), (0, 0));
}

fn check(order: &[Part], cases: u32, stack: impl Fn(&Backend) -> Stack) {
    let mut seed = [0; 32];
    seed.iter_mut()
        .zip(order)
        .for_each(|(byte, &part)| *byte = part as u8);
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &seed));
    let outcome = runner.run(&steps(), |steps| {
        let backend = Backend::default();
        let case = async { play(order, stack(&backend), &backend, &steps).await };
        let case = tokio::task::unconstrained(RequestScope::new().run(case));
        paused_runtime().block_on(case);
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{order:?}: {error}"));
}

#[test]
fn plain_layers_in_every_order() {
    for order in orders(&Part::ALL) {
        check(&order, 6, |backend| Stack::plain(&order, backend));
    }
}

#[test]
fn a_commands_single_layers_in_every_order() {
    for order in orders(&Part::ALL) {
        check(&order, 6, |backend| {
            Stack::of_command(|command, cache| single_layers_with(command, cache, &order, backend))
        });
    }
}

#[test]
fn a_commands_whole_layer() {
    check(&Part::ALL, 200, |backend| {
        Stack::of_command(|command, cache| {
            let layer = command.layer().fallback(FallbackLayer::value(SPARE));
            backend.behind(layer.cache(cache.clone()))
        })
    });
}
