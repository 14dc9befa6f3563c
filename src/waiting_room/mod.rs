//! Where calls wait for a permit, a thread or a rate limit.
//!
//! [`Room`] decides who may wait and who goes next. It is handed the time, and knows nothing of
//! locks, timers or what is waited for.

mod caller;
mod entry;
mod lines;
mod pace;
mod precedence;
mod room;
mod rules;
mod tasks;
#[cfg(test)]
mod tests;
mod timer;

pub(crate) use caller::{Caller, Claim};
pub(crate) use entry::{Entered, Queue, Stay, Terms};
pub(crate) use lines::Ticket;
pub(crate) use pace::Pace;
pub(crate) use precedence::Precedence;
pub(crate) use room::{Arrival, Room};
pub(crate) use rules::LineAge;
pub(crate) use tasks::{Tasks, Turn};
pub(crate) use timer::WaitTimer;
