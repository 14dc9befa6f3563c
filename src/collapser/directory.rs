//! A registry's collapsers, by key.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::{CollapserSnapshot, state::CollapserState};
use crate::{
    command::{Catalog, Ranking},
    settings::{Assignments, InvalidSetting},
    support::sync::lock,
};

const MAX_COLLAPSERS: usize = 10_000;

pub(crate) struct Collapsers {
    catalog: Arc<Catalog>,
    entries: Mutex<BTreeMap<Arc<str>, Listing>>,
}

struct Listing {
    code: Assignments,
    state: Arc<CollapserState>,
}

impl Collapsers {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        let entries = Mutex::default();
        Self { catalog, entries }
    }

    /// The collapser with this key, with `changes` on top of its earlier settings from code.
    pub(super) fn state(
        &self,
        key: Arc<str>,
        changes: &Assignments,
    ) -> Result<Arc<CollapserState>, InvalidSetting> {
        let _change = self.catalog.begin_change();
        let (ranking, mut entries) = (self.catalog.ranking(), lock(&self.entries));
        if let Some(entry) = entries.get_mut(&key) {
            let code = entry.code.merged(changes);
            let settings = ranking.checked_collapser(&key, &code)?;
            entry.state.configure(settings);
            entry.code = code;
            return Ok(entry.state.clone());
        }
        if entries.len() >= MAX_COLLAPSERS {
            let problem = format!("a registry holds at most {MAX_COLLAPSERS} collapsers");
            return Err(InvalidSetting::of_key(&key, problem));
        }
        let settings = ranking.checked_collapser(&key, changes)?;
        let state = Arc::new(CollapserState::new(key.clone(), settings));
        let entry = Listing {
            code: changes.clone(),
            state: state.clone(),
        };
        entries.insert(key, entry);
        Ok(state)
    }

    /// Applies `ranking` to every collapser or, if any would be invalid, to none.
    pub(crate) fn rerank(&self, ranking: &Ranking) -> Result<(), InvalidSetting> {
        let entries = lock(&self.entries);
        let settings = entries
            .iter()
            .map(|(key, entry)| ranking.checked_collapser(key, &entry.code))
            .collect::<Result<Vec<_>, _>>()?;
        for (entry, settings) in entries.values().zip(settings) {
            entry.state.configure(settings);
        }
        Ok(())
    }

    /// In order of key.
    pub(crate) fn snapshots(&self) -> Vec<CollapserSnapshot> {
        let entries = lock(&self.entries);
        entries.values().map(|it| it.state.snapshot()).collect()
    }
}
