//! What is an error, what a warning and what a note.

use tower_hystrix::{
    Config,
    Severity::{Error, Note, Warning},
    configuration::Section,
};

use crate::reports::*;

/// Lines that each begin with `hystrix.`.
fn lines(lines: &str) -> Config {
    let lines = lines.lines().map(|line| format!("hystrix.{line}\n"));
    properties(&lines.collect::<String>())
}

#[test]
fn a_bad_value_is_an_error_that_says_what_is_right() {
    let timeout = format!("command.a.{TIMEOUT}");
    for (name, value, fix) in [
        (
            &*timeout,
            "5s",
            "whole number of milliseconds, in digits alone, not `5s`",
        ),
        (&timeout, "0", "from 1 to 2147483647"),
        (&timeout, "-1", "from 1 to 2147483647"),
        (&timeout, "99999999999999999999", "from 1 to 2147483647"),
        (&timeout, "10 # ms", "a comment needs a line of its own"),
        (&timeout, "", "has no value"),
        (
            "command.a.circuitBreaker.errorThresholdPercentage",
            "101",
            "from 1 to 100",
        ),
        ("command.a.fallback.enabled", "1", "`true` or `false`"),
        (
            "command.a.execution.isolation.strategy",
            "POOL",
            "`THREAD` or `SEMAPHORE`",
        ),
        ("threadpool.a.coreSize", "1.5", "whole number"),
        ("threadpool.a.coreSize[0]", "1", "is a list"),
        ("threadpool.a.maxQueueSize", "-2", "from -1"),
        ("collapser.a.maxRequestsInBatch", "0", "from 1"),
    ] {
        let config = lines(&format!("threadpool.b.coreSize=1\n{name}={value}"));
        assert_one(&config, Error, 2, fix);
        assert_eq!(all(&config, Error)[0].key, Some(format!("hystrix.{name}")));
    }
    assert_one(&yaml(&format!("{SIZE}: 010")), Error, 1, "base 8");
    assert_one(&yaml(&format!("{SIZE}:")), Error, 1, "has no value");
    assert_eq!(size(&properties(&format!("{SIZE}=010"))), "10");
}

#[test]
fn every_error_is_reported_in_order() {
    let error = lines("threadpool.z.coreSize=x\nthreadpool.a.coreSize=y")
        .check()
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "app.properties:1: error: hystrix.threadpool.z.coreSize: must be a whole number, not `x`\n\
         app.properties:2: error: hystrix.threadpool.a.coreSize: must be a whole number, not `y`"
    );
}

#[test]
fn a_conflict_is_an_error_at_the_line_that_brings_it_about() {
    let flag = "allowMaximumSizeToDivergeFromCoreSize";
    let no_threads = lines("threadpool.a.maxQueueSize=-1\nthreadpool.default.coreSize=0");
    assert_one(&no_threads, Error, 2, "at least one thread");

    let elastic = format!("threadpool.default.coreSize=0\nthreadpool.default.{flag}=true");
    assert_clean(&lines(&elastic));
    let undone = lines(&format!("{elastic}\nthreadpool.a.{flag}=false"));
    assert_one(
        &undone,
        Error,
        3,
        "conflicts with `coreSize` (`0` at app.properties:1)",
    );
}

