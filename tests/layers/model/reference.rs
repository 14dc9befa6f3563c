//! What the layers should do, with no futures, locks or shortcuts. Times are in milliseconds.

use std::{collections::BTreeMap, task::Poll};

use CircuitState::{Closed, HalfOpen, Open};
use tower_hystrix::{CircuitState, ErrorKind, Event};

use crate::support::{Ending, Part, SPARE};

const BUCKETS: u64 = 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) timeout: u64,
    pub(super) limit: usize,
    pub(super) volume: u32,
    pub(super) percentage: u32,
    pub(super) sleep: u64,
    pub(super) window: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Response(u32),
    Error(ErrorKind),
    Panic,
}

impl Answer {
    fn event(self) -> Event {
        match self {
            Self::Response(_) => Event::Success,
            Self::Error(ErrorKind::BadRequest) => Event::BadRequest,
            Self::Error(ErrorKind::Timeout) => Event::Timeout,
            Self::Error(ErrorKind::ShortCircuited) => Event::ShortCircuited,
            Self::Error(ErrorKind::SemaphoreRejected) => Event::SemaphoreRejected,
            Self::Error(_) | Self::Panic => Event::Failure,
        }
    }
}

pub(super) struct Circuit {
    pub(super) state: CircuitState,
    forced: Option<CircuitState>,
    /// How many changes of state there have been.
    changes: u32,
    changed_at: u64,
    /// When the buckets began, and each counted call's end.
    closed_at: u64,
    counted: Vec<(u64, Event)>,
    /// The newest probe's request and start, while it runs.
    probe: Option<(usize, u64)>,
}

impl Circuit {
    fn enter(&mut self, now: u64, state: CircuitState) {
        (self.state, self.changes, self.changed_at, self.probe) =
            (state, self.changes + 1, now, None);
        if state == Closed {
            (self.closed_at, self.counted) = (now, Vec::new());
        }
    }

    pub(super) fn force(&mut self, now: u64, forced: Option<CircuitState>) {
        let released = (self.forced == Some(Open)).then_some(Closed);
        if let Some(state) = forced.or(released).filter(|&state| state != self.state) {
            self.enter(now, state);
        }
        self.forced = forced;
    }

    fn admit(&mut self, now: u64, settings: Settings, request: usize) -> bool {
        let waiting_since = match self.state {
            Closed => return true,
            Open => Some(self.changed_at),
            HalfOpen => self.probe.map(|(_, since)| since),
        };
        if self.forced.is_some() || waiting_since.is_some_and(|since| now < since + settings.sleep)
        {
            return false;
        }
        if self.state == Open {
            self.enter(now, HalfOpen);
        }
        self.probe = Some((request, now));
        true
    }

    fn count(&self, now: u64, settings: Settings, matches: fn(Event) -> bool) -> u64 {
        let bucket = |time| (time - self.closed_at) / (settings.window / BUCKETS);
        let counts = |&&(time, event): &&_| bucket(now) - bucket(time) < BUCKETS && matches(event);
        self.counted.iter().filter(counts).count() as u64
    }

    fn health(&self, now: u64, settings: Settings) -> (u64, u64) {
        let errors = self.count(now, settings, |event| event != Event::Success);
        (self.count(now, settings, |_| true), errors)
    }

    fn record(&mut self, now: u64, settings: Settings, request: usize, event: Event) {
        let is_verdict = matches!(event, Event::Success | Event::Failure | Event::Timeout);
        if self.state == HalfOpen {
            self.probe.take_if(|(probe, _)| *probe == request);
            if event == Event::Success {
                self.enter(now, Closed);
                self.counted.push((now, event));
            } else if is_verdict {
                self.enter(now, Open);
            }
            return;
        }
        let all_hang = self.count(now, settings, |event| event == Event::Timeout) > 0
            && self.count(now, settings, |event| event == Event::Success) == 0;
        if is_verdict || (event == Event::SemaphoreRejected && all_hang) {
            self.counted.push((now, event));
            let (calls, errors) = self.health(now, settings);
            let is_high = errors * 100 >= calls * u64::from(settings.percentage);
            if self.forced.is_none() && calls >= settings.volume.into() && is_high {
                self.enter(now, Open);
            }
        }
    }
}

/// A layer that a call is inside.
#[derive(Clone, Copy)]
enum Frame {
    /// Where a command counts the call: outside its first breaker, timeout or bulkhead.
    Meter,
    Fallback,
    Breaker {
        request: usize,
        changes: u32,
    },
    Timeout {
        deadline: u64,
    },
    Permit,
}

