//! Keeps the manual's pages tied to rustdoc, the README and each other.
//!
//! A page links by label, and ends with a list of the files that its labels stand for. In rustdoc,
//! `src/manual/links.md` comes first and gives the same labels other targets. Write ordinary links,
//! and `UPDATE_DOCS=1 cargo test --test manual` turns them into labels and writes both lists.

use std::{collections::BTreeSet, env, fs, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};

const RUSTDOC_LINKS: &str = "src/manual/links.md";
const RUSTDOC_PICTURES: &str = "src/manual/pictures.md";
const PACKAGE_FILES: &str = "https://docs.rs/crate/tower-hystrix/latest/source";
const LAYERS: [&str; 9] = [
    "timeout",
    "semaphore",
    "thread-pool",
    "circuit-breaker",
    "request-cache",
    "fallback",
    "last-good",
    "retries",
    "collapsing",
];

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// The file names of the pages.
fn pages() -> BTreeSet<String> {
    let entries = fs::read_dir("docs").unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).collect()
}

/// Each line of `text`, and whether it is outside the blocks of code.
fn lines(text: &str) -> impl Iterator<Item = (&str, bool)> {
    text.lines().scan(true, |is_prose, line| {
        *is_prose ^= line.starts_with("```");
        Some((line, *is_prose))
    })
}

fn headings(text: &str) -> impl Iterator<Item = &str> {
    lines(text).filter_map(|(line, is_prose)| (is_prose && line.starts_with('#')).then_some(line))
}

fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches(['#', ' ']).to_lowercase();
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !"-_ ".contains(letter);
    title.replace(is_dropped, "").replace(' ', "-")
}

/// The file and the anchor of a link. Either may be empty.
fn split(target: &str) -> (&str, &str) {
    target.split_once('#').unwrap_or((target, ""))
}

/// What stands between each `open` and the next `close` in the prose.
fn enclosed<'a>(text: &'a str, open: &'a str, close: char) -> impl Iterator<Item = &'a str> {
    let prose = lines(text).filter_map(|(line, is_prose)| is_prose.then_some(line));
    let outside_code = prose.flat_map(|line| line.split('`').step_by(2));
    let rests = outside_code.flat_map(move |part| part.split(open).skip(1));
    rests.filter_map(move |rest| Some(rest.split_once(close)?.0))
}

fn inline_links(text: &str) -> impl Iterator<Item = &str> {
    enclosed(text, "](", ')').filter(|target| !target.contains("://"))
}

fn definition(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('[')?.split_once("]: ")
}

/// A link's label is its target, without `.md` for a page.
fn label(target: &str) -> String {
    match target.contains('/') {
        true => target.to_owned(),
        false => target.replace(".md", ""),
    }
}

fn is_page(label: &str) -> bool {
    !split(label).0.contains(['.', '/'])
}

fn file_target(label: &str) -> String {
    let (file, anchor) = label.split_at(split(label).0.len());
    let extension = if is_page(label) { ".md" } else { "" };
    format!("{file}{extension}{anchor}")
}

fn rustdoc_target(label: &str) -> String {
    let (file, anchor) = label.split_at(split(label).0.len());
    match file.strip_prefix("../") {
        Some("src/lib.md") => format!("crate{anchor}"),
        Some(file) => format!("{PACKAGE_FILES}/{file}"),
        None if file == "README" => format!("crate::manual{anchor}"),
        None if is_page(label) => format!("crate::manual::{}{anchor}", file.replace('-', "_")),
        None => format!("{PACKAGE_FILES}/docs/{file}"),
    }
}

/// rustdoc copies no files, and docs.rs serves a package's files only inside HTML pages.
fn embedded_picture(label: &str) -> String {
    let picture = fs::read(format!("docs/{label}")).unwrap();
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(picture))
}

fn labels(text: &str) -> BTreeSet<String> {
    enclosed(text, "][", ']').map(str::to_owned).collect()
}

