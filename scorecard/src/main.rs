//! Prints the scorecard as Markdown: each guard on each row, and then the adaptive policy in
//! variations of the rows. With a path as its argument, it also draws the means there, as SVG.

mod chart;
mod guards;
#[path = "../../tests/scorecard/sim/mod.rs"]
mod sim;

use std::{env, fs, io, thread};

use guards::GUARDS;
use sim::{Guard, play, rows::ROWS, variation::Variation};

const SEEDS: u64 = 4;
const MIXED_VARIATIONS: u64 = 12;

type Scores = [f64; ROWS.len()];

/// Each row's mean over the seeds.
fn scores(guard: Guard, variation: Variation) -> Scores {
    thread::scope(|scope| {
        let play_all =
            |seed| scope.spawn(move || ROWS.map(|row| play(guard, row, variation, seed)));
        let runs: Vec<_> = (0..SEEDS).map(play_all).collect();
        let runs: Vec<_> = runs.into_iter().map(|run| run.join().unwrap()).collect();
        std::array::from_fn(|row| runs.iter().map(|run| run[row]).sum::<f64>() / SEEDS as f64)
    })
}

fn mean(scores: &Scores) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
}

fn print_line(first: &str, cells: impl IntoIterator<Item = String>) {
    let cells: Vec<_> = cells.into_iter().collect();
    println!("| {first} | {} |", cells.join(" | "));
}

fn compare_guards() -> [(&'static str, f64); GUARDS.len()] {
    let columns = GUARDS.map(|(_, guard)| scores(guard, Variation::NONE));
    print_line("Trouble", GUARDS.map(|(name, _)| name.to_owned()));
    println!("|---|{}", "--:|".repeat(GUARDS.len()));
    for (index, row) in ROWS.iter().enumerate() {
        print_line(row.name, columns.map(|it| format!("{:.0}", it[index])));
    }
    print_line(
        "**mean**",
        columns.map(|it| format!("**{:.0}**", mean(&it))),
    );
    std::array::from_fn(|index| (GUARDS[index].0, mean(&columns[index])))
}

fn vary() {
    println!("\n| Variation | Mean | Rows under their target |\n|---|--:|---|");
    let mixed = (0..MIXED_VARIATIONS).map(Variation::mixed);
    let mut worst = [100.0_f64; ROWS.len()];
    for variation in Variation::EXTREMES.into_iter().chain(mixed) {
        let scores = scores(sim::adaptive, variation);
        let missed = ROWS
            .iter()
            .zip(scores)
            .filter(|(row, score)| *score < row.target);
        let missed: Vec<_> = missed
            .map(|(row, score)| format!("{} {score:.1}", row.name))
            .collect();
        print_line(
            &variation.to_string(),
            [format!("{:.1}", mean(&scores)), missed.join("; ")],
        );
        worst = std::array::from_fn(|row| worst[row].min(scores[row]));
    }
    println!("\n| Trouble | Target | Worst of the variations |\n|---|--:|--:|");
    for (row, worst) in ROWS.iter().zip(worst) {
        print_line(row.name, [row.target.to_string(), format!("{worst:.1}")]);
    }
}

fn main() -> io::Result<()> {
    let means = compare_guards();
    if let Some(path) = env::args_os().nth(1) {
        fs::write(path, chart::bars(&means))?;
    }
    vary();
    Ok(())
}
