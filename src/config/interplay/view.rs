use crate::{
    config::{
        Diagnostic, Severity,
        entry::Entry,
        given::{Given, Owner},
    },
    settings::{
        Isolation, Property, Resolved, Section, ValueSource, group_in_key, loose_key, table,
    },
};

/// One key's settings, with the lines behind them.
pub(super) struct View<'a> {
    pub(super) given: &'a Given<'a>,
    pub(super) owner: &'a Owner,
    pub(super) default: &'a Owner,
    pub(super) key: &'a str,
    pub(super) settings: Resolved,
}

impl View<'_> {
    pub(super) fn own(&self, property: &Property) -> Option<&Entry> {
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
    pub(super) fn show(&self, property: &'static Property) -> String {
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

    /// The parts of the adaptive policy that this key's settings turn off.
    pub(super) fn kept_from_hystrix(&self) -> impl Iterator<Item = String> {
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
            ValueSource::Follows(rule) if !settings.get(&table::ADAPTIVE_BREAKER) => {
                Some(format!("Hystrix's breaker ({rule})"))
            }
            _ => None,
        };
        limit.into_iter().chain(breaker)
    }

    /// A note at the first of this key's own lines that injects a fault.
    pub(super) fn experiment(&self) -> Option<Diagnostic> {
        let faults: [&'static Property; 3] = [
            &table::INJECTED_ERRORS,
            &table::INJECTED_HANGS,
            &table::INJECTED_LATENCY,
        ];
        let is_on =
            |fault: &&'static Property| self.settings.assignment(fault).value != fault.default;
        let entry = faults
            .into_iter()
            .filter(is_on)
            .find_map(|it| self.own(it))?;
        let message = "injects faults if the command's code calls `allow_experiments`; remove it afterwards, or a restart begins the experiment again";
        Some(Diagnostic::about(Severity::Note, entry, message))
    }

    pub(super) fn uses_pool(&self) -> bool {
        self.settings.get(&table::ISOLATION) == Isolation::Thread
    }

    /// A conflict, at the line that brings it about.
    pub(super) fn conflict(&self) -> Option<Diagnostic> {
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
