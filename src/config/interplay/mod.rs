//! Settings that are right alone, and contradict or cancel each other.

mod cancellation;
mod view;

use self::view::View;
use super::{
    Diagnostic, Severity,
    given::{Given, Owner},
};
use crate::settings::{
    Assignments, CommandCode, DEFAULT_KEY, Properties, Resolved, Section, ValueSource,
    group_in_key, table,
};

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
                pools_are_used =
                    matches!(strategy, ValueSource::BuiltIn | ValueSource::Implied(..))
                        || views.iter().any(View::uses_pool);
                found.extend(views.iter().filter_map(View::experiment));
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
                registry: &code,
                is_adaptive: false,
                group: &likely_group(key).into(),
                keyed: None,
                own: &code,
            };
            properties.resolve_command(key, &code, |_| None).settings
        }
        _ => properties.resolve(section, key, &code, false),
    }
}
