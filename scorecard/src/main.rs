//! Measures guards in simulated trouble. `docs/scorecard.md` has the method.

mod chart;
mod guards;
mod pages;
mod parallel;
mod rows;
#[path = "../../tests/scorecard/sim/mod.rs"]
mod sim;
mod survey;
mod system_clock;
mod trace;

use std::{env, fs, ops::Range, path::Path, process::ExitCode};

use tower::BoxError;

use crate::{guards::GUARDS, survey::Survey};

const USAGE: &str = "\
usage: scorecard worlds FROM..TO    judge the adaptive policy, and list the worlds that go wrong
       scorecard sets FROM..TO      the same for sets of replicas, beside round robin
       scorecard trace SEED         show one world, a timeout at a time
       scorecard rows               score every guard on the fixed rows
       scorecard publish FROM..TO   judge every guard, and write the figures and the chart";

/// Lower seeds are for development, and the headline says that its worlds were not tuned on.
const FIRST_UNSEEN_SEED: u64 = 1_000_000;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<(), BoxError> {
    match *arguments {
        ["worlds", seeds] => {
            let survey = Survey::take(parse_seeds(seeds)?, &GUARDS[..2]);
            println!(
                "{}\n{}\n{}",
                survey.failures(),
                survey.by_kind(),
                survey.by_guard()
            );
        }
        ["sets", seeds] => print!("{}", survey::of_sets(parse_seeds(seeds)?)),
        ["trace", seed] => trace::print(parse_seed(seed)?),
        ["rows"] => print!("{}", rows::table()),
        ["publish", seeds] => publish(parse_seeds(seeds)?)?,
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

fn publish(seeds: Range<u64>) -> Result<(), BoxError> {
    if seeds.start < FIRST_UNSEEN_SEED {
        return Err(format!("seeds under {FIRST_UNSEEN_SEED} are for development").into());
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let survey = Survey::take(seeds, &GUARDS);
    let parts = [
        ("README.md", "headline", survey.headline()),
        ("docs/scorecard.md", "guards", survey.by_guard()),
        ("docs/scorecard.md", "kinds", survey.by_kind()),
        ("docs/scorecard.md", "rows", rows::table()),
    ];
    parts.iter().for_each(|(_, _, text)| println!("{text}"));
    for (page, name, text) in parts {
        pages::replace_part(&root.join(page), name, &text)?;
    }
    Ok(fs::write(
        root.join("docs/scorecard.svg"),
        chart::bars(&survey.summaries()),
    )?)
}

fn parse_seed(text: &str) -> Result<u64, String> {
    text.parse()
        .map_err(|error| format!("{text:?} is not a seed: {error}"))
}

fn parse_seeds(text: &str) -> Result<Range<u64>, String> {
    let invalid = || format!("{text:?} is not a range of seeds, such as 0..100");
    let (from, to) = text.split_once("..").ok_or_else(invalid)?;
    let seeds = parse_seed(from)?..parse_seed(to)?;
    if seeds.is_empty() {
        Err(invalid())
    } else {
        Ok(seeds)
    }
}
