//! The scorecard's simulation, on tokio's paused clock. The benchmark and the tests share it.

pub mod rows;
pub mod variation;
mod world;

use std::{
    cell::Cell,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep_until};
use tower::{
    BoxError, Service, ServiceExt, service_fn,
    util::{BoxCloneService, BoxCloneSyncService},
};
use tower_hystrix::Priority;

use self::{
    rows::Row,
    variation::Variation,
    world::{Answer, Call, World},
};

pub type Backend = BoxCloneSyncService<Request, (), io::Error>;
pub type Guarded = BoxCloneService<Request, (), BoxError>;
/// Puts one client's guard, with this timeout, around the backend.
pub type Guard = fn(Backend, Duration) -> Guarded;

#[derive(Clone, Debug)]
pub struct Request {
    call: Call,
    was_sent: Arc<AtomicBool>,
}

thread_local! {
    /// The simulated time, for guards that read the system's clock.
    pub static ELAPSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

#[derive(Clone, Copy)]
struct Clock {
    began: Instant,
    /// The world's time at that moment.
    start: f64,
}

impl Clock {
    fn now(self) -> f64 {
        self.start + self.began.elapsed().as_secs_f64()
    }

    async fn wait_until(self, time: f64) {
        let moment = self.began + Duration::from_secs_f64(time - self.start);
        if moment > Instant::now() {
            sleep_until(moment).await;
        }
    }
}

/// The score of `guard`, from 0 to 100.
pub fn play(guard: Guard, row: Row, variation: Variation, seed: u64) -> f64 {
    ELAPSED.set(Duration::ZERO);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let began = std::time::Instant::now();
    // A paused clock moves only while the runtime is parked.
    runtime.on_thread_unpark(move || ELAPSED.set(Instant::now().into_std() - began));
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let world = World::new(row, variation, seed);
    runtime.block_on(run(guard, world, variation.clients))
}

async fn run(guard: Guard, world: World, clients: usize) -> f64 {
    let timeout = Duration::from_secs_f64(world.timeout);
    let clock = Clock {
        began: Instant::now(),
        start: world.start,
    };
    let world = Arc::new(Mutex::new(world));
    let new_client = |_| guard(backend(world.clone(), clock), timeout);
    let clients: Vec<_> = (0..clients).map(new_client).collect();

    let next_call = || world.lock().unwrap().next_call();
    while let Some(call) = next_call() {
        clock.wait_until(call.at).await;
        // The wait is counted from here, since tokio's timers round up to a millisecond.
        let call = call.made_at(clock.now());
        let (client, world) = (clients[call.client].clone(), world.clone());
        tokio::spawn(async move {
            let (was_sent, is_served) = make(client, call).await;
            let mut world = world.lock().unwrap();
            world.record(call, was_sent, is_served, clock.now());
        });
    }
    clock
        .wait_until(clock.now() + 2.0 * timeout.as_secs_f64())
        .await;
    let mut world = world.lock().unwrap();
    world.score()
}

/// Gives whether the call reached the backend, and whether it was served.
async fn make(client: Guarded, call: Call) -> (bool, bool) {
    let was_sent = Arc::<AtomicBool>::default();
    let request = Request {
        call,
        was_sent: was_sent.clone(),
    };
    let priority = match call.is_critical {
        true => Priority::Critical,
        false => Priority::Normal,
    };
    let is_served = priority.run(client.oneshot(request)).await.is_ok();
    (was_sent.load(Relaxed), is_served)
}

fn backend(world: Arc<Mutex<World>>, clock: Clock) -> Backend {
    let answer = move |request: Request| {
        request.was_sent.store(true, Relaxed);
        let answer = world.lock().unwrap().send(request.call, clock.now());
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

/// Erases the type of a stack.
pub fn guarded<S>(stack: S) -> Guarded
where
    S: Service<Request, Response = (), Error: Into<BoxError>, Future: Send>
        + Clone
        + Send
        + 'static,
{
    stack.map_err(Into::into).boxed_clone()
}

/// A command of `registry`, with nothing set but its timeout.
pub fn command(registry: tower_hystrix::Registry, backend: Backend, timeout: Duration) -> Guarded {
    let command = registry.command_with("backend", |it| it.timeout(timeout));
    guarded(tower::Layer::layer(&command.unwrap(), backend))
}

pub fn adaptive(backend: Backend, timeout: Duration) -> Guarded {
    command(tower_hystrix::Registry::adaptive(), backend, timeout)
}
