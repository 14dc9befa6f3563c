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
    let (group, key) = command_key.split_once('#')?;
    let is_feigns = key.contains('(') && key.ends_with(')');
    (!is_feigns).then_some(group)
}
