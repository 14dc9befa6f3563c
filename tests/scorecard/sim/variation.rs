//! The ways in which a row is varied, so that a policy cannot be tuned to it.

use std::fmt;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variation {
    /// Multiplies the rate of calls or, where a row has workers, their number.
    pub size: f64,
    /// Multiplies every service time.
    pub latency: f64,
    /// Service times are log-normal, with a 99th percentile of ten times the median. Otherwise they
    /// vary by half either way.
    pub has_long_tail: bool,
    /// The callers are spread over this many guards, which share the backend.
    pub clients: usize,
}

impl Variation {
    pub const NONE: Self = Self {
        size: 1.0,
        latency: 1.0,
        has_long_tail: false,
        clients: 1,
    };

    /// Each way, alone and at its most.
    #[rustfmt::skip]
    pub const EXTREMES: [Self; 6] = [
        Self { size: 0.1, ..Self::NONE },
        Self { size: 10.0, ..Self::NONE },
        Self { latency: 0.1, ..Self::NONE },
        Self { latency: 10.0, ..Self::NONE },
        Self { has_long_tail: true, ..Self::NONE },
        Self { clients: 20, ..Self::NONE },
    ];

    /// All the ways at once.
    pub fn mixed(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut factor = || 10_f64.powf(random.f64() * 2.0 - 1.0);
        Self {
            size: factor(),
            latency: factor(),
            has_long_tail: random.bool(),
            clients: if random.bool() { 20 } else { 1 },
        }
    }

    /// A service time, for a mean of 1.
    pub fn spread(&self, random: &mut Rng) -> f64 {
        if !self.has_long_tail {
            return 0.5 + random.f64();
        }
        let (radius, angle) = (1.0 - random.f64(), std::f64::consts::TAU * random.f64());
        ((-2.0 * radius.ln()).sqrt() * angle.cos() - 0.5).exp()
    }

    /// The timeout is 1 s, unless healthy calls with a mean of `slowest` seconds would not fit in
    /// it. All of the row's times are then stretched by this factor, and the timeout with them.
    pub fn stretch(&self, slowest: f64) -> f64 {
        match self.has_long_tail {
            true => (slowest / 0.125).max(1.0),
            false if slowest <= 0.5 => 1.0,
            false => slowest / 0.3,
        }
    }
}

impl fmt::Display for Variation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ways = [
            (self.size != 1.0).then(|| format!("size x{:.2}", self.size)),
            (self.latency != 1.0).then(|| format!("latency x{:.2}", self.latency)),
            self.has_long_tail.then(|| "long tail".to_owned()),
            (self.clients > 1).then(|| format!("{} clients", self.clients)),
        ];
        f.pad(&ways.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
