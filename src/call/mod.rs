//! The parts that layers build a call from.

mod admission;
mod dispatch;
mod precedence;
mod timer;
mod watch;

pub(crate) use admission::{Admission, check_deadline};
pub(crate) use dispatch::Dispatch;
pub(crate) use precedence::{places_for, wait_for_priority};
pub(crate) use timer::Timer;
pub(crate) use watch::Watch;
