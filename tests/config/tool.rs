//! The command-line tool and, since it is a process of its own, environment variables.

use std::{fs, process};

use serde_json::{Value, json};

use crate::reports::{LIMIT, SIZE, TIMEOUT};

/// Runs the tool beside `files`, in an environment of only `variables`.
fn run(arguments: &str, files: &[(&str, &str)], variables: &[(&str, &str)]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let output = process::Command::new(env!("CARGO_BIN_EXE_tower-hystrix"))
        .args(arguments.split_whitespace())
        .current_dir(&folder)
        .env_clear()
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

fn explain(options: &str, text: &str, variables: &[(&str, &str)]) -> Value {
    let arguments = format!("explain a.yml --format json {options}");
    serde_json::from_str(&run(&arguments, &[("a.yml", text)], variables).1).unwrap()
}

#[test]
fn the_exit_status_says_whether_the_files_load() {
    let files = [
        ("warns.yml", "hystrix.threadpool.a.maxQueueSize: 20"),
        ("bad.toml", "a ="),
    ];
    for (arguments, status) in [
        ("check warns.yml", 0),
        ("explain warns.yml", 0),
        ("check warns.yml --strict", 1),
        ("check warns.yml bad.toml", 1),
        ("explain missing.yml", 1),
        ("", 2),
        ("check", 2),
        ("check warns.yml --format xml", 2),
    ] {
        assert_eq!(run(arguments, &files, &[]).0, status, "{arguments}");
    }
    assert_eq!(
        run("check warns.yml", &files, &[]).1,
        "warns.yml:1: warning: hystrix.threadpool.a.maxQueueSize: is capped by \
         `queueSizeRejectionThreshold` (5 by default); give both the same value\n\
         The configuration loads: 0 errors, 1 warning, 0 notes.\n"
    );
}

#[test]
fn json_has_hystrixs_values_and_their_sources() {
    let text = "hystrix.threadpool.db.coreSize: 3\nhystrix.command.a.threadPoolKeyOverride: '7'";
    let all = explain("", text, &[]);
    assert_eq!(
        all["threadpool"]["db"]["coreSize"],
        json!({"value": 3, "source": "a.yml:1"})
    );
    assert_eq!(
        all["threadpool"]["default"]["maxQueueSize"],
        json!({"value": -1, "source": "built-in"})
    );
    assert_eq!(
        all["command"]["a"]["execution.isolation.strategy"]["value"],
        "THREAD"
    );
    assert_eq!(all["command"]["a"]["threadPoolKeyOverride"]["value"], "7");
    assert_eq!(all["command"]["default"]["fallback.enabled"]["value"], true);
    assert_eq!(
        all["stream"]["config.stream.maxConcurrentConnections"]["value"],
        5
    );

    let one = explain("--collapser x", text, &[]);
    assert_eq!(
        one["collapser"]["x"]["timerDelayInMilliseconds"]["value"],
        10
    );
    assert_eq!(one["command"], json!({}));
}

#[test]
fn a_failure_is_json_too() {
    let diagnostic = json!({
        "level": "error", "key": SIZE, "file": "a.yml", "line": 2,
        "message": "must be a whole number, not `many`",
    });
    assert_eq!(
        explain("", &format!("\n{SIZE}: many"), &[]),
        json!({"command": {}, "threadpool": {}, "collapser": {}, "diagnostics": [diagnostic]})
    );
}

#[test]
fn text_has_a_summary_and_no_control_characters() {
    let text = "hystrix.command:\n  \"\\e[2J\":\n    threadPoolKeyOverride: \"\\e[0m\"";
    let (_, output) = run("explain a.yml", &[("a.yml", text)], &[]);
    assert!(!output.contains('\x1b'));
    let summary =
        "command \\u{1b}[2J\n  THREAD isolation on the pool `\\u{1b}[0m`: 10 calls run at once";
    assert!(
        output.contains(summary) && output.contains("a.yml:3"),
        "{output}"
    );
}

#[test]
fn text_shows_what_is_set_and_the_rest_on_request() {
    let files = [("a.yml", "hystrix.command.default.fallback.enabled: false")];
    let lines = |options| {
        let (_, output) = run(&format!("explain a.yml {options}"), &files, &[]);
        Vec::from_iter(
            output
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        )
    };
    let set = "fallback.enabled false a.yml:1";
    assert_eq!(
        lines("")[5..],
        [
            set,
            "",
            "Every other value is built in; `--all` shows them.",
            "The configuration loads: 0 errors, 0 warnings, 0 notes."
        ]
    );
    let all = lines("--all");
    assert_eq!(all[5], set);
    assert!(all.contains(&"coreSize 10 built-in".into()));
}

#[test]
fn the_policy_comes_from_a_variable_or_a_flag_that_files_outrank() {
    for (options, text, is_adaptive) in [
        ("", "", false),
        ("--env", "", true),
        ("--adaptive", "", true),
        ("--adaptive", "hystrix.adaptive: false", false),
    ] {
        let answer = explain(options, text, &[("HYSTRIX_ADAPTIVE", "true")]);
        let breaker = &answer["command"]["default"]["circuitBreaker.adaptive.enabled"];
        assert_eq!(breaker["value"], is_adaptive, "{options} {text}");
    }
}

#[test]
fn the_flag_is_a_source_with_no_line() {
    let (_, text) = run("explain a.yml --adaptive --all", &[("a.yml", "")], &[]);
    assert!(
        text.contains("--adaptive") && !text.contains("--adaptive:"),
        "{text}"
    );
}

#[test]
fn springs_json_variable_is_said_to_be_unread_and_is_not_shown() {
    let files = [("a.yml", "hystrix.threadpool.a.coreSize: 3")];
    let variables = [("SPRING_APPLICATION_JSON", r#"{"hystrix.x": "S3"}"#)];
    for (options, is_noted) in [("--env", true), ("", false)] {
        let (_, text) = run(&format!("check a.yml {options}"), &files, &variables);
        assert_eq!(
            text.contains("SPRING_APPLICATION_JSON: note"),
            is_noted,
            "{text}"
        );
        assert!(!text.contains("S3"), "{text}");
    }
}

#[test]
fn zuuls_variables_apply() {
    let answer = explain("--env", "", &[("ZUUL_SEMAPHORE_MAX_SEMAPHORES", "70")]);
    assert_eq!(answer["command"]["default"][LIMIT]["value"], 70);
}

#[test]
fn variables_are_a_source_only_when_asked_for() {
    for variable in [
        "HYSTRIX_THREADPOOL_DEFAULT_CORESIZE",
        "HYSTRIX_THREAD_POOL_DEFAULT_CORE_SIZE",
        SIZE,
    ] {
        let size = |options| {
            let answer = explain(options, &format!("{SIZE}: 3"), &[(variable, "4")]);
            assert_eq!(answer["diagnostics"], json!([]));
            answer["threadpool"]["default"]["coreSize"].clone()
        };
        assert_eq!(size("")["value"], 3);
        assert_eq!(
            size("--env"),
            json!({"value": 4, "source": format!("environment variable {variable}")})
        );
    }
}

#[test]
fn a_variables_key_stands_for_every_spelling() {
    let variable = "HYSTRIX_COMMAND_USER_SERVICE_EXECUTION_ISOLATION_THREAD_TIMEOUTINMILLISECONDS";
    let text = format!("hystrix.command.user-service: {{{TIMEOUT}: 1, fallback.enabled: false}}");
    let keys = "--env --command user-service --command userService --command user";
    let answer = explain(keys, &text, &[(variable, "70")]);
    let value = |key: &str, property: &str| answer["command"][key][property]["value"].clone();

    let timeouts = ["user-service", "userService", "user"].map(|key| value(key, TIMEOUT));
    assert_eq!(timeouts, [70, 70, 1000]);
    let fallbacks = ["user-service", "userService"].map(|key| value(key, "fallback.enabled"));
    assert_eq!(fallbacks, [false, true]);
    assert_eq!(
        answer["diagnostics"][0]["key"],
        format!("hystrix.command.USER_SERVICE.{TIMEOUT}")
    );
}

#[test]
fn a_wrong_variable_is_a_warning_unless_it_is_anothers() {
    let variables = [
        ("HYSTRIX_THREADPOOL_DEFAULT_CORE_SZE", "1"),
        ("HYSTRIX_DASHBOARD_PORT", "tcp://dashboard"),
        ("HYSTRIX_THREADPOOL_SIZE", "8"),
    ];
    let answer = explain(
        "--env",
        &format!("{SIZE}: ${{HYSTRIX_THREADPOOL_SIZE}}"),
        &variables,
    );
    let [warning] = &answer["diagnostics"].as_array().unwrap()[..] else {
        panic!("{}", answer["diagnostics"]);
    };
    assert!(
        warning["message"].as_str().unwrap().contains(SIZE),
        "{warning}"
    );
}

#[test]
fn placeholders_and_profiles_read_the_environment() {
    let text = format!(
        "pool.min-size: 1\n{SIZE}: ${{pool.min-size}}\n---\nspring.profiles: prod\n{SIZE}: 9"
    );
    for (options, variable, size) in [
        ("", ("OTHER", "2"), 1),
        ("", ("POOL_MINSIZE", "2"), 2),
        ("", ("POOL_MIN_SIZE", "2"), 2),
        ("", ("SPRING_PROFILES_ACTIVE", "prod"), 9),
        ("--profile dev", ("SPRING_PROFILES_INCLUDE", "eu,prod"), 9),
        ("--profile dev", ("SPRING_PROFILES_ACTIVE", "prod"), 1),
        ("--profile dev --profile prod", ("OTHER", ""), 9),
    ] {
        let answer = explain(options, &text, &[variable]);
        assert_eq!(
            answer["threadpool"]["default"]["coreSize"]["value"], size,
            "{variable:?}"
        );
    }
}