#[test]
fn a_wrong_name_gets_the_right_one() {
    let timeout = format!("command.edge.{TIMEOUT}");
    for (wrong, right) in [
        (
            "hystrix.command.edge.execution.timeoutInMilliseconds",
            &*timeout,
        ),
        (
            "hystrix.command.edge.execution.timeout.timeoutInMilliseconds",
            &timeout,
        ),
        (
            "hystrix.command.edge.execution.timeout.thread.timeoutInMilliseconds",
            &timeout,
        ),
        (
            "hystrix.command.edge.execution.isolation.semaphore.timeoutInMilliseconds",
            &timeout,
        ),
        (
            "hystrix.command.edge.execution.isolation.thread.timeout",
            &timeout,
        ),
        (
            "hystrix.command.edge.excution.isolation.thread.timeoutInMilliseconds",
            &timeout,
        ),
        ("hystrix.command.edge.timeoutInMilliseconds", &timeout),
        (
            "hystrix.commands.edge.execution.isolation.thread.timeoutInMilliseconds",
            &timeout,
        ),
        (
            "hystrix.edge.execution.isolation.thread.timeoutInMilliseconds",
            &timeout,
        ),
        (
            "hystrix.command.execution.isolation.strategy",
            "command.default.execution.isolation.strategy",
        ),
        (
            "hystrix.command.a.b.metrics.rollingStatus.timeInMilliseconds",
            "command.a.b.metrics.rollingStats.timeInMilliseconds",
        ),
        (
            "hystrix.command.a.execution.isolation.timeout.enabled",
            "command.a.execution.timeout.enabled",
        ),
        ("hystrix.command.a.coreSize", "threadpool.a.coreSize"),
        (
            "hystrix.command.a.threadpool.coreSize",
            "threadpool.a.coreSize",
        ),
        (
            "hystrix.command.threadpool.a.coreSize",
            "threadpool.a.coreSize",
        ),
        ("hystrix.threadpool.coreSize", "threadpool.default.coreSize"),
        (
            "hystrix.threadpool.a.fallback.enabled",
            "command.a.fallback.enabled",
        ),
        (
            "hystrix.command.hystrix.command.a.fallback.enabled",
            "command.a.fallback.enabled",
        ),
        (
            "hystrix.hystrix.threadpool.a.coreSize",
            "threadpool.a.coreSize",
        ),
        (
            "feign.hystrix.threadpool.a.coreSize",
            "threadpool.a.coreSize",
        ),
        ("histrix.threadpool.a.coreSize", "threadpool.a.coreSize"),
        ("threadpool.a.coreSize", "threadpool.a.coreSize"),
        (
            "hystrix.threadpool.Default.coreSize",
            "threadpool.default.coreSize",
        ),
        (
            "hystrix.command.default.execution.circuitBreaker.requestVolumeThreshold",
            "command.default.circuitBreaker.requestVolumeThreshold",
        ),
        (
            "hystrix.command.ads.execution.circuitBreaker.requestVolumeThreshold",
            "command.ads.circuitBreaker.requestVolumeThreshold",
        ),
        (
            "hystrix.stream.maxConcurrentConnections",
            "config.stream.maxConcurrentConnections",
        ),
    ] {
        let config = properties(&format!(
            "hystrix.command.ads.fallback.enabled=true\n{wrong}=7"
        ));
        assert_one(&config, Warning, 2, &format!("`hystrix.{right}`"));
        assert_eq!(all(&config, Warning)[0].key.as_deref(), Some(wrong));
        assert_eq!(
            [command(&config, "edge", TIMEOUT), size(&config)],
            ["1000", "10"]
        );
    }
    assert_one(
        &lines("threadpool.a.coreSize=1\nbanner.colour=red"),
        Warning,
        2,
        "remove it",
    );
}

#[test]
fn other_programs_keys_and_dotted_keys_get_no_warning() {
    let config = properties(
        "hystrixdemo.sleep=10
         logging.level.com.netflix.hystrix.command.Users=DEBUG
         app.threadpool.main.coreSize=4
         hystrix.command.com.shop.hystrix.command.Users.fallback.enabled=false
         hystrix.command.orders.metrics.fallback.enabled=false",
    );
    assert_clean(&config);
    for key in ["com.shop.hystrix.command.Users", "orders.metrics"] {
        assert_eq!(command(&config, key, "fallback.enabled"), "false");
    }
}

