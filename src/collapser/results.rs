use std::{collections::HashMap, error, fmt, hash::Hash};

use tower::BoxError;

use crate::{error::Error, support::opaque_debug};

/// What a [`Collapser`](crate::Collapser)'s batch function returns: a value or an error for each
/// key.
///
/// Collect it from `(key, value)` pairs, in any order. If a key is given twice, the later result
/// holds; one that nobody asked for is ignored.
///
/// ```
/// use tower_hystrix::{BatchResults, Error};
///
/// let mut names: BatchResults<u32, &str> = [(2, "grace"), (1, "ada")].into_iter().collect();
/// names.fail(3, Error::bad_request("no such user"));
/// ```
pub struct BatchResults<K, V>(pub(super) HashMap<K, Result<V, Error>>);

opaque_debug!(BatchResults<K, V>);

impl<K: Hash + Eq, V> BatchResults<K, V> {
    /// No results yet.
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    /// Answers the callers of `key` with `value`.
    pub fn insert(&mut self, key: K, value: V) {
        self.0.insert(key, Ok(value));
    }

    /// Answers the callers of `key` with `error`. To its command, the batch is still a success.
    pub fn fail(&mut self, key: K, error: impl Into<BoxError>) {
        self.0.insert(key, Err(error.into().into()));
    }
}

impl<K: Hash + Eq, V> Default for BatchResults<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Hash + Eq, V> FromIterator<(K, V)> for BatchResults<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let results = pairs.into_iter().map(|(key, value)| (key, Ok(value)));
        Self(results.collect())
    }
}

/// The source of a lookup's [`Error`] when its batch succeeded, yet said nothing of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingResult;

impl fmt::Display for MissingResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the batch function gave no result for this key")
    }
}

impl error::Error for MissingResult {}
