//! Every guard's score on the fixed rows, as Markdown.

use crate::{
    guards::GUARDS,
    parallel,
    sim::rows::{play, table::ROWS},
};

/// An odd and an even one, since they make different outages.
const SEEDS: [u64; 2] = [0, 1];

pub fn table() -> String {
    let scores = parallel::map(ROWS.into_iter(), |row| {
        GUARDS.map(|(_, guard)| mean(&SEEDS.map(|seed| play(guard, row, 1.0, seed))))
    });
    let line = |first: &str, cells: [String; GUARDS.len()]| {
        format!("| {first} | {} |\n", cells.join(" | "))
    };
    let mut table = line("Row | Target", GUARDS.map(|(name, _)| name.to_owned()));
    table += &format!("|---|--:|{}\n", "--:|".repeat(GUARDS.len()));
    for (row, scores) in ROWS.iter().zip(&scores) {
        let first = format!("{} | {}", row.name, row.target);
        table += &line(&first, scores.map(|score| format!("{score:.0}")));
    }
    let column = |guard: usize| scores.iter().map(|row| row[guard]).collect::<Vec<_>>();
    let means = std::array::from_fn(|guard| format!("**{:.0}**", mean(&column(guard))));
    table + &line("**mean** |", means)
}

fn mean(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
}
