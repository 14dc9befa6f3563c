use std::iter::from_fn;

use super::*;
use crate::{
    context::Priority::{self, Critical, Normal, Sheddable},
    support::{Nanos, Timestamp},
};

const SECOND: Nanos = Nanos::from_millis(1000);

fn at(millis: i64) -> Timestamp {
    Timestamp(0) + Nanos::from_millis(millis)
}

fn caller(priority: Priority, tenant: u64) -> Caller {
    Caller {
        priority,
        tenant,
        key: None,
        patience: Nanos::ZERO,
        time_left: SECOND,
    }
}

fn terms(queue: Queue, places: usize) -> Terms {
    Terms {
        queue,
        places,
        extra_places: 0,
        needed: Nanos::from_millis(100),
    }
}

fn fixed(places: usize) -> Terms {
    terms(Queue::Fixed { max_wait: SECOND }, places)
}

fn drain<W>(room: &mut Room<W>) -> Vec<W> {
    from_fn(|| room.serve(room.next(|_| true)?.0)).collect()
}

#[test]
fn it_serves_by_priority_then_tenants_in_turn_and_patient_calls_last() {
    let patient = Caller {
        patience: SECOND,
        ..caller(Critical, 1)
    };
    let mut room = Room::default();
    for (caller, name) in [
        (patient, "patient"),
        (caller(Sheddable, 1), "low"),
        (caller(Normal, 1), "a1"),
        (caller(Normal, 1), "a2"),
        (caller(Normal, 1), "a3"),
        (caller(Normal, u64::MAX), "b1"),
        (caller(Normal, u64::MAX), "b2"),
        (caller(Critical, 2), "high"),
    ] {
        room.enter(at(0), caller, fixed(7), name).unwrap();
    }
    let order = ["high", "a1", "b1", "a2", "b2", "a3", "low", "patient"];
    assert_eq!(drain(&mut room), order);
}

#[test]
fn a_full_room_evens_out_its_tenants() {
    let mut room = Room::default();
    for tenant in [1; 20].into_iter().chain([2; 20]).chain([3]) {
        let _ = room.enter(at(0), caller(Normal, tenant), fixed(7), tenant);
    }
    assert_eq!(drain(&mut room), [1, 2, 3, 1, 2, 1, 2]);
}

#[test]
fn a_call_is_too_late_once_it_has_less_time_than_calls_need() {
    let mut room = Room::default();
    room.enter(at(0), caller(Normal, 0), fixed(1), ()).unwrap();
    let (_, arrival) = room.next(|_| true).unwrap();
    let is_late = |now, needed| (arrival.too_late(at(now), Nanos::from_millis(needed))).is_some();
    assert!(!is_late(700, 300) && is_late(701, 300));
    assert!(!is_late(100, 5000) && is_late(101, 5000));
}

/// Two calls come, and one is served, in each 10 ms. Gives the last one's wait.
fn wait_after_overload(queue: Queue, millis: i64) -> i64 {
    let (mut room, mut waited) = (Room::default(), 0);
    for now in (0..millis).step_by(5) {
        let _ = room.enter(at(now), caller(Normal, 0), terms(queue, 10_000), now);
        if let Some((ticket, _)) = room.next(|_| now % 10 == 0) {
            waited = now - room.serve(ticket).unwrap();
        }
    }
    waited
}

#[test]
fn a_measured_line_takes_a_burst_and_is_short_in_a_lasting_overload() {
    let measured = |has_evidence| Queue::Measured { has_evidence };
    assert_eq!(wait_after_overload(measured(true), 1000), 495);
    assert!(wait_after_overload(measured(true), 10_000) < 70);
    assert_eq!(wait_after_overload(measured(false), 10_000), 4995);
}

#[test]
fn one_sheddable_call_lets_one_line_of_normal_calls_wait() {
    let precedence = Precedence::default();
    assert_eq!(precedence.places_for(Normal, 2), 0);
    precedence.note(Sheddable);
    let places = [(); 7].map(|()| precedence.places_for(Normal, 2));
    assert_eq!(places, [6, 6, 6, 6, 6, 6, 0]);
    assert_eq!(precedence.places_for(Sheddable, 2), 0);
    assert_eq!(precedence.places_for(Critical, 0), 0);
}
