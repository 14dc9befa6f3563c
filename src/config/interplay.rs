//! Settings that are right alone, and contradict or cancel each other.

use super::{
    Diagnostic, Severity,
    entry::Entry,
    given::{Given, Owner},
};
use crate::settings::{
    Assignments, CommandCode, DEFAULT_KEY, Isolation, Properties, Property, Resolved, Section,
    Source, group_in_key, loose_key, table,
};

/// One key's settings, with the lines behind them.
struct View<'a> {
    given: &'a Given<'a>,
    owner: &'a Owner,
    default: &'a Owner,
    key: &'a str,
    settings: Resolved,
}

impl View<'_> {
    fn own(&self, property: &Property) -> Option<&Entry> {
        self.given.entry(self.owner, property)
    }

    fn entry(&self, property: &Property) -> Option<&Entry> {
        let inherited = || self.given.entry(self.default, property);
        let of_group = || self.of_group(property);
        self.own(property).or_else(of_group).or_else(inherited)
    }

    fn of_group(&self, property: &Property) -> Option<&Entry> {
        let Owner::Key(section @ Section::Command, key) = self.owner else {
            return None;
        };
        let group = group_in_key(key)?;
        let entry = |owner| self.given.entry(&owner, property);
        entry(Owner::Key(*section, group.into()))
            .or_else(|| entry(Owner::Loose(*section, loose_key(group))))
    }

    /// The property's name and value, for a message.
    fn show(&self, property: &'static Property) -> String {
        let name = property.name;
        match self.entry(property) {
            Some(entry) => format!("`{name}` ({} at {})", entry.quoted(), entry.place),
            None if self.settings.is_assigned(property) => {
                format!("`{name}` ({})", self.settings.assignment(property).source)
            }
            None => format!(
                "`{name}` ({} by default)",
                property.spell(&property.default)
            ),
        }
    }

    /// Why `property` does not do what it says, for this key.
    fn cancellation(&self, property: &'static Property) -> Option<(Severity, String)> {
        let settings = &self.settings;
        let is = |other: &Property| property == other;
        let warning = |message| Some((Severity::Warning, message));
        let note = |message| Some((Severity::Note, message));

        if is(&table::MAX_QUEUE_SIZE) {
            // A threshold that someone wrote is meant as a cap: Hystrix could change only that live.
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
        } else if is(&table::ADAPTIVE_MIN) || is(&table::ADAPTIVE_MAX) {
            return self.why_limit_is_fixed();
        } else if is(&table::ADAPTIVE_BREAKER)
            && let Source::Follows(rule) = settings.assignment(property).source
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

    /// The parts of the adaptive policy that this key's settings turn off.
    fn kept_from_hystrix(&self) -> impl Iterator<Item = String> {
        let settings = &self.settings;
        let source = |property| settings.assignment(property).source;
        let limit = if self.uses_pool() {
            Some(format!(
                "thread pools, whose size is fixed ({})",
                source(&table::ISOLATION)
            ))
        } else {
            let is_fixed = !settings.is_assigned(&table::ADAPTIVE_ENABLED);
            is_fixed.then(|| format!("a fixed limit ({})", source(&table::MAX_CONCURRENT)))
        };
        let breaker = match source(&table::ADAPTIVE_BREAKER) {
            Source::Follows(rule) if !settings.get(&table::ADAPTIVE_BREAKER) => {
                Some(format!("Hystrix's breaker ({rule})"))
            }
            _ => None,
        };
        limit.into_iter().chain(breaker)
    }

    fn uses_pool(&self) -> bool {
        self.settings.get(&table::ISOLATION) == Isolation::Thread
    }

    /// A conflict, at the line that brings it about.
    fn conflict(&self) -> Option<Diagnostic> {
        let invalid = self.settings.clone().checked(self.key).err()?;
        let own = invalid.property.and_then(|property| self.own(property));
        let entry = own.or_else(|| self.given.entries(self.owner).last())?;
        let message = match invalid.property {
            Some(property) if own.is_none() => {
                format!(
                    "conflicts with {}: {}",
                    self.show(property),
                    invalid.problem
                )
            }
            _ => format!("cannot be {}: {}", entry.quoted(), invalid.problem),
        };
        Some(Diagnostic::about(Severity::Error, entry, message))
    }
}

