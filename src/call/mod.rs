//! The one future that every guarded call runs in, and its parts.

mod admission;
mod dispatch;
mod finishing;
mod guard;
mod guarded;
mod record;
mod remainder;
mod time_limit;
mod timer;

pub(crate) use admission::{Admission, check_deadline};
pub(crate) use dispatch::Dispatch;
pub(crate) use finishing::{FinishTerms, Finishing};
pub(crate) use guard::{End, Guard};
pub(crate) use guarded::{Guarded, When};
pub(crate) use record::Call;
pub(crate) use remainder::finish_on_this_thread;
pub(crate) use time_limit::TimeLimit;
pub(crate) use timer::{Alarm, Timer, check_time_to_start};
