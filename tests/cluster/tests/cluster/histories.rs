//! The check that every round of faults ends with.

use callboard_cluster_tests::faults::Kind::*;
use callboard_cluster_tests::faults::{Event, Kind, Summary, check};

/// Checks the `(kind, call, state)` of one actor, whose first state is 1.
fn verdict(events: &[(Kind, u64, u64)]) -> Result<Summary, String> {
    let events = [(Built, 0, 1)].iter().chain(events);
    let events = events.map(|&(kind, call, state)| Event { kind, actor: 0, call, state });
    check(&events.collect::<Vec<_>>())
}

#[test]
fn a_retry_on_a_new_state_keeps_the_rules() {
    let retried =
        [(SubmittedWithRetry, 0, 0), (Ran, 0, 1), (Built, 0, 2), (Ran, 0, 2), (Answered, 0, 2)];
    let expected = Summary { calls: 1, answered: 1, lost: 0, repeated: 1, restarts: 1 };
    assert_eq!(verdict(&retried), Ok(expected));
}

#[test]
fn each_broken_rule_is_found() {
    let cancelled = [(SubmittedWithRetry, 0, 0), (Cancelled, 0, 0), (Ran, 0, 1), (Ran, 0, 1)];
    let cases: [(&[_], _); 7] = [
        (&[(Submitted, 0, 0)], "never resolved"),
        (&[(Ran, 0, 1), (Ran, 0, 1), (Answered, 0, 1)], "ran twice"),
        (&[(Ran, 0, 1), (NeverStarted, 0, 0)], "did not start"),
        (&[(Built, 0, 2), (Ran, 0, 1), (Answered, 0, 1)], "had been replaced"),
        (&[(Built, 0, 2), (Ran, 0, 1), (Ran, 1, 1)], "went on taking calls"),
        (&[(Ran, 1, 1), (Ran, 0, 1)], "out of order"),
        (&[&cancelled[..], &[(Failed, 0, 0)]].concat(), "after it was cancelled"),
    ];
    for (events, expected) in cases {
        let found = verdict(events).unwrap_err();
        assert!(found.contains(expected), "{found}");
    }
}
