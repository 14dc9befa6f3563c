//! Spring's profiles: which documents are in force, and which of them outranks which.

mod condition;
mod platform;
mod switches;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use self::switches::Switches;
use super::{
    Diagnostic, Severity,
    entry::{Document, Entry},
    format::{MAVEN_TOKEN, starts_with_maven_token},
    names::environment::Variables,
    placeholders::Placeholders,
};

/// The most names that all the lists of profiles and all the conditions may hold together.
const MAX_NAMES: usize = 10_000;

pub(super) struct Selection<'a> {
    pub(super) profiles: Vec<String>,
    /// From the weakest to the strongest.
    pub(super) in_force: Vec<&'a Document>,
    pub(super) dormant: Vec<&'a Document>,
    /// Whether any document with a condition is in force.
    pub(super) chose_any: bool,
}

/// How Spring Boot 2.3 ranks the documents of a file, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DocumentRank {
    Common,
    /// Chosen by a condition such as `!prod`. Of two such documents, the earlier wins.
    Expression(Reverse<usize>),
    /// Chosen by a profile's name. This is that profile's place in the order of activation.
    Profile(usize),
}

/// `chosen` is the caller's list of profiles, which replaces `spring.profiles.active`.
pub(super) fn select<'a>(
    documents: &'a [Document],
    chosen: &[String],
    variables: &'a Variables,
) -> Result<Selection<'a>, Diagnostic> {
    let switches: Vec<_> = documents.iter().map(Switches::of).collect();
    let always = documents.iter().zip(&switches);
    let always = always.filter(|(_, switches)| switches.is_unconditional());
    let mut values = Placeholders::new(always.flat_map(|(document, _)| document), variables);
    let platform = match switches.iter().any(Switches::names_platform) {
        true => platform::active(&mut values, variables)?,
        false => String::new(),
    };
    let mut profiles = Profiles {
        values,
        platform,
        active: BTreeMap::new(),
        names_read: 0,
    };
    match profiles.activate(&switches, chosen) {
        // Nothing depends on the profiles, so a mistake in them must not fail the load.
        Err(_) if switches.iter().all(Switches::is_unconditional) => {}
        outcome => outcome?,
    }

    let source = |document: &Document| document.first().map(|entry| entry.place.rank);
    let old = documents.iter().zip(&switches);
    let old = old.filter(|(_, switches)| switches.has_old_condition);
    let old_sources: BTreeSet<_> = old.map(|(document, _)| source(document)).collect();

    let (mut in_force, mut dormant, mut chose_any) = (Vec::new(), Vec::new(), false);
    for (number, (document, switches)) in documents.iter().zip(&switches).enumerate() {
        let Some(rank) = profiles.rank(switches, number)? else {
            dormant.push(document);
            continue;
        };
        chose_any |= !switches.is_unconditional();
        // Since Spring Boot 2.4, the later document simply wins.
        let rank = old_sources.contains(&source(document)).then_some(rank);
        in_force.push((rank, document));
    }
    in_force.sort_by_key(|&(rank, document)| (source(document), rank));
    Ok(Selection {
        profiles: profiles.active.into_keys().collect(),
        in_force: in_force.into_iter().map(|(_, document)| document).collect(),
        dormant,
        chose_any,
    })
}

struct Profiles<'a> {
    values: Placeholders<'a>,
    platform: String,
    /// Each one's place in the order of activation.
    active: BTreeMap<String, usize>,
    names_read: usize,
}

