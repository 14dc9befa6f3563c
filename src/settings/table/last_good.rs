use std::time::Duration;

use super::{MILLIS, at_least, millis};
use crate::settings::Value;

properties! { LAST_GOOD, last_good_setters;
    /// How many responses a last-good fallback stores. The oldest make room.
    Extra LAST_GOOD_MAX_ENTRIES fn last_good_max_entries: usize =
        "fallback.lastGood.maxEntries", at_least(1), Value::Number(10_000);
    /// How old a response may be for a last-good fallback to answer with it.
    Extra LAST_GOOD_MAX_AGE fn last_good_max_age: Duration =
        "fallback.lastGood.maxAgeInMilliseconds", MILLIS, millis(300_000);
}
