//! What goes wrong in a world, and when.

use std::f64::consts::PI;

/// How long a world goes on after its incident.
const AFTERMATH: f64 = 40.0;
/// How long a failure "at once" takes.
pub const MOMENT: f64 = 0.004;

#[derive(Clone, Debug)]
pub struct Incident {
    pub begins: f64,
    pub lasts: f64,
    pub troubles: Vec<Trouble>,
    /// Work takes this many times as long for good afterwards. The backend still has room.
    pub afterwards: f64,
}

/// A *load* is a multiple of the backend's capacity, or of the usual rate if it has no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Surge {
        load: f64,
    },
    /// The load swells smoothly to this, and ebbs again.
    Ramp {
        load: f64,
    },
    /// So many more calls come at once, every third timeout.
    Bursts {
        calls: usize,
    },
    /// Someone with no guard sends this load to the same backend.
    Neighbour {
        load: f64,
    },
    /// Other callers use the same guard, at this many times the usual rate.
    Strangers {
        times: f64,
        who: Stranger,
    },
    Slower {
        times: f64,
    },
    /// Work grows steadily slower, up to this.
    Drift {
        times: f64,
    },
    /// A share of the calls takes more work, as when a cache misses.
    Misses {
        share: f64,
        times: f64,
    },
    /// Each answer spends this long on its way back, which takes no worker.
    Detour {
        delay: f64,
    },
    /// All work stops for `length` at the start of each period.
    Pauses {
        period: f64,
        length: f64,
    },
    Fails {
        share: f64,
    },
    FailsSlowly {
        share: f64,
        after: f64,
    },
    Hangs {
        share: f64,
    },
    /// The backend is down for the first half of each period.
    Flaps {
        period: f64,
        hangs: bool,
    },
    /// It is down for a third of the incident, and then warms up from this many times slower.
    Restart {
        times: f64,
    },
}

/// A caller whose calls take no worker, so that they can hurt others only by way of the guard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stranger {
    /// Its calls fail at once.
    Failing,
    Slow {
        takes: f64,
    },
    /// It leaves two thirds of the way through each call.
    Impatient {
        takes: f64,
    },
}

/// What happens to a call that no worker gets.
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    FailsAfter(f64),
    Hangs,
}

impl Trouble {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Surge { .. } => "trouble: a surge",
            Self::Ramp { .. } => "trouble: a ramp",
            Self::Bursts { .. } => "trouble: bursts",
            Self::Neighbour { .. } => "trouble: a neighbour with no guard",
            Self::Strangers { who, .. } => match who {
                Stranger::Failing => "trouble: a stranger's failing calls",
                Stranger::Slow { .. } => "trouble: a stranger's slow calls",
                Stranger::Impatient { .. } => "trouble: a stranger's abandoned calls",
            },
            Self::Slower { .. } => "trouble: suddenly slower",
            Self::Drift { .. } => "trouble: gradually slower",
            Self::Misses { .. } => "trouble: some calls are slower",
            Self::Detour { .. } => "trouble: a slower network",
            Self::Pauses { .. } => "trouble: pauses",
            Self::Fails { .. } => "trouble: quick failures",
            Self::FailsSlowly { .. } => "trouble: slow failures",
            Self::Hangs { .. } => "trouble: hangs",
            Self::Flaps { .. } => "trouble: flapping",
            Self::Restart { .. } => "trouble: a restart with cold caches",
        }
    }
}

impl Incident {
    pub fn ends(&self) -> f64 {
        self.begins + self.lasts
    }

    pub fn world_ends(&self) -> f64 {
        self.ends() + AFTERMATH
    }

    fn troubles_at(&self, time: f64) -> impl Iterator<Item = Trouble> {
        let is_on = (self.begins..self.ends()).contains(&time);
        self.troubles.iter().copied().filter(move |_| is_on)
    }

    /// From 0 as it begins to 1 as it ends.
    fn progress(&self, time: f64) -> f64 {
        (time - self.begins) / self.lasts
    }

    /// The ordinary callers' rate.
    pub fn rate(&self, time: f64, usual: f64, capacity: f64) -> f64 {
        let swell = (PI * self.progress(time)).sin().powi(2);
        let rates = self.troubles_at(time).map(|trouble| match trouble {
            Trouble::Surge { load } => load * capacity,
            Trouble::Ramp { load } => usual + (load * capacity - usual) * swell,
            _ => usual,
        });
        rates.fold(usual, f64::max)
    }

    /// What work that begins at `time` is multiplied by. `luck` is the call's own, from 0 to 1.
    pub fn slowness(&self, time: f64, luck: f64) -> f64 {
        if time >= self.ends() {
            return self.afterwards;
        }
        let progress = self.progress(time);
        let factors = self.troubles_at(time).map(|trouble| match trouble {
            Trouble::Slower { times } => times,
            Trouble::Drift { times } => times.powf(progress),
            Trouble::Misses { share, times } if luck < share => times,
            Trouble::Restart { times } => times.powf((1.5 * (1.0 - progress)).min(1.0)),
            _ => 1.0,
        });
        factors.product()
    }

    /// `luck` gives numbers from 0 to 1.
    pub fn mishap(&self, time: f64, mut luck: impl FnMut() -> f64) -> Option<Mishap> {
        let refusal = Mishap::FailsAfter(MOMENT);
        self.troubles_at(time).find_map(|trouble| match trouble {
            Trouble::Fails { share } if luck() < share => Some(refusal),
            Trouble::FailsSlowly { share, after } if luck() < share => {
                Some(Mishap::FailsAfter(after))
            }
            Trouble::Hangs { share } if luck() < share => Some(Mishap::Hangs),
            Trouble::Flaps { period, hangs } if (time - self.begins) % period < period / 2.0 => {
                Some(if hangs { Mishap::Hangs } else { refusal })
            }
            Trouble::Restart { .. } if self.progress(time) < 1.0 / 3.0 => Some(refusal),
            _ => None,
        })
    }

    pub fn detour(&self, time: f64) -> f64 {
        let delays = self.troubles_at(time).map(|trouble| match trouble {
            Trouble::Detour { delay } => delay,
            _ => 0.0,
        });
        delays.sum()
    }

    /// When each pause begins and ends, in order.
    pub fn pauses(&self) -> Vec<(f64, f64)> {
        let mut pauses = Vec::new();
        for trouble in &self.troubles {
            if let Trouble::Pauses { period, length } = *trouble {
                let ends = |start: f64| (start + length).min(self.ends());
                pauses.extend(self.every(period).map(|start| (start, ends(start))));
            }
        }
        pauses
    }

    /// The start of each period while it lasts.
    pub fn every(&self, period: f64) -> impl Iterator<Item = f64> {
        let starts = (0..).map(move |count| self.begins + period * f64::from(count));
        starts.take_while(|&start| start < self.ends())
    }
}
