//! One world's course under the adaptive policy, beside the two runs that it is measured against.

use crate::sim::{
    adaptive, bare_timeout,
    worlds::{Answers, Ending, Visit, World, Yardstick},
};

/// Prints a line for each timeout, about the ordinary callers who came in it.
pub fn print(seed: u64) {
    let world = World::draw(seed);
    let (bare, hindsight) = (world.play(bare_timeout), world.play_with_hindsight());
    let ours = world.play(adaptive);
    println!(
        "time   bare  hindsight  answered  latency  rejected  short-circuited  timed out  failed"
    );
    for time in 0..world.incident.world_ends().ceil() as u32 {
        let count = |visits, ending| latencies(visits, time, ending).len();
        let answers = latencies(&ours, time, Ending::Answered);
        println!(
            "{time:4} {:6} {:10} {:9} {:8.3} {:9} {:16} {:10} {:7}",
            count(&bare, Ending::Answered),
            count(&hindsight, Ending::Answered),
            answers.len(),
            answers.iter().fold(0.0, |sum, took| sum + took) / answers.len().max(1) as f64,
            count(&ours, Ending::Rejected),
            count(&ours, Ending::ShortCircuited),
            count(&ours, Ending::TimedOut),
            count(&ours, Ending::Failed),
        );
    }
    let [bare, hindsight, ours] = [bare, hindsight, ours].map(|it| Answers::count(&world, &it));
    let yardstick = Yardstick {
        world,
        bare,
        hindsight,
    };
    println!("\n{}", yardstick.describe(yardstick.verdict(ours)));
}

fn latencies(visits: &[Visit], time: u32, ending: Ending) -> Vec<f64> {
    let matches = |visit: &&Visit| visit.at as u32 == time && visit.ending == ending;
    visits.iter().filter(matches).map(|it| it.took).collect()
}
