//! Settings that do not do what they say, because of another.

use super::View;
use crate::{
    config::Severity,
    settings::{Property, ValueSource, table},
};

impl View<'_> {
    /// Why `property` does not do what it says, for this key.
    pub(super) fn cancellation(&self, property: &'static Property) -> Option<(Severity, String)> {
        let settings = &self.settings;
        let is = |other: &Property| property == other;
        let warning = |message| Some((Severity::Warning, message));
        let note = |message| Some((Severity::Note, message));

        if is(&table::MAX_QUEUE_SIZE) {
            // A threshold that someone wrote is a deliberate cap: Hystrix could not resize a queue live.
            let is_capped = settings.get(&table::MAX_QUEUE_SIZE) > settings.queue_size() as i64;
            if is_capped && !settings.is_assigned(&table::QUEUE_REJECTION_THRESHOLD) {
                let cap = self.show(&table::QUEUE_REJECTION_THRESHOLD);
                return warning(format!("is capped by {cap}; give both the same value"));
            }
        } else if is(&table::QUEUE_REJECTION_THRESHOLD) {
            if settings.get(&table::MAX_QUEUE_SIZE) <= 0 {
                let size = self.show(&table::MAX_QUEUE_SIZE);
                return warning(format!(
                    "has no effect, since {size} gives the pool no queue; give both the same value"
                ));
            }
        } else if is(&table::MAXIMUM_SIZE)
            && settings.get(&table::MAXIMUM_SIZE) != settings.threads()
        {
            let (core, flag) = (self.show(&table::CORE_SIZE), table::ALLOW_MAXIMUM_SIZE.name);
            return warning(if settings.get(&table::ALLOW_MAXIMUM_SIZE) {
                format!("has no effect, since it is below {core}; raise it, or lower that")
            } else {
                format!("has no effect, and {core} holds; set `{flag}` to true")
            });
        } else if is(&table::FORCE_OPEN) {
            if settings.get(&table::FORCE_OPEN) && !settings.get(&table::BREAKER_ENABLED) {
                let switch = self.show(&table::BREAKER_ENABLED);
                return warning(format!("is cancelled by {switch}; remove one of the two"));
            }
        } else if is(&table::FORCE_CLOSED) {
            let switches = [
                &table::FORCE_CLOSED,
                &table::FORCE_OPEN,
                &table::BREAKER_ENABLED,
            ];
            if switches.iter().all(|switch| settings.get(switch)) {
                let switch = self.show(&table::FORCE_OPEN);
                return warning(format!("is cancelled by {switch}; remove one of the two"));
            }
        } else if is(&table::TIMEOUT) && !settings.get(&table::TIMEOUT_ENABLED) {
            let switch = self.show(&table::TIMEOUT_ENABLED);
            return note(format!("has no effect while {switch} turns timeouts off"));
        } else if property.is_of_semaphore() && self.uses_pool() {
            let (strategy, source) = (
                table::ISOLATION.name,
                settings.assignment(&table::ISOLATION).source,
            );
            return note(format!(
                "limits only `run_borrowed`, since the strategy is THREAD ({source}); set `{strategy}` to SEMAPHORE to use it"
            ));
        } else if is(&table::INJECTED_DELAYS) && !settings.is_assigned(&table::INJECTED_LATENCY) {
            let latency = table::INJECTED_LATENCY.name;
            return warning(format!("has no effect without `{latency}`; set that too"));
        } else if is(&table::ADAPTIVE_MIN) || is(&table::ADAPTIVE_MAX) {
            return self.why_limit_is_fixed();
        } else if is(&table::ADAPTIVE_BREAKER)
            && let ValueSource::Follows(rule) = settings.assignment(property).source
        {
            return warning(format!(
                "is cancelled by the rule of Hystrix's breaker at {rule}; remove one of the two"
            ));
        }
        None
    }

    /// What to say of a bound on the adaptive limit, if the limit does not adapt.
    fn why_limit_is_fixed(&self) -> Option<(Severity, String)> {
        let cause: &'static Property = if self.settings.get(&table::ADAPTIVE_ENABLED) {
            return None;
        } else if self.settings.is_assigned(&table::ADAPTIVE_ENABLED) {
            &table::ADAPTIVE_ENABLED
        } else if self.settings.chosen_limit().is_some() {
            &table::MAX_CONCURRENT
        } else {
            let message =
                "has an effect only if `hystrix.adaptive` or your code makes the limit adaptive";
            return Some((Severity::Note, message.into()));
        };
        let (cause, switch) = (self.show(cause), table::ADAPTIVE_ENABLED.name);
        let message =
            format!("has no effect, since {cause} fixes the limit; set `{switch}` to true");
        Some((Severity::Warning, message))
    }
}
