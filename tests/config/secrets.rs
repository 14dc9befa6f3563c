//! These files hold passwords, and diagnostics go to logs and dashboards.

use crate::reports::*;

#[test]
fn no_diagnostic_shows_another_keys_value() {
    for config in [
        yaml("password: \"hunter2\nother: 1"),
        yaml("password: hunter2: x"),
        yaml("password: @hunter2@"),
        yaml("password: *hunter2"),
        yaml("password: !hunter2! x"),
        toml("password = hunter2"),
        toml("password = \"hunter2"),
        toml("password = \"hunter2\"\npassword.more = 1"),
        properties("password=hunter2\\uZZ"),
        yaml(&format!("password: &p hunter2\n{SIZE}: *p")),
        yaml("password: &p hunter2\nhystrix.command:\n  *p : 1"),
        yaml("db: &db {password: hunter2}\nhystrix.command.default: {<<: *db}"),
        yaml(&format!("{SIZE}: \"1\n  password: hunter2\"")),
        yaml(&format!("{SIZE}: |\n  password: hunter2\n")),
        toml(&format!("{SIZE} = '''\npassword: hunter2'''")),
        properties(&format!("{SIZE}=1\\\npassword: hunter2")),
        properties(&format!("{SIZE}=1password=hunter2")),
        properties(&format!("password=hunter2\n{SIZE}=${{password}}")),
        properties(&format!("password=hunter2\n{SIZE}=${{${{password}}}}")),
        properties(&format!("password=${{hunter2}}\n{SIZE}=${{password}}")),
        properties(&format!("password=hunter2${{\n{SIZE}=${{password}}")),
        properties(&format!("password=hunter2\n{SIZE}=${{password}}\n{SIZE}=1")),
        properties(
            "pin=424242\nhystrix.threadpool.a.maximumSize=999999\nhystrix.threadpool.a.coreSize=${pin}",
        ),
        properties("pin=424242\nhystrix.command.a.circuitBreaker.errorThresholdPercentage=${pin}"),
        properties("hystrix.dashboard.password=hunter2\nhystrix.proxy.password=hunter2"),
    ] {
        let found = diagnostics(&config);
        let shown = format!("{found:?} {config:?}");
        assert!(!found.is_empty(), "{shown}");
        assert!(
            !shown.contains("hunter2") && !shown.contains("424242"),
            "{shown}"
        );
    }
}
