//! Spring's profiles: which of a file's documents are in force.

use std::collections::BTreeSet;

use super::{
    Diagnostic, Severity,
    entry::{Document, Entry, relaxed},
    format::{MAVEN_TOKEN, starts_with_maven_token},
    names::environment::Variables,
    placeholders::Placeholders,
};

const CONDITIONS: &[&str] = &["spring.profiles", "spring.config.activate.onprofile"];
const PLATFORM: &str = "spring.config.activate.oncloudplatform";
const INCLUDE: &str = "spring.profiles.include";
/// Of brackets in a condition, and of profiles that include one another.
const MAX_DEPTH: usize = 32;

pub(super) struct Selection {
    pub(super) profiles: BTreeSet<String>,
    /// For each document.
    pub(super) in_force: Vec<bool>,
    /// Whether any document with a condition is in force.
    pub(super) chose_any: bool,
}

/// `chosen` is the caller's list of profiles, which replaces `spring.profiles.active`.
pub(super) fn select(
    documents: &[Document],
    chosen: &[String],
    variables: &Variables,
) -> Result<Selection, Diagnostic> {
    let switches: Vec<_> = documents.iter().map(Switches::of).collect();
    let always = documents.iter().zip(&switches);
    let always = always.filter(|(_, switches)| switches.is_unconditional());
    let mut profiles = Profiles {
        values: Placeholders::new(always.flat_map(|(document, _)| document), variables),
        active: BTreeSet::new(),
    };
    let in_force = match profiles.settle(&switches, chosen) {
        Ok(in_force) => in_force,
        // Nothing depends on the profiles, so a fault in them is not ours to refuse.
        Err(_) if switches.iter().all(Switches::is_unconditional) => vec![true; documents.len()],
        Err(error) => return Err(error),
    };
    let mut chosen = switches.iter().zip(&in_force);
    Ok(Selection {
        chose_any: chosen.any(|(switches, in_force)| *in_force && !switches.is_unconditional()),
        profiles: profiles.active,
        in_force,
    })
}

/// The entries of one document that bear on profiles.
struct Switches<'a> {
    conditions: Vec<&'a Entry>,
    platform: Option<&'a Entry>,
    includes: Vec<&'a Entry>,
}

impl<'a> Switches<'a> {
    fn of(document: &'a Document) -> Self {
        let (mut conditions, mut platform, mut includes) = (Vec::new(), None, Vec::new());
        for entry in document.iter().filter(|entry| !entry.text().is_empty()) {
            match &*relaxed(entry.list_name()) {
                INCLUDE => includes.push(entry),
                PLATFORM => platform = Some(entry),
                name if CONDITIONS.contains(&name) => conditions.push(entry),
                _ => {}
            }
        }
        Self {
            conditions,
            platform,
            includes,
        }
    }

    fn is_unconditional(&self) -> bool {
        self.conditions.is_empty() && self.platform.is_none()
    }
}

struct Profiles<'a> {
    values: Placeholders<'a>,
    active: BTreeSet<String>,
}

