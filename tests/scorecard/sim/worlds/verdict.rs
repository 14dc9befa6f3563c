//! What it means for a guard to score well, to do harm and to be stuck.

use std::ops::Range;

use super::{Ending, Visit, World};
use crate::sim::{Guard, bare_timeout};

/// A guard has this long after an incident to get over it.
const RECOVERY: f64 = 10.0;
/// The shares of the bare timeout's answers under which a world is harmed, and badly harmed.
const HARMED_UNDER: f64 = 0.95;
const BADLY_UNDER: f64 = 0.8;
/// The share of the best late answers under which a guard is stuck.
const STUCK_UNDER: f64 = 0.97;
/// So many more calls may be lost, since in a quiet world a few are a large share.
const HARM_SLACK: f64 = 5.0;
const STUCK_SLACK: f64 = 2.0;

/// The ordinary callers who were answered, by when they came.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answers {
    /// During the incident and the recovery.
    pub early: f64,
    /// After that.
    pub late: f64,
}

impl Answers {
    pub fn count(world: &World, visits: &[Visit]) -> Self {
        let within = |span: Range<f64>| {
            let counts = |it: &&Visit| it.ending == Ending::Answered && span.contains(&it.at);
            visits.iter().filter(counts).count() as f64
        };
        let recovered = world.incident.ends() + RECOVERY;
        Self {
            early: within(world.incident.begins..recovered),
            late: within(recovered..f64::INFINITY),
        }
    }
}

/// The two runs of a world that every guard is measured against.
#[derive(Clone, Debug)]
pub struct Yardstick {
    pub world: World,
    pub bare: Answers,
    pub hindsight: Answers,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub answers: Answers,
    /// From 0 to 100.
    pub score: f64,
    pub is_harmed: bool,
    pub is_badly_harmed: bool,
    pub is_stuck: bool,
}

impl Yardstick {
    pub fn of(world: World) -> Self {
        Self {
            bare: Answers::count(&world, &world.play(bare_timeout)),
            hindsight: Answers::count(&world, &world.play_with_hindsight()),
            world,
        }
    }

    pub fn judge(&self, guard: Guard) -> Verdict {
        self.verdict(Answers::count(&self.world, &self.world.play(guard)))
    }

    pub fn verdict(&self, answers: Answers) -> Verdict {
        let Self {
            bare, hindsight, ..
        } = self;
        let best_early = bare.early.max(hindsight.early).max(1.0);
        let best_late = bare.late.max(hindsight.late);
        Verdict {
            answers,
            score: (100.0 * answers.early / best_early).min(100.0),
            is_harmed: answers.early < HARMED_UNDER * bare.early - HARM_SLACK,
            is_badly_harmed: answers.early < BADLY_UNDER * bare.early - HARM_SLACK,
            is_stuck: answers.late < STUCK_UNDER * best_late - STUCK_SLACK,
        }
    }

    /// One line, with all that is needed to look into a verdict.
    pub fn describe(&self, verdict: Verdict) -> String {
        let Self {
            world,
            bare,
            hindsight,
        } = self;
        let Verdict { answers, score, .. } = verdict;
        let mark = |is_so, word| if is_so { word } else { "" };
        format!(
            "{}: {score:.0}{}{}{}; early {} (bare {}, hindsight {}), late {} ({}, {}); {world:?}",
            world.seed,
            mark(verdict.is_badly_harmed, " badly"),
            mark(verdict.is_harmed, " harmed"),
            mark(verdict.is_stuck, " stuck"),
            answers.early,
            bare.early,
            hindsight.early,
            answers.late,
            bare.late,
            hindsight.late,
        )
    }
}

/// The mean score over some worlds, and the percentages of them that went wrong.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub worlds: usize,
    pub score: f64,
    pub harmed: f64,
    pub badly_harmed: f64,
    pub stuck: f64,
}

impl FromIterator<Verdict> for Summary {
    fn from_iter<I: IntoIterator<Item = Verdict>>(verdicts: I) -> Self {
        let verdicts: Vec<_> = verdicts.into_iter().collect();
        let worlds = verdicts.len();
        let percent = |is_so: fn(&&Verdict) -> bool| {
            100.0 * verdicts.iter().filter(is_so).count() as f64 / worlds as f64
        };
        Self {
            worlds,
            score: verdicts.iter().map(|it| it.score).sum::<f64>() / worlds as f64,
            harmed: percent(|it| it.is_harmed),
            badly_harmed: percent(|it| it.is_badly_harmed),
            stuck: percent(|it| it.is_stuck),
        }
    }
}
