//! Chooses the replica for one attempt, in constant time and with no lock.
//!
//! Replicas take turns, so a healthy set is served round robin. A replica loses its turn to one of
//! two others, drawn at random, if that is clearly better.

use arrayvec::ArrayVec;

use super::{replica::Trial, service::ReplicaMember};
use crate::support::Id;

/// The most attempts of one call.
const MAX_ATTEMPTS: usize = 8;
const CHALLENGERS: usize = 2;
/// How many replicas are looked at in search of challengers that are not down.
const MAX_LOOKS: usize = 64;

/// The replicas that a call has been to.
pub(super) type Tried = ArrayVec<Id, MAX_ATTEMPTS>;

/// The replica for a call's first attempt. `None` if there are no `members`.
#[inline]
pub(super) fn in_turn<S>(
    members: &[ReplicaMember<S>],
    turn: usize,
) -> Option<(&ReplicaMember<S>, Option<Trial>)> {
    let own = &members[turn.checked_rem(members.len())?];
    let replica = &own.replica;
    let challengers = from_anywhere(members)
        .filter(|it| it.replica.id != replica.id && !it.replica.is_down())
        .take(CHALLENGERS);
    let holder = Some(own).filter(|_| !replica.is_down());
    // If all are down, none is worse than the others.
    let best = best_of(holder.into_iter().chain(challengers)).unwrap_or(own);
    if best.replica.id == replica.id {
        replica.keep_turn();
    } else if let Some(trial) = replica.lose_turn(&best.replica) {
        return Some((own, Some(trial)));
    }
    Some((best, None))
}

/// The replica for a further attempt. `None` if the call has been to all.
pub(super) fn elsewhere<'a, S>(
    members: &'a [ReplicaMember<S>],
    tried: &Tried,
) -> Option<&'a ReplicaMember<S>> {
    let mut untried = from_anywhere(members).filter(|it| !tried.contains(&it.replica.id));
    let up = untried.clone().filter(|it| !it.replica.is_down());
    best_of(up.take(CHALLENGERS + 1)).or_else(|| untried.next())
}

/// `members` are in random order, so replicas that fail together are not side by side.
#[inline]
fn from_anywhere<S>(
    members: &[ReplicaMember<S>],
) -> impl Iterator<Item = &ReplicaMember<S>> + Clone {
    let (before, after) = members.split_at(fastrand::usize(..members.len().max(1)));
    after.iter().chain(before).take(MAX_LOOKS)
}

/// The first, unless a later one is clearly better.
#[inline]
fn best_of<'a, S>(
    candidates: impl Iterator<Item = &'a ReplicaMember<S>>,
) -> Option<&'a ReplicaMember<S>> {
    let judged = candidates.map(|member| (member, member.replica.rating()));
    let best = judged.reduce(|best, next| match next.1.is_clearly_better_than(&best.1) {
        true => next,
        false => best,
    });
    best.map(|(member, _)| member)
}