impl Profiles<'_> {
    fn settle(
        &mut self,
        documents: &[Switches<'_>],
        chosen: &[String],
    ) -> Result<Vec<bool>, Diagnostic> {
        let mut first: Vec<_> = chosen.iter().flat_map(|list| items(list)).collect();
        if first.is_empty() {
            first = self.list("spring.profiles.active")?;
        }
        if first.is_empty() {
            first = self.list("spring.profiles.default")?;
        }
        if first.is_empty() {
            first.push("default".into());
        }
        self.activate(first)?;

        let mut rounds = 0;
        loop {
            let (mut in_force, mut last_to_add) = (Vec::new(), None);
            for document in documents {
                let holds = self.holds(document)?;
                in_force.push(holds);
                for &include in document.includes.iter().filter(|_| holds) {
                    let (before, included) = (self.active.len(), self.items_of(include)?);
                    self.activate(included)?;
                    if self.active.len() > before {
                        last_to_add = Some(include);
                    }
                }
            }
            match last_to_add {
                None => return Ok(in_force),
                Some(include) if rounds == MAX_DEPTH => {
                    let message = format!("profiles include each other over {MAX_DEPTH} deep");
                    return Err(Diagnostic::about(Severity::Error, include, message));
                }
                Some(_) => rounds += 1,
            }
        }
    }

    fn activate(&mut self, mut profiles: Vec<String>) -> Result<(), Diagnostic> {
        while let Some(profile) = profiles.pop() {
            let group = format!("spring.profiles.group.{profile}");
            if self.active.insert(profile) {
                profiles.extend(self.list(&group)?);
            }
        }
        Ok(())
    }

    fn holds(&mut self, document: &Switches<'_>) -> Result<bool, Diagnostic> {
        let mut holds = document.conditions.is_empty();
        for &entry in &document.conditions {
            for condition in self.items_of(entry)? {
                let mut rest = &*condition;
                let value = self.evaluate(&mut rest, 0).filter(|_| rest.is_empty());
                holds |= value.ok_or_else(|| {
                    let message = "is not a condition on profiles, such as `a & (b | !c)`";
                    Diagnostic::about(Severity::Error, entry, message)
                })?;
            }
        }
        Ok(holds && document.platform.is_none_or(|p| self.runs_on(p.text())))
    }

    fn runs_on(&self, platform: &str) -> bool {
        let sign = match &*relaxed(platform) {
            "kubernetes" => "KUBERNETES_SERVICE_HOST",
            "cloudfoundry" => "VCAP_APPLICATION",
            "heroku" => "DYNO",
            "nomad" => "NOMAD_ALLOC_ID",
            "sap" => "HC_LANDSCAPE",
            "azureappservice" => "WEBSITE_SITE_NAME",
            _ => return false,
        };
        self.values.variable(sign).is_some()
    }

    /// Takes operands joined by `&`, or by `|`, off `rest`. As in Spring, a mix needs brackets.
    fn evaluate(&self, rest: &mut &str, depth: usize) -> Option<bool> {
        let mut value = self.operand(rest, depth)?;
        let operator = if rest.starts_with('&') { '&' } else { '|' };
        while take(rest, operator) {
            let next = self.operand(rest, depth)?;
            value = if operator == '&' {
                value && next
            } else {
                value || next
            };
        }
        Some(value)
    }

    fn operand(&self, rest: &mut &str, depth: usize) -> Option<bool> {
        if depth > MAX_DEPTH {
            None
        } else if take(rest, '!') {
            self.operand(rest, depth + 1).map(|value| !value)
        } else if take(rest, '(') {
            self.evaluate(rest, depth + 1).filter(|_| take(rest, ')'))
        } else {
            let end = rest.find(['!', '&', '|', '(', ')']).unwrap_or(rest.len());
            let name;
            (name, *rest) = rest.split_at(end);
            (!name.is_empty()).then(|| self.active.contains(name.trim_end()))
        }
    }

    /// The profiles under `name`, in the environment or else in the files.
    fn list(&mut self, name: &str) -> Result<Vec<String>, Diagnostic> {
        if let Some((_, value)) = self.values.variable(name) {
            return Ok(items(value).collect());
        }
        if let Some(entry) = self.values.entry(name) {
            return self.items_of(entry);
        }
        let (mut profiles, mut index) = (Vec::new(), 0);
        while let Some(entry) = self.values.entry(&format!("{name}[{index}]")) {
            profiles.extend(self.items_of(entry)?);
            index += 1;
        }
        Ok(profiles)
    }

    fn items_of(&mut self, entry: &Entry) -> Result<Vec<String>, Diagnostic> {
        let error = |message| Diagnostic::about(Severity::Error, entry, message);
        let list = self.values.fill(entry).map_err(error)?;
        if starts_with_maven_token(&list) {
            return Err(error(MAVEN_TOKEN.into()));
        }
        Ok(items(&list).collect())
    }
}

fn items(list: &str) -> impl Iterator<Item = String> {
    let items = list.split(',').map(str::trim);
    items.filter(|item| !item.is_empty()).map(String::from)
}

/// Takes `symbol`, and the spaces after it, off the front of `rest`.
fn take(rest: &mut &str, symbol: char) -> bool {
    let after = rest.strip_prefix(symbol).map(str::trim_start);
    after.map(|after| *rest = after).is_some()
}
