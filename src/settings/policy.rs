//! Picks a command's policy: what a user sets holds as in Hystrix, and the rest is measured.

use super::{Assignments, Property, Resolved, ValueSource, isolation::Level, table};

const UNSET_QUEUE: u16 = 1000;

/// Decides whether the limit, the breaker and the rate of `settings` are adaptive. `adaptive` is the setting
/// that made the registry adaptive, or `None` if it is not.
pub(super) fn settle(
    settings: &mut Resolved,
    levels: &[Level<'_>],
    adaptive: Option<&ValueSource>,
) {
    if let Some(cause) = adaptive {
        settings.mark_registry_adaptive();
        if settings.chosen_limit().is_none() && !settings.is_assigned(&table::ADAPTIVE_ENABLED) {
            settings.imply(&table::ADAPTIVE_ENABLED, true, cause.clone());
        }
        for switch in [&table::ADAPTIVE_BREAKER, &table::ADAPTIVE_RATE] {
            if !settings.is_assigned(switch) {
                settings.imply(switch, true, cause.clone());
            }
        }
    }
    settle_breaker(settings, levels.iter().filter_map(|level| level.1));
}

/// Turns the adaptive breaker off if a setting of Hystrix's breaker is given, unless a more
/// specific level turns it on. `levels` go from weakest to strongest.
pub(super) fn settle_breaker<'a>(
    settings: &mut Resolved,
    levels: impl DoubleEndedIterator<Item = &'a Assignments>,
) {
    if !settings.get(&table::ADAPTIVE_BREAKER) {
        return;
    }
    for level in levels.rev() {
        if let Some(rule) = level.iter().find(|held| is_rule(held.property)) {
            return settings.imply(&table::ADAPTIVE_BREAKER, false, rule.source.clone());
        }
        if level.get(&table::ADAPTIVE_BREAKER).is_some() {
            return;
        }
    }
}

/// Lets a burst wait for a pool's threads, unless the user has set its queue. A long queue is safe,
/// since the waiting room keeps it short in a lasting overload.
pub(super) fn settle_queue(settings: &mut Resolved, cause: &ValueSource) {
    if settings.is_assigned(&table::MAX_QUEUE_SIZE)
        || settings.is_assigned(&table::QUEUE_REJECTION_THRESHOLD)
    {
        return;
    }
    settings.imply(&table::MAX_QUEUE_SIZE, UNSET_QUEUE.into(), cause.clone());
    settings.imply(
        &table::QUEUE_REJECTION_THRESHOLD,
        UNSET_QUEUE.into(),
        cause.clone(),
    );
}

/// Whether only Hystrix's breaker reads `property`.
fn is_rule(property: &Property) -> bool {
    table::BREAKER.contains(&property)
        && property != &*table::ROLLING_WINDOW
        && property != &*table::ADAPTIVE_BREAKER
}
