//! Waits for a registry's work at shutdown.

use std::{
    collections::BTreeMap, error::Error, fmt, sync::atomic::Ordering::Relaxed, time::Duration,
};

use tokio::time::sleep;

use super::Registry;
use crate::{
    call::Admission,
    metrics::Monitored,
    support::{Nanos, Timestamp},
};

/// Looking again and again costs calls nothing, where a signal would cost each of them a little.
const INTERVAL: Nanos = Nanos::from_millis(10);
/// How many commands and pools the error's message names.
const MOST_NAMED: usize = 10;

/// A count of calls for each command and pool, by the words that name it. None is zero.
type CallsByPlace = BTreeMap<String, u64>;

impl Registry {
    /// Waits up to `limit` until none of its commands has a call or fallback running or queued.
    /// That includes work whose caller has gone, such as blocking code after its timeout.
    ///
    /// It refuses nothing, since work that is finishing may have calls to make. So stop the
    /// server first. At its end, it logs the errors that no summary has counted yet.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # async fn example(registry: tower_hystrix::Registry, server: impl Future<Output = ()>) {
    /// server.await;
    /// if let Err(error) = registry.drain(Duration::from_secs(30)).await {
    ///     eprintln!("{error}");
    /// }
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If some work is still running after `limit`. It is left to run. Also if work that was left to
    /// finish reached its `finish_timeout` meanwhile, and was dropped.
    pub async fn drain(&self, limit: Duration) -> Result<(), DrainError> {
        let until = Timestamp::now() + limit.into();
        let cut_so_far = || self.count(|_, admission| admission.cut.load(Relaxed));
        let cut_earlier = cut_so_far();
        let busy = loop {
            let (busy, left) = (
                self.count(|calls, _| calls as u64),
                until - Timestamp::now(),
            );
            if busy.is_empty() || left <= Nanos::ZERO {
                break busy;
            }
            sleep(left.min(INTERVAL).into()).await;
        };
        for entry in self.0.commands.all() {
            entry.command.summarize_rest(Timestamp::now());
        }
        let mut cut = cut_so_far();
        cut.retain(|place, count| {
            *count = count.saturating_sub(cut_earlier.get(place).copied().unwrap_or(0));
            *count > 0
        });
        match busy.is_empty() && cut.is_empty() {
            true => Ok(()),
            false => Err(DrainError { busy, cut }),
        }
    }

    /// Asks `pick` about each command and pool, with how many calls it has now.
    fn count(&self, pick: impl Fn(usize, &Admission) -> u64) -> CallsByPlace {
        let (commands, pools) = (self.0.commands.all(), self.0.catalog.pools());
        let commands = commands.iter().map(|entry| {
            let command = &entry.command;
            let count = pick(command.places_in_use(), command.admission());
            ("command", command.key(), count)
        });
        let pools = pools.iter().map(|pool| {
            let snapshot = pool.snapshot();
            let count = pick(snapshot.active + snapshot.queued, pool.admission());
            ("pool", pool.name(), count)
        });
        commands
            .chain(pools)
            .filter(|&(_, _, count)| count > 0)
            .map(|(what, key, count)| (format!("{what} `{}`", key.escape_debug()), count))
            .collect()
    }
}

/// Some work did not end during [`Registry::drain`]. The message says what was still running, and
/// what was dropped.
#[derive(Clone, Debug)]
pub struct DrainError {
    busy: CallsByPlace,
    cut: CallsByPlace,
}

impl fmt::Display for DrainError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            ("calls are still running", &self.busy),
            ("work was dropped at its `finish_timeout`", &self.cut),
        ];
        let parts = parts.into_iter().filter(|(_, counts)| !counts.is_empty());
        for ((what, counts), separator) in parts.zip(["", "; "]) {
            write!(f, "{separator}{what}")?;
            for (index, (place, calls)) in counts.iter().take(MOST_NAMED).enumerate() {
                let separator = if index == 0 { ':' } else { ',' };
                write!(f, "{separator} {calls} in {place}")?;
            }
            if counts.len() > MOST_NAMED {
                write!(f, ", and some in {} more", counts.len() - MOST_NAMED)?;
            }
        }
        Ok(())
    }
}

impl Error for DrainError {}
