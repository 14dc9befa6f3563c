//! Zuul made a command of each route, whose key was the id of the route's service.

use std::collections::BTreeMap;

use super::{GatewayCommands, ribbon};
use crate::{
    config::{
        Severity,
        entry::{Entry, relaxed},
    },
    settings::{DEFAULT_KEY, Isolation, Section, Value, table},
};

const ZUUL: &str = "Zuul";
const DEFAULT_LIMIT: i64 = 100;
/// The group of every route, and so the key of the pool that they share.
const SHARED_POOL: &str = "RibbonCommand";
const THREAD: Value = Value::Isolation(Isolation::Thread);
const MISPLACED_LIMIT: &str = "is not one of Zuul's properties, so it has no effect; write `zuul.semaphore.maxSemaphores`, or `zuul.eureka.<key>.semaphore.maxSemaphores`";

/// The last entry for each of Zuul's settings.
#[derive(Default)]
struct ZuulLines<'a> {
    strategy: Option<&'a Entry>,
    /// By command key.
    limits: BTreeMap<&'a str, &'a Entry>,
    separate_pools: Option<&'a Entry>,
    pool_prefix: Option<&'a Entry>,
}

pub(in crate::config) fn is_zuuls(entry: &Entry) -> bool {
    entry.name.starts_with("zuul.")
}

pub(super) fn apply<'a>(
    entries: impl Iterator<Item = &'a Entry> + Clone,
    commands: &mut GatewayCommands<'a, '_>,
) {
    let own = entries.clone().filter(|it| is_zuuls(it));
    let Some(first) = own.clone().next() else {
        return;
    };
    let lines = ZuulLines::of(own, commands);
    lines.isolate(first, commands);
    lines.limit(first, commands);
    ribbon::apply(entries, first, commands);
}

impl<'a> ZuulLines<'a> {
    fn of(
        entries: impl Iterator<Item = &'a Entry>,
        commands: &mut GatewayCommands<'a, '_>,
    ) -> Self {
        let mut lines = Self::default();
        for entry in entries {
            let name = relaxed(&entry.name);
            match Vec::from_iter(name.splitn(6, '.'))[1..] {
                ["ribbonisolationstrategy"] => lines.strategy = Some(entry),
                ["threadpool", "useseparatethreadpools"] => lines.separate_pools = Some(entry),
                ["threadpool", "threadpoolkeyprefix"] => lines.pool_prefix = Some(entry),
                ["semaphore", "maxsemaphores"] => lines.limits.extend([(DEFAULT_KEY, entry)]),
                ["eureka", _, "semaphore", "maxsemaphores"] => {
                    let service = entry.name.split('.').nth(2);
                    lines.limits.extend(service.zip(Some(entry)));
                }
                [.., last] if last.contains("semaphore") => {
                    commands.say(Severity::Warning, entry, MISPLACED_LIMIT.into());
                }
                _ => {}
            }
        }
        lines
    }

    fn isolate(&self, first: &'a Entry, commands: &mut GatewayCommands<'a, '_>) {
        let Some(entry) = self.strategy else {
            // Unless the file speaks of threads, that is our default too.
            let has_pools = commands.given.keys(Section::ThreadPool).next().is_some();
            if has_pools || commands.value(DEFAULT_KEY, &table::ISOLATION).is_some() {
                let semaphore = Value::Isolation(Isolation::Semaphore);
                commands.presume(ZUUL, DEFAULT_KEY, &table::ISOLATION, semaphore, first);
            }
            return;
        };
        if let Some(strategy) = commands.read(entry, &table::ISOLATION) {
            commands.set(DEFAULT_KEY, &table::ISOLATION, strategy.clone(), entry);
            if strategy == THREAD {
                self.choose_pools(entry, commands);
            }
        }
    }

    fn choose_pools(&self, strategy: &'a Entry, commands: &mut GatewayCommands<'a, '_>) {
        let (any_flag, pool_key) = (&table::FALLBACK_ENABLED, &table::THREAD_POOL_KEY);
        let separate = self.separate_pools;
        if separate.and_then(|entry| commands.read(entry, any_flag)) != Some(Value::Flag(true)) {
            let shared = Value::Text(SHARED_POOL.into());
            return commands.presume(ZUUL, DEFAULT_KEY, pool_key, shared, strategy);
        }
        let Some(entry) = self.pool_prefix else {
            return;
        };
        let Some(Value::Text(prefix)) = commands.read(entry, pool_key) else {
            return;
        };
        // A pool that the file does not name has the same settings under either key.
        let pools = commands.properties.named_keys(Section::ThreadPool);
        for pool in Vec::from_iter(pools.map(String::from)) {
            if let Some(key) = pool.strip_prefix(&*prefix).filter(|key| !key.is_empty()) {
                commands.set(key, pool_key, Value::Text(pool.as_str().into()), entry);
            }
        }
    }

    fn limit(&self, first: &'a Entry, commands: &mut GatewayCommands<'a, '_>) {
        for (key, entry) in &self.limits {
            if let Some(limit) = commands.read(entry, &table::MAX_CONCURRENT) {
                commands.set(key, &table::MAX_CONCURRENT, limit, entry);
            }
        }
        let uses_threads = commands.value(DEFAULT_KEY, &table::ISOLATION) == Some(&THREAD);
        if !uses_threads && !self.limits.contains_key(DEFAULT_KEY) {
            let limit = Value::Number(DEFAULT_LIMIT);
            commands.presume(ZUUL, DEFAULT_KEY, &table::MAX_CONCURRENT, limit, first);
        }
    }
}
