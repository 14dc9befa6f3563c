//! The commands whose keyed layers have been dropped.
//!
//! They stay until they are idle, so that a layer that is rebuilt finds its circuits as they were.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::Ordering},
};

use super::{
    commands::{Commands, Registration},
    key_table::SWEEP_INTERVAL,
};
use crate::support::{Timestamp, sync::lock};

/// Past this many, the oldest go before they are idle.
const MAX_LEFTOVERS: usize = 1000;

pub(super) struct Leftovers(Mutex<List>);

struct List {
    by_key: HashMap<Box<str>, Leftover>,
    /// How many have ever been added.
    added: u64,
    next_sweep: Timestamp,
}

struct Leftover {
    entry: Arc<Registration>,
    group: Arc<str>,
    /// Its place in the order in which they were added.
    number: u64,
}

impl Leftovers {
    pub(super) fn new() -> Self {
        Self(Mutex::new(List {
            by_key: HashMap::new(),
            added: 0,
            next_sweep: Timestamp::LONG_AGO,
        }))
    }

    pub(super) fn add(&self, group: &Arc<str>, entries: impl Iterator<Item = Arc<Registration>>) {
        let mut list = lock(&self.0);
        for entry in entries.filter(|entry| !entry.is_evicted()) {
            list.added += 1;
            let key = entry.command.key().into();
            let leftover = Leftover {
                entry,
                group: group.clone(),
                number: list.added,
            };
            list.by_key.insert(key, leftover);
        }
    }

    /// Runs for each new layer, which keeps the list within its limit, and for each snapshot.
    pub(super) fn sweep(&self, commands: &Commands) {
        lock(&self.0).sweep(commands);
    }
}

impl List {
    fn sweep(&mut self, commands: &Commands) {
        let (now, excess) = (
            Timestamp::now(),
            self.by_key.len().saturating_sub(MAX_LEFTOVERS),
        );
        if excess == 0 && now < self.next_sweep {
            return;
        }
        self.next_sweep = now + SWEEP_INTERVAL;
        let mut numbers = Vec::from_iter(self.by_key.values().map(|it| it.number));
        numbers.sort_unstable();
        let last_to_go = numbers[..excess].last().copied();
        self.by_key.retain(
            |_,
             Leftover {
                 entry,
                 group,
                 number,
             }| {
                let is_in_a_table = || entry.tables.load(Ordering::Relaxed) > 0;
                let is_excess = Some(*number) <= last_to_go;
                commands.evict_if(entry, |command| {
                    (is_excess || command.is_idle(now))
                        && !is_in_a_table()
                        && !commands.is_claimed(command, group)
                });
                // An excess one that a user holds or has claimed is that user's from here on.
                !(entry.is_evicted() || is_in_a_table() || is_excess)
            },
        );
    }
}
