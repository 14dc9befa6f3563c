//! The table of settings, in the form that names are compared in.

use std::sync::LazyLock;

use crate::{
    config::entry::relaxed,
    settings::{Property, Section, table},
};

/// More words than any property has.
pub(super) const MAX_WORDS: usize = 8;

pub(super) struct Row {
    pub(super) section: Option<Section>,
    pub(super) property: &'static Property,
    pub(super) words: Vec<String>,
}

impl Row {
    /// All words but the last.
    pub(super) fn parents(&self) -> &[String] {
        &self.words[..self.words.len() - 1]
    }
}

pub(super) static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let keyed = Section::ALL
        .into_iter()
        .flat_map(|section| section.properties().map(move |p| (Some(section), p)));
    keyed
        .chain(table::STREAM.iter().map(|&property| (None, property)))
        .map(|(section, property)| Row {
            section,
            property,
            words: property.name.split('.').map(relaxed).collect(),
        })
        .collect()
});
