//! What ran in one request scope.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use super::Event;
use crate::{
    context::RequestScope,
    support::{Id, Timestamp, sync::lock},
};

const MAX_CALLS: usize = 1000;

/// The commands that ran in one [`RequestScope`], in the order in which they began.
///
/// It prints on one line, with like calls merged and their times summed:
/// `users[SUCCESS][12ms], users[SUCCESS, RESPONSE_FROM_CACHE][0ms]x3`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestLog {
    /// The first 1,000 calls.
    pub calls: Vec<LoggedCall>,
    /// How many more there were.
    pub omitted: u64,
}

/// One call in a [`RequestLog`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoggedCall {
    /// The command's key.
    pub command: Arc<str>,
    /// What happened, in order. Empty while the call runs.
    pub events: Vec<Event>,
    /// The time from its start to its last event, fallback included.
    pub duration: Duration,
}

impl RequestScope {
    /// The commands that have run in this scope so far.
    pub fn log(&self) -> RequestLog {
        lock(&self.shared_log()).clone()
    }

    fn shared_log(&self) -> Arc<Mutex<RequestLog>> {
        self.slot(Id::RESERVED)
    }
}

/// A handle for adding events to one call in a request's log.
#[derive(Clone, Debug)]
pub(crate) struct LogEntry {
    log: Arc<Mutex<RequestLog>>,
    index: usize,
    started: Timestamp,
}

impl LogEntry {
    /// `None` outside a scope, and when the log is full.
    #[inline]
    pub(super) fn open(command: &Arc<str>, now: Timestamp) -> Option<Self> {
        Self::open_in(&RequestScope::current()?, command, now)
    }

    fn open_in(scope: &RequestScope, command: &Arc<str>, started: Timestamp) -> Option<Self> {
        let shared = scope.shared_log();
        let mut log = lock(&shared);
        let index = log.calls.len();
        if index == MAX_CALLS {
            log.omitted += 1;
            return None;
        }
        log.calls.push(LoggedCall {
            command: command.clone(),
            events: Vec::new(),
            duration: Duration::ZERO,
        });
        drop(log);
        Some(Self {
            log: shared,
            index,
            started,
        })
    }

    pub(super) fn add(&self, event: Event, now: Timestamp) {
        let call = &mut lock(&self.log).calls[self.index];
        call.events.push(event);
        call.duration = (now - self.started).into();
    }

    /// Where the next call in `scope` will be written.
    pub(crate) fn next_index(scope: &RequestScope) -> usize {
        lock(&scope.shared_log()).calls.len()
    }

    /// Copies the events of the call that was cached: this command's first at or after `index`.
    pub(crate) fn repeat_events_from(&self, index: usize) {
        let calls = &mut lock(&self.log).calls;
        let (earlier, this) = calls.split_at_mut(self.index);
        if let Some(original) = earlier
            .iter()
            .skip(index)
            .find(|call| call.command == this[0].command)
        {
            this[0].events.clone_from(&original.events);
        }
    }
}

impl fmt::Display for RequestLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut merged: Vec<(&LoggedCall, Duration, usize)> = Vec::new();
        let mut places = HashMap::new();
        for call in &self.calls {
            let place = *places
                .entry((&call.command, &call.events))
                .or_insert_with(|| {
                    merged.push((call, Duration::ZERO, 0));
                    merged.len() - 1
                });
            merged[place].1 += call.duration;
            merged[place].2 += 1;
        }
        for (place, (call, duration, times)) in merged.into_iter().enumerate() {
            let separator = if place == 0 { "" } else { ", " };
            let names: Vec<_> = call.events.iter().map(|event| event.name()).collect();
            let events = if names.is_empty() {
                "Executed".into()
            } else {
                names.join(", ")
            };
            write!(
                f,
                "{separator}{}[{events}][{}ms]",
                call.command.escape_debug(),
                duration.as_millis()
            )?;
            if times > 1 {
                write!(f, "x{times}")?;
            }
        }
        match self.omitted {
            0 => Ok(()),
            omitted => write!(f, ", and {omitted} more"),
        }
    }
}
