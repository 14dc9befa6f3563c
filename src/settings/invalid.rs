use std::{error, fmt};

use super::{Property, Value};

/// A setting that cannot be used. Nothing was changed.
#[derive(Clone)]
pub struct InvalidSetting {
    key: String,
    pub(crate) property: Option<&'static Property>,
    value: String,
    pub(crate) problem: String,
}

impl InvalidSetting {
    pub(crate) fn new(
        key: &str,
        property: &'static Property,
        value: &Value,
        problem: impl fmt::Display,
    ) -> Self {
        Self {
            property: Some(property),
            value: property.spell(value),
            ..Self::of_key(key, problem)
        }
    }

    /// For a fault that lies in no single property.
    pub(crate) fn of_key(key: &str, problem: impl fmt::Display) -> Self {
        Self {
            key: key.escape_debug().to_string(),
            property: None,
            value: String::new(),
            problem: problem.to_string(),
        }
    }

    /// The message without the value. It is for a value from a file, where a placeholder may have
    /// filled in a secret.
    pub(crate) fn without_value(&self) -> String {
        match self.property {
            Some(property) => format!("`{}`: {property}: {}", self.key, self.problem),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, value, problem) = (&self.key, &self.value, &self.problem);
        match self.property {
            Some(property) => write!(f, "`{key}`: {property} is {value:?}, but {problem}"),
            None => write!(f, "`{key}`: {problem}"),
        }
    }
}

/// The message, since this is what `unwrap` and `main` print.
impl fmt::Debug for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for InvalidSetting {}
