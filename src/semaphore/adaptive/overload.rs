//! The adaptive limit from the moment that it steps in until it lifts. Times are in seconds.

use super::{
    LimitCause,
    check::{Check, Finding},
    estimates::{Estimates, Round},
    peak::Peak,
};

/// The least backlog that makes an overload last. Fewer calls could come together by chance.
const LEAST_BACKLOG: f64 = 16.0;
/// The least share of its throughput that a cut leaves.
const DEEPEST_CUT: f64 = 1.0 / 3.0;
/// The limit grows by at most this factor in a round, and by less if there were few successes.
const MOST_GROWTH: f64 = 4.0;
const SUCCESSES_FOR_FULL_GROWTH: f64 = 3.0;
/// With no sign of a change, checks are this many timeouts apart, and this many of their lengths.
const CHECK_INTERVAL: f64 = 60.0;

#[derive(Debug, Default)]
pub(super) struct Overload {
    pub(super) limit: f64,
    /// It is no burst, so a long queue would only make callers wait.
    pub(super) is_lasting: bool,
    age: f64,
    /// How long the limit has been as it is.
    steady_for: f64,
    /// How long cuts have failed to bring latency down to what is wanted.
    too_slow_for: f64,
    /// The queue that there would be if no call had been refused.
    backlog: f64,
    /// While nothing is answered: the time since the limit fell for that, less the time that the
    /// dependency needs for the calls that were given up.
    silence: Option<f64>,
    peak: Option<Peak>,
    check: Option<Check>,
    last_check_ended: f64,
    last_check_took: f64,
}

impl Overload {
    pub(super) fn new(limit: f64, backlog: f64) -> Self {
        Self {
            limit,
            backlog,
            ..Self::default()
        }
    }

    pub(super) fn was_silent(&self) -> bool {
        self.silence.is_some()
    }

    /// A dependency that hangs looks like one whose queue is too long. So the limit falls to what
    /// it was last seen to manage, which costs nothing if it comes back as it was.
    pub(super) fn hold_in_silence(
        &mut self,
        round: Round,
        estimates: &Estimates,
    ) -> Option<LimitCause> {
        self.backlog = self.backlog.max(LEAST_BACKLOG);
        (self.peak, self.check) = (None, None);
        let in_flight = round.running + round.unanswered;
        let (managed, abandoned_work) = match estimates.has_succeeded() {
            true => (
                estimates.goodput * estimates.tolerated_latency(),
                round.unanswered / estimates.goodput,
            ),
            false => (in_flight / 2.0, 0.0),
        };
        let limit = match &mut self.silence {
            None => self.limit.min(managed),
            Some(since) => {
                *since += round.length - abandoned_work;
                // It falls again only if calls fill it and still time out, with the old ones gone.
                let is_filled = round.unanswered > 0.0 && round.refused > 0.0;
                if *since < estimates.patience() || !is_filled {
                    return None;
                }
                self.limit / 2.0
            }
        };
        // One permit stays, or the breaker's probes could not see the dependency come back.
        self.limit = limit.max(1.0);
        self.silence = Some(-abandoned_work);
        Some(LimitCause::Timeouts)
    }

    /// Whether the dependency could by now have served every call, the refused ones too.
    pub(super) fn has_passed(&mut self, round: Round, estimates: &Estimates) -> bool {
        let capacity = self.limit / estimates.pace.latency;
        // The round that ends a silence may have had few calls only because the circuit was open.
        if self.silence.take().is_none() || estimates.are_timeouts_forgotten() {
            self.age += round.length;
            self.backlog += round.offered() - capacity * round.length;
        }
        let most_backlog = (capacity * estimates.tolerated_latency()).max(LEAST_BACKLOG);
        let has_queue = estimates.pace.latency > estimates.short_latency(self.limit);
        let is_no_burst = self.backlog >= most_backlog && self.age >= estimates.patience() / 4.0;
        self.is_lasting |= has_queue && is_no_burst;
        self.backlog = self.backlog.min(most_backlog);
        self.backlog < 0.0
    }