#[derive(Clone, Copy)]
enum Awaits {
    Backend { request: usize, number: u32 },
    Flight { index: usize, is_hit: bool },
    Nothing(Answer),
}

/// A call's way down through the layers, as far as the cache or the backend.
struct Descent {
    frames: Vec<Frame>,
    awaits: Awaits,
}

/// The part of a call below the cache, which callers share.
struct Flight {
    descent: Option<Descent>,
    answer: Poll<Answer>,
    callers: usize,
}

pub(super) struct Model {
    pub(super) now: u64,
    pub(super) settings: Settings,
    pub(super) circuit: Circuit,
    pub(super) permits: usize,
    pub(super) executions: u32,
    pub(super) events: BTreeMap<Event, u64>,
    order: Vec<Part>,
    /// How each request's work ends, once that is decided.
    endings: Vec<Option<Ending>>,
    callers: Vec<Option<Descent>>,
    flights: Vec<Flight>,
    entries: BTreeMap<u32, usize>,
}

impl Model {
    pub(super) fn new(order: &[Part], settings: Settings) -> Self {
        Self {
            now: 0,
            settings,
            circuit: Circuit {
                state: Closed,
                forced: None,
                changes: 0,
                changed_at: 0,
                closed_at: 0,
                counted: Vec::new(),
                probe: None,
            },
            permits: 0,
            executions: 0,
            events: BTreeMap::new(),
            order: order.to_vec(),
            endings: Vec::new(),
            callers: Vec::new(),
            flights: Vec::new(),
            entries: BTreeMap::new(),
        }
    }

    pub(super) fn health(&self) -> (u64, u64) {
        self.circuit.health(self.now, self.settings)
    }

    /// How many calls the backend is working on.
    pub(super) fn running(&self) -> usize {
        let shared = self.flights.iter().map(|flight| &flight.descent);
        let descents = self.callers.iter().chain(shared).flatten();
        descents
            .filter(|it| matches!(it.awaits, Awaits::Backend { .. }))
            .count()
    }

    pub(super) fn call(&mut self, key: Option<u32>, ending: Option<Ending>) {
        let descent = self.descend(0, self.endings.len(), key);
        self.endings.push(ending);
        self.callers.push(Some(descent));
    }

    pub(super) fn end(&mut self, request: usize, ending: Ending) {
        self.endings[request].get_or_insert(ending);
    }

    pub(super) fn leave(&mut self, caller: usize) {
        if let Some(mut descent) = self.callers[caller].take() {
            self.abandon(&mut descent, 0, Event::Cancelled);
        }
    }

    pub(super) fn invalidate(&mut self, key: u32) {
        self.entries.remove(&key);
    }

    pub(super) fn poll(&mut self, caller: usize) -> Poll<Answer> {
        let mut descent = self.callers[caller].take().unwrap();
        let answer = self.ascend(&mut descent);
        self.callers[caller] = answer.is_pending().then_some(descent);
        answer
    }

    fn meter_depth(&self) -> usize {
        let is_guard = |part: &Part| !matches!(part, Part::Cache | Part::Fallback);
        self.order.iter().position(is_guard).unwrap()
    }

    fn descend(&mut self, from: usize, request: usize, key: Option<u32>) -> Descent {
        let mut frames = Vec::new();
        for depth in from..self.order.len() {
            frames.extend((depth == self.meter_depth()).then_some(Frame::Meter));
            match self.enter(depth, request, key) {
                Ok(frame) => frames.extend(frame),
                Err(awaits) => return Descent { frames, awaits },
            }
        }
        self.executions += 1;
        let awaits = Awaits::Backend {
            request,
            number: self.executions,
        };
        Descent { frames, awaits }
    }

    /// `Err` if the call goes no further down.
    fn enter(
        &mut self,
        depth: usize,
        request: usize,
        key: Option<u32>,
    ) -> Result<Option<Frame>, Awaits> {
        let refusal = |kind| Err(Awaits::Nothing(Answer::Error(kind)));
        Ok(Some(match (self.order[depth], key) {
            (Part::Cache, None) => return Ok(None),
            (Part::Cache, Some(key)) => return Err(self.join(depth, request, key)),
            (Part::Fallback, _) => Frame::Fallback,
            (Part::Timeout, _) => Frame::Timeout {
                deadline: self.now + self.settings.timeout,
            },
            (Part::Breaker, _) if !self.circuit.admit(self.now, self.settings, request) => {
                return refusal(ErrorKind::ShortCircuited);
            }
            (Part::Breaker, _) => Frame::Breaker {
                request,
                changes: self.circuit.changes,
            },
            (Part::Bulkhead, _) if self.permits >= self.settings.limit => {
                return refusal(ErrorKind::SemaphoreRejected);
            }
            (Part::Bulkhead, _) => {
                self.permits += 1;
                Frame::Permit
            }
        }))
    }

