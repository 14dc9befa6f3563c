//! Writes what observing has found as lines of a `.properties` file.

use std::fmt::Write;

use super::Snapshot;
use crate::settings::{DEFAULT_KEY, table};

const TOO_FEW: &str = "# Too few calls to tell the slowest 0.1%:\n";

impl Snapshot {
    /// The [suggested timeout](crate::command::Observation::suggested_timeout) of each command that
    /// only observes, as lines for a `.properties` file. Under each is a comment which, without its
    /// `#`, has that command enforce.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), tower::BoxError> {
    /// let registry = tower_hystrix::Registry::adaptive();
    /// registry.observe_only(true);
    /// let report = async { std::io::Result::Ok(tokio::time::sleep(std::time::Duration::from_secs(4)).await) };
    /// registry.command("report").run(report).await?;
    ///
    /// let line = "hystrix.command.report.execution.isolation.thread.timeoutInMilliseconds=8000";
    /// assert!(registry.snapshot().suggested_properties().contains(line));
    /// # Ok(()) }
    /// ```
    pub fn suggested_properties(&self) -> String {
        let mut text = String::new();
        for command in self.commands.iter().filter(|it| can_be_named(&it.key)) {
            let Some(seen) = command.observation.as_ref().filter(|it| it.is_active) else {
                continue;
            };
            let Some(timeout) = seen.suggested_timeout else {
                continue;
            };
            let (prefix, millis) = (prefix_of(&command.key), timeout.as_millis());
            text += if seen.has_too_few_calls() {
                TOO_FEW
            } else {
                ""
            };
            let _ = writeln!(text, "{prefix}.{}={millis}", table::TIMEOUT.name);
            let _ = writeln!(text, "#{prefix}.{}=false", table::OBSERVE_ONLY.name);
        }
        text
    }
}

/// A file's `default` stands for every command, and so is no command's own key.
fn can_be_named(key: &str) -> bool {
    !key.is_empty() && key.split('.').next() != Some(DEFAULT_KEY)
}

/// What the names of a command's properties begin with, in printable ASCII.
fn prefix_of(key: &str) -> String {
    // Such a key would be read as one in brackets, or as a prefix that was pasted twice.
    let needs_brackets = key.starts_with('[') || key.to_ascii_lowercase().starts_with("hystrix.");
    let key = if needs_brackets {
        &format!("[{key}]")
    } else {
        key
    };
    let mut prefix = String::from("hystrix.command.");
    for unit in key.encode_utf16() {
        let _ = match u8::try_from(unit).map(char::from) {
            Ok(special @ (' ' | '=' | ':' | '\\')) => write!(prefix, "\\{special}"),
            Ok(plain) if plain.is_ascii_graphic() => write!(prefix, "{plain}"),
            _ => write!(prefix, "\\u{unit:04x}"),
        };
    }
    prefix
}
