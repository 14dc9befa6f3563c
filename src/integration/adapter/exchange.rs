//! What the outer end of an adapter tells the layers inside it about one request.

use http::HeaderName;

use super::Treatment;
use crate::{
    context::Deadline,
    support::{Id, Timestamp},
};

/// It travels in the request's extensions, since a shared or buffered call is not always run by its
/// own caller. To save an allocation, a server adds it only when it is needed.
#[derive(Clone, Default)]
pub(crate) struct Exchange {
    pub(crate) sender: Sender,
    pub(super) treatment: Treatment,
    pub(super) deadline_header: Option<HeaderName>,
    /// The deadline in the request's own header.
    pub(super) asked: Option<Timestamp>,
    /// The deadline that the code which makes the call was given by its own caller.
    pub(super) inherited: Option<Timestamp>,
    /// When the request's body went quiet, if the adapter has already waited for it.
    pub(super) quiet_since: Option<Timestamp>,
    /// If the stack's commands only observe, the deadline with which the request enters it.
    pub(super) observed_under: Option<Deadline>,
}

impl Exchange {
    pub(crate) fn deadline_header(&self) -> Option<&HeaderName> {
        self.deadline_header.as_ref()
    }
}

/// What a cache must know about whatever is below the stack.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sender {
    /// Clients may add credentials of their own, so two of them never share an answer.
    pub(crate) client: Option<Id>,
    /// The call has inputs that are not in its request.
    pub(crate) is_opaque: bool,
    /// Its caller gave it extensions, which a layer further in may make credentials of.
    pub(crate) has_extensions: bool,
    /// The call cannot go on without its caller.
    pub(crate) is_borrowed: bool,
}
