//! The property that a wrong name was most likely meant to be.

use std::collections::{HashMap, hash_map::Entry};

use super::{
    Name, Words,
    rows::{MAX_WORDS, ROWS, Row},
};
use crate::settings::{DEFAULT_KEY, Section, Standing};

/// How alike two words must be, from 0 to 1, for one to count as a misspelling of the other.
const MISSPELT: f64 = 0.92;
/// The score under which a guess would mislead more than help.
const FAR: f64 = 2.0;
/// The most guesses in one load. Each is slow, and nobody would read more.
const MAX_GUESSES: usize = 1000;

/// The answer for each wrong property, since a file tends to repeat one under many keys.
#[derive(Default)]
pub(super) struct Nearest(HashMap<(Option<Section>, Vec<String>), Option<&'static Row>>);

impl Nearest {
    /// `start` is where the section should be.
    pub(super) fn to<'a>(&mut self, words: &Words<'a>, start: usize) -> Option<Name<'a>> {
        let count = words.relaxed.len();
        let first = words.relaxed.get(start)?;
        let section = Section::ALL
            .into_iter()
            .find(|section| passes_for(first, section.name()));
        let key = start + usize::from(section.is_some());
        if key == count {
            return None;
        }
        let property = property_start(&words.relaxed, key);
        let typed = &words.relaxed[property.max(count.saturating_sub(MAX_WORDS))..];
        let may_guess = self.0.len() < MAX_GUESSES;
        let row = match self.0.entry((section, typed.to_vec())) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) if may_guess => *new.insert(best_row(section, typed)),
            Entry::Vacant(_) => None,
        }?;
        let key = match (key < property).then(|| words.written(key, property)) {
            None | Some("") => DEFAULT_KEY,
            Some(key) => key,
        };
        Some(Name {
            owner: row.section.map(|section| (section, key)),
            property: row.property,
        })
    }
}

/// Where the key that begins at `key` ends. It may hold dots, or have been left out.
fn property_start(words: &[String], key: usize) -> usize {
    let last = words.len() - 1;
    let begins_property = |at: usize| ROWS.iter().any(|row| row.words[0] == words[at]);
    if key == last || begins_property(key) && !begins_property(key + 1) {
        return key;
    }
    if words[key] == DEFAULT_KEY {
        return key + 1;
    }
    let is_known = |word: &String| {
        Section::ALL.iter().any(|section| section.name() == word)
            || ROWS.iter().any(|row| row.words.contains(word))
            || ROWS.iter().any(|row| passes_for(word, &row.words[0]))
    };
    ((key + 1).max(last.saturating_sub(MAX_WORDS))..last)
        .find(|&at| is_known(&words[at]))
        .unwrap_or(last)
}

/// The last word counts most, since the commonest mistake is a right word at the wrong depth.
fn best_row(section: Option<Section>, typed: &[String]) -> Option<&'static Row> {
    let (leaf, parents) = typed.split_last()?;
    let is_section = |word: &&String| Section::ALL.iter().any(|section| section.name() == *word);
    let parents: Vec<_> = parents.iter().filter(|word| !is_section(word)).collect();
    let joined = typed.concat();
    let score = |row: &Row| {
        let is_shared = |word: &&&String| row.words.iter().any(|w| passes_for(word, w));
        let shared = parents.iter().filter(is_shared).count() as f64 / parents.len().max(1) as f64;
        let by_words = 2.0 * likeness(leaf, &row.words[row.words.len() - 1]) + shared;
        // The dots may be what is wrong, as they are in a misspelt environment variable.
        let whole = row.words.concat();
        let is_close =
            joined.len().abs_diff(whole.len()) <= 2 && strsim::osa_distance(&joined, &whole) <= 2;
        let in_section = f64::from(row.section == section);
        let is_known_in_java = f64::from(row.property.standing != Standing::Extra);
        (if is_close { 3.0 } else { by_words }) + 0.3 * in_section + 0.1 * is_known_in_java
    };
    // Backwards, so that of equals the first in the table wins.
    let scored = ROWS.iter().rev().map(|row| (score(row), row));
    let (score, row) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    // Another library's `hystrix.propagate.request-attribute.enabled` has only such a word of ours.
    let is_common = ROWS
        .iter()
        .filter(|row| row.words.last() == Some(leaf))
        .count()
        > 1;
    let is_ours = |word: &&String| row.words.iter().any(|ours| passes_for(word, ours));
    let is_stranger = section.is_none() && is_common && !parents.iter().any(is_ours);
    (score >= FAR && !is_stranger).then_some(row)
}

fn passes_for(typed: &str, right: &str) -> bool {
    typed.len().abs_diff(right.len()) <= 2 && likeness(typed, right) >= MISSPELT
}

/// How alike two words are, from 0 to 1.
fn likeness(typed: &str, right: &str) -> f64 {
    if typed.len() > 100 {
        return 0.0;
    }
    strsim::jaro_winkler(typed, right)
}
