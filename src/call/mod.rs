//! The parts that layers build a call from.

mod admission;
mod dispatch;
mod finishing;
mod remainder;
mod timer;
mod watch;

pub(crate) use admission::{Admission, check_deadline};
pub(crate) use dispatch::Dispatch;
pub(crate) use finishing::{Finishing, Terms};
pub(crate) use remainder::finish_on_this_thread;
pub(crate) use timer::Timer;
pub(crate) use watch::Watch;
