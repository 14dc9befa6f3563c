//! Seeded random input: nothing panics or hangs, and what is right is read back.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config as Runner, RngSeed},
};
use tower_hystrix::{Config, Severity, configuration::Section};

use crate::reports::*;

fn joined(parts: &'static [&str], separator: &'static str) -> impl Strategy<Value = String> {
    vec(select(parts), 0..10).prop_map(move |parts| parts.join(separator))
}

const WORDS: &[&str] = &[
    "hystrix",
    "command",
    "threadpool",
    "default",
    "execution",
    "fallback",
    "enabled",
    "coreSize",
    "stream",
    "",
    "é",
    "[0]",
    "[]",
    "-",
    "a#b(c)",
];
const PLACEHOLDER_PARTS: &[&str] = &[
    "${", "}", ":", "${t.a}", "${t.b:", "t.a", "t.b", "{", "$", "1", "é",
];
const SYNTAX: &[&str] = &[
    "\n",
    "\n  ",
    "\r",
    "a",
    ": ",
    "=",
    "- ",
    "[",
    "]",
    "{",
    "}",
    "&x ",
    "*x",
    "<<: ",
    "\"",
    "\\",
    "\\u",
    "D83D",
    "#",
    "---",
    "@",
    "é",
    "? ",
    "!",
    "|",
    "spring.profiles",
    SIZE,
    "1",
];

proptest! {
    #![proptest_config(Runner {
        cases: 400,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Runner::default()
    })]

    #[test]
    fn any_key_is_read_back(key in "[A-Z0-9é#(,)_ -]{1,8}(\\.[A-Z0-9]{1,3}){0,3}", threads in 1..1000_u32) {
        let config = Config::new().pairs([(format!("hystrix.threadpool.{key}.coreSize"), threads)]);
        prop_assert_eq!(pool(&config, &key, "coreSize"), threads.to_string());
        prop_assert_eq!(size(&config), "10");
    }

    #[test]
    fn any_name_of_ours_is_applied_or_reported(name in joined(WORDS, ".")) {
        let config = Config::new().pairs([(format!("hystrix.{name}"), 1)]);
        let is_applied = config.check().is_ok_and(|report| {
            Section::ALL.into_iter().any(|section| {
                let settings = report.keys(section).into_iter().flat_map(|key| report.settings(section, key));
                settings.map(|setting| setting.source).any(|source| source == "pairs:1")
            })
        });
        prop_assert!(is_applied || !diagnostics(&config).is_empty());
    }

    #[test]
    fn any_placeholders_give_a_number_or_an_error_at_our_line(
        ours in joined(PLACEHOLDER_PARTS, ""),
        a in joined(PLACEHOLDER_PARTS, ""),
        b in joined(PLACEHOLDER_PARTS, ""),
    ) {
        let config = Config::new().pairs([(SIZE, ours), ("t.a", a), ("t.b", b)]);
        match &all(&config, Severity::Error)[..] {
            [] => prop_assert!(size(&config).bytes().all(|digit| digit == b'1')),
            errors => prop_assert!(errors.len() == 1 && errors[0].line == Some(1)),
        }
    }

    #[test]
    fn any_text_gives_diagnostics_that_are_single_lines(text in joined(SYNTAX, "")) {
        for config in [yaml(&text), properties(&text), toml(&text)] {
            for diagnostic in diagnostics(&config) {
                prop_assert!(!diagnostic.to_string().contains(char::is_control));
            }
        }
    }
}
