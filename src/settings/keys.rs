//! How keys are spelt.

/// The key whose properties apply to every key of its section.
pub(crate) const DEFAULT_KEY: &str = "default";

/// What is left of a key in an environment variable's name: its letters, as capitals, and digits.
pub(crate) fn loose_key(key: &str) -> String {
    let kept = key.chars().filter(|c| c.is_alphanumeric());
    kept.flat_map(char::to_uppercase).collect()
}

/// The command key of one key of a keyed layer.
pub(crate) fn key_in_group(group: &str, key: &str) -> String {
    format!("{group}#{key}")
}

/// The group in a command key of the form `<group>#<key>`.
///
/// Feign's `Client#method(Types)` has none, since Hystrix gives it nothing from `Client`.
pub(crate) fn group_in_key(command_key: &str) -> Option<&str> {
    let (group, _) = command_key.split_once('#')?;
    (!is_feigns(command_key)).then_some(group)
}

/// Whether a command key has Feign's form, `Client#method(Types)`.
pub(crate) fn is_feigns(command_key: &str) -> bool {
    let method = command_key.split_once('#').map(|(_, method)| method);
    method.is_some_and(|it| it.contains('(') && it.ends_with(')'))
}