#[test]
fn a_cancelled_setting_is_a_warning() {
    for (text, words) in [
        (
            "threadpool.a.maxQueueSize=20",
            "capped by `queueSizeRejectionThreshold` (5 by default)",
        ),
        ("threadpool.a.queueSizeRejectionThreshold=20", "no queue"),
        (
            "threadpool.default.maximumSize=20",
            "set `allowMaximumSizeToDivergeFromCoreSize`",
        ),
        (
            "threadpool.a.maximumSize=5\nthreadpool.default.allowMaximumSizeToDivergeFromCoreSize=on",
            "below `coreSize`",
        ),
        (
            "command.a.circuitBreaker.forceClosed=true\ncommand.a.circuitBreaker.forceOpen=true",
            "cancelled by",
        ),
        (
            "command.a.circuitBreaker.forceOpen=true\ncommand.a.circuitBreaker.enabled=false",
            "cancelled by",
        ),
        (
            "command.default.threadPoolKeyOverride=a",
            "no effect under `default`",
        ),
    ] {
        assert_one(&lines(text), Warning, 1, words);
    }
    let no_default = lines("command.default.threadPoolKeyOverride=a");
    assert_eq!(command(&no_default, "b", "threadPoolKeyOverride"), "");
    // A default is not dead if one key has a use for it.
    assert_clean(&lines(
        "threadpool.default.queueSizeRejectionThreshold=20\nthreadpool.a.maxQueueSize=20",
    ));
}

#[test]
fn a_threshold_that_is_written_may_cap_a_queue() {
    for key in ["a", "default"] {
        let text = format!(
            "threadpool.a.maxQueueSize=1000\nthreadpool.{key}.queueSizeRejectionThreshold=500"
        );
        assert_clean(&lines(&text));
    }
}

#[test]
fn only_duplicates_that_differ_are_a_warning() {
    let differing = lines("threadpool.default.coreSize=1\nthreadpool.default.core-size=2");
    assert_one(&differing, Warning, 2, "replaces `1` at app.properties:1");
    assert_eq!(size(&differing), "2");
    assert_clean(&lines(
        "command.a.fallback.enabled=true\ncommand.a.fallback.enabled=YES",
    ));
    assert_eq!(
        size(&toml(
            "[hystrix.threadpool.default]\ncore_size = 1\ncoreSize = 2"
        )),
        "2"
    );
}

#[test]
fn a_file_with_no_keys_is_a_warning_and_strict_makes_it_an_error() {
    for config in [
        yaml(""),
        properties("# nothing\nserver.port=1"),
        toml("a = 1"),
    ] {
        assert!(all(&config, Warning)[0].message.contains("no Hystrix keys"));
        assert!(config.check().is_ok() && config.strict(true).check().is_err());
    }
}

#[test]
fn another_spelling_applies_with_a_note() {
    let kebab = lines("threadPool.Users.core-size=3");
    assert_one(&kebab, Note, 1, "Java Hystrix ignored it");
    assert_eq!(
        ["Users", "users"].map(|key| pool(&kebab, key, "coreSize")),
        ["3", "10"]
    );

    let lower = lines(&format!("command.a.{STRATEGY}=thread"));
    assert_one(&lower, Note, 1, "Java Hystrix ignored `thread`");
    assert_eq!(command(&lower, "a", STRATEGY), "THREAD");
}

#[test]
fn what_means_nothing_here_is_a_note() {
    let semaphore = format!("hystrix.command.default.{STRATEGY}=SEMAPHORE");
    for (line, words) in [
        (
            "hystrix.command.a.metrics.rollingStats.numBuckets=5",
            "always has 10 buckets",
        ),
        (
            "hystrix.threadpool.a.coreSize=3",
            "every command's strategy is SEMAPHORE",
        ),
        ("hystrix.shareSecurityContext=true", "Spring's"),
        (
            "hystrix.timer.threadpool.default.coreSize=3",
            "tokio's timer",
        ),
        ("users.ribbon.ReadTimeout=${unset}", TIMEOUT),
        ("ribbon.ConnectTimeout=1", "connect_timeout"),
        ("ribbon.MaxAutoRetries=1", "retry.maxRetries"),
        (
            "users.ribbon.MaxAutoRetriesNextServer=${unset}",
            "replicas.maxRetries",
        ),
        ("feign.client.config.users.read-timeout=1", TIMEOUT),
        (
            "spring.cloud.gateway.httpclient.response-timeout=5s",
            TIMEOUT,
        ),
        ("feign.hystrix.enabled=true", "layer"),
        ("feign.circuitbreaker.enabled=true", "layer"),
    ] {
        let config = properties(&format!("{semaphore}\n{line}"));
        assert_one(&config, Note, 2, words);
        assert_clean(&config);
    }
    let implied = lines(&format!("command.a.{LIMIT}=50\nthreadpool.a.coreSize=3"));
    assert_one(
        &implied,
        Note,
        1,
        "THREAD (implied by a thread-pool setting in app.properties:2)",
    );
}

