//! The keys of one keyed layer: which get a command of their own, and which make room.

use std::{
    collections::HashMap,
    mem::take,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicI64, Ordering},
    },
};

use papaya::Guard;

use super::{
    Registry,
    commands::{Cap, Registration},
};
use crate::{
    command::{Code, Command, KeyedSettings},
    settings::{Naming, key_in_group, loose_key},
    support::{Nanos, Timestamp, sync::lock},
};

const OVERFLOW_KEY: &str = "overflow";
/// Looking for idle commands visits them all, so a flood of new keys must not do it on each call.
pub(super) const SWEEP_INTERVAL: Nanos = Nanos::from_millis(1000);
/// An environment variable names a key in any case and punctuation, and a client can make up such
/// spellings without end. Past this many they share one command, under the same settings.
const MAX_SPELLINGS: usize = 16;

/// What the keys of one layer have in common.
#[derive(Clone)]
pub(super) struct KeyFamily {
    pub(super) registry: Registry,
    pub(super) keyed: Arc<KeyedSettings>,
    pub(super) max_keys: usize,
}

impl KeyFamily {
    /// Whether the command of `key` only observes. With no key, whether those do that have
    /// no setting of their own.
    pub(super) fn observes(&self, key: Option<String>) -> bool {
        let (registry, group) = (&self.registry.0, &self.keyed.group);
        let key = key.map(|key| key_in_group(group, &key));
        match key.as_ref().and_then(|key| registry.commands.find(key)) {
            Some(command) => command.is_observing(),
            None => (registry.catalog.ranking())
                .would_observe(key.as_deref().unwrap_or(group), &Code::of_key(&self.keyed)),
        }
    }
}

/// A key's command, and the layers `L` that were bound to it.
pub(super) struct Member<L> {
    key: Arc<str>,
    entry: Arc<Registration>,
    place: KeyClass,
    pub(super) layers: L,
}

impl<L> Member<L> {
    #[inline]
    pub(super) fn command(&self) -> &Command {
        &self.entry.command
    }
}

/// Which limit a key counts toward.
#[derive(Clone, PartialEq, Eq, Hash)]
enum KeyClass {
    /// Only requests have named it: `max_keys`.
    Ordinary,
    /// It is one spelling of this loose key: [`MAX_SPELLINGS`].
    Spelling(String),
    /// The configuration spells it out, or the registry had its command already. Both are limited.
    Reserved,
}

pub(super) struct KeyTable<L> {
    pub(super) family: KeyFamily,
    /// A quick hash will do: it is seeded at random, and the number of keys is capped.
    members: papaya::HashMap<Arc<str>, Arc<Member<L>>, foldhash::fast::RandomState>,
    overflow: OnceLock<Arc<Member<L>>>,
    /// No ordinary key can be added before this moment, so those that overflow need no lock.
    full_until: AtomicI64,
    /// Held to add or remove members.
    ledger: Mutex<Occupancy>,
}

struct Occupancy {
    /// Each member's entry again, for the table's destructor. That must not read papaya's map, which
    /// panics on a thread that is ending.
    entries: HashMap<Arc<str>, Arc<Registration>>,
    taken: HashMap<KeyClass, usize>,
    next_sweep: Timestamp,
}

impl<L> KeyTable<L> {
    pub(super) fn new(family: KeyFamily) -> Self {
        let commands = &family.registry.0.commands;
        commands.leftovers.sweep(commands);
        let ledger = Occupancy {
            entries: HashMap::new(),
            taken: HashMap::new(),
            next_sweep: Timestamp::LONG_AGO,
        };
        Self {
            family,
            members: papaya::HashMap::default(),
            overflow: OnceLock::new(),
            full_until: AtomicI64::new(Timestamp::LONG_AGO.0),
            ledger: Mutex::new(ledger),
        }
    }

    /// Lends the member of `key` to `read`, with no lock and no allocation.
    #[inline]
    pub(super) fn read<R>(&self, key: &str, read: impl FnOnce(&Arc<Member<L>>) -> R) -> Option<R> {
        let members = self.members.pin();
        // Another layer of the same group may have evicted its command.
        members
            .get(key)
            .filter(|it| !it.entry.is_evicted())
            .map(read)
    }

    /// The member for a key that [`read`](Self::read) did not find. `None` is a key too long.
    #[cold]
    pub(super) fn admit(&self, key: Option<&str>, bind: &dyn Fn(&Command) -> L) -> Arc<Member<L>> {
        let key = key.filter(|key| *key != OVERFLOW_KEY);
        let own = key.and_then(|key| self.add(key, self.place_of(key), bind));
        own.unwrap_or_else(|| {
            let warn_and_make = || {
                let (group, max_keys) = (&*self.family.keyed.group, self.family.max_keys);
                tracing::warn!(target: "tower_hystrix::command", ?group, max_keys, "keys past the limit share one command");
                self.make(OVERFLOW_KEY, KeyClass::Reserved, bind)
            };
            self.overflow.get_or_init(warn_and_make).clone()
        })
    }

