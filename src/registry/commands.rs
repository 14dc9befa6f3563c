//! A registry's commands by key: found with no lock, made on first use, and evicted.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering, fence},
};

use papaya::{Guard, HashMap};

use super::leftovers::Leftovers;
use crate::{
    command::{Catalog, Code, Command},
    settings::Naming,
    support::sync::lock,
};

/// It leaves out those that keyed layers make, since each layer has a limit of its own.
pub(super) const MAX_COMMANDS: usize = 10_000;

/// A command's place in its registry.
///
/// The crate keeps these and no clones of the command, so any clone shows that a user holds it.
pub(super) struct Registration {
    pub(super) command: Command,
    counts_toward_limit: bool,
    is_evicted: AtomicBool,
    /// How many keyed layers have it in their tables.
    pub(super) tables: AtomicUsize,
}

impl Registration {
    #[inline]
    pub(super) fn is_evicted(&self) -> bool {
        self.is_evicted.load(Ordering::Relaxed)
    }

    /// A handle, which keeps the command from being evicted. `None` if it comes too late.
    fn hold(&self) -> Option<Command> {
        let command = self.command.clone();
        // With the fence in `evict_if`: either that sees this clone, or this sees its flag.
        fence(Ordering::SeqCst);
        (!self.is_evicted()).then_some(command)
    }
}

/// What to do about a new command when the registry has [`MAX_COMMANDS`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cap {
    Obey,
    Exempt,
}

pub(super) struct Commands {
    catalog: Arc<Catalog>,
    entries: HashMap<Arc<str>, Arc<Registration>>,
    /// How many count toward the limit. Its lock is held to make or evict one command.
    counted: Mutex<usize>,
    pub(super) leftovers: Leftovers,
}

impl Commands {
    pub(super) fn new(catalog: Arc<Catalog>) -> Self {
        Self {
            catalog,
            entries: HashMap::new(),
            counted: Mutex::new(0),
            leftovers: Leftovers::new(),
        }
    }

    pub(super) fn find(&self, key: &str) -> Option<Command> {
        self.entries.pin().get(key)?.hold()
    }

    /// The entry of `key`, made with `code` if there is none, and a handle that keeps it there.
    /// `None` if the limit forbids that.
    pub(super) fn find_or_make(
        &self,
        key: &str,
        code: Code,
        limit: Cap,
    ) -> Option<(Arc<Registration>, Command)> {
        let mut counted = lock(&self.counted);
        let entries = self.entries.pin();
        let entry = match entries.get(key).cloned() {
            Some(entry) => entry,
            None if limit == Cap::Obey && *counted >= MAX_COMMANDS => return None,
            None => {
                let key = Arc::<str>::from(key);
                let entry = Arc::new(Registration {
                    command: Command::new(key.clone(), self.catalog.clone(), code),
                    counts_toward_limit: limit == Cap::Obey,
                    is_evicted: AtomicBool::new(false),
                    tables: AtomicUsize::new(0),
                });
                *counted += usize::from(entry.counts_toward_limit);
                entries.insert(key, entry.clone());
                entry
            }
        };
        let command = entry.command.clone();
        Some((entry, command))
    }

    /// Whether a user has set it apart, in code or in the configuration of the keyed `group`.
    pub(super) fn is_claimed(&self, command: &Command, group: &str) -> bool {
        let ranking = self.catalog.ranking();
        command.is_claimed() || ranking.properties.naming(command.key(), group) != Naming::None
    }

    /// Removes the command if no user holds it and it `is_spare`.
    pub(super) fn evict_if(&self, entry: &Registration, is_spare: impl Fn(&Command) -> bool) {
        // In this order, since a user can change the command just before dropping the handle.
        let can_go = || !entry.command.has_clones() && is_spare(&entry.command);
        if !can_go() {
            return;
        }
        let mut counted = lock(&self.counted);
        if entry.is_evicted.swap(true, Ordering::Relaxed) {
            return;
        }
        // A user may have found it meanwhile. From here on, one who does waits for the lock.
        fence(Ordering::SeqCst);
        if can_go() {
            *counted -= usize::from(entry.counts_toward_limit);
            let guard = self.entries.guard();
            self.entries.remove(entry.command.key(), &guard);
            // Otherwise the map frees what was removed only in batches.
            guard.flush();
        } else {
            entry.is_evicted.store(false, Ordering::Relaxed);
        }
    }

    /// In order of key.
    pub(super) fn all(&self) -> Vec<Arc<Registration>> {
        self.leftovers.sweep(self);
        let mut entries: Vec<_> = self.entries.pin().values().cloned().collect();
        entries.sort_unstable_by(|a, b| a.command.key().cmp(b.command.key()));
        entries
    }

    /// Brings every command up to the ranking that has just been published.
    pub(super) fn refresh(&self) {
        // A command that is being made from the old ranking must be in the map before it is read.
        drop(lock(&self.counted));
        for entry in self.all() {
            entry.command.refresh();
        }
    }
}
