//! The rule of the adaptive limit. It is handed one round of calls at a time, and reads no clock.
//!
//! It rests on one fact. Once a dependency is full, its latency is in proportion to the calls in
//! flight. So if calls took `latency` among `load` others, they would take `target` among
//! `load * target / latency`.

use std::ops::RangeInclusive;

use super::{
    LimitCause,
    estimates::{Estimates, Round},
    overload::Overload,
};

/// A queue that grows for this many rounds in a row is no chance.
const ROUNDS_OF_GROWTH: u32 = 2;

#[derive(Debug)]
pub(super) struct Rule {
    bounds: RangeInclusive<f64>,
    pub(super) estimates: Estimates,
    last_crowd: f64,
    rounds_of_growth: u32,
    /// `None` while the limit is lifted.
    overload: Option<Overload>,
}

impl Rule {
    /// With no `start`, the limit begins lifted.
    pub(super) fn new(start: Option<f64>, bounds: RangeInclusive<f64>) -> Self {
        Self {
            bounds,
            estimates: Estimates::default(),
            last_crowd: 0.0,
            rounds_of_growth: 0,
            overload: start.map(|start| Overload::new(start, 0.0)),
        }
    }

    pub(super) fn set_bounds(&mut self, bounds: RangeInclusive<f64>) {
        self.bounds = bounds;
    }

    pub(super) fn limit(&self) -> f64 {
        let limit = self.overload.as_ref().map_or(f64::MAX, |it| it.limit);
        limit.clamp(*self.bounds.start(), *self.bounds.end())
    }

    /// A limit of 2.25 is two permits, and a third that is in use for a quarter of the time. This
    /// is the time from one call on that third permit to the next.
    pub(super) fn fraction_interval(&self) -> f64 {
        self.estimates.pace.latency / self.limit().fract()
    }

    /// Spotting an overload must be quick. Holding a short queue must be exact.
    pub(super) fn answers_needed(&self) -> f64 {
        let is_lasting = self.overload.as_ref().is_some_and(|it| it.is_lasting);
        self.estimates.answers_needed(is_lasting)
    }

    /// Gives the reason, if the limit may have moved.
    pub(super) fn end_round(&mut self, round: Round) -> Option<LimitCause> {
        let (needed, is_lifted) = (self.answers_needed(), self.overload.is_none());
        self.estimates.add(round, needed, is_lifted);
        let limit = self.limit();
        let is_silent = self.estimates.is_silent();
        if !is_silent && !self.estimates.has_succeeded() {
            // With nothing to go by, only a limit that the user began with stays.
            let has_lapsed = self.overload.take_if(|it| it.was_silent()).is_some();
            return has_lapsed.then_some(LimitCause::Lifted);
        }
        if is_lifted && !is_silent {
            return self.look_for_a_queue(round);
        }
        let overload = self.overload.get_or_insert(Overload::new(limit, 0.0));
        overload.limit = limit;
        if is_silent {
            return overload.hold_in_silence(round, &self.estimates);
        }
        if overload.has_passed(round, &self.estimates) {
            self.overload = None;
            return Some(LimitCause::Lifted);
        }
        overload.follow(round, &mut self.estimates, *self.bounds.start())
    }

    /// Steps in when a growing queue is about to cost calls their timeout.
    fn look_for_a_queue(&mut self, round: Round) -> Option<LimitCause> {
        let estimates = &self.estimates;
        // Calls that the maximum refuses would have joined the queue.
        let crowd = match round.refused > 0.0 {
            true => self.last_crowd.max(round.running) + round.refused,
            false => round.running,
        };
        let is_growing = crowd > self.last_crowd && estimates.is_crowd(crowd);
        self.last_crowd = crowd;
        self.rounds_of_growth = if is_growing {
            self.rounds_of_growth + 1
        } else {
            0
        };

        let limit = estimates.pace.load_for(estimates.tolerated_latency());
        // So many would be in flight if the usual calls had only become slower.
        let only_slower = estimates.goodput * estimates.tolerated_latency();
        let is_overloaded = self.rounds_of_growth >= ROUNDS_OF_GROWTH
            && estimates.is_queueing()
            && crowd > limit.max(only_slower);
        is_overloaded.then(|| {
            self.rounds_of_growth = 0;
            self.overload = Some(Overload::new(limit, crowd));
            LimitCause::Queueing
        })
    }
}