    /// `least` is the lowest limit that the user allows.
    pub(super) fn follow(
        &mut self,
        round: Round,
        estimates: &mut Estimates,
        least: f64,
    ) -> Option<LimitCause> {
        let before = self.limit;
        let cause = match self.check {
            _ if round.successes == 0.0 => None,
            Some(check) => self.go_on_checking(check, round, estimates, least),
            None if self.may_halve(least) && self.is_check_due(estimates) => {
                self.check = Some(Check::new(estimates.pace.throughput()));
                Some(self.halve())
            }
            None => self.steer(round, estimates),
        };
        self.steady_for = if self.limit == before {
            self.steady_for + round.length
        } else {
            0.0
        };
        cause
    }

    /// Moves the limit to the load at which calls would take the latency that is wanted.
    fn steer(&mut self, round: Round, estimates: &Estimates) -> Option<LimitCause> {
        let (pace, limit) = (estimates.pace, self.limit);
        let (mut target, mut load_for_peak) = (estimates.tolerated_latency(), pace.load);
        if self.is_lasting {
            let peak = self.peak.get_or_insert(Peak::at(pace));
            peak.add(pace, round);
            load_for_peak = peak.throughput * pace.latency;
            // The more throughput the cuts have cost, the less they may ask for.
            target = target.min(estimates.short_latency(limit) / peak.share().max(0.5));
        }
        if pace.latency > target {
            self.too_slow_for += round.length;
            self.limit = pace
                .load_for(target)
                .max(DEEPEST_CUT * load_for_peak)
                .min(limit);
            return Some(LimitCause::Queueing);
        }
        self.too_slow_for = 0.0;
        // Calls that come in batches begin among fewer, on average, than the limit that holds them.
        let is_held = round.refused > 0.0 && self.steady_for > pace.latency;
        let load = round
            .pace
            .load
            .max(if is_held { limit.floor() } else { 0.0 });
        let evidence = (round.successes / SUCCESSES_FOR_FULL_GROWTH).min(1.0);
        let next = load * (target / pace.latency).min(MOST_GROWTH).powf(evidence);
        (next > limit && round.was_full).then(|| {
            self.limit = next;
            LimitCause::Room
        })
    }

    fn is_check_due(&self, estimates: &Estimates) -> bool {
        let is_quicker = estimates.pace.latency < 0.6 * estimates.base_latency();
        let interval = CHECK_INTERVAL * self.last_check_took.max(estimates.patience());
        let is_old = self.age > self.last_check_ended + interval;
        self.is_lasting && (is_quicker || is_old || self.may_be_slower(estimates))
    }

    fn may_be_slower(&self, estimates: &Estimates) -> bool {
        let patience = estimates.patience();
        (estimates.is_base_young() && self.age > 2.0 * patience)
            || self.too_slow_for > 8.0 * patience
            || self
                .peak
                .is_some_and(|peak| peak.time_lost > patience / 2.0)
    }

    fn may_halve(&self, least: f64) -> bool {
        (self.limit / 2.0).max(1.0) >= least
    }

    /// Below one call, a client that is alone has no queue to shorten.
    fn halve(&mut self) -> LimitCause {
        self.limit = (self.limit / 2.0).max(self.limit.min(1.0));
        LimitCause::Measuring
    }

    fn go_on_checking(
        &mut self,
        mut check: Check,
        round: Round,
        estimates: &mut Estimates,
        least: f64,
    ) -> Option<LimitCause> {
        let Finding {
            latency,
            is_queueing,
        } = {
            let finding = check.add(round, self.limit, estimates.answers_needed(true));
            self.check = Some(check);
            finding?
        };
        let is_queueing = is_queueing && self.limit > 1.0;
        if is_queueing && self.may_halve(least) {
            return Some(self.halve());
        }
        let base = estimates.base_latency();
        // Any other difference is noise, or the queue of other clients.
        if latency < 0.8 * base || (!is_queueing && self.may_be_slower(estimates)) {
            estimates.set_base(latency);
        }
        let is_slower = estimates.base_latency() > 1.25 * base;
        let peak = self.peak.take().filter(|_| is_slower);
        let throughput = peak
            .map_or(0.0, |peak| peak.throughput)
            .max(check.throughput);
        self.limit = throughput * estimates.short_latency(self.limit);
        (self.check, self.too_slow_for) = (None, 0.0);
        (self.last_check_ended, self.last_check_took) = (self.age, check.length);
        Some(if is_slower {
            LimitCause::Slower
        } else {
            LimitCause::Room
        })
    }
}
