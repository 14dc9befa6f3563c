use std::{
    future::pending,
    ops::{Range, RangeInclusive},
    time::Duration,
};

use fastrand::Rng;
use futures_util::{future::join_all, poll};
use tokio::{sync::oneshot, time::sleep};
use tower_hystrix::{
    CallContext, Command, Error, ErrorKind, Isolation,
    Priority::{self, Critical, Normal, Sheddable},
    Registry,
    command::CommandSnapshot,
};

/// A command with one place, and so much time that only the test ends a call.
fn of_one_place(isolation: Isolation, queue: usize) -> Command {
    let registry = Registry::new();
    let pool = registry.configure_thread_pool("backend", |it| it.core_size(1).queue_size(queue));
    pool.unwrap();
    let command = registry.command_with("backend", |it| {
        it.isolation(isolation)
            .max_concurrent_requests(1)
            .timeout(Duration::from_secs(600))
    });
    command.unwrap()
}

type Call = std::pin::Pin<Box<dyn Future<Output = Result<Priority, Error>>>>;

/// A call that ends when its sender is dropped, with the priority that its work had.
fn held(command: &Command, priority: Priority) -> (Call, oneshot::Sender<()>) {
    let (release, released) = oneshot::channel::<()>();
    let call = command.run(async move {
        let _ = released.await;
        Ok::<_, Error>(Priority::current())
    });
    (Box::pin(priority.run(call)), release)
}

fn quick(command: &Command, priority: Priority) -> Call {
    held(command, priority).0
}

#[tokio::test]
async fn a_normal_call_may_wait_where_sheddable_ones_come_and_a_critical_one_anywhere() {
    for isolation in [Isolation::Semaphore, Isolation::Thread] {
        for (holder, newcomer, is_served) in [
            (Sheddable, Sheddable, false),
            (Sheddable, Normal, true),
            (Sheddable, Critical, true),
            (Normal, Sheddable, false),
            (Normal, Normal, false),
            (Normal, Critical, true),
            (Critical, Normal, false),
            (Critical, Critical, true),
        ] {
            let command = of_one_place(isolation, 0);
            let (mut first, release) = held(&command, holder);
            assert!(poll!(&mut first).is_pending());
            let (second, first, ()) =
                tokio::join!(biased; quick(&command, newcomer), first, async { drop(release) });
            let case = format!("{newcomer} after {holder}, under {isolation:?}");
            assert_eq!(first.unwrap(), holder, "{case}");
            assert_eq!(second.ok(), is_served.then_some(newcomer), "{case}");
            let rejected = command.snapshot().rejected(newcomer);
            assert_eq!(rejected, u64::from(!is_served), "{case}");
        }
    }
}

#[tokio::test]
async fn a_pools_full_queue_gives_up_its_lowest_call() {
    let command = of_one_place(Isolation::Thread, 1);
    let (mut first, release) = held(&command, Normal);
    let (mut queued, mut newcomer) = (quick(&command, Sheddable), quick(&command, Normal));
    for call in [&mut first, &mut queued, &mut newcomer] {
        assert!(poll!(call).is_pending());
    }
    assert_eq!(
        queued.await.unwrap_err().kind(),
        ErrorKind::ThreadPoolRejected
    );
    drop(release);
    assert_eq!(
        (first.await.unwrap(), newcomer.await.unwrap()),
        (Normal, Normal)
    );
}

#[tokio::test(start_paused = true)]
async fn critical_calls_wait_in_a_short_line_and_for_half_their_time() {
    let command = of_one_place(Isolation::Semaphore, 0);
    let (mut first, _release) = held(&command, Normal);
    assert!(poll!(&mut first).is_pending());
    let began = tokio::time::Instant::now();
    let waits = join_all((0..7).map(async |_| {
        let error = quick(&command, Critical).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::SemaphoreRejected);
        began.elapsed().as_secs()
    }));
    assert_eq!(waits.await, [300, 300, 300, 300, 300, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn no_place_lies_idle_for_a_priority_that_is_absent() {
    let command = Registry::new().command("backend");
    for _ in 0..10 {
        tokio::spawn(Sheddable.run(command.run(pending::<Result<(), Error>>())));
    }
    sleep(Duration::from_millis(1)).await;
    assert_eq!(command.snapshot().running, 10);
}

/// Makes 6,000 calls of a default command. Their work and the gaps between them are in milliseconds.
async fn after_traffic(
    work: Range<u64>,
    gap: RangeInclusive<u64>,
    priority: fn(&mut Rng) -> Priority,
) -> CommandSnapshot {
    let command = Registry::new().command("backend");
    let mut random = Rng::with_seed(0);
    for _ in 0..6000 {
        let work = Duration::from_millis(random.u64(work.clone()));
        let call = command.run(async move {
            sleep(work).await;
            Ok::<_, Error>(())
        });
        tokio::spawn(priority(&mut random).run(call));
        sleep(Duration::from_millis(random.u64(gap.clone()))).await;
    }
    command.snapshot()
}

/// A third of the calls has each priority. The bulkhead has room for half of all.
#[tokio::test(start_paused = true)]
async fn under_overload_the_lowest_go_first() {
    let any = |random: &mut Rng| random.choice(Priority::ALL).unwrap();
    let snapshot = after_traffic(50..150, 0..=10, any).await;
    let [sheddable, normal, critical] = Priority::ALL.map(|it| snapshot.rejected(it));
    assert!(
        sheddable > 1700 && normal < 1400 && critical == 0,
        "{sheddable} {normal} {critical}"
    );
    assert!(sheddable + normal < 3200 && snapshot.peak_running == 10);
}

#[tokio::test]
async fn a_carried_context_takes_the_priority_into_a_task() {
    let context = Critical.run(async { CallContext::current() }).await;
    let task = tokio::spawn(context.run(async { Priority::current() }));
    assert_eq!(task.await.unwrap(), Critical);
    assert_eq!(Priority::current(), Normal);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_sheddable_calls_costs_normal_ones_that_fit_nothing() {
    let mostly_sheddable = |random: &mut Rng| match random.u8(..4) {
        0 => Normal,
        _ => Sheddable,
    };
    let snapshot = after_traffic(25..75, 1..=3, mostly_sheddable).await;
    assert!(snapshot.rejected(Sheddable) > 3000);
    assert_eq!(snapshot.rejected(Normal), 0);
}
