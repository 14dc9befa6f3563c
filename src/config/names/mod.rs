//! What a dotted name means.

pub(super) mod environment;
mod nearest;
mod neighbours;
mod rows;

pub(super) use self::neighbours::Neighbour;
use self::{nearest::Nearest, rows::ROWS};
use super::entry::relaxed;
use crate::settings::{DEFAULT_KEY, Property, Section};

const ROOT: &str = "hystrix";
/// What follows this many dots in a name is read as one word.
const MAX_DOTS: usize = 255;

/// A name that sets a property.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Name<'a> {
    /// The section and key. The stream's properties have none.
    pub(super) owner: Option<(Section, &'a str)>,
    pub(super) property: &'static Property,
}

impl Name<'_> {
    /// The one spelling that Java Hystrix reads.
    pub(super) fn spelling(&self) -> String {
        let property = self.property.name;
        match self.owner {
            Some((section, key)) => format!("{ROOT}.{}.{key}.{property}", section.name()),
            None => format!("{ROOT}.{property}"),
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Meaning<'a> {
    Setting(Name<'a>),
    /// Meant for Hystrix and never read by it, with the fix.
    Mistake(String),
    /// Another library's, with no effect here.
    Neighbour(Neighbour),
    Unrelated,
}

/// Reads names, and remembers what it worked out about misspelt words.
#[derive(Default)]
pub(super) struct Names(Nearest);

impl Names {
    pub(super) fn meaning<'a>(&mut self, name: &'a str) -> Meaning<'a> {
        let words = Words::of(name);
        let is_ours = words.relaxed[0] == ROOT;
        if is_ours && let Some(again) = words.repeated_prefix() {
            let fix = self.fix(&words, again + 1);
            return Meaning::Mistake(format!("has its prefix twice, so it has no effect{fix}"));
        }
        if is_ours && let Some(setting) = words.setting(1) {
            return Meaning::Setting(setting);
        }
        if let Some(neighbour) = Neighbour::named(&relaxed(name)) {
            return Meaning::Neighbour(neighbour);
        }
        if let Some(setting) = words.misplaced_setting(is_ours) {
            let right = setting.spelling();
            return Meaning::Mistake(format!(
                "does not begin as Hystrix's keys do, so it has no effect; write `{right}`, with `{ROOT}` at the top level"
            ));
        }
        if is_ours && words.relaxed.get(1).is_some_and(|word| word.ends_with(']')) {
            return Meaning::Mistake(
                "is in a list, so it has no effect; put each key directly under its section".into(),
            );
        }
        if is_ours {
            let fix = self.fix(&words, 1);
            return Meaning::Mistake(format!("is not a property, so it has no effect{fix}"));
        }
        Meaning::Unrelated
    }

    /// The end of a message about `words`, whose section should be at `start`.
    fn fix(&mut self, words: &Words<'_>, start: usize) -> String {
        let without_last_word = || Words::of(words.name.rsplit_once('.')?.0).setting(start);
        let right = words.setting(start).or_else(without_last_word);
        match right.or_else(|| self.0.to(words, start)) {
            Some(name) => format!("; did you mean `{}`?", name.spelling()),
            None => "; remove it, unless your own code reads it".into(),
        }
    }
}

/// Splits a key that seems to have swallowed the start of a property, as `users.execution` has in
/// `users.execution.fallback.enabled`, into the real key and the stray words.
pub(super) fn stray_words(section: Section, key: &str) -> Option<(&str, &str)> {
    let (head, tail) = key.split_once('.')?;
    if head == DEFAULT_KEY {
        return Some((head, tail));
    }
    let words = Words::of(key);
    let count = words.relaxed.len();
    let start = (count.saturating_sub(rows::MAX_WORDS).max(1)..count).find(|&start| {
        let tail = &words.relaxed[start..];
        ROWS.iter()
            .any(|row| row.section == Some(section) && row.parents().starts_with(tail))
    })?;
    Some((words.written(0, start), words.written(start, count)))
}

/// A name, cut at its dots.
struct Words<'a> {
    name: &'a str,
    /// Where each word begins in `name`, and where one more would.
    starts: Vec<usize>,
    relaxed: Vec<String>,
}