fn definitions(labels: &BTreeSet<String>, target: fn(&str) -> String) -> String {
    let define = |label: &String| format!("[{label}]: {}\n", target(label));
    labels.iter().map(define).collect()
}

/// `text` with a label for each link to another file, and the list of them at its end.
fn with_labels(text: &str) -> String {
    let kept = text.lines().filter(|line| definition(line).is_none());
    let mut body = kept.collect::<Vec<_>>().join("\n");
    for target in inline_links(text).filter(|target| !target.starts_with('#')) {
        body = body.replace(&format!("]({target})"), &format!("][{}]", label(target)));
    }
    let list = definitions(&labels(&body), file_target);
    format!("{}\n\n{list}", body.trim_end())
        .trim_end()
        .to_owned()
        + "\n"
}

fn expect_text(path: &str, expected: &str) {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, expected).unwrap();
    }
    assert!(
        read(path) == expected,
        "the links of {path} are stale; run `UPDATE_DOCS=1 cargo test --test manual`"
    );
}

fn expect_target(page: &str, target: &str) {
    let (file, wanted) = split(target);
    let path = match file {
        "" => Path::new(page).to_owned(),
        file => Path::new(page).with_file_name(file),
    };
    let has_anchor = || headings(&read(&path)).any(|heading| anchor(heading) == wanted);
    assert!(
        path.exists() && (wanted.is_empty() || has_anchor()),
        "{page} links to {target}"
    );
}

#[test]
fn every_link_leads_somewhere_in_the_repository_and_in_rustdoc() {
    let paths: Vec<_> = pages().iter().map(|page| format!("docs/{page}")).collect();
    let mut all_labels = BTreeSet::new();
    for path in &paths {
        let text = with_labels(&read(path));
        expect_text(path, &text);
        all_labels.extend(labels(&text));
    }
    let (pictures, links) = all_labels.into_iter().partition(|it| it.ends_with(".png"));
    expect_text(RUSTDOC_LINKS, &definitions(&links, rustdoc_target));
    expect_text(RUSTDOC_PICTURES, &definitions(&pictures, embedded_picture));

    for path in paths.iter().map(String::as_str).chain(["README.md"]) {
        let text = read(path);
        let defined = text.lines().filter_map(|line| Some(definition(line)?.1));
        (inline_links(&text).chain(defined)).for_each(|target| expect_target(path, target));
    }
}

#[test]
fn every_page_is_published_and_listed() {
    let (modules, readme) = (read("src/manual/mod.rs"), read("README.md"));
    let contents = labels(&with_labels(&read("docs/README.md")));
    for page in pages().iter().filter(|page| *page != "README.md") {
        let is_published = modules.contains(&format!("\"{page}\""));
        assert!(is_published, "src/manual/mod.rs lacks {page}");
        let lacks_pictures = read(format!("docs/{page}")).contains("![")
            && !modules.contains(&format!("\"{page}\" with \"pictures.md\""));
        assert!(!lacks_pictures, "src/manual/mod.rs lacks {page}'s pictures");
        let is_in_readme = readme.contains(&format!("docs/{page}"));
        assert!(is_in_readme, "README.md lacks {page}");
        let is_in_contents = contents.contains(&label(page));
        assert!(is_in_contents, "docs/README.md lacks {page}");
    }
}

#[test]
fn every_snippet_imports_what_it_uses() {
    let paths = pages().into_iter().map(|page| format!("docs/{page}"));
    for path in paths.chain(["README.md".into(), "src/lib.md".into()]) {
        assert!(!read(&path).contains("::*;"), "{path} has a glob import");
    }
}

#[test]
fn every_layers_page_has_the_same_shape() {
    for layer in LAYERS {
        let text = read(format!("docs/{layer}.md"));
        let sections: Vec<_> = headings(&text).filter(|it| it.starts_with("## ")).collect();
        let shape = [
            "## Example",
            "## How it works",
            "## Defaults",
            "## Common mistakes",
        ];
        assert_eq!(sections, shape, "in {layer}.md");
    }
}
