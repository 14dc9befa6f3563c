//! The result for people.

use std::io::{self, Write};

use tower_hystrix::{
    Severity,
    configuration::{Diagnostic, ExplainedSetting, Section, SettingValue},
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
    let (report, all) = (explanation.report, explanation.keys.all);
    for section in Section::ALL {
        for key in explanation.keys(section) {
            let settings = shown(report.settings(section, key), all);
            let summary = match section {
                Section::Command => report.summary(key),
                _ if settings.is_empty() && explanation.shows_everything() => continue,
                _ => Vec::new(),
            };
            writeln!(out, "{} {}", section.name(), key.escape_debug())?;
            for line in &summary {
                writeln!(out, "  {line}")?;
            }
            if !summary.is_empty() && !settings.is_empty() {
                writeln!(out)?;
            }
            table(out, &settings)?;
        }
    }
    let stream = shown(report.stream_settings(), all);
    if explanation.shows_everything() && !stream.is_empty() {
        writeln!(out, "whole registry")?;
        table(out, &stream)?;
    }
    if !all {
        writeln!(out, "Every other value is built in; `--all` shows them.")?;
    }
    Ok(())
}

/// What is set comes first. Properties that mean nothing here are left out, as they have a note.
fn shown(mut settings: Vec<ExplainedSetting>, all: bool) -> Vec<ExplainedSetting> {
    let is_built_in = |setting: &ExplainedSetting| setting.source == "built-in";
    settings.retain(|setting| !setting.is_moot && (all || !is_built_in(setting)));
    settings.sort_by_key(is_built_in);
    settings
}

fn table(out: &mut impl Write, settings: &[ExplainedSetting]) -> io::Result<()> {
    let value = |setting: &ExplainedSetting| match &setting.value {
        SettingValue::Flag(flag) => flag.to_string(),
        SettingValue::Number(number) => number.to_string(),
        SettingValue::Text(text) => text.escape_debug().to_string(),
        _ => "(unset)".into(),
    };
    let names = settings
        .iter()
        .map(|it| it.property.len())
        .max()
        .unwrap_or(0);
    let values = settings.iter().map(|it| value(it).len()).max().unwrap_or(0);
    for setting in settings {
        let (property, source) = (setting.property, &setting.source);
        writeln!(
            out,
            "  {property:names$}  {:values$}  {source}",
            value(setting)
        )?;
    }
    writeln!(out)
}
