//! The entries of one document that bear on profiles.

use crate::config::{
    entry::{Document, Entry, relaxed},
    names::environment::Variables,
};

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

    /// Whether the document is for any cloud platform, or for the one that `variables` show.
    pub(super) fn suits_platform(&self, variables: &Variables) -> bool {
        let Some(platform) = self.platform else {
            return true;
        };
        let sign = match &*relaxed(platform.text()) {
            "kubernetes" => "KUBERNETES_SERVICE_HOST",
            "cloudfoundry" => "VCAP_APPLICATION",
            "heroku" => "DYNO",
            "nomad" => "NOMAD_ALLOC_ID",
            "sap" => "HC_LANDSCAPE",
            "azureappservice" => "WEBSITE_SITE_NAME",
            _ => return false,
        };
        variables.contains_key(sign)
    }
}
