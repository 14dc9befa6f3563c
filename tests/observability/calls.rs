use tower_hystrix::{telemetry::EventCounts, *};

pub(crate) use crate::support::{
    commands::command,
    times::ms,
    work::{answer_after, broken},
};

pub(crate) async fn succeed(command: &Command, times: usize) {
    for _ in 0..times {
        command.run(answer_after(0)).await.unwrap();
    }
}

pub(crate) async fn fail(command: &Command, times: usize) {
    for _ in 0..times {
        command.run(broken()).await.unwrap_err();
    }
}

/// The events that happened, in the order of [`Event::ALL`].
pub(crate) fn happened(counts: &EventCounts) -> Vec<(Event, u64)> {
    let all = Event::ALL.iter().map(|&event| (event, counts[event]));
    all.filter(|&(_, count)| count > 0).collect()
}

/// Sends five lookups, of three keys, through the collapser `names` in one batch.
#[cfg(any(feature = "dashboard", feature = "metrics"))]
pub(crate) async fn collapse(registry: &Registry) {
    let load = |ids: Vec<u32>| async move { Ok(ids.into_iter().map(|id| (id, id)).collect()) };
    let names = registry.collapser("names");
    let names = names.build(&registry.command("batch"), load).unwrap();
    let lookups = [1, 2, 3, 1, 2].map(|id| names.get(id));
    futures_util::future::try_join_all(lookups).await.unwrap();
}

/// Makes the command `disk`, and runs one call on its pool `io`.
#[cfg(any(feature = "dashboard", feature = "metrics"))]
pub(crate) async fn use_pool(registry: &Registry) {
    let on_pool = |disk: CommandSettings| disk.thread_pool("io").timeout_enabled(false);
    let disk = registry.command_with("disk", on_pool).unwrap();
    succeed(&disk, 1).await;
}

pub(crate) async fn failing_if(fails: bool) -> Result<(), Error> {
    if fails { broken().await } else { Ok(()) }
}

/// Begins `rate` calls a second, evenly, and leaves those that are running at the end to run on.
pub(crate) async fn traffic<F>(command: &Command, rate: u64, seconds: u64, call: impl Fn(u64) -> F)
where
    F: Future<Output = Result<(), Error>> + Send + 'static,
{
    for index in 0..rate * seconds {
        tokio::spawn(command.run(call(index)));
        tokio::time::sleep(ms(1000 / rate)).await;
    }
}
