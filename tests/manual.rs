//! Keeps the manual's pages tied to the doctests, the README and each other.

use std::{fs, path::Path};

fn pages() -> Vec<(String, String)> {
    let entries = fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let paths = entries
        .filter(|name| name.ends_with(".md"))
        .map(|name| format!("docs/{name}"));
    paths
        .map(|path| (fs::read_to_string(&path).unwrap(), path))
        .collect()
}

#[test]
fn every_page_is_compiled_and_listed() {
    for (_, path) in pages() {
        assert!(
            include_str!("../src/manual.rs").contains(&path),
            "src/manual.rs lacks {path}"
        );
        assert!(
            include_str!("../README.md").contains(&path),
            "README.md lacks {path}"
        );
    }
}

#[test]
fn every_link_leads_to_a_file() {
    let readme = (
        include_str!("../README.md").to_owned(),
        "README.md".to_owned(),
    );
    for (text, path) in pages().into_iter().chain([readme]) {
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(
                Path::new(&path).with_file_name(target).exists(),
                "{path} links to {target}"
            );
        }
    }
}