#[test]
fn names_and_values_stay_text() {
    let config = Config::new().text(
        "a\n.properties",
        tower_hystrix::ConfigFormat::Properties,
        "hystrix.threadpool.\\u001b[2J\\n.coreSize=\\u001b[0m\\u202e",
    );
    let error = config.check().unwrap_err().to_string();
    assert!(
        error.is_ascii() && !error.contains(char::is_control),
        "{error:?}"
    );
    assert!(error.contains(r"\u{1b}[2J\n"), "{error}");
}

#[test]
fn the_summary_says_what_a_command_will_do() {
    let report = lines(
        "threadpool.db.coreSize=2\nthreadpool.db.maxQueueSize=20\n\
         command.a.threadPoolKeyOverride=db\ncommand.b.execution.timeout.enabled=false",
    );
    let report = report.check().unwrap();
    assert_eq!(
        report.summary("a"),
        [
            "THREAD isolation on the pool `db`: 2 calls run at once, 5 wait, and more are rejected.",
            "A call times out after 1s.",
            "The circuit opens when the last 10s hold at least 20 calls and 50% of them failed; it admits a probe after 5s. The breaker is Hystrix's.",
        ]
    );
    assert_eq!(
        report.summary("b")[..2],
        [
            "SEMAPHORE isolation: 10 calls run at once, and more are rejected. The limit is fixed.",
            "A call never times out."
        ]
    );
    assert_eq!(
        setting(&report, Section::ThreadPool, "db", "maxQueueSize").0,
        "20"
    );

    let adaptive = lines("command.a.execution.isolation.semaphore.adaptive.enabled=true");
    assert!(adaptive.check().unwrap().summary("a")[0].contains("1 to 10000 calls run at once"));
}

#[test]
fn an_experiment_is_noted_once_and_explained() {
    let config = yaml(
        "hystrix.command.a:
  execution.isolation.thread.interruptOnTimeout: false
  experiment: {errorPercentage: 20, latencyInMilliseconds: 300, durationInSeconds: 60}",
    );
    assert_one(&config, Note, 3, "`allow_experiments`");
    let summary = config.check().unwrap().summary("a");
    assert_eq!(
        [&summary[1], &summary[3]],
        [
            "A call times out after 1s, and its work may go on for 600s more.",
            "If the code allows experiments, then for 60s 20% of calls fail, and 100% of calls wait 300ms."
        ]
    );
    assert_eq!(
        diagnostics(&lines("command.a.experiment.errorPercentage=0")),
        []
    );
    let share_alone = lines("command.a.experiment.latencyPercentage=5");
    assert_one(&share_alone, Warning, 1, "without `experiment.latencyIn");
}

#[test]
fn a_default_that_serves_only_some_pools_says_which_it_does_not() {
    let text = "hystrix.threadpool.default.maxQueueSize=100\n\
                hystrix.threadpool.a.queueSizeRejectionThreshold=100\n";
    assert_one(&properties(text), Note, 1, "for any key with no settings");
    let text = format!("{text}hystrix.threadpool.b.coreSize=20");
    assert_one(&properties(&text), Warning, 1, "for `b` and any key");
}

#[test]
fn a_pool_setting_with_no_effect_does_not_choose_the_isolation() {
    let config = properties("hystrix.threadpool.default.metrics.rollingStats.numBuckets=10");
    assert_eq!(command(&config, "users", STRATEGY), "SEMAPHORE");
}
