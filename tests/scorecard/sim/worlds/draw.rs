//! The ranges that worlds are drawn from. Any change here gives every seed another world.

use std::time::Duration;

use fastrand::Rng;

use super::{Capacity, Costs, Habit, Incident, Server, Stranger, Trouble, World};

/// A backend that stays slower after the incident is at most this busy,
const BUSIEST: f64 = 0.7;
/// and its mean latency is at most this, so that there is always something to recover to.
const SLOWEST: f64 = 0.35;
/// A backend takes so many callers beyond its width before it sheds or thrashes. With fewer, a small
/// one would do so by chance on a calm day.
const SPARE_CALLERS: usize = 10;
/// Strangers send no more than this, which keeps a world quick to play.
const MOST_STRANGERS: f64 = 600.0;

struct Dice(Rng);

impl World {
    pub fn draw(seed: u64) -> Self {
        let mut dice = Dice(Rng::with_seed(seed).fork());
        let (rate, latency) = (dice.between(3.0, 200.0), dice.between(0.01, 0.25));
        let workers = (rate * latency / dice.between(0.2, BUSIEST)).ceil() as usize;
        let habit = dice.habit(rate);
        let server = Server {
            capacity: dice.capacity(workers, SPARE_CALLERS * habit.calls_at_once()),
            latency,
            costs: dice.pick(Costs::ALL),
        };
        let room = server
            .most_answers()
            .map_or(f64::MAX, |most| BUSIEST * most / rate);
        Self {
            seed,
            timeout: Duration::from_millis(dice.pick([500, 1000, 1000, 8000])),
            rate,
            habit,
            clients: if dice.one_in(5) { dice.count(2, 20) } else { 1 },
            server,
            incident: dice.incident(rate, room.min(SLOWEST / latency).clamp(1.0, 3.0)),
        }
    }
}

impl Dice {
    /// Each doubling is as likely as another. It is rounded, to be readable in a listing.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        (low * (high / low).powf(self.0.f64()) * 1000.0).round() / 1000.0
    }

    fn count(&mut self, low: u32, high: u32) -> usize {
        self.between(low.into(), high.into()).round() as usize
    }

    fn one_in(&mut self, cases: u8) -> bool {
        self.0.u8(..cases) == 0
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.0.u32(..N as u32) as usize]
    }

    fn capacity(&mut self, workers: usize, spare_calls: usize) -> Capacity {
        match self.0.u8(..9) {
            0 | 1 => Capacity::Unlimited,
            2..=4 => Capacity::Queues { workers },
            5 => Capacity::SkipsAbandoned { workers },
            6 => Capacity::Sheds {
                workers,
                queue: workers * self.pick([0, 1, 4]) + spare_calls,
            },
            7 => Capacity::Shares { cores: workers },
            _ => Capacity::Thrashes {
                cores: workers,
                past: 2 * workers + spare_calls,
            },
        }
    }

    fn habit(&mut self, rate: f64) -> Habit {
        match self.0.u8(..8) {
            0 => Habit::Retries {
                tries: self.count(2, 4),
                backoff: self.between(0.01, 0.5),
            },
            1 => Habit::ClosedLoop {
                users: (rate * self.between(0.5, 4.0)).ceil() as usize,
            },
            2 => Habit::FansOut {
                calls: self.count(2, 6),
            },
            _ => Habit::CallsOnce,
        }
    }

    fn incident(&mut self, rate: f64, slowest_afterwards: f64) -> Incident {
        let mut troubles = vec![self.trouble(rate)];
        let second = self.trouble(rate);
        if self.one_in(3) && second.name() != troubles[0].name() {
            troubles.push(second);
        }
        Incident {
            begins: if self.one_in(8) { 0.0 } else { 20.0 },
            lasts: self.between(4.0, 40.0),
            troubles,
            afterwards: if self.one_in(2) {
                1.0
            } else {
                self.between(0.6, slowest_afterwards)
            },
        }
    }

    fn trouble(&mut self, rate: f64) -> Trouble {
        let share = if self.one_in(3) {
            1.0
        } else {
            self.between(0.2, 0.9)
        };
        match self.0.u8(..19) {
            0 | 1 => Trouble::Surge {
                load: self.between(1.3, 5.0),
            },
            2 => Trouble::Ramp {
                load: self.between(1.3, 5.0),
            },
            3 => Trouble::Bursts {
                calls: self.count(20, 400),
            },
            4 => Trouble::Neighbour {
                load: self.between(0.3, 0.9),
            },
            5 => Trouble::Strangers {
                times: self.between(1.0, (MOST_STRANGERS / rate).min(50.0)),
                who: Stranger::Failing,
            },
            6 => Trouble::Strangers {
                times: self.between(0.5, 5.0),
                who: Stranger::Slow {
                    takes: self.between(0.5, 3.0),
                },
            },
            7 => Trouble::Strangers {
                times: self.between(0.5, 5.0),
                who: Stranger::Impatient {
                    takes: self.between(0.2, 0.9),
                },
            },
            8 | 9 => Trouble::Slower {
                times: self.between(1.4, 12.0),
            },
            10 => Trouble::Drift {
                times: self.between(2.0, 12.0),
            },
            11 => Trouble::Misses {
                share: self.between(0.1, 0.6),
                times: self.between(3.0, 20.0),
            },
            12 => Trouble::Detour {
                delay: self.between(0.1, 0.7),
            },
            13 => Trouble::Pauses {
                period: self.between(3.0, 8.0),
                length: self.between(0.3, 2.5),
            },
            14 => Trouble::Fails { share },
            15 => Trouble::FailsSlowly {
                share,
                after: self.between(0.2, 0.9),
            },
            16 => Trouble::Hangs { share },
            17 => Trouble::Flaps {
                period: self.between(1.0, 10.0),
                hangs: self.one_in(2),
            },
            _ => Trouble::Restart {
                times: self.between(2.0, 10.0),
            },
        }
    }
}
