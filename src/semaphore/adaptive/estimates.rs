//! What the adaptive limit knows of its dependency. All times here are in seconds.

/// The fewest and the most answers that make a full round.
const FEWEST_ANSWERS: f64 = 8.0;
const MOST_ANSWERS: f64 = 200.0;
/// The base is an average over at least this many calls, and this many timeouts.
const BASE_CALLS: f64 = 64.0;
const BASE_TIMEOUTS: f64 = 4.0;
/// Goodput is an average over this many timeouts.
const GOODPUT_TIMEOUTS: f64 = 2.0;

/// Fewer timeouts in a row than this could be slow calls that came together by chance.
const TIMEOUTS_FOR_SILENCE: f64 = 4.0;
/// They are forgotten after this many timeouts' time without another.
const SILENCE_TIMEOUTS: f64 = 5.0;

/// The calls that ended, or were refused, in one span of time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    pub(super) length: f64,
    pub(super) successes: f64,
    /// The means of the successes.
    pub(super) pace: Pace,
    /// The mean of the squares of their latencies.
    pub(super) square: f64,
    /// Calls that timed out, or were given up after a long wait.
    pub(super) unanswered: f64,
    pub(super) refused: f64,
    pub(super) was_full: bool,
    /// The calls in flight at its end.
    pub(super) running: f64,
    pub(super) timeout: Option<f64>,
}

impl Round {
    pub(super) fn offered(self) -> f64 {
        self.successes + self.unanswered + self.refused
    }
}

/// How long calls took, and how many were in flight as each began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    pub(super) latency: f64,
    pub(super) load: f64,
}

impl Pace {
    /// Calls a second, by Little's law.
    pub(super) fn throughput(self) -> f64 {
        self.load / self.latency
    }

    /// The load at which calls would take `latency`, if the dependency is full.
    pub(super) fn load_for(self, latency: f64) -> f64 {
        self.throughput() * latency
    }
}

#[derive(Debug, Default)]
pub(super) struct Estimates {
    pub(super) timeout: Option<f64>,
    successes: f64,
    /// Of the last few successes.
    pub(super) pace: Pace,
    /// The latency with no queue, and the usual load.
    base: Pace,
    /// How many calls the base latency was learned from, and over how long.
    base_calls: f64,
    base_time: f64,
    /// The variance of latency, over the square of its mean.
    noise: f64,
    /// Successes a second, as of the last one.
    pub(super) goodput: f64,
    since_success: f64,
    /// Calls that got no answer, with no success and no long pause between them.
    unanswered_in_a_row: f64,
    since_unanswered: f64,
}

pub(super) fn approach(value: &mut f64, toward: f64, weight: f64) {
    *value += (toward - *value) * weight.min(1.0);
}

impl Estimates {
    pub(super) fn add(&mut self, round: Round, answers_needed: f64, is_lifted: bool) {
        self.timeout = round.timeout.or(self.timeout);
        self.since_success += round.length;
        self.count_unanswered(round);
        let Round {
            successes, pace, ..
        } = round;
        if successes == 0.0 {
            return;
        }
        let span = GOODPUT_TIMEOUTS * self.patience();
        self.goodput = self.goodput * (-self.since_success / span).exp() + successes / span;
        self.since_success = 0.0;

        self.successes += successes;
        let weight_among = |calls: f64| successes / calls.min(self.successes);
        let weight = weight_among(answers_needed);
        approach(&mut self.pace.latency, pace.latency, weight);
        approach(&mut self.pace.load, pace.load, weight);
        let variance = round.square - pace.latency.powi(2);
        let noise = variance / self.pace.latency.powi(2);
        approach(&mut self.noise, noise, weight_among(2.0 * MOST_ANSWERS));
        self.learn_base(round, is_lifted);
    }

    fn count_unanswered(&mut self, round: Round) {
        self.since_unanswered += round.length;
        if self.are_timeouts_forgotten() {
            self.unanswered_in_a_row = 0.0;
        }
        if round.successes > 0.0 {
            self.unanswered_in_a_row = 0.0;
        } else if round.unanswered > 0.0 {
            self.unanswered_in_a_row += round.unanswered;
            self.since_unanswered = 0.0;
        }
    }

