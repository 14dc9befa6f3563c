//! The entries of one document that bear on profiles.

use crate::config::entry::{Document, Entry, relaxed};

#[derive(Default)]
pub(super) struct Switches<'a> {
    /// The document is in force if any of them holds.
    pub(super) conditions: Vec<&'a Entry>,
    /// Whether one is `spring.profiles`, which Spring Boot 2.4 replaced.
    pub(super) has_old_condition: bool,
    platform: Option<&'a Entry>,
    pub(super) includes: Vec<&'a Entry>,
}

impl<'a> Switches<'a> {
    pub(super) fn of(document: &'a Document) -> Self {
        let mut switches = Self::default();
        for entry in document.iter().filter(|entry| !entry.text().is_empty()) {
            match &*relaxed(entry.list_name()) {
                "spring.profiles" => {
                    switches.conditions.push(entry);
                    switches.has_old_condition = true;
                }
                "spring.config.activate.onprofile" => switches.conditions.push(entry),
                "spring.config.activate.oncloudplatform" => switches.platform = Some(entry),
                "spring.profiles.include" => switches.includes.push(entry),
                _ => {}
            }
        }
        switches
    }

    pub(super) fn is_unconditional(&self) -> bool {
        self.conditions.is_empty() && self.platform.is_none()
    }

    pub(super) fn names_platform(&self) -> bool {
        self.platform.is_some()
    }

    /// Whether the document is for any cloud platform, or for `active`.
    pub(super) fn suits_platform(&self, active: &str) -> bool {
        self.platform.is_none_or(|it| relaxed(it.text()) == active)
    }
}
