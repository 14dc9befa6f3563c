//! Warns once if Hystrix's built-in limit refuses calls to a dependency that is healthy.
//!
//! A dependency that hangs fills the limit too, and at the first rejection the two look alike. So
//! the warning waits to see how the calls that held the permits end.

use super::{Condition, Outcomes, summary::TARGET};
use crate::settings::table;

#[derive(Debug, Default)]
pub(super) enum LimitAdvice {
    #[default]
    NotNeeded,
    /// The limit refused a call when the command's totals were these.
    Considered(Outcomes),
    Given,
}

impl LimitAdvice {
    pub(super) fn note_rejection(&mut self, totals: Outcomes) {
        if matches!(self, Self::NotNeeded) {
            *self = Self::Considered(totals);
        }
    }

    /// Whether to write the warning now. It is true at most once.
    pub(super) fn is_due(&mut self, totals: Outcomes) -> bool {
        let Self::Considered(at_rejection) = *self else {
            return false;
        };
        let admitted = Outcomes {
            rejected: 0,
            short_circuited: 0,
            ..totals - at_rejection
        };
        if admitted.calls() < table::MAX_CONCURRENT.built_in() as u64 {
            return false;
        }
        let is_healthy = Condition::of(admitted) == Condition::Healthy;
        *self = if is_healthy {
            Self::Given
        } else {
            Self::NotNeeded
        };
        is_healthy
    }

    pub(super) fn write(command: &str) {
        let (limit, property) = (table::MAX_CONCURRENT.built_in(), table::MAX_CONCURRENT.name);
        tracing::warn!(
            target: TARGET,
            parent: None,
            command,
            "Hystrix's default limit of {limit} calls at once is refusing calls to a healthy \
             dependency; let the limit adapt with `Registry::adaptive()` or \
             `hystrix.adaptive=true`, or set `{property}`",
        );
    }
}
