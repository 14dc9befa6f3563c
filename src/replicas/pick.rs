//! Chooses the replica for one attempt, in constant time and with no lock.
//!
//! Replicas take turns, so a healthy set is served round robin. A replica loses its turn to one of
//! two others, drawn at random, if that is clearly better.

use super::replica::{Replica, Trial};
use crate::support::Id;

/// The most attempts of one call.
const MAX_ATTEMPTS: usize = 8;
const CHALLENGERS: usize = 2;
/// How many replicas are looked at in search of challengers that are not down.
const MAX_LOOKS: usize = 64;

/// The replicas that a call has been to.
pub(super) struct Tried {
    ids: [Id; MAX_ATTEMPTS],
    count: usize,
}

impl Tried {
    pub(super) const NONE: Self = Self {
        ids: [Id::RESERVED; MAX_ATTEMPTS],
        count: 0,
    };

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.count == MAX_ATTEMPTS
    }

    pub(super) fn add(&mut self, replica: &Replica) {
        self.ids[self.count] = replica.id;
        self.count += 1;
    }

    fn contains(&self, replica: &Replica) -> bool {
        self.ids[..self.count].contains(&replica.id)
    }
}

/// The replica for a call's first attempt. `None` if there are no `members`.
#[inline]
pub(super) fn in_turn<M: AsRef<Replica>>(
    members: &[M],
    turn: usize,
) -> Option<(&M, Option<Trial>)> {
    let own = &members[turn.checked_rem(members.len())?];
    let replica = own.as_ref();
    let challengers = from_anywhere(members)
        .filter(|it| it.as_ref().id != replica.id && !it.as_ref().is_down())
        .take(CHALLENGERS);
    let holder = Some(own).filter(|_| !replica.is_down());
    // If all are down, none is worse than the others.
    let best = best_of(holder.into_iter().chain(challengers)).unwrap_or(own);
    if best.as_ref().id == replica.id {
        replica.keep_turn();
    } else if let Some(trial) = replica.lose_turn(best.as_ref()) {
        return Some((own, Some(trial)));
    }
    Some((best, None))
}

/// The replica for a further attempt. `None` if the call has been to all.
pub(super) fn elsewhere<'a, M: AsRef<Replica>>(members: &'a [M], tried: &Tried) -> Option<&'a M> {
    let mut untried = from_anywhere(members).filter(|it| !tried.contains(it.as_ref()));
    let up = untried.clone().filter(|it| !it.as_ref().is_down());
    best_of(up.take(CHALLENGERS + 1)).or_else(|| untried.next())
}

/// `members` are in random order, so replicas that fail together are not side by side.
#[inline]
fn from_anywhere<M>(members: &[M]) -> impl Iterator<Item = &M> + Clone {
    let (before, after) = members.split_at(fastrand::usize(..members.len().max(1)));
    after.iter().chain(before).take(MAX_LOOKS)
}

/// The first, unless a later one is clearly better.
#[inline]
fn best_of<'a, M: AsRef<Replica>>(candidates: impl Iterator<Item = &'a M>) -> Option<&'a M> {
    let judged = candidates.map(|member| (member, member.as_ref().rating()));
    let best = judged.reduce(|best, next| match next.1.is_clearly_better_than(&best.1) {
        true => next,
        false => best,
    });
    best.map(|(member, _)| member)
}
