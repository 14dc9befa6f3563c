//! Picks the bulkhead of a command that sets no strategy: the more specific setting decides.

use super::{Assignments, Isolation, Property, Standing, ValueSource, table};

/// How many commands a setting is meant for, from the most to the fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Default,
    Group,
    Own,
}

/// One level of the ranking, if anything is set there.
pub(super) type Level<'a> = (Reach, Option<&'a Assignments>);

/// The most specific setting that `matches`. `levels` go from weakest to strongest.
pub(super) fn most_specific<'a>(
    levels: &[Level<'a>],
    matches: impl Fn(&Property) -> bool,
) -> Option<(Reach, &'a ValueSource)> {
    levels.iter().rev().find_map(|&(reach, assignments)| {
        let found = assignments?.iter().find(|held| matches(held.property))?;
        Some((reach, &found.source))
    })
}

/// Returns the isolation that the settings imply, and the setting that decided it. Returns `None`
/// if no setting asks for a thread pool.
pub(super) fn implied(
    command: &[Level<'_>],
    pool: &[Level<'_>],
) -> Option<(Isolation, ValueSource)> {
    let chosen_pool = most_specific(command, |property| property == &*table::THREAD_POOL_KEY);
    let sized_pool = || most_specific(pool, |property| property.standing != Standing::Moot);
    let (threads_reach, threads_cause) = chosen_pool.or_else(sized_pool)?;
    Some(match most_specific(command, Property::is_of_semaphore) {
        Some((reach, cause)) if reach > threads_reach => (Isolation::Semaphore, cause.clone()),
        // A tie goes to threads, which are Hystrix's default.
        _ => (Isolation::Thread, threads_cause.clone()),
    })
}
