//! Checks and explains Hystrix configuration files.

mod json;
mod text;

use std::{
    io::{self, BufWriter, ErrorKind, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Args, Parser, ValueEnum};
use tower_hystrix::{
    Config, ConfigFormat,
    configuration::{ConfigReport, Section},
};

/// Checks and explains Hystrix configuration files.
///
/// The exit status is 0 if the files load, 1 if they do not, and 2 for wrong usage.
#[derive(Parser)]
#[command(name = "tower-hystrix", version)]
enum Tool {
    /// Say whether the files load, and which of their lines do not work.
    Check(Input),
    /// Print what each command will do, and each value that is set, with its line.
    ///
    /// With no key, this shows `default` and every key in the files.
    Explain {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        keys: Keys,
    },
}

#[derive(Args)]
struct Input {
    /// YAML, properties or TOML files. Later ones win.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A Spring profile to activate, in place of `spring.profiles.active`.
    #[arg(long = "profile", value_name = "PROFILE")]
    profiles: Vec<String>,
    /// Read HYSTRIX_*, ZUUL_* and RIBBON_* environment variables after the files.
    #[arg(long)]
    env: bool,
    /// Read the files as `Registry::adaptive()` would.
    #[arg(long)]
    adaptive: bool,
    /// Make warnings errors.
    #[arg(long)]
    strict: bool,
    /// How to print the result.
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Args)]
struct Keys {
    /// A command to explain.
    #[arg(long, value_name = "KEY")]
    command: Vec<String>,
    /// A thread pool to explain.
    #[arg(long, value_name = "KEY")]
    threadpool: Vec<String>,
    /// A collapser to explain.
    #[arg(long, value_name = "KEY")]
    collapser: Vec<String>,
    /// Print the built-in values too. JSON always has them.
    #[arg(long)]
    all: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What `explain` was asked to show.
struct Explanation<'a> {
    report: &'a ConfigReport,
    keys: &'a Keys,
}

impl Explanation<'_> {
    fn shows_everything(&self) -> bool {
        Section::ALL.iter().all(|&s| self.asked(s).is_empty())
    }

    fn asked(&self, section: Section) -> &[String] {
        match section {
            Section::Command => &self.keys.command,
            Section::ThreadPool => &self.keys.threadpool,
            Section::Collapser => &self.keys.collapser,
            _ => &[],
        }
    }

    fn keys(&self, section: Section) -> Vec<&str> {
        if self.shows_everything() {
            self.report.keys(section)
        } else {
            self.asked(section).iter().map(String::as_str).collect()
        }
    }
}

impl Input {
    fn config(&self) -> Config {
        let mut config = Config::new();
        if self.adaptive {
            config = config.text(
                "--adaptive",
                ConfigFormat::Properties,
                "hystrix.adaptive=true",
            );
        }
        let config = self.files.iter().fold(config, Config::file);
        let config = self.profiles.iter().fold(config, Config::profile);
        if self.env { config.env() } else { config }.strict(self.strict)
    }
}

fn main() -> ExitCode {
    let (input, keys) = match Tool::parse() {
        Tool::Check(input) => (input, None),
        Tool::Explain { input, keys } => (input, Some(keys)),
    };
    let outcome = input.config().check();
    let diagnostics = match &outcome {
        Ok(report) => report.diagnostics(),
        Err(error) => error.diagnostics(),
    };
    let explanation = outcome.as_ref().ok().zip(keys.as_ref());
    let explanation = explanation.map(|(report, keys)| Explanation { report, keys });

    let mut out = BufWriter::new(io::stdout().lock());
    let written = match input.format {
        Format::Text => text::write(&mut out, explanation, diagnostics),
        Format::Json => json::write(&mut out, explanation, diagnostics),
    };
    match written.and_then(|()| out.flush()) {
        // A reader such as `head` has left, which says nothing about the files.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("tower-hystrix: cannot write the result: {error}");
            ExitCode::FAILURE
        }
        _ if outcome.is_ok() => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}
