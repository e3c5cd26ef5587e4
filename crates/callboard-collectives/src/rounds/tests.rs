use super::*;
use crate::failure::CollectiveErrorKind;
use crate::signature::Op;

const GATHER: Op = Op::Gather { root: 0 };
const BROADCAST: Op = Op::Broadcast { root: 0 };

fn call(rounds: &mut Rounds, rank: usize, op: Op, window: usize) -> Option<Goal> {
    rounds.admit(rank, &Signature::new::<()>(op, None)).unwrap();
    rounds.arrive(rank, window)
}

#[test]
fn a_burst_of_rounds_leaves_no_memory_behind() {
    let mut rounds = Rounds::new(2);
    for rank in [1, 0] {
        for _ in 0..100_000 {
            call(&mut rounds, rank, GATHER, usize::MAX);
        }
    }
    assert_eq!((rounds.closed(), rounds.open()), (100_000, 0));
    assert!(rounds.open.capacity() <= 2048);
}

#[test]
fn rounds_close_without_a_receiver_that_left() {
    let mut rounds = Rounds::new(3);
    call(&mut rounds, 0, BROADCAST, 8);
    call(&mut rounds, 1, BROADCAST, 8);
    rounds.leave(2, Presence::Left);
    assert_eq!((rounds.closed(), rounds.open()), (1, 0));

    call(&mut rounds, 1, BROADCAST, 8);
    call(&mut rounds, 0, BROADCAST, 8);
    assert_eq!((rounds.closed(), rounds.open()), (2, 0));
    assert!(rounds.failure().is_none());
}

#[test]
fn a_giver_past_its_window_waits_for_half_of_it() {
    let mut rounds = Rounds::new(2);
    let goals: Vec<_> = (0..5).map(|_| call(&mut rounds, 1, GATHER, 4)).collect();
    assert_eq!(goals, [None, None, None, None, Some(Goal { round: 2, source: None })]);
}

#[test]
fn a_later_failure_reaches_earlier_rounds_under_the_first_cause() {
    let mut rounds = Rounds::new(3);
    let first = call(&mut rounds, 0, GATHER, 8).unwrap();
    call(&mut rounds, 2, GATHER, 8);
    let second = call(&mut rounds, 0, GATHER, 8).unwrap();

    rounds.leave(2, Presence::Panicked);
    assert!(rounds.outcome(first).is_none());
    assert!(rounds.outcome(second).unwrap().is_err());

    rounds.leave(1, Presence::Left);
    let failure = rounds.outcome(first).unwrap().unwrap_err();
    assert_eq!((failure.kind(), failure.ranks()), (CollectiveErrorKind::Panicked, &[2][..]));
    assert_eq!(rounds.open(), 0);
}

#[test]
fn a_timeout_that_loses_the_race_changes_nothing() {
    let mut rounds = Rounds::new(2);
    let goal = call(&mut rounds, 0, Op::Barrier, 8).unwrap();
    call(&mut rounds, 1, Op::Barrier, 8);
    rounds.time_out(0, goal, Duration::ZERO);
    assert!(rounds.outcome(goal).unwrap().is_ok());
    assert!(rounds.failure().is_none());
}
