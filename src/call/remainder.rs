//! Runs the rest of a call after its caller has timed out or left.

use std::{
    cell::Cell,
    future::poll_fn,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use futures_util::future::{BoxFuture, join_all};
use tokio::{runtime::Handle, time::timeout_at};
use tracing::Instrument;

use super::FinishTerms;
use crate::{
    context::{Report, TaskLocals, Unfinished},
    support::{OnDrop, Places, Timestamp},
};

pub(super) const TARGET: &str = "tower_hystrix::call";

/// How many calls may run with no caller in the whole process. A bulkhead usually limits them
/// first, but a stack need not have one.
const MAX_REMAINDERS: usize = 10_000;

type Remainder = BoxFuture<'static, ()>;

thread_local! {
    /// Collects the work to finish on this thread. It is `Some` only while a pool's thread drops
    /// its call.
    static KEPT_HERE: Cell<Option<Vec<Remainder>>> = const { Cell::new(None) };
}

/// Runs `work`, which was given up at `given_up`, and drops it at `until`. `work` returns whether
/// it succeeded.
pub(super) fn run(
    mut work: BoxFuture<'static, bool>,
    given_up: Timestamp,
    until: Timestamp,
    terms: FinishTerms,
) {
    static PLACES: LazyLock<Places> = LazyLock::new(Places::default);
    let Ok(runtime) = Handle::try_current() else {
        return;
    };
    let Some(place) = PLACES.take(MAX_REMAINDERS) else {
        return warn_of_too_many(&terms);
    };
    let (held, mut task_locals) = (Unfinished::default(), Some(TaskLocals::capture()));
    held.clone().report();
    let remainder = async move {
        let steps = poll_fn(|cx| {
            let step = || (work.as_mut().poll(cx), TaskLocals::capture());
            let Some((progress, next)) = task_locals.take().and_then(|it| it.enter(step)) else {
                return Poll::Ready(false);
            };
            task_locals = Some(next);
            progress
        });
        let ending = timeout_at(until.to_instant(), steps).await;
        if ending == Ok(true) {
            held.record_success();
        }
        let (command, limit) = (terms.command.as_deref(), terms.reprieve.limit);
        if ending.is_err() && until - given_up >= limit {
            held.record_cut();
            let (limit, knob) = (Duration::from(limit), terms.knob);
            tracing::warn!(
                target: TARGET,
                command,
                "dropped work that was still unfinished {limit:?} after its caller had gone; raise \
                 {knob} to allow longer",
            );
        }
        Report::clear();
        drop((work, place));
        // Dropping the work may have left a handler inside it running, under a time limit of its
        // own. The permits then stay with that handler.
        if let Some(further_in) = Unfinished::reported() {
            held.hand_to(&further_in);
        }
        Report::clear();
    };
    let remainder: Remainder = Box::pin(remainder.in_current_span());
    // A thread that is ending may have dropped its list.
    match KEPT_HERE.try_with(Cell::take).unwrap_or_default() {
        Some(mut kept) => {
            kept.push(remainder);
            KEPT_HERE.set(Some(kept));
        }
        None => drop(runtime.spawn(remainder)),
    }
}

/// Runs `drop_call`, and then finishes on this thread any part of the call that must go on. That
/// part may block, so it must not move to the runtime's threads. If it is dropped at its time
/// limit, that is counted in `cut`.
pub(crate) fn finish_on_this_thread(
    runtime: &Handle,
    cut: &Arc<AtomicU64>,
    drop_call: impl FnOnce(),
) {
    KEPT_HERE.set(Some(Vec::new()));
    let mut kept = Vec::new();
    let collect = OnDrop(|| kept = KEPT_HERE.take().unwrap_or_default());
    drop_call();
    drop(collect);
    if let Some(work) = Unfinished::reported() {
        work.count_cut_in(cut);
    }
    Report::clear();
    if !kept.is_empty() {
        runtime.block_on(join_all(kept));
    }
}

fn warn_of_too_many(terms: &FinishTerms) {
    static DROPPED: AtomicU64 = AtomicU64::new(0);
    let count = DROPPED.fetch_add(1, Relaxed) + 1;
    if count.is_power_of_two() {
        tracing::warn!(
            target: TARGET,
            command = terms.command.as_deref(),
            count,
            "dropped unfinished work, since {MAX_REMAINDERS} calls already run without a caller",
        );
    }
}
