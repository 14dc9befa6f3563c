//! Times cases in turn, round after round, so that a slow spell of the machine hits them all alike.

use std::time::{Duration, Instant};

const ROUNDS: usize = 101;
const SAMPLE: Duration = Duration::from_millis(10);

struct Case<'a> {
    name: &'static str,
    /// Makes this many calls, and says how long they took.
    run: Box<dyn FnMut(u64) -> Duration + 'a>,
    nanos: Vec<f64>,
}

#[derive(Default)]
pub struct Rounds<'a>(Vec<Case<'a>>);

pub fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl<'a> Rounds<'a> {
    pub fn add(&mut self, name: &'static str, run: impl FnMut(u64) -> Duration + 'a) {
        self.0.push(Case {
            name,
            run: Box::new(run),
            nanos: Vec::new(),
        });
    }

    /// Prints each case's median time per call.
    pub fn measure(&mut self) {
        let calls_per_sample = |case: &mut Case<'_>| {
            (case.run)(2000);
            (2000.0 * SAMPLE.div_duration_f64((case.run)(2000))).ceil() as u64
        };
        let sizes: Vec<_> = self.0.iter_mut().map(calls_per_sample).collect();
        for _ in 0..ROUNDS {
            for (case, &calls) in self.0.iter_mut().zip(&sizes) {
                let elapsed = (case.run)(calls);
                case.nanos.push(elapsed.as_nanos() as f64 / calls as f64);
            }
        }
        for case in &self.0 {
            println!(
                "{:<44}{:>9.1} ns",
                case.name,
                median(case.nanos.iter().copied())
            );
        }
        println!();
    }

    /// Prints the median of the two cases' ratio in each round, beside its limit.
    #[allow(dead_code, reason = "each benchmark uses one of the two")]
    pub fn compare(&self, ours: &str, theirs: &str, at_most: f64) {
        self.compare_added(ours, theirs, None, at_most);
    }

    /// The same, for the time that each adds to the case `base`.
    pub fn compare_added(&self, ours: &str, theirs: &str, base: Option<&str>, at_most: f64) {
        let nanos = |name, round: usize| {
            let case = self.0.iter().find(|case| case.name == name);
            case.expect(name).nanos[round]
        };
        let ratio = median((0..ROUNDS).map(|round| {
            let base = base.map_or(0.0, |base| nanos(base, round));
            (nanos(ours, round) - base) / (nanos(theirs, round) - base)
        }));
        let verdict = if ratio <= at_most { "met" } else { "MISSED" };
        println!(
            "{:<72}{ratio:>6.3}x  at most {at_most}x: {verdict}",
            format!("{ours} / {theirs}")
        );
    }
}
