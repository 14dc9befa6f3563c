//! Spreads simulations over the cores.

use std::{num::NonZero, sync::Mutex, thread};

/// The results, in the order of the inputs.
pub fn map<I: Send, O: Send>(
    inputs: impl Iterator<Item = I> + Send,
    job: impl Fn(I) -> O + Sync,
) -> Vec<O> {
    let (inputs, results) = (Mutex::new(inputs.enumerate()), Mutex::new(Vec::new()));
    let next_input = || inputs.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some((place, input)) = next_input() {
                    let result = job(input);
                    results.lock().unwrap().push((place, result));
                }
            });
        }
    });
    let mut results = results.into_inner().unwrap();
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