impl Profiles<'_> {
    /// Activates the included profiles and then the active ones, each followed by those it brings.
    fn activate(
        &mut self,
        documents: &[Switches<'_>],
        chosen: &[String],
    ) -> Result<(), Diagnostic> {
        let (mut first, mut includes) = (Vec::new(), Vec::new());
        let mut includes_of: HashMap<String, Vec<usize>> = HashMap::new();
        for document in documents {
            if document.includes.is_empty() || !document.suits_platform(&self.platform) {
                continue;
            }
            for name in self.items_of_all(&document.conditions)? {
                includes_of.entry(name).or_default().push(includes.len());
            }
            if document.conditions.is_empty() {
                first.push(self.items_of_all(&document.includes)?);
            }
            includes.push(Some(&document.includes));
        }
        // Spring puts what a later document includes in front.
        let mut first: Vec<_> = first.into_iter().rev().flatten().collect();
        first.extend(self.variable("spring.profiles.include").unwrap_or_default());
        match Vec::from_iter(chosen.iter().flat_map(|list| items(list))) {
            chosen if chosen.is_empty() => first.extend(self.list("spring.profiles.active")?),
            chosen => first.extend(chosen),
        }
        if first.is_empty() {
            first = self.list("spring.profiles.default")?;
        }
        if first.is_empty() {
            first.push("default".into());
        }

        let mut stack: Vec<_> = first.into_iter().rev().collect();
        while let Some(profile) = stack.pop() {
            if self.active.contains_key(&profile) {
                continue;
            }
            let group = self.list(&format!("spring.profiles.group.{profile}"))?;
            stack.extend(group.into_iter().rev());
            let documents = includes_of.remove(&profile).unwrap_or_default();
            for entries in documents.into_iter().filter_map(|at| includes[at].take()) {
                stack.extend(self.items_of_all(entries)?.into_iter().rev());
            }
            self.active.insert(profile, self.active.len());
        }
        Ok(())
    }

    /// `None` if the document is not in force.
    fn rank(
        &mut self,
        document: &Switches<'_>,
        number: usize,
    ) -> Result<Option<DocumentRank>, Diagnostic> {
        let mut rank = document
            .conditions
            .is_empty()
            .then_some(DocumentRank::Common);
        for &entry in &document.conditions {
            for condition in self.items_of(entry)? {
                let holds = condition::holds(&condition, &|name| self.active.contains_key(name));
                let holds = holds.ok_or_else(|| {
                    let message = "is not a condition on profiles, such as `a & (b | !c)`";
                    Diagnostic::about(Severity::Error, entry, message)
                })?;
                let by_name = self
                    .active
                    .get(&condition)
                    .copied()
                    .map(DocumentRank::Profile);
                let by_expression = holds.then_some(DocumentRank::Expression(Reverse(number)));
                rank = rank.max(by_name).max(by_expression);
            }
        }
        Ok(rank.filter(|_| document.suits_platform(&self.platform)))
    }

    fn variable(&self, name: &str) -> Option<Vec<String>> {
        let (_, value) = self.values.variable(name)?;
        Some(items(value).collect())
    }

    /// The profiles under `name`, in the environment or else in the files.
    fn list(&mut self, name: &str) -> Result<Vec<String>, Diagnostic> {
        if let Some(profiles) = self.variable(name) {
            return Ok(profiles);
        }
        let indexed = (0..).map_while(|index| self.values.entry(&format!("{name}[{index}]")));
        let entries = match self.values.entry(name) {
            Some(entry) => vec![entry],
            None => indexed.collect(),
        };
        self.items_of_all(&entries)
    }

    fn items_of_all(&mut self, entries: &[&Entry]) -> Result<Vec<String>, Diagnostic> {
        let mut all = Vec::new();
        for entry in entries {
            all.extend(self.items_of(entry)?);
        }
        Ok(all)
    }

    fn items_of(&mut self, entry: &Entry) -> Result<Vec<String>, Diagnostic> {
        let error = |message| Diagnostic::about(Severity::Error, entry, message);
        let list = self.values.fill(entry).map_err(error)?;
        if starts_with_maven_token(&list) {
            return Err(error(MAVEN_TOKEN.into()));
        }
        self.names_read += items(&list).count();
        if self.names_read > MAX_NAMES {
            return Err(error(format!(
                "takes the lists of profiles past {MAX_NAMES} names"
            )));
        }
        Ok(items(&list).collect())
    }
}

fn items(list: &str) -> impl Iterator<Item = String> {
    let items = list.split(',').map(str::trim);
    items.filter(|item| !item.is_empty()).map(String::from)
}
