//! What happens in one exchange.

use fastrand::Rng;

use crate::support::adapters::{ADAPTERS, Via};

pub use crate::support::times::ms;

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    /// The head comes within the default timeout, and no body stalls.
    Sound,
    /// Half of the exchanges have a [`Fault`].
    Troubled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    LateHead,
    FailingStatus,
    StalledRequest,
    StalledResponse,
    BrokenResponse,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wire {
    Http1,
    Http2,
    Grpc,
}

/// When the peer answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    AfterRequest,
    /// It sends its head at once, and its body after the request's.
    HeadFirst,
    /// It echoes each piece, and the caller sends the next only once it has that echo.
    Conversation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    InMemory,
    Sized,
    Unsized,
    WithTrailers,
}

/// One body. In gRPC each piece is a message.
#[derive(Clone, Debug)]
pub struct Flow {
    pub media_type: &'static str,
    pub framing: Framing,
    /// The pause before each piece, in ms, and its length.
    pub pieces: Vec<(u64, usize)>,
    pub pause_at_end: u64,
}

#[derive(Debug)]
pub struct Plan {
    #[allow(dead_code, reason = "a failure prints it")]
    seed: u64,
    pub wire: Wire,
    pub via: Via,
    pub guards_caller: bool,
    pub guards_peer: bool,
    /// A proxy with both of its sides guarded stands between them.
    pub has_gateway: bool,
    pub method: &'static str,
    pub header: Option<(&'static str, &'static str)>,
    pub redirect: Option<u16>,
    pub order: Order,
    pub request: Flow,
    /// How many bytes of the request the peer reads in a ms.
    pub reading_rate: Option<usize>,
    /// How long the peer works before its head.
    pub work: u64,
    /// An HTTP status, or a gRPC code.
    pub status: u16,
    pub response: Flow,
    /// How long the caller leaves the response unread.
    pub callers_delay: u64,
    pub fault: Option<Fault>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn one_in(rng: &mut Rng, n: u8) -> bool {
    rng.u8(..n) == 0
}

impl Flow {
    const EMPTY: Self = Self {
        media_type: "text/plain",
        framing: Framing::InMemory,
        pieces: Vec::new(),
        pause_at_end: 0,
    };

    pub fn length(&self) -> usize {
        self.pieces.iter().map(|&(_, length)| length).sum()
    }

    /// `readers` is how many guards read it ahead as a response.
    fn random(rng: &mut Rng, wire: Wire, readers: usize) -> Self {
        use Framing::*;
        let streams = ["text/event-stream", "application/x-ndjson; charset=utf-8"];
        let (media_type, may_stay_quiet) = match wire {
            Wire::Grpc => ("application/grpc", true),
            _ if one_in(rng, 4) => (pick(rng, &streams), true),
            _ => ("application/json", false),
        };
        let framing = pick(rng, &[InMemory, Sized, Unsized, WithTrailers]);
        // Most lengths are close to one at which something changes.
        let near = pick(
            rng,
            &[
                0,
                0,
                9,
                9,
                999,
                16 << 10,
                64 << 10,
                64 << 10,
                300_000,
                1 << 20,
            ],
        );
        let length = match one_in(rng, 30) {
            true => rng.usize(..3_500_000),
            false => (near + rng.usize(..3)).saturating_sub(1),
        };
        let count = if framing == InMemory {
            1
        } else {
            pick(rng, &[1, 2, 3, 8, 25])
        };
        let mut cuts: Vec<_> = (1..count)
            .map(|_| rng.usize(..=length))
            .chain([0, length])
            .collect();
        cuts.sort_unstable();
        let lengths = cuts.windows(2).map(|pair| pair[1] - pair[0]);

        let usual = pick(rng, &[0, 0, 20, 150, 400]);
        let longest = if may_stay_quiet { 40_000 } else { 28_000 };
        let mut long_pause = one_in(rng, 4).then(|| pick(rng, &[990, 1010, 1500, 4000, longest]));
        let mut next_pause = |has_shown_itself: bool| {
            let may_pause = may_stay_quiet || has_shown_itself;
            let long = long_pause.take_if(|_| may_pause && one_in(rng, 2));
            if framing == InMemory {
                0
            } else {
                long.unwrap_or(rng.u64(..=usual))
            }
        };
        // A plain response has stalled if it goes quiet before it has shown that it keeps coming.
        // A guard passes on at once what it has read ahead, so the next one must see that anew.
        let (mut pieces, mut shown, mut since_first) = (Vec::new(), 0, 0);
        for length in lengths.filter(|&length| length > 0 || wire == Wire::Grpc) {
            let pause = next_pause(shown >= readers);
            since_first += if pieces.is_empty() { 0 } else { pause };
            if since_first > 150 {
                (shown, since_first) = (shown + 1, 0);
            }
            pieces.push((pause, length));
        }
        let pause_at_end = if framing == Sized {
            0
        } else {
            next_pause(shown >= readers)
        };
        Self {
            media_type,
            framing,
            pieces,
            pause_at_end,
        }
    }

