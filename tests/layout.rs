//! Imports go one way, and name the module that owns what they import.

use std::{fs, path::Path};

/// Each may import those in earlier rows.
const ROWS: &[&[&str]] = &[
    &["support"],
    &["settings", "judge"],
    &["error", "context"],
    &["waiting_room"],
    &["call", "metrics"],
    &[
        "timeout",
        "semaphore",
        "thread_pool",
        "rate_limit",
        "circuit_breaker",
        "request_cache",
        "fallback",
    ],
    &["replicas"],
    &["command"],
    &["collapser"],
    &["registry"],
    &["config", "integration", "export", "dashboard"],
    &["models", "manual"],
];

/// The code of all files under `path`, without comments and `$crate` paths, which are for users.
fn code_under(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries
            .map(|entry| code_under(&entry.unwrap().path()))
            .collect();
    }
    if path.extension().is_none_or(|it| it != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap().replace("$crate", "");
    text.lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect()
}

/// The first name of each path in `a::b` or `{a::b, c::{d, e}}`, at the start of `text`.
fn first_names(text: &str) -> Vec<&str> {
    let name = |from: usize| {
        let mut words = text[from..]
            .trim_start()
            .split(|it: char| !it.is_alphanumeric() && it != '_');
        words.next().filter(|name| !name.is_empty())
    };
    let (mut depth, mut names) = (0, Vec::from_iter(name(0)));
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => names.extend(name(at + 1)),
            _ => {}
        }
    }
    names
}

#[test]
fn each_folder_imports_only_from_earlier_rows() {
    let row_of = |name: &str| ROWS.iter().position(|row| row.contains(&name));
    let mut imports = 0;
    for entry in fs::read_dir("src").unwrap().map(Result::unwrap) {
        let folder = entry.file_name().into_string().unwrap();
        if !entry.path().is_dir() || folder == "bin" {
            continue;
        }
        let (own, code) = (row_of(&folder).expect(&folder), code_under(&entry.path()));
        for name in code.split("crate::").skip(1).flat_map(first_names) {
            let is_earlier = row_of(name).is_some_and(|row| row < own);
            assert!(is_earlier || name == folder, "`{folder}` imports `{name}`");
            imports += 1;
        }
    }
    assert!(imports > 200, "only {imports} were found");
}
