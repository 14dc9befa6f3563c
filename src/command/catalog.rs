//! What a registry's commands have in common: the configuration, the pools and the collapsers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use super::CommandSettings;
use crate::{
    ThreadPool,
    collapser::CollapserState,
    settings::{Assignments, InvalidSetting, Properties, Resolved, ResolvedCommand, Section},
    support::sync::lock,
};

const MAX_COLLAPSERS: usize = 10_000;

/// Its lock puts all changes of settings in one order. Calls never take it.
#[derive(Debug, Default)]
pub(super) struct SharedCatalog(Mutex<Catalog>);

impl SharedCatalog {
    pub(super) fn lock(&self) -> MutexGuard<'_, Catalog> {
        lock(&self.0)
    }
}

#[derive(Debug, Default)]
pub(super) struct Catalog {
    pub(super) ranking: Ranking,
    /// Made when a command first needs them.
    pub(super) pools: BTreeMap<Arc<str>, ThreadPool>,
    /// The commands that keyed layers made.
    pub(super) keyed: BTreeSet<Arc<str>>,
    pub(super) collapsers: BTreeMap<Arc<str>, CollapserEntry>,
}

#[derive(Debug)]
pub(super) struct CollapserEntry {
    pub(super) code: Assignments,
    pub(super) state: Arc<CollapserState>,
}

/// Everything that decides a setting, but for a command's or a collapser's own code.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranking {
    pub(super) properties: Arc<Properties>,
    pub(super) pool_code: BTreeMap<Arc<str>, Assignments>,
}

impl Ranking {
    pub(super) fn command(&self, key: &Arc<str>, code: &CommandSettings) -> ResolvedCommand {
        let group = code.group.as_ref().unwrap_or(key);
        self.properties
            .resolve_command(key, group, &code.assignments, |pool| {
                self.pool_code.get(pool)
            })
    }

    /// Checks `code` even where the configuration outranks it, since a reload can uncover it.
    pub(super) fn checked_command(
        &self,
        key: &Arc<str>,
        code: &CommandSettings,
    ) -> Result<ResolvedCommand, InvalidSetting> {
        code.assignments.check(key)?;
        let resolved = self.command(key, code);
        Ok(ResolvedCommand {
            settings: resolved.settings.checked(key)?,
            ..resolved
        })
    }

    pub(super) fn checked_collapser(
        &self,
        key: &str,
        code: &Assignments,
    ) -> Result<Resolved, InvalidSetting> {
        code.check(key)?;
        let resolved = self.properties.resolve(Section::Collapser, key, code);
        resolved.checked(key)
    }

    pub(super) fn pool(&self, key: &str) -> Resolved {
        let no_code = Assignments::default();
        self.properties.resolve(
            Section::ThreadPool,
            key,
            self.pool_code.get(key).unwrap_or(&no_code),
        )
    }
}

impl Catalog {
    /// The collapser with this key, with `changes` on top of its earlier settings from code.
    pub(super) fn collapser(
        &mut self,
        key: Arc<str>,
        changes: &Assignments,
    ) -> Result<Arc<CollapserState>, InvalidSetting> {
        if let Some(entry) = self.collapsers.get_mut(&key) {
            let code = entry.code.merged(changes);
            let settings = self.ranking.checked_collapser(&key, &code)?;
            entry.state.configure(settings);
            entry.code = code;
            return Ok(entry.state.clone());
        }
        if self.collapsers.len() >= MAX_COLLAPSERS {
            let problem = format!("a registry holds at most {MAX_COLLAPSERS} collapsers");
            return Err(InvalidSetting::of_key(&key, problem));
        }
        let settings = self.ranking.checked_collapser(&key, changes)?;
        let state = Arc::new(CollapserState::new(key.clone(), settings));
        let entry = CollapserEntry {
            code: changes.clone(),
            state: state.clone(),
        };
        self.collapsers.insert(key, entry);
        Ok(state)
    }

    pub(super) fn pool(&mut self, key: &Arc<str>) -> ThreadPool {
        let make = || ThreadPool::new(key.clone(), Assignments::default(), self.ranking.pool(key));
        self.pools.entry(key.clone()).or_insert_with(make).clone()
    }
}
