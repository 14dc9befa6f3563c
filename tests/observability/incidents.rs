//! Each outage is one entry in a breaker's history, and so is each forced spell.

use tower_hystrix::{
    CircuitState::{Closed, Open},
    circuit_breaker::ChangeCause::{Forced, ProbeSucceeded},
    *,
};

use crate::calls::*;

#[tokio::test(start_paused = true)]
async fn each_outage_is_one_entry_however_many_probes_fail() {
    for registry in [Registry::new(), Registry::adaptive()] {
        let users = registry.command("users");
        for seconds in [30, 90] {
            traffic(&users, 20, 5, |_| answer_after(5)).await;
            traffic(&users, 20, seconds, |_| broken()).await;
            let circuit = users.snapshot().circuit;
            assert_eq!(circuit.incidents.last().unwrap().ended_by, None);
            traffic(&users, 20, 20, |_| answer_after(5)).await;
        }
        let incidents = users.snapshot().circuit.incidents;
        assert_eq!(incidents.len(), 2, "{incidents:#?}");
        for (incident, seconds) in incidents.iter().zip([30u64, 90]) {
            assert_eq!(
                (incident.state, incident.ended_by),
                (Open, Some(ProbeSucceeded))
            );
            assert!(incident.failed_probes >= 4, "{incident:?}");
            assert!(
                incident.lasted.as_secs().abs_diff(seconds) <= 6,
                "{incident:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn forcing_is_an_entry_of_its_own() {
    let users = command(|it| it);
    let breaker = users.circuit_breaker();
    fail(&users, 20).await;
    let tripped = breaker.snapshot().outage.unwrap().cause;
    breaker.force_open();
    breaker.force_closed();
    breaker.clear_force();

    let incidents = breaker.snapshot().incidents;
    let told = Vec::from_iter(incidents.iter().map(|it| (it.state, it.cause, it.ended_by)));
    let by_hand = Some(Forced);
    assert_eq!(
        told,
        [
            (Open, tripped, by_hand),
            (Open, Forced, by_hand),
            (Closed, Forced, by_hand)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_sixteen_are_kept_and_a_breaker_that_was_never_on_has_none() {
    let users = command(|it| it);
    for _ in 0..40 {
        users.circuit_breaker().force_open();
        users.circuit_breaker().clear_force();
    }
    assert_eq!(users.snapshot().circuit.incidents.len(), 16);
    let unguarded = command(|it| it.circuit_breaker_enabled(false));
    assert_eq!(unguarded.snapshot().circuit.incidents, []);
}
