//! The result for programs.

use std::io::{self, Write};

use serde_json::{Value, json};
use tower_hystrix::configuration::{Diagnostic, ExplainedSetting, Section, SettingValue};

use crate::Explanation;

/// Writes a key at a time, since thousands of keys as one `Value` would take far more memory.
pub(crate) fn write(
    out: &mut impl Write,
    explanation: Option<Explanation<'_>>,
    diagnostics: &[Diagnostic],
) -> io::Result<()> {
    write!(out, "{{")?;
    for section in Section::ALL {
        write!(out, "{}:{{", json!(section.name()))?;
        if let Some(explanation) = &explanation {
            let mut keys = explanation.keys(section);
            keys.sort_unstable();
            keys.dedup();
            for (index, key) in keys.into_iter().enumerate() {
                let comma = if index == 0 { "" } else { "," };
                let settings = settings(explanation.report.settings(section, key));
                write!(out, "{comma}{}:{settings}", json!(key))?;
            }
        }
        write!(out, "}},")?;
    }
    if let Some(explanation) = explanation.filter(Explanation::shows_everything) {
        let stream = settings(explanation.report.stream_settings());
        write!(out, "\"stream\":{stream},")?;
    }
    let diagnostics: Value = diagnostics.iter().map(diagnostic).collect();
    writeln!(out, "\"diagnostics\":{diagnostics}}}")
}

fn settings(settings: Vec<ExplainedSetting>) -> Value {
    let member = |setting: ExplainedSetting| {
        let value = match setting.value {
            SettingValue::Flag(flag) => flag.into(),
            SettingValue::Number(number) => number.into(),
            SettingValue::Text(text) => text.into(),
            _ => Value::Null,
        };
        let explained = json!({ "value": value, "source": setting.source });
        (setting.property, explained)
    };
    settings.into_iter().map(member).collect()
}

fn diagnostic(diagnostic: &Diagnostic) -> Value {
    json!({
        "level": diagnostic.severity.to_string(),
        "key": diagnostic.key,
        "file": diagnostic.file,
        "line": diagnostic.line,
        "message": diagnostic.message,
    })
}