    pub(super) fn are_timeouts_forgotten(&self) -> bool {
        self.since_unanswered > SILENCE_TIMEOUTS * self.patience()
    }

    /// Whether calls keep timing out, and none is answered.
    pub(super) fn is_silent(&self) -> bool {
        self.unanswered_in_a_row >= TIMEOUTS_FOR_SILENCE
    }

    /// Rounds are chosen by their load. Choosing the quick ones would make the base too low.
    fn learn_base(&mut self, round: Round, is_lifted: bool) {
        let slowly =
            (round.successes / BASE_CALLS).min(round.length / self.patience() / BASE_TIMEOUTS);
        let is_first = self.base_calls == 0.0;
        if is_first || (is_lifted && !self.is_busy()) {
            self.base_calls += round.successes;
            self.base_time += round.length;
            let weight = slowly.max(round.successes / self.base_calls);
            approach(&mut self.base.latency, round.pace.latency, weight);
        }
        let weight = match self.is_queueing() {
            true => slowly / 8.0,
            false => slowly.max(round.successes / self.successes),
        };
        if is_first {
            self.base.load = round.pace.load;
        } else if is_lifted {
            approach(&mut self.base.load, round.pace.load, weight);
        }
    }

    pub(super) fn base_latency(&self) -> f64 {
        self.base.latency
    }

    /// Takes a latency that was measured with no queue.
    pub(super) fn set_base(&mut self, latency: f64) {
        (self.base.latency, self.base_time) = (latency, f64::INFINITY);
    }

    /// The quickest calls end first, so a young base is too low.
    pub(super) fn is_base_young(&self) -> bool {
        self.base_time < self.patience()
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.successes > 0.0
    }

    /// To be `exact` is to have a standard error of a tenth.
    pub(super) fn answers_needed(&self, is_exact: bool) -> f64 {
        match is_exact {
            true => (100.0 * self.noise).clamp(FEWEST_ANSWERS, MOST_ANSWERS),
            false => FEWEST_ANSWERS,
        }
    }

    /// The timeout. Calls that have none are given 1 s, or twenty times their usual latency.
    pub(super) fn patience(&self) -> f64 {
        self.timeout.unwrap_or((20.0 * self.base.latency).max(1.0))
    }

    /// A latency above this is no noise: calls are waiting for something.
    pub(super) fn slow_latency(&self) -> f64 {
        let (base, patience) = (self.base.latency, self.patience());
        let excess = (base / 2.0).max(patience / 10.0);
        let slow = base + excess.min((patience - base) / 4.0);
        match self.is_base_young() {
            true => slow.max((3.0 * base).min(self.tolerated_latency())),
            false => slow,
        }
    }

    /// The latency to allow in a burst, which will pass if it is given time.
    pub(super) fn tolerated_latency(&self) -> f64 {
        let patience = self.patience();
        (patience * 2.0 / 3.0).max((self.base.latency + patience) / 2.0)
    }

    /// The latency to allow in a lasting overload: just enough queue to keep the dependency busy.
    /// A small limit needs more, and so it gains on a larger one that shares the dependency.
    pub(super) fn short_latency(&self, limit: f64) -> f64 {
        let base = self.base.latency;
        let queue = base * (0.4 + 1.0 / (1.0 + limit));
        base + queue.min((self.patience() - base) / 3.0)
    }

    fn is_busy(&self) -> bool {
        self.pace.load > 1.25 * self.base.load
    }

    /// Whether far more calls are in flight than usual.
    pub(super) fn is_crowd(&self, running: f64) -> bool {
        running > 1.5 * self.base.load + 2.0
    }

    /// Whether calls are slow, and began among more than usual.
    pub(super) fn is_queueing(&self) -> bool {
        self.is_busy() && self.pace.latency > self.slow_latency()
    }
}
