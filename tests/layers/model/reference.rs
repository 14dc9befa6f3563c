//! What the layers should do, with no futures, locks or shortcuts. Times are in milliseconds.

use std::{collections::BTreeMap, task::Poll};

use tower_hystrix::{ErrorKind, Event};

use super::circuit::{Circuit, Counted, Limit, Times};
use crate::backend::{Ending, Part, SPARE};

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

/// How a call ended, as it passes a layer on its way out.
#[derive(Clone, Copy)]
enum Exit {
    Answered(Answer),
    Dropped,
}

/// A layer that a call is inside.
#[derive(Clone, Copy)]
enum Frame {
    /// Where a command counts the call: outside its first breaker, timeout or bulkhead.
    Meter(Times),
    Fallback,
    Breaker {
        request: usize,
        changes: u32,
        times: Times,
    },
    Timeout(Limit),
    Permit,
}

#[derive(Clone, Copy)]
enum Awaits {
    Backend {
        request: usize,
        number: u32,
    },
    Flight {
        index: usize,
        follower: Option<Follower>,
    },
    Nothing(Answer),
}

/// A caller that shares another's flight, and may yet make a call of its own.
#[derive(Clone, Copy)]
struct Follower {
    request: usize,
    depth: usize,
    joined: u64,
    limit: Option<Limit>,
}

/// A call's way down through the layers, as far as the cache or the backend.
struct Descent {
    frames: Vec<Frame>,
    awaits: Awaits,
    /// What the breaker has made of the error that is on its way out.
    verdict: Option<Event>,
}