    fn stall(&mut self) {
        self.framing = Framing::Unsized;
        self.pause_at_end = 45_000;
    }
}

impl Plan {
    pub fn random(seed: u64, traffic: Traffic) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let wire = pick(rng, &[Wire::Http1, Wire::Http2, Wire::Grpc]);
        let is_grpc = wire == Wire::Grpc;
        let method = match is_grpc {
            true => "POST",
            false => pick(
                rng,
                &[
                    "GET", "GET", "HEAD", "POST", "POST", "PUT", "PATCH", "DELETE",
                ],
            ),
        };
        let has_body = method.starts_with('P');
        let (guards_caller, guards_peer, has_gateway) = pick(
            rng,
            &[
                (true, false, false),
                (true, false, false),
                (false, true, false),
                (true, true, false),
                (false, false, true),
                (true, true, true),
            ],
        );
        let order = match rng.u8(..6) {
            0 if method != "HEAD" => Order::HeadFirst,
            1 if has_body => Order::Conversation,
            _ => Order::AfterRequest,
        };
        let is_plain_http = !is_grpc && order == Order::AfterRequest;
        let header = match is_grpc {
            true => ("grpc-timeout", "1H"),
            false if has_body => ("expect", "100-continue"),
            false => ("range", "bytes=0-"),
        };
        let reading_rate = one_in(rng, 4).then(|| pick(rng, &[300, 1000, 10_000]));
        // Reading the first 64 KiB is part of the peer's second.
        let most_work = if reading_rate.is_some() { 600 } else { 850 };
        let mut plan = Self {
            seed,
            wire,
            via: pick(rng, &ADAPTERS),
            guards_caller,
            guards_peer,
            has_gateway,
            method,
            header: one_in(rng, 5).then_some(header),
            redirect: (is_plain_http && one_in(rng, 5))
                .then(|| pick(rng, &[301, 302, 303, 307, 308])),
            order,
            request: if has_body {
                Flow::random(rng, wire, 0)
            } else {
                Flow::EMPTY
            },
            reading_rate,
            work: pick(rng, &[0, 0, 30, most_work / 2, most_work]),
            status: match is_grpc {
                true => pick(rng, &[0, 0, 0, 3, 5]),
                false if is_plain_http => pick(rng, &[200, 200, 200, 201, 204, 206, 304, 404]),
                false => 200,
            },
            response: Flow::random(
                rng,
                wire,
                usize::from(guards_caller) + usize::from(has_gateway),
            ),
            callers_delay: if one_in(rng, 12) {
                pick(rng, &[1500, 35_000])
            } else {
                0
            },
            fault: None,
        };
        if order == Order::Conversation {
            // The echo has the pauses of the caller's side.
            plan.response.media_type = plan.request.media_type;
            plan.callers_delay = plan.callers_delay.min(1500);
        }
        if traffic == Traffic::Troubled && rng.bool() {
            plan.add_fault(rng);
        }
        plan
    }

    fn add_fault(&mut self, rng: &mut Rng) {
        use Fault::*;
        let fault = pick(
            rng,
            &[
                LateHead,
                FailingStatus,
                StalledRequest,
                StalledResponse,
                BrokenResponse,
            ],
        );
        self.order = Order::AfterRequest;
        match fault {
            LateHead => self.work = 3000,
            FailingStatus => self.status = if self.wire == Wire::Grpc { 14 } else { 500 },
            StalledRequest => self.request.stall(),
            StalledResponse => self.response.stall(),
            // The pause lets the head out before the break.
            BrokenResponse => {
                (self.response.framing, self.response.pause_at_end) = (Framing::Unsized, 300)
            }
        }
        self.fault = Some(fault);
    }
}
