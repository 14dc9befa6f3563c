//! The commands of one keyed layer: made on first use, capped, and evicted when idle.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use super::{Command, CommandSettings, Registry};
use crate::{
    CircuitState,
    support::{Nanos, Timestamp},
};

/// Longer keys share the overflow command.
const MAX_KEY_BYTES: usize = 512;
const OVERFLOW_KEY: &str = "overflow";
/// Looking for idle commands visits them all, so a flood of new keys must not do it on each call.
const SWEEP_INTERVAL: Nanos = Nanos::from_millis(1000);

/// What the keys of one layer have in common.
#[derive(Clone, Debug)]
pub(super) struct Family {
    pub(super) registry: Registry,
    pub(super) group: Arc<str>,
    pub(super) settings: CommandSettings,
    pub(super) max_keys: usize,
}

/// A key's command, and the layer `L` made from it.
pub(super) struct Member<L> {
    command: Command,
    pub(super) layer: L,
}

pub(super) struct KeyTable<L> {
    pub(super) family: Family,
    members: RwLock<Members<L>>,
    overflow: OnceLock<Arc<Member<L>>>,
}

struct Members<L> {
    by_key: HashMap<String, Arc<Member<L>>>,
    next_sweep: Timestamp,
}

impl<L> KeyTable<L> {
    pub(super) fn new(family: Family) -> Self {
        let members = Members {
            by_key: HashMap::new(),
            next_sweep: Timestamp::LONG_AGO,
        };
        Self {
            family,
            members: RwLock::new(members),
            overflow: OnceLock::new(),
        }
    }

    pub(super) fn get(&self, key: String, layer: impl Fn(&Command) -> L) -> Arc<Member<L>> {
        let make = |key: &str| {
            let Family {
                registry,
                group,
                settings,
                ..
            } = &self.family;
            let command = registry.keyed_command(&format!("{group}#{key}"), settings);
            Arc::new(Member {
                layer: layer(&command),
                command,
            })
        };
        self.find_or_add(key, make).unwrap_or_else(|| {
            let warn_and_make = || {
                let (group, max_keys) = (&*self.family.group, self.family.max_keys);
                tracing::warn!(target: "tower_hystrix::command", ?group, max_keys, "keys past the limit share one command");
                make(OVERFLOW_KEY)
            };
            self.overflow.get_or_init(warn_and_make).clone()
        })
    }

    fn find_or_add(
        &self,
        key: String,
        make: impl Fn(&str) -> Arc<Member<L>>,
    ) -> Option<Arc<Member<L>>> {
        if key.len() > MAX_KEY_BYTES || key == OVERFLOW_KEY {
            return None;
        }
        let is_full = |members: &Members<L>| members.by_key.len() >= self.family.max_keys;
        {
            let members = self.members.read().unwrap_or_else(PoisonError::into_inner);
            match members.by_key.get(&key) {
                Some(member) if !member.command.is_evicted() => return Some(member.clone()),
                None if is_full(&members) && Timestamp::now() < members.next_sweep => return None,
                _ => {}
            }
        }

        let mut members = self.members.write().unwrap_or_else(PoisonError::into_inner);
        match members.by_key.get(&key) {
            Some(member) if !member.command.is_evicted() => return Some(member.clone()),
            // Another layer of the same group evicted it.
            Some(_) => drop(members.by_key.remove(&key)),
            None if is_full(&members) => self.sweep(&mut members),
            None => {}
        }
        if is_full(&members) {
            return None;
        }
        let member = make(&key);
        members.by_key.insert(key, member.clone());
        Some(member)
    }

    fn sweep(&self, members: &mut Members<L>) {
        let now = Timestamp::now();
        if now < members.next_sweep {
            return;
        }
        members.next_sweep = now + SWEEP_INTERVAL;
        // A member that anyone else holds is about to be called.
        let is_spare = |member: &Arc<Member<L>>| {
            Arc::strong_count(member) == 1 && self.loses_nothing(&member.command, now)
        };
        for (_, member) in members.by_key.extract_if(|_, member| is_spare(member)) {
            self.family.registry.evict(&member.command);
        }
    }

    /// Whether a fresh command would treat the next call as this one would.
    fn loses_nothing(&self, command: &Command, now: Timestamp) -> bool {
        let (recorder, breaker) = (&command.0.recorder, command.circuit_breaker());
        Arc::strong_count(recorder) < 4
            && recorder.counts(now).0.calls() == 0
            && breaker.state() == CircuitState::Closed
            && !breaker.snapshot().forced
            && command.code() == self.family.settings
    }
}
