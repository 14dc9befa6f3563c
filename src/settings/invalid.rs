use std::{error, fmt};

use super::{Property, Value};

/// A setting that cannot be used. Nothing was changed.
#[derive(Clone, Debug)]
pub struct InvalidSetting {
    pub(crate) property: Option<&'static Property>,
    message: String,
}

impl InvalidSetting {
    pub(crate) fn new(
        key: &str,
        property: &'static Property,
        value: &Value,
        problem: impl fmt::Display,
    ) -> Self {
        let (key, value) = (key.escape_debug(), property.spell(value));
        Self {
            property: Some(property),
            message: format!("`{key}`: {property} is {value:?}, but {problem}"),
        }
    }

    /// For a fault that lies in no single property.
    pub(crate) fn of_key(key: &str, problem: impl fmt::Display) -> Self {
        Self {
            property: None,
            message: format!("`{}`: {problem}", key.escape_debug()),
        }
    }
}

impl fmt::Display for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl error::Error for InvalidSetting {}