pub(super) fn check(given: &Given<'_>, properties: &Properties, found: &mut Vec<Diagnostic>) {
    let mut pools_are_used = true;
    for section in Section::ALL {
        let default = &Owner::Key(section, DEFAULT_KEY.into());
        let named = given.keys(section).filter(|(owner, _)| *owner != default);
        let view = |(owner, key)| View {
            given,
            owner,
            default,
            key,
            settings: without_code(properties, section, key),
        };
        let views: Vec<_> = [(default, DEFAULT_KEY)]
            .into_iter()
            .chain(named)
            .map(view)
            .collect();

        // Every key would repeat a conflict among the defaults.
        match views[0].conflict() {
            Some(conflict) => found.push(conflict),
            None => found.extend(views.iter().filter_map(View::conflict)),
        }
        find_cancelled(section, &views, found);
        match section {
            // With no strategy for `default`, a command that the files do not name may use a pool.
            Section::Command => {
                let strategy = views[0].settings.assignment(&table::ISOLATION).source;
                pools_are_used = matches!(strategy, Source::BuiltIn | Source::Implied(..))
                    || views.iter().any(View::uses_pool);
                let policy = given.entry(&Owner::Stream, &table::ADAPTIVE);
                if let Some(entry) = policy.filter(|_| properties.stream.value(&table::ADAPTIVE)) {
                    found.extend(views[0].kept_from_hystrix().map(|part| {
                        let message =
                            format!("measures only what is not set, and `default` keeps {part}");
                        Diagnostic::about(Severity::Note, entry, message)
                    }));
                }
            }
            Section::ThreadPool if !pools_are_used => {
                let message =
                    "limits only `run_blocking`, since every command's strategy is SEMAPHORE";
                let entries = views.iter().flat_map(|view| given.entries(view.owner));
                found.extend(entries.map(|e| Diagnostic::about(Severity::Note, e, message)));
            }
            _ => {}
        }
    }
}

/// `views` begins with `default`.
fn find_cancelled(section: Section, views: &[View<'_>], found: &mut Vec<Diagnostic>) {
    for property in section.properties() {
        for view in views {
            let Some(entry) = view.own(property) else {
                continue;
            };
            let Some((mut severity, mut message)) = view.cancellation(property) else {
                continue;
            };
            // A line under `default` may still be of use to some keys that inherit it.
            let heirs = views
                .iter()
                .filter(|heir| view.key == DEFAULT_KEY && heir.own(property).is_none());
            let (served, unserved): (Vec<_>, Vec<_>) =
                heirs.partition(|heir| heir.cancellation(property).is_none());
            if !served.is_empty() {
                let whom = match unserved.first() {
                    Some(heir) => format!("`{}` and any key", heir.key),
                    None => {
                        severity = Severity::Note;
                        "any key".into()
                    }
                };
                message = format!("for {whom} with no settings of its own, {message}");
            }
            found.push(Diagnostic::about(severity, entry, message));
        }
    }
}

/// A command's group, as far as its key tells.
pub(super) fn likely_group(command_key: &str) -> &str {
    group_in_key(command_key).unwrap_or(command_key)
}

/// A key's settings if code sets nothing.
pub(super) fn without_code(properties: &Properties, section: Section, key: &str) -> Resolved {
    let code = Assignments::default();
    match section {
        Section::Command => {
            let code = CommandCode {
                is_adaptive: false,
                group: &likely_group(key).into(),
                keyed: None,
                own: &code,
            };
            properties.resolve_command(key, &code, |_| None).settings
        }
        _ => properties.resolve(section, key, &code),
    }
}