    fn join(&mut self, depth: usize, request: usize, key: u32) -> Awaits {
        if let Some(&index) = self.entries.get(&key) {
            self.flights[index].callers += 1;
            return Awaits::Flight {
                index,
                is_hit: depth < self.meter_depth(),
            };
        }
        let (descent, index) = (
            Some(self.descend(depth + 1, request, None)),
            self.flights.len(),
        );
        self.flights.push(Flight {
            descent,
            answer: Poll::Pending,
            callers: 1,
        });
        self.entries.insert(key, index);
        Awaits::Flight {
            index,
            is_hit: false,
        }
    }

    fn poll_flight(&mut self, index: usize) -> Poll<Answer> {
        let Some(mut descent) = self.flights[index].descent.take() else {
            return self.flights[index].answer;
        };
        let answer = self.ascend(&mut descent);
        self.flights[index].descent = answer.is_pending().then_some(descent);
        self.flights[index].answer = answer.map(|answer| match answer {
            Answer::Panic => Answer::Error(ErrorKind::Failure),
            answer => answer,
        });
        if matches!(answer, Poll::Ready(Answer::Error(_) | Answer::Panic)) {
            self.entries.retain(|_, flight| *flight != index);
        }
        answer
    }

    /// Takes the call back up, if it has an answer or its time is over.
    fn ascend(&mut self, descent: &mut Descent) -> Poll<Answer> {
        let answer = match descent.awaits {
            Awaits::Nothing(answer) => Poll::Ready(answer),
            Awaits::Backend { request, number } => match self.endings[request] {
                None => Poll::Pending,
                Some(Ending::Success) => Poll::Ready(Answer::Response(number)),
                Some(Ending::Failure) => Poll::Ready(Answer::Error(ErrorKind::Failure)),
                Some(Ending::BadRequest) => Poll::Ready(Answer::Error(ErrorKind::BadRequest)),
                Some(Ending::Panic) => Poll::Ready(Answer::Panic),
            },
            Awaits::Flight { index, is_hit } => self.poll_flight(index).map(|answer| {
                *self.events.entry(Event::ResponseFromCache).or_default() += u64::from(is_hit);
                answer
            }),
        };
        let is_over =
            |it: &Frame| matches!(it, Frame::Timeout { deadline } if *deadline <= self.now);
        let mut answer = match (answer, descent.frames.iter().position(is_over)) {
            (Poll::Ready(answer), _) => answer,
            (Poll::Pending, None) => return Poll::Pending,
            (Poll::Pending, Some(timeout)) => {
                self.abandon(descent, timeout, Event::Timeout);
                Answer::Error(ErrorKind::Timeout)
            }
        };
        while let Some(frame) = descent.frames.pop() {
            self.exit(frame, answer.event());
            if let (Frame::Fallback, Answer::Error(kind)) = (frame, answer)
                && kind != ErrorKind::BadRequest
            {
                *self.events.entry(Event::FallbackSuccess).or_default() += 1;
                answer = Answer::Response(SPARE);
            }
        }
        Poll::Ready(answer)
    }

    /// Drops the call from frame `from` down.
    fn abandon(&mut self, descent: &mut Descent, from: usize, event: Event) {
        if let Awaits::Flight { index, .. } = descent.awaits {
            let flight = &mut self.flights[index];
            flight.callers -= 1;
            if let Some(mut shared) = flight.descent.take_if(|_| flight.callers == 0) {
                self.abandon(&mut shared, 0, event);
                self.entries.retain(|_, flight| *flight != index);
            }
        }
        for frame in descent.frames.split_off(from) {
            self.exit(frame, event);
        }
    }

    fn exit(&mut self, frame: Frame, event: Event) {
        match frame {
            Frame::Meter => *self.events.entry(event).or_default() += 1,
            Frame::Permit => self.permits -= 1,
            Frame::Breaker { request, changes } if changes == self.circuit.changes => {
                self.circuit.record(self.now, self.settings, request, event);
            }
            Frame::Breaker { .. } | Frame::Fallback | Frame::Timeout { .. } => {}
        }
    }
}
