//! The result for people.

use std::io::{self, Write};

use tower_hystrix::{
    Diagnostic, Severity,
    types::{ExplainedSetting, Section, SettingValue},
};

use crate::Explanation;

pub(crate) fn write(
    out: &mut impl Write,
    explanation: Option<Explanation<'_>>,
    diagnostics: &[Diagnostic],
) -> io::Result<()> {
    if let Some(explanation) = explanation {
        explain(out, &explanation)?;
    }
    for diagnostic in diagnostics {
        writeln!(out, "{diagnostic}")?;
    }
    let count = |severity| {
        diagnostics
            .iter()
            .filter(|d| d.severity == severity)
            .count()
    };
    let counts = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| {
        let count = count(severity);
        format!("{count} {severity}{}", if count == 1 { "" } else { "s" })
    });
    let verdict = if count(Severity::Error) == 0 {
        "loads"
    } else {
        "does not load"
    };
    writeln!(out, "The configuration {verdict}: {}.", counts.join(", "))
}

fn explain(out: &mut impl Write, explanation: &Explanation<'_>) -> io::Result<()> {
    let report = explanation.report;
    for section in Section::ALL {
        for key in explanation.keys(section) {
            writeln!(out, "{} {}", section.name(), key.escape_debug())?;
            if section == Section::Command {
                for line in report.summary(key) {
                    writeln!(out, "  {line}")?;
                }
                writeln!(out)?;
            }
            table(out, &report.settings(section, key))?;
        }
    }
    if explanation.shows_everything() {
        writeln!(out, "stream")?;
        table(out, &report.stream_settings())?;
    }
    Ok(())
}

/// Leaves out the properties that mean nothing here, which have a note if they are set.
fn table(out: &mut impl Write, settings: &[ExplainedSetting]) -> io::Result<()> {
    let in_force = || settings.iter().filter(|setting| !setting.is_moot);
    let width = in_force().map(|s| s.property.len()).max().unwrap_or(0);
    for setting in in_force() {
        let value = match &setting.value {
            SettingValue::Unset => "(unset)".into(),
            SettingValue::Flag(flag) => flag.to_string(),
            SettingValue::Number(number) => number.to_string(),
            SettingValue::Text(text) => text.escape_debug().to_string(),
        };
        let (property, source) = (setting.property, &setting.source);
        writeln!(out, "  {property:width$}  {value:10}  {source}")?;
    }
    writeln!(out)
}