/// The part of a call below the cache, which callers share.
struct Flight {
    descent: Option<Descent>,
    answer: Poll<Answer>,
    /// What the breaker in the flight made of its error.
    verdict: Option<Event>,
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
            circuit: Circuit::new(),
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
        let descent = self.descend(0, self.endings.len(), key, None);
        self.endings.push(ending);
        self.callers.push(Some(descent));
    }

    pub(super) fn end(&mut self, request: usize, ending: Ending) {
        self.endings[request].get_or_insert(ending);
    }

    pub(super) fn leave(&mut self, caller: usize) {
        if let Some(mut descent) = self.callers[caller].take() {
            self.abandon(&mut descent, 0);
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

    pub(super) fn next_deadline(&self) -> u64 {
        let shared = self.flights.iter().map(|flight| &flight.descent);
        let frames = self
            .callers
            .iter()
            .chain(shared)
            .flatten()
            .flat_map(|it| &it.frames);
        let deadlines = frames.filter_map(|frame| match frame {
            Frame::Timeout(limit) => Some(limit.deadline),
            _ => None,
        });
        deadlines.min().unwrap_or(u64::MAX)
    }

    /// `callers` is the timeout above the cache, if the call has come through that.
    fn descend(
        &mut self,
        from: usize,
        request: usize,
        key: Option<u32>,
        mut callers: Option<Limit>,
    ) -> Descent {
        // Only a timeout on the same side of the cache is a layer's own.
        let mut stack = self.order[from..]
            .iter()
            .take_while(|&&it| it != Part::Cache || key.is_none());
        let own = stack
            .any(|&it| it == Part::Timeout)
            .then_some(self.settings.timeout);
        let (mut frames, verdict) = (Vec::new(), None);
        for depth in from..self.order.len() {
            let times = Times {
                started: self.now,
                own,
                callers,
            };
            frames.extend((depth == self.meter_depth()).then_some(Frame::Meter(times)));
            match self.enter(depth, request, key, times) {
                Ok(frame) => frames.extend(frame),
                Err(awaits) => {
                    return Descent {
                        frames,
                        awaits,
                        verdict,
                    };
                }
            }
            if let Some(&Frame::Timeout(limit)) = frames.last() {
                callers = Some(limit);
            }
            if let (Part::Fallback, Some(limit)) = (self.order[depth], &mut callers) {
                limit.reserved = (limit.deadline.saturating_sub(self.now) / 10).min(50);
                limit.deadline -= limit.reserved;
            }
        }
        self.executions += 1;
        let awaits = Awaits::Backend {
            request,
            number: self.executions,
        };
        Descent {
            frames,
            awaits,
            verdict,
        }
    }

    /// `Err` if the call goes no further down.
    fn enter(
        &mut self,
        depth: usize,
        request: usize,
        key: Option<u32>,
        times: Times,
    ) -> Result<Option<Frame>, Awaits> {
        let refusal = |kind| Err(Awaits::Nothing(Answer::Error(kind)));
        Ok(Some(match (self.order[depth], key) {
            (Part::Cache, None) => return Ok(None),
            (Part::Cache, Some(key)) => return Err(self.join(depth, request, key, times.callers)),
            (Part::Fallback, _) => Frame::Fallback,
            (Part::Timeout, _) => Frame::Timeout(Limit {
                deadline: self.now + self.settings.timeout,
                timeout: self.settings.timeout,
                reserved: 0,
            }),
            (Part::Breaker, _) if !self.circuit.admit(self.now, self.settings, request) => {
                return refusal(ErrorKind::ShortCircuited);
            }
            (Part::Breaker, _) => Frame::Breaker {
                request,
                changes: self.circuit.changes,
                times,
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

    fn join(&mut self, depth: usize, request: usize, key: u32, limit: Option<Limit>) -> Awaits {
        if let Some(&index) = self.entries.get(&key) {
            self.flights[index].callers += 1;
            let follower = Some(Follower {
                request,
                depth,
                joined: self.now,
                limit,
            });
            return Awaits::Flight { index, follower };
        }
        let (descent, index) = (
            Some(self.descend(depth + 1, request, None, limit)),
            self.flights.len(),
        );
        self.flights.push(Flight {
            descent,
            answer: Poll::Pending,
            verdict: None,
            callers: 1,
        });
        self.entries.insert(key, index);
        Awaits::Flight {
            index,
            follower: None,
        }
    }

    fn poll_flight(&mut self, index: usize) -> Poll<Answer> {
        let Some(mut descent) = self.flights[index].descent.take() else {
            return self.flights[index].answer;
        };
        let answer = self.ascend(&mut descent);
        self.flights[index].verdict = descent.verdict;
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

    /// The answer from below the call's last layer.
    fn poll_below(&mut self, descent: &mut Descent) -> Poll<Answer> {
        match descent.awaits {
            Awaits::Nothing(answer) => Poll::Ready(answer),
            Awaits::Backend { request, number } => match self.endings[request] {
                None => Poll::Pending,
                Some(Ending::Success) => Poll::Ready(Answer::Response(number)),
                Some(Ending::Failure) => Poll::Ready(Answer::Error(ErrorKind::Failure)),
                Some(Ending::BadRequest) => Poll::Ready(Answer::Error(ErrorKind::BadRequest)),
                Some(Ending::Panic) => Poll::Ready(Answer::Panic),
            },
            Awaits::Flight { index, follower } => {
                let answer = std::task::ready!(self.poll_flight(index));
                descent.verdict = self.flights[index].verdict;
                let Some(Follower {
                    request,
                    depth,
                    joined,
                    limit,
                }) = follower
                else {
                    return Poll::Ready(answer);
                };
                let has_time = limit.is_some_and(|it| !it.is_near(joined, self.now));
                if descent.verdict == Some(Event::DeadlineExceeded) && has_time {
                    let own = self.descend(depth + 1, request, None, limit);
                    descent.frames.extend(own.frames);
                    (descent.awaits, descent.verdict) = (own.awaits, None);
                    return self.poll_below(descent);
                }
                let is_hit = depth < self.meter_depth() && answer != Answer::Panic;
                *self.events.entry(Event::ResponseFromCache).or_default() += u64::from(is_hit);
                Poll::Ready(answer)
            }
        }
    }

    /// Takes the call back up, if it has an answer or its time is over.
    fn ascend(&mut self, descent: &mut Descent) -> Poll<Answer> {
        let answer = self.poll_below(descent);
        let is_over =
            |it: &Frame| matches!(it, Frame::Timeout(limit) if limit.deadline <= self.now);
        let mut answer = match (answer, descent.frames.iter().position(is_over)) {
            (Poll::Ready(answer), _) => answer,
            (Poll::Pending, None) => return Poll::Pending,
            (Poll::Pending, Some(timeout)) => {
                self.abandon(descent, timeout);
                Answer::Error(ErrorKind::Timeout)
            }
        };
        while let Some(frame) = descent.frames.pop() {
            self.exit(frame, Exit::Answered(answer), &mut descent.verdict);
            if let (Frame::Fallback, Answer::Error(kind)) = (frame, answer)
                && kind != ErrorKind::BadRequest
            {
                *self.events.entry(Event::FallbackSuccess).or_default() += 1;
                (answer, descent.verdict) = (Answer::Response(SPARE), None);
            }
        }
        Poll::Ready(answer)
    }

    /// Drops the call from frame `from` down.
    fn abandon(&mut self, descent: &mut Descent, from: usize) {
        if let Awaits::Flight { index, .. } = descent.awaits {
            let flight = &mut self.flights[index];
            flight.callers -= 1;
            if let Some(mut shared) = flight.descent.take_if(|_| flight.callers == 0) {
                self.abandon(&mut shared, 0);
                self.entries.retain(|_, flight| *flight != index);
            }
        }
        for frame in descent.frames.split_off(from).into_iter().rev() {
            self.exit(frame, Exit::Dropped, &mut None);
        }
    }

    /// The call's event, and what the breaker counts it as.
    fn judge(&self, exit: Exit, times: Times) -> (Event, Option<Counted>) {
        let silence = self.circuit.judge_silence(self.now, self.settings, times);
        let is_at_deadline = times
            .callers
            .is_some_and(|it| it.is_near(times.started, self.now));
        let Exit::Answered(answer) = exit else {
            return match silence {
                Some(_) => (Event::Timeout, silence),
                None if is_at_deadline => (Event::DeadlineExceeded, None),
                None => (Event::Cancelled, None),
            };
        };
        match answer {
            Answer::Response(_) => (
                Event::Success,
                Some(Counted::Success(self.now - times.started)),
            ),
            Answer::Error(ErrorKind::BadRequest) => (Event::BadRequest, None),
            Answer::Error(ErrorKind::ShortCircuited) => (Event::ShortCircuited, None),
            Answer::Error(ErrorKind::SemaphoreRejected) => {
                (Event::SemaphoreRejected, Some(Counted::Rejection))
            }
            Answer::Error(ErrorKind::Timeout) => (Event::Timeout, Some(Counted::Timeout)),
            Answer::Error(_) if is_at_deadline => (
                silence.map_or(Event::DeadlineExceeded, |_| Event::Failure),
                silence,
            ),
            Answer::Error(_) | Answer::Panic => (Event::Failure, Some(Counted::Failure)),
        }
    }

    fn exit(&mut self, frame: Frame, exit: Exit, verdict: &mut Option<Event>) {
        match frame {
            Frame::Meter(times) => {
                let event = verdict.unwrap_or_else(|| self.judge(exit, times).0);
                *self.events.entry(event).or_default() += 1;
            }
            Frame::Permit => self.permits -= 1,
            Frame::Breaker {
                request,
                changes,
                mut times,
            } => {
                let (event, counted) = self.judge(exit, times);
                *verdict = Some(event);
                if matches!(exit, Exit::Answered(Answer::Panic)) {
                    times.started = self.now;
                }
                let is_current = changes == self.circuit.changes;
                self.circuit.finish(request);
                if is_current {
                    self.circuit
                        .record(self.now, self.settings, request, times.started, counted);
                }
            }
            Frame::Fallback | Frame::Timeout(_) => {}
        }
    }
}
