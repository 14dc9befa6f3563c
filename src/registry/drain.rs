//! Waits for a registry's work at shutdown.

use std::{error::Error, fmt, time::Duration};

use tokio::time::sleep;

use super::Registry;
use crate::{
    metrics::Monitored,
    support::{Nanos, Timestamp},
};

/// Looking again and again costs calls nothing, where a signal would cost each of them a little.
const INTERVAL: Nanos = Nanos::from_millis(10);
/// How many busy commands and pools the error's message names.
const MOST_NAMED: usize = 10;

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
    /// If some work is still running after `limit`. It is left to run.
    pub async fn drain(&self, limit: Duration) -> Result<(), DrainError> {
        let until = Timestamp::now() + limit.into();
        let result = loop {
            let (busy, left) = (self.busy(), until - Timestamp::now());
            if busy.is_empty() {
                break Ok(());
            }
            if left <= Nanos::ZERO {
                break Err(DrainError { busy });
            }
            sleep(left.min(INTERVAL).into()).await;
        };
        for entry in self.0.commands.all() {
            entry.command.summarize_rest(Timestamp::now());
        }
        result
    }

    fn busy(&self) -> Vec<(String, usize)> {
        let (commands, pools) = (self.0.commands.all(), self.0.catalog.pools());
        let commands = commands.iter().map(|entry| {
            let command = &entry.command;
            ("command", command.key(), command.places_in_use())
        });
        let pools = pools.iter().map(|pool| {
            let snapshot = pool.snapshot();
            ("pool", pool.name(), snapshot.active + snapshot.queued)
        });
        commands
            .chain(pools)
            .filter(|&(_, _, calls)| calls > 0)
            .map(|(what, key, calls)| (format!("{what} `{}`", key.escape_debug()), calls))
            .collect()
    }
}

/// The time given to [`Registry::drain`] ran out. The message says what was still running.
#[derive(Clone, Debug)]
pub struct DrainError {
    busy: Vec<(String, usize)>,
}

impl fmt::Display for DrainError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("calls are still running")?;
        for (index, (place, calls)) in self.busy.iter().take(MOST_NAMED).enumerate() {
            let separator = if index == 0 { ':' } else { ',' };
            write!(f, "{separator} {calls} in {place}")?;
        }
        match self.busy.len().saturating_sub(MOST_NAMED) {
            0 => Ok(()),
            others => write!(f, ", and some in {others} more"),
        }
    }
}

impl Error for DrainError {}