impl<'a> Words<'a> {
    fn of(name: &'a str) -> Self {
        let after_dots = name
            .match_indices('.')
            .take(MAX_DOTS)
            .map(|(dot, _)| dot + 1);
        let starts = [0].into_iter().chain(after_dots).chain([name.len() + 1]);
        Self {
            name,
            starts: starts.collect(),
            relaxed: name.splitn(MAX_DOTS + 1, '.').map(relaxed).collect(),
        }
    }

    /// The words `from..to`, of which there is at least one.
    fn written(&self, from: usize, to: usize) -> &'a str {
        &self.name[self.starts[from]..self.starts[to] - 1]
    }

    fn section(&self, at: usize) -> Option<Section> {
        let word = self.relaxed.get(at)?;
        Section::ALL.into_iter().find(|s| s.name() == word)
    }

    /// Reads the words from `start` on as what follows `hystrix.`.
    fn setting(&self, start: usize) -> Option<Name<'a>> {
        let (section, rest) = (self.section(start), self.relaxed.get(start..)?);
        let fits = |row: &&rows::Row| match section {
            Some(_) => rest.len() >= row.words.len() + 2 && rest.ends_with(&row.words),
            None => rest == row.words,
        };
        let rows = ROWS.iter().filter(|row| row.section == section);
        let row = rows.filter(fits).max_by_key(|row| row.words.len())?;
        let owner = section.map(|section| {
            let key = self.written(start + 1, self.relaxed.len() - row.words.len());
            // Spring's way to quote a key that holds odd characters.
            let bare = key.strip_prefix('[').and_then(|key| key.strip_suffix(']'));
            (section, bare.unwrap_or(key))
        });
        let has_key = owner.is_none_or(|(_, key)| !key.is_empty());
        has_key.then_some(Name {
            owner,
            property: row.property,
        })
    }

    /// Where `hystrix` stands again, in `hystrix.hystrix.` or `hystrix.command.hystrix.command.`.
    fn repeated_prefix(&self) -> Option<usize> {
        let again = if self.section(1).is_some() { 2 } else { 1 };
        (self.relaxed.get(again)? == ROOT && self.section(again + 1).is_some()).then_some(again)
    }

    /// A right setting under a wrong root: misspelt, missing, or itself nested.
    fn misplaced_setting(&self, is_ours: bool) -> Option<Name<'a>> {
        let is_like_root = |word: &str| {
            word.contains(ROOT) || word.len() < 10 && strsim::osa_distance(word, ROOT) <= 2
        };
        let start = (0..self.relaxed.len()).rfind(|&at| {
            self.section(at).is_some()
                && (is_ours || at == 0 || is_like_root(&self.relaxed[at - 1]))
        })?;
        self.setting(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_name(key: &str) -> impl Iterator<Item = Name<'_>> {
        ROWS.iter().map(move |row| Name {
            owner: row.section.map(|section| (section, key)),
            property: row.property,
        })
    }

    #[test]
    fn every_row_of_the_table_is_read_as_itself() {
        for name in ["default", "a.b.7", "fallback", "Api#find(String,Long)"]
            .into_iter()
            .flat_map(every_name)
        {
            let spelling = name.spelling();
            assert_eq!(Names::default().meaning(&spelling), Meaning::Setting(name));
            assert!(name.property.name.split('.').count() < rows::MAX_WORDS);
        }
    }

    #[test]
    fn every_row_of_the_table_has_an_environment_variable() {
        for name in every_name("MY_KEY") {
            let variable = name.spelling().to_uppercase().replace('.', "_");
            let document = environment::document(&[(variable, String::new())].into(), 0);
            assert_eq!(document[0].name, name.spelling());
        }
    }

    #[test]
    fn every_row_of_the_table_is_suggested_for_its_typo() {
        for name in every_name("users") {
            let mut typo = name.spelling();
            typo.remove(typo.len() - 2);
            let Meaning::Mistake(message) = Names::default().meaning(&typo) else {
                panic!("{typo} passed");
            };
            assert!(
                message.contains(&format!("`{}`", name.spelling())),
                "{typo} {message}"
            );
        }
    }
}
