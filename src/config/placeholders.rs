//! Spring's `${name:default}`.

use std::collections::{HashMap, HashSet};

use super::{
    entry::{Entry, relaxed},
    names::environment::{self, Variables},
};

const MAX_DEPTH: usize = 32;
const MAX_BYTES: usize = 4096;
/// The most text that all placeholders together may bring into values.
const MAX_TOTAL_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
enum BadPlaceholder {
    /// The name, and the place of the value that asked for it, unless that is the first.
    Unset(String, Option<String>),
    Circular,
    Unclosed,
    TooDeep,
    TooLong,
    TooMuchInAll,
}

pub(super) struct Placeholders<'a> {
    variables: &'a Variables,
    exact: HashMap<&'a str, &'a Entry>,
    relaxed: HashMap<String, &'a Entry>,
    /// Each name that is set is expanded once. `Circular` stands in while that is under way.
    expanded: HashMap<String, Result<String, BadPlaceholder>>,
    used_sources: HashSet<String>,
    total_bytes: usize,
}

impl<'a> Placeholders<'a> {
    /// Of two `entries` with one name, the later wins.
    pub(super) fn new(entries: impl Iterator<Item = &'a Entry>, variables: &'a Variables) -> Self {
        let (mut exact, mut by_relaxed) = (HashMap::new(), HashMap::new());
        for entry in entries {
            exact.insert(&*entry.name, entry);
            by_relaxed.insert(relaxed(&entry.name), entry);
        }
        Self {
            variables,
            exact,
            relaxed: by_relaxed,
            expanded: HashMap::new(),
            used_sources: HashSet::new(),
            total_bytes: 0,
        }
    }

    /// The entry's value with its placeholders filled in, or a message that shows no other value.
    pub(super) fn fill(&mut self, entry: &Entry) -> Result<String, String> {
        let value = entry.quoted();
        self.expand(entry.text(), 0).map_err(|fault| match fault {
            BadPlaceholder::Unset(name, None) if value.contains(&format!("${{{name}}}")) => format!(
                "`{name}` is neither a key nor an environment variable; set it, or give a default, as in `${{{name}:value}}`"
            ),
            BadPlaceholder::Unset(_, place) => format!(
                "{value} leads to a placeholder{} that is not set; set it, or give it a default",
                place.map(|place| format!(" at {place}")).unwrap_or_default()
            ),
            BadPlaceholder::Circular => format!("{value} is circular: a placeholder leads back to itself"),
            BadPlaceholder::Unclosed => format!("{value} leads to a `${{` that has no `}}`"),
            BadPlaceholder::TooDeep => format!("{value} leads through more than {MAX_DEPTH} placeholders"),
            BadPlaceholder::TooLong => format!("{value} comes to more than {MAX_BYTES} bytes"),
            BadPlaceholder::TooMuchInAll => format!(
                "takes what placeholders fill in past {} MiB",
                MAX_TOTAL_BYTES >> 20
            ),
        })
    }

    /// The environment variable that stands for `name`, and its value.
    pub(super) fn variable(&self, name: &str) -> Option<(&'a String, &'a String)> {
        let upper = name.to_ascii_uppercase().replace('.', "_");
        [name, &upper.replace('-', ""), &upper.replace('-', "_")]
            .into_iter()
            .find_map(|spelling| self.variables.get_key_value(spelling))
    }

    /// As in Spring, only a kebab-case name finds other spellings: `${SIZE}` is not the key `size`.
    pub(super) fn entry(&self, name: &str) -> Option<&'a Entry> {
        let is_kebab = !name.contains(|c: char| c.is_ascii_uppercase() || c == '_');
        let respelt = || self.relaxed.get(&relaxed(name)).filter(|_| is_kebab);
        self.exact.get(name).or_else(respelt).copied()
    }

    /// Whether a placeholder took a value from the source with this name.
    pub(super) fn drew_on(&self, source: &str) -> bool {
        self.used_sources.contains(source)
    }

    /// Whether a placeholder took this entry's value, which gives it a use whatever its name.
    pub(super) fn reads(&self, entry: &Entry) -> bool {
        self.expanded.contains_key(&entry.name)
            || entry.translated && self.drew_on(&entry.place.source)
    }

    fn expand(&mut self, mut text: &str, depth: usize) -> Result<String, BadPlaceholder> {
        if depth > MAX_DEPTH {
            return Err(BadPlaceholder::TooDeep);
        }
        let mut filled = String::new();
        loop {
            if filled.len() + text.len() > MAX_BYTES {
                return Err(BadPlaceholder::TooLong);
            }
            let Some((before, inside)) = text.split_once("${") else {
                return Ok(filled + text);
            };
            let (name, default, after) = split(inside).ok_or(BadPlaceholder::Unclosed)?;
            let name = self.expand(name, depth + 1)?;
            let value = match (self.look_up(name.trim(), depth + 1), default) {
                (Some(value), _) => value?,
                (None, Some(default)) => self.expand(default, depth + 1)?,
                (None, None) => return Err(BadPlaceholder::Unset(name, None)),
            };
            self.total_bytes += value.len();
            if self.total_bytes > MAX_TOTAL_BYTES {
                return Err(BadPlaceholder::TooMuchInAll);
            }
            filled.extend([before, &value]);
            text = after;
        }
    }

    /// As in Spring, the environment comes before the files.
    fn look_up(&mut self, name: &str, depth: usize) -> Option<Result<String, BadPlaceholder>> {
        let (id, text, source, place) = match self.variable(name) {
            Some((variable, value)) => {
                let source = environment::source_name(variable);
                (variable, value.trim(), source.clone(), source)
            }
            None => {
                let entry = self.entry(name)?;
                let source = entry.place.source.to_string();
                (&entry.name, entry.text(), source, entry.place.to_string())
            }
        };
        if let Some(known) = self.expanded.get(id) {
            return Some(known.clone());
        }
        self.used_sources.insert(source);
        self.expanded
            .insert(id.clone(), Err(BadPlaceholder::Circular));
        let value = self.expand(text, depth).map_err(|fault| match fault {
            BadPlaceholder::Unset(name, None) => BadPlaceholder::Unset(name, Some(place)),
            other => other,
        });
        self.expanded.insert(id.clone(), value.clone());
        Some(value)
    }
}

/// Cuts what follows a `${` into the name, the default and what follows the matching `}`.
fn split(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (mut open, mut colon) = (0, None);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => open += 1,
            b':' if open == 0 && colon.is_none() => colon = Some(at),
            b'}' if open > 0 => open -= 1,
            b'}' => {
                let default = colon.map(|colon| &text[colon + 1..at]);
                return Some((&text[..colon.unwrap_or(at)], default, &text[at + 1..]));
            }
            _ => {}
        }
    }
    None
}
