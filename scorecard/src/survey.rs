//! Some guards' verdicts over a range of worlds, and the ways to show them.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    guards::BARE_TIMEOUT,
    parallel,
    sim::{
        Guard,
        worlds::{Set, Summary, Verdict, World, Yardstick},
    },
};

/// A world with a lower score is listed, even if it is neither harmed nor stuck.
const POOR_SCORE: f64 = 75.0;

pub struct Survey {
    seeds: Range<u64>,
    names: Vec<&'static str>,
    /// Each world has a verdict for each name.
    worlds: Vec<(Yardstick, Vec<Verdict>)>,
}

impl Survey {
    /// The headline, the kinds and the failures are those of the first guard.
    pub fn take(seeds: Range<u64>, guards: &[(&'static str, Guard)]) -> Self {
        let worlds = parallel::map(seeds.clone(), |seed| {
            let yardstick = Yardstick::of(World::draw(seed));
            let verdicts = guards.iter().map(|&(name, guard)| match name {
                BARE_TIMEOUT => yardstick.verdict(yardstick.bare),
                _ => yardstick.judge(guard),
            });
            let verdicts = verdicts.collect();
            (yardstick, verdicts)
        });
        let names = guards.iter().map(|(name, _)| *name).collect();
        Self {
            seeds,
            names,
            worlds,
        }
    }

    pub fn summaries(&self) -> Vec<(&'static str, Summary)> {
        let summary = |guard: usize| self.worlds.iter().map(|world| world.1[guard]).collect();
        let names = self.names.iter().enumerate();
        names.map(|(guard, name)| (*name, summary(guard))).collect()
    }

    pub fn headline(&self) -> String {
        let (name, ours) = self.summaries()[0];
        let bare: Summary = self
            .worlds
            .iter()
            .map(|(it, _)| it.verdict(it.bare))
            .collect();
        format!(
            "In {} random worlds that it was not tuned on, `{name}` scores {:.0} out of 100, and \
             {BARE_TIMEOUT} {:.0}. It serves callers worse than that timeout in {:.1}% of them, and \
             much worse in {:.1}%.\n",
            ours.worlds, ours.score, bare.score, ours.harmed, ours.badly_harmed,
        )
    }

    pub fn by_guard(&self) -> String {
        table(
            &format!("Guard, on seeds {:?}", self.seeds),
            self.summaries(),
        )
    }

    pub fn by_kind(&self) -> String {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (yardstick, verdicts) in &self.worlds {
            for kind in yardstick.world.kinds() {
                kinds.entry(kind).or_default().push(verdicts[0]);
            }
        }
        let summarise = |(kind, verdicts)| (kind, Summary::from_iter(verdicts));
        table("Kind of world", kinds.into_iter().map(summarise).collect())
    }

    pub fn failures(&self) -> String {
        let verdicts = self
            .worlds
            .iter()
            .map(|(yardstick, verdicts)| (yardstick, verdicts[0]));
        verdicts
            .filter(|(_, it)| it.is_harmed || it.is_stuck || it.score < POOR_SCORE)
            .map(|(yardstick, verdict)| yardstick.describe(verdict) + "\n")
            .collect()
    }
}

/// The sets that go wrong, and then a table of all by how many of their replicas are sick.
pub fn of_sets(seeds: Range<u64>) -> String {
    let judged = parallel::map(seeds.clone().map(Set::draw), |set| (set.judge(), set));
    let (mut text, mut kinds) = (String::new(), BTreeMap::<_, Vec<_>>::new());
    for ((verdict, description), set) in judged {
        if verdict.is_harmed || verdict.is_stuck {
            text += &(description + "\n");
        }
        let kind = match set.sick == set.replicas {
            true => "every replica has the trouble",
            false => "some replicas have it",
        };
        for kind in ["all sets", kind] {
            kinds.entry(kind).or_default().push(verdict);
        }
    }
    let summarise = |(kind, verdicts)| (kind, Summary::from_iter(verdicts));
    let lines = kinds.into_iter().map(summarise).collect();
    text + "\n" + &table(&format!("Sets, on seeds {seeds:?}"), lines)
}

fn table(title: &str, lines: Vec<(&str, Summary)>) -> String {
    let mut table = format!(
        "| {title} | Worlds | Score | Harmed | Badly | Stuck |\n|---|--:|--:|--:|--:|--:|\n"
    );
    for (name, it) in lines {
        table += &format!(
            "| {name} | {} | {:.1} | {:.1}% | {:.1}% | {:.1}% |\n",
            it.worlds, it.score, it.harmed, it.badly_harmed, it.stuck,
        );
    }
    table
}
