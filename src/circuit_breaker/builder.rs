use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use super::CircuitBreaker;
use crate::settings::{Assignments, InvalidSetting, Resolved, Section, table};

/// Builds a [`CircuitBreaker`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CircuitBreakerBuilder {
    pub(super) name: Arc<str>,
    pub(super) assignments: Assignments,
}

impl CircuitBreakerBuilder {
    table::breaker_setters!();

    /// Makes the breaker, closed.
    ///
    /// # Errors
    ///
    /// If a setting is out of its range.
    pub fn build(self) -> Result<CircuitBreaker, InvalidSetting> {
        let settings = Resolved::from_code(Section::Command, &self.name, &self.assignments)?;
        Ok(CircuitBreaker::new(self.name, &settings, Weak::new()))
    }
}
