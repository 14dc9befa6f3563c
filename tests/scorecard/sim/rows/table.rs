//! The seventeen kinds of trouble. Times are in seconds, and trouble begins at zero.

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub name: &'static str,
    pub target: f64,
    pub load: Load,
    /// The mean service time.
    pub latency: f64,
    pub trouble: Trouble,
    /// There is no healthy spell before the trouble.
    pub is_cold: bool,
    pub length: f64,
    pub score: Score,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    /// Calls a second, to a backend that runs any number at once.
    Rate(f64),
    /// Calls a second. A smaller run of the row lasts longer, to have as many calls.
    Trickle(f64),
    /// So many at once, each second.
    Bursts(f64),
    /// A multiple of the capacity of `workers`. In the healthy spell it is a half.
    Over { workers: f64, times: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    None,
    /// One call in ten takes this long.
    SlowTenth(f64),
    Slower(f64),
    /// This share of the calls fails at once.
    Fails(f64),
    Hangs(f64),
    /// It has been down for 20 to 30 s: dead for an even seed, and hung for an odd one.
    Back,
    /// The same, and its capacity grows from a tenth over the length of the row.
    BackCold,
    /// It fails a call at once when no worker is free.
    RefusesExcess,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Score {
    /// Calls served, of those that the backend could answer in time.
    Served,
    /// The same, for the seventh of the calls that is critical.
    CriticalServed,
    NotSent,
    WaitingSpared,
    /// Answers, over the most that the backend could give.
    Answers,
    /// The same from 10 s on, within three service times.
    QuickAnswers,
}

const BUSY: Row = Row {
    name: "",
    target: 0.0,
    load: Load::Rate(1000.0),
    latency: 0.05,
    trouble: Trouble::None,
    is_cold: false,
    length: 30.0,
    score: Score::Served,
};

const OVERLOADED: Row = Row {
    load: Load::Over {
        workers: 20.0,
        times: 3.0,
    },
    score: Score::Answers,
    ..BUSY
};

#[rustfmt::skip]
pub const ROWS: [Row; 17] = [
    Row { name: "healthy, cold", target: 99.5, is_cold: true, ..BUSY },
    Row { name: "healthy, cold, in bursts", target: 99.0, is_cold: true,
          load: Load::Bursts(200.0), ..BUSY },
    Row { name: "healthy, cold, uneven", target: 99.0, is_cold: true,
          latency: 0.002, trouble: Trouble::SlowTenth(0.3), ..BUSY },
    Row { name: "five times slower", target: 95.0, trouble: Trouble::Slower(5.0), ..BUSY },
    Row { name: "dead", target: 95.0, trouble: Trouble::Fails(1.0), score: Score::NotSent, ..BUSY },
    Row { name: "hung", target: 93.0, trouble: Trouble::Hangs(1.0),
          score: Score::WaitingSpared, ..BUSY },
    Row { name: "hung, with few calls", target: 70.0, trouble: Trouble::Hangs(1.0),
          load: Load::Trickle(1.0), length: 120.0, score: Score::WaitingSpared, ..BUSY },
    Row { name: "back", target: 90.0, trouble: Trouble::Back, length: 5.0, ..BUSY },
    Row { name: "three shards of five fail", target: 95.0, trouble: Trouble::Fails(0.6), ..BUSY },
    Row { name: "one shard of four hangs", target: 90.0, trouble: Trouble::Hangs(0.25), ..BUSY },
    Row { name: "overloaded", target: 90.0, ..OVERLOADED },
    Row { name: "overloaded: quick answers", target: 90.0, score: Score::QuickAnswers, ..OVERLOADED },
    Row { name: "overloaded, small and slow", target: 75.0, latency: 0.3, length: 60.0,
          load: Load::Over { workers: 3.0, times: 3.0 }, ..OVERLOADED },
    Row { name: "overloaded, cold", target: 85.0, is_cold: true, ..OVERLOADED },
    Row { name: "refuses its excess", target: 90.0, trouble: Trouble::RefusesExcess,
          load: Load::Over { workers: 20.0, times: 4.0 }, ..OVERLOADED },
    Row { name: "back, and warming up", target: 80.0, trouble: Trouble::BackCold, length: 20.0,
          load: Load::Over { workers: 20.0, times: 0.8 }, ..OVERLOADED },
    Row { name: "overloaded: critical calls", target: 95.0, score: Score::CriticalServed, ..OVERLOADED },
];
