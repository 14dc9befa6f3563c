//! The three syntaxes, as people write and save them.

use std::fs;

use tower_hystrix::{
    Config, ConfigFormat,
    Severity::{Error, Warning},
    configuration::Section,
};

use crate::reports::*;

const SAMPLES: [(&str, &str); 3] = [
    ("shop.yml", include_str!("samples/shop.yml")),
    ("shop.properties", include_str!("samples/shop.properties")),
    ("shop.toml", include_str!("samples/shop.toml")),
];

#[track_caller]
fn assert_is_the_shop(name: &str, bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    let report = Config::new().file(path).strict(true).check().unwrap();
    let find = "Api#find(String,Long)";
    for (section, key, property, value) in [
        (Section::Command, "other", TIMEOUT, "2500"),
        (
            Section::Command,
            "other",
            "circuitBreaker.requestVolumeThreshold",
            "30",
        ),
        (Section::Command, "other", "fallback.enabled", "true"),
        (Section::Command, find, "fallback.enabled", "false"),
        (Section::Command, find, STRATEGY, "SEMAPHORE"),
        (
            Section::Command,
            "com.shop.v2",
            "threadPoolKeyOverride",
            "café",
        ),
        (Section::Command, "com.shop.v2", STRATEGY, "THREAD"),
        (Section::ThreadPool, "café", "coreSize", "4"),
        (Section::ThreadPool, "café", "maxQueueSize", "1200"),
        (
            Section::Collapser,
            "prices",
            "timerDelayInMilliseconds",
            "25",
        ),
    ] {
        assert_eq!(
            setting(&report, section, key, property).0,
            value,
            "{name} {property}"
        );
    }
    assert_eq!(
        report.keys(Section::Command),
        ["default", find, "com.shop.v2"]
    );
}

#[test]
fn every_format_gives_the_same_values_however_it_is_saved() {
    let utf_16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, text) in SAMPLES {
        let text = text.replace("\r\n", "\n");
        let saved: [Vec<u8>; 9] = [
            text.clone().into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', "  \n").into(),
            text.trim_end().into(),
            format!("\u{feff}{text}").into(),
            utf_16(&format!("\u{feff}{text}")),
            // GBK, with a second byte that is a backslash, and then Latin-1.
            [b"# \xb3\xac\xca\xb1\x81\x5c\n", text.as_bytes()].concat(),
            [b"# d\xe9lai\n", text.as_bytes()].concat(),
        ];
        for bytes in saved {
            assert_is_the_shop(name, &bytes);
        }
        assert_is_the_shop(&name.to_uppercase(), text.as_bytes());
    }
}

#[test]
fn a_value_knows_its_line() {
    for (config, source) in [
        (
            yaml("a: 1\nhystrix:\n  threadpool.default:\n    coreSize:\n      3"),
            "app.yml:4",
        ),
        (
            properties(&format!("a=\\\n 1\r\n\n{SIZE}=3")),
            "app.properties:4",
        ),
        (
            toml("a = 1\n\n[hystrix.threadpool.default]\ncoreSize = 0x3"),
            "app.toml:4",
        ),
        (Config::new().pairs([("a", 1), (SIZE, 3)]), "pairs:2"),
    ] {
        let found = setting(
            &config.check().unwrap(),
            Section::ThreadPool,
            "x",
            "coreSize",
        );
        assert_eq!(found, ("3".into(), source.into()));
    }
}

#[test]
fn later_sources_win_without_a_warning() {
    let config = yaml(&format!(
        "{SIZE}: nonsense\nhystrix.threadpool.a.coreSize: 7"
    ))
    .text("b.toml", ConfigFormat::Toml, format!("{SIZE} = 2"))
    .pairs([(SIZE, 3)]);
    assert_eq!([size(&config), pool(&config, "a", "coreSize")], ["3", "7"]);
    assert_clean(&config);
}

#[test]
fn merge_keys_are_shallow_and_the_first_wins() {
    let config = yaml(
        "
slow: &slow
  execution.isolation.thread.timeoutInMilliseconds: &long 9000
  circuitBreaker: {enabled: false, requestVolumeThreshold: 3}
quick: &quick
  execution.isolation.thread.timeoutInMilliseconds: 50
  fallback.enabled: no
hystrix.command:
  copy: *slow
  404:
    circuitBreaker: {sleepWindowInMilliseconds: *long}
    <<: [*slow, *quick]
",
    );
    assert_eq!(command(&config, "copy", "circuitBreaker.enabled"), "false");
    assert_eq!(command(&config, "404", TIMEOUT), "9000");
    assert_eq!(command(&config, "404", "fallback.enabled"), "false");
    assert_eq!(
        command(&config, "404", "circuitBreaker.sleepWindowInMilliseconds"),
        "9000"
    );
    assert_eq!(command(&config, "404", "circuitBreaker.enabled"), "true");
    assert_clean(&config);
}

#[test]
fn a_repeated_heading_and_an_empty_one_lose_nothing() {
    let config = yaml(
        "hystrix:\n  threadpool.a.coreSize: 2\n  command:\nhystrix:\n  threadpool:\n    '[b]':\n      coreSize: 3\n---\n",
    );
    assert_eq!(
        ["a", "b"].map(|key| pool(&config, key, "coreSize")),
        ["2", "3"]
    );
    assert_clean(&config);
}