    fn naming(&self, command_key: &str) -> Naming {
        let ranking = self.family.registry.0.catalog.ranking();
        let group = &self.family.keyed.group;
        ranking.properties.naming(command_key, group)
    }

    fn place_of(&self, key: &str) -> KeyClass {
        let command_key = key_in_group(&self.family.keyed.group, key);
        let commands = &self.family.registry.0.commands;
        match self.naming(&command_key) {
            _ if commands.find(&command_key).is_some() => KeyClass::Reserved,
            Naming::Exact => KeyClass::Reserved,
            Naming::Loose => KeyClass::Spelling(loose_key(key)),
            Naming::None => KeyClass::Ordinary,
        }
    }

    fn add(
        &self,
        key: &str,
        place: KeyClass,
        bind: &dyn Fn(&Command) -> L,
    ) -> Option<Arc<Member<L>>> {
        let now = Timestamp::now();
        if place == KeyClass::Ordinary && now.0 < self.full_until.load(Ordering::Acquire) {
            // The last place may just have gone to this very key.
            return self.read(key, Arc::clone);
        }
        let mut ledger = lock(&self.ledger);
        let members = self.members.pin();
        match members.get(key).cloned() {
            Some(member) if !member.entry.is_evicted() => return Some(member),
            Some(stale) => self.remove(&mut ledger, &stale),
            None => {}
        }
        if ledger.entries.len() >= self.family.max_keys && now >= ledger.next_sweep {
            self.sweep(&mut ledger, now);
        }
        let taken = ledger.taken.get(&place).copied().unwrap_or(0);
        match place {
            KeyClass::Ordinary if taken >= self.family.max_keys => {
                self.full_until
                    .store(ledger.next_sweep.0, Ordering::Release);
                None
            }
            KeyClass::Spelling(shared_key) if taken >= MAX_SPELLINGS => {
                drop(ledger);
                self.add(&shared_key, KeyClass::Reserved, bind)
            }
            place => {
                let member = self.make(key, place.clone(), bind);
                (ledger.entries).insert(member.key.clone(), member.entry.clone());
                *ledger.taken.entry(place).or_default() += 1;
                members.insert(member.key.clone(), member.clone());
                Some(member)
            }
        }
    }

    fn make(&self, key: &str, place: KeyClass, bind: &dyn Fn(&Command) -> L) -> Arc<Member<L>> {
        let KeyFamily {
            registry, keyed, ..
        } = &self.family;
        let (entry, command) = (registry.0.commands)
            .find_or_make(
                &key_in_group(&keyed.group, key),
                Code::of_key(keyed),
                Cap::Exempt,
            )
            .expect("no limit applies");
        command.join(keyed);
        entry.tables.fetch_add(1, Ordering::Relaxed);
        Arc::new(Member {
            key: key.into(),
            layers: bind(&command),
            entry,
            place,
        })
    }

    fn remove(&self, ledger: &mut Occupancy, member: &Member<L>) {
        let guard = self.members.guard();
        self.members.remove(&member.key, &guard);
        guard.flush();
        self.full_until
            .store(Timestamp::LONG_AGO.0, Ordering::Release);
        ledger.entries.remove(&member.key);
        if let Some(taken) = ledger.taken.get_mut(&member.place) {
            *taken -= 1;
        }
    }

    /// Evicts the keys that are idle, open or not, and that no user has claimed in any way.
    fn sweep(&self, ledger: &mut Occupancy, now: Timestamp) {
        ledger.next_sweep = now + SWEEP_INTERVAL;
        let (commands, group) = (&self.family.registry.0.commands, &self.family.keyed.group);
        let is_spare =
            |command: &Command| command.is_idle(now) && !commands.is_claimed(command, group);
        for member in self.members.pin().values() {
            commands.evict_if(&member.entry, is_spare);
            if member.entry.is_evicted() {
                self.remove(ledger, member);
            }
        }
        ledger.taken.retain(|_, taken| *taken > 0);
    }
}

impl<L> Drop for KeyTable<L> {
    fn drop(&mut self) {
        let (commands, group) = (&self.family.registry.0.commands, &self.family.keyed.group);
        let overflow = self.overflow.get().map(|member| member.entry.clone());
        let entries = take(&mut lock(&self.ledger).entries)
            .into_values()
            .chain(overflow);
        let is_last = |entry: &Arc<Registration>| entry.tables.fetch_sub(1, Ordering::Relaxed) == 1;
        commands.leftovers.add(group, entries.filter(is_last));
    }
}
