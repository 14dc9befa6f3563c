//! Whatever can grow has a limit, and a clear refusal past it.

use std::fs;

use tower_hystrix::{Config, Severity::Error, configuration::Section};

use crate::reports::*;

const TOO_MANY: &str = "400000 names and values";

#[track_caller]
fn assert_refused(config: &Config, cause: &str) {
    let error = config.check().unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_file_may_be_four_mebibytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.toml");
    let mut text = format!("{SIZE} = 3\n#");
    text += &" ".repeat((4 << 20) - text.len());
    fs::write(&path, &text).unwrap();
    assert_eq!(size(&Config::new().file(&path)), "3");

    text.push(' ');
    fs::write(&path, &text).unwrap();
    assert_refused(&Config::new().file(&path), "over the limit of 4 MiB");
    assert_refused(&toml(&text), "over the limit of 4 MiB");
}

#[test]
fn nesting_is_limited() {
    let lists = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    assert!(yaml(&format!("a: {}", lists(60))).check().is_ok());
    assert!(toml(&format!("a = {}", lists(60))).check().is_ok());
    assert_refused(&toml(&format!("a = {}", lists(70))), "64 levels");
    assert!(toml(&format!("a = {}", lists(50_000))).check().is_err());
    for text in [
        format!("a: {}", lists(70)),
        format!("a: {}", lists(50_000)),
        format!("a:\n{}1", "- ".repeat(50_000)),
        (1..100).fold("a0: &a0 1\n".into(), |text, n| {
            format!("{text}a{n}: &a{n} [*a{}]\n", n - 1)
        }),
    ] {
        assert_refused(&yaml(&text), "64 levels");
    }
}

#[test]
fn expansion_is_limited() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(10));
    let aliases: String = (1..12).map(level).collect();
    assert_refused(&yaml(&format!("a0: &a0 ha\n{aliases}")), TOO_MANY);

    let (long, items) = ("k".repeat(100_000), "1,".repeat(1000));
    assert_refused(&yaml(&format!("? {long}\n: [{items}]")), "16 MiB");
    assert_refused(&toml(&format!("{long} = [{items}]")), "16 MiB");
}

#[test]
fn a_file_of_tiny_values_is_refused_before_it_is_all_read() {
    let items = "1,".repeat(2_000_000);
    assert_refused(&yaml(&format!("a: [{items}] ]")), TOO_MANY);
    assert_refused(&toml(&format!("a = [{items}] ]")), "over 150000 lines");
    assert_refused(&properties(&("a\n".repeat(200_001) + r"\u")), TOO_MANY);
}

#[test]
fn keys_and_profiles_are_limited() {
    let pairs = (0..=20_000).map(|n| (format!("hystrix.threadpool.p{n}.coreSize"), 1));
    assert_refused(&Config::new().pairs(pairs), "past 20000 keys");
    let pairs = (0..=20_000).map(|n| (format!("zuul.eureka.s{n}.semaphore.maxSemaphores"), 1));
    assert_refused(&Config::new().pairs(pairs), "past 20000 keys");

    let documents = format!("---\nspring.profiles: {}\n", "a,".repeat(1000));
    assert_refused(&yaml(&documents.repeat(11)), "past 10000 names");
}

#[test]
fn a_template_can_serve_every_command_that_a_registry_holds() {
    let commands: String = (0..10_000).map(|n| format!("  c{n}: *t\n")).collect();
    let text = format!("t: &t {{fallback.enabled: false}}\nhystrix.command:\n{commands}");
    assert_eq!(
        yaml(&text).check().unwrap().keys(Section::Command).len(),
        10_001
    );
}

#[test]
fn placeholders_are_limited() {
    let chain = |links: usize, uses: usize, end: &str| {
        let link = |n| format!("t.{n}={}\n", format!("${{t.{}}}", n + 1).repeat(uses));
        let links_text: String = (0..links).map(link).collect();
        properties(&format!("{SIZE}=3${{t.0}}\n{links_text}t.{links}={end}"))
    };
    assert_eq!(size(&chain(30, 1, "0")), "30");
    assert_one(&chain(40, 1, "0"), Error, 1, "more than 32 placeholders");
    assert_one(&chain(30, 10, "0"), Error, 1, "more than 4096 bytes");
    // This comes to nothing, in 10^30 steps unless each name is expanded once.
    assert_eq!(size(&chain(30, 10, "")), "3");

    let line = |n| format!("hystrix.command.c{n}.threadPoolKeyOverride=${{t.long}}\n");
    let lines: String = (0..5000).map(line).collect();
    let text = format!("t.long={}\n{lines}", "p".repeat(4000));
    assert_refused(&properties(&text), "fill in past 16 MiB");
}