#[test]
fn the_whole_properties_grammar_is_read() {
    for text in [
        format!("{SIZE}:12"),
        format!("\t {SIZE} \t 12"),
        format!("{SIZE} = 1\\\n   2"),
        format!("{SIZE}=12\\"),
        format!("{SIZE}=\\u0031\\u0032"),
        format!("{SIZE}=\"12\""),
        format!("n='12'\n{SIZE}=\"${{n}}\""),
        format!("{SIZE}\u{a0}=\u{a0}12"),
        format!("a=1\n\u{feff}{SIZE}=12"),
        format!("! no continuation \\\n{SIZE}=12"),
        format!("# C:\\users\n{SIZE}=12"),
        format!("face=\\uD83D\\uDE00 \\\\uD83D\n{SIZE}=12"),
        "hystrix.threadpool.\\\n  default.coreSize=12".into(),
    ] {
        assert_eq!(size(&properties(&text)), "12", "{text}");
    }
    let escaped = properties(r"hystrix.threadpool.a\ b\:\u00e9.coreSize=2");
    assert_eq!(pool(&escaped, "a b:é", "coreSize"), "2");
}

#[test]
fn broken_syntax_is_refused_at_its_line_with_its_cause() {
    for (config, cause) in [
        (yaml("a: 1\nb: @project.version@"), "Maven"),
        (toml("a = 1\nb = @project.version@"), "Maven"),
        (properties(&format!("a=@a@\n{SIZE}=@pool.size@")), "Maven"),
        (yaml("a:\n\tb: 1"), "tab"),
        (yaml("a: 1\nb: c: d"), "not valid YAML"),
        (yaml("\n```yaml\na: 1"), "Markdown"),
        (toml("\n```toml\na = 1"), "Markdown"),
        (yaml("hystrix:\n\u{a0}\u{a0}command: 1"), "no-break"),
        (toml("\na =\u{a0}1"), "no-break"),
        (yaml(&format!("\n{SIZE}=1")), "space after the colon"),
        (yaml("a: 1\n\0b: 2"), "NUL"),
        (yaml("a: 1\n<<: 2"), "not a mapping"),
        (yaml("a: &a\n  b: *a"), "inside its own anchor"),
        (toml("a = 1\na = 2"), "duplicate key"),
        (properties("a=1\nb=C:\\users"), "four hex digits"),
        (
            properties("a=1\nhystrix.threadpool.caf\u{fffd}.coreSize=1"),
            "UTF-8",
        ),
        (
            properties("a=1\nhystrix.command.a.threadPoolKeyOverride=caf\u{fffd}"),
            "UTF-8",
        ),
    ] {
        assert_one(&config, Error, 2, cause);
    }
}

#[test]
fn a_missing_space_after_a_colon_is_named() {
    let config = yaml("hystrix.threadpool:\n  a.coreSize: 1\n  default:\n    coreSize:10");
    assert_one(
        &config,
        Warning,
        3,
        "`coreSize` under it needs a plain colon and a space",
    );
}

#[test]
fn a_file_that_cannot_be_used_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("app.ini"), "").unwrap();
    fs::create_dir(folder.path().join("folder.yml")).unwrap();
    for (name, cause) in [
        ("missing.yml", "missing.yml: error: cannot be read"),
        (
            "folder.yml",
            "folder.yml: error: cannot be read: it is not a regular file",
        ),
        ("app.ini", "app.ini: error: has an unknown format"),
    ] {
        let error = Config::new()
            .file(folder.path().join(name))
            .check()
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn other_programs_keys_may_be_indented_as_loosely_as_spring_allows() {
    for other in [
        "app:\n  sql: \"select *\n  from t\"",
        "app:\n  json: '{\n  \"a\": 1\n  }'",
        "app:\n  urls: [\n  a,\n  b\n  ]",
        "app:\n  map: {\n    a: 1\n}",
        "# \u{1b}[0m \u{85} \u{9f} \u{feff} \u{2028} \u{ffff} in a comment",
    ] {
        assert_eq!(size(&yaml(&format!("{other}\n{SIZE}: 3"))), "3", "{other}");
    }
}

#[test]
fn a_slip_is_told_how_to_mend_it() {
    let feign = "hystrix.command.Api#find(String, Long).fallback.enabled=false";
    for (config, words) in [
        (properties(feign), "a space ends its name"),
        (
            properties("hystrix.command.*.fallback.enabled=false"),
            "hystrix.command.default.",
        ),
        (
            yaml("hystrix.command:\n  - a.fallback.enabled: false"),
            "is in a list",
        ),
        (
            yaml("hystrix.threadpool.a:\n  coreSize：30"),
            "a plain colon",
        ),
        (yaml("a:\n  b:30\n  c: 5"), "needs a colon and a space"),
        (
            yaml(&format!("{SIZE}: ${{UNSET_SIZE:-20}}")),
            "makes it negative",
        ),
        (yaml(&format!("{SIZE}: '#{{5*2}}'")), "not evaluated"),
        (toml("strategy = THREAD"), "needs quotes"),
    ] {
        let found = diagnostics(&config);
        assert!(
            found.iter().any(|it| it.message.contains(words)),
            "{words}: {found:#?}"
        );
    }
    assert_eq!(size(&properties(&format!("\u{200b}{SIZE}=4"))), "4");
    assert_eq!(
        size(&yaml("hystrix\u{a0}:\n  threadpool.default.coreSize: 4")),
        "4"
    );
}
