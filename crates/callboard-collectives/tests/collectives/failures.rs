use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use callboard_collectives::CollectiveErrorKind::{
    Aborted, InvalidArgument, Left, Mismatch, Panicked, TimedOut,
};
use callboard_collectives::{CollectiveError, Communicator, group};
use tokio::time::{Instant, timeout};

use crate::support::{HUNG, assert_blames, now, ranks, waiting};

type Call = fn(&mut Communicator) -> CollectiveError;

#[test]
fn a_disagreement_shows_both_sides_and_fails_the_barrier_after_it() {
    let cases: [(Call, &str); 4] = [
        (|comm| now(comm.barrier()).unwrap_err(), "barrier"),
        (|comm| now(comm.gather(1, 0_u8)).unwrap_err(), "gather::<u8>(root 1)"),
        (|comm| now(comm.gather(0, 0_i64)).unwrap_err(), "gather::<i64>(root 0)"),
        (|comm| now(comm.tag(3).gather(0, 0_u8)).unwrap_err(), "gather::<u8>(root 0, tag 3)"),
    ];
    for (differ, shown) in cases {
        let [mut a, mut late, mut c] = ranks();
        let gathered = waiting(a.gather(0, 0_u8));
        let own = assert_blames::<()>(Err(differ(&mut c)), Mismatch, &[0, 2]);
        assert_eq!(
            own.to_string(),
            format!(
                "ranks disagree on operation 0: \
                 rank 0 called gather::<u8>(root 0), but rank 2 called {shown}"
            )
        );
        assert!(!own.is_echo());
        assert!(assert_blames(gathered.woken(), Mismatch, &[0, 2]).is_echo());
        assert_blames(now(late.gather(0, 0_u8)), Mismatch, &[0, 2]);
        for comm in [&mut a, &mut late, &mut c] {
            assert_blames(now(comm.barrier()), Mismatch, &[0, 2]);
        }
    }
}

#[test]
fn two_roots_are_a_disagreement_though_neither_waits() {
    let [mut a, mut b] = ranks();
    assert_eq!(now(a.broadcast(0, Some('a'))).unwrap(), 'a');
    assert_blames(now(b.broadcast(1, Some('b'))), Mismatch, &[0, 1]);
    assert_blames(now(a.barrier()), Mismatch, &[0, 1]);
}

#[test]
fn a_rank_that_returns_early_is_named_to_those_who_wait_then_or_later() {
    let [mut early, mut late, gone] = ranks();
    let gathered = waiting(early.all_gather(1_u8));
    drop(gone);
    let error = assert_blames(gathered.woken(), Left, &[2]);
    assert_eq!(error.to_string(), "rank 2 left the group before operation 0, all_gather::<u8>");
    assert!(error.is_echo());

    drop(early);
    assert_blames(now(late.all_gather(1_u8)), Left, &[2]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_panics_or_is_cancelled_is_named() {
    for kind in [Panicked, Left] {
        let [mut survivor, doomed] = ranks();
        let task = tokio::spawn(async move {
            let _held = doomed;
            assert_ne!(kind, Panicked);
            pending::<()>().await;
        });
        if kind == Left {
            task.abort();
        }
        assert_blames(timeout(HUNG, survivor.barrier()).await.unwrap(), kind, &[1]);
    }
}

#[test]
fn a_rank_that_contributed_and_left_fails_nobody() {
    let [mut a, mut b, mut quick] = ranks();
    drop((quick.broadcast(2, Some(5)), quick.all_gather(2), quick));
    let results = [&mut a, &mut b].map(|comm| {
        assert_eq!(now(comm.broadcast::<i32>(2, None)).unwrap(), 5);
        comm.all_gather(i32::try_from(comm.rank()).unwrap())
    });
    for result in results {
        assert_eq!(now(result).unwrap(), [0, 1, 2]);
    }
}

#[test]
fn a_broadcast_needs_its_root_and_no_other_rank() {
    let [mut root, mut receiver, gone] = ranks();
    drop(gone);
    now(root.broadcast(0, Some(1))).unwrap();
    assert_eq!(now(receiver.broadcast::<i32>(0, None)).unwrap(), 1);

    let next = waiting(receiver.broadcast::<i32>(0, None));
    drop(root);
    assert_blames(next.woken(), Left, &[0]);
}

#[test]
fn giving_to_a_root_that_has_left_is_an_error() {
    let [root, mut giver] = ranks();
    drop(root);
    assert_blames(now(giver.gather(0, 1)), Left, &[0]);
}

#[test]
fn a_slow_rank_still_gets_the_operations_before_the_failure() {
    let [mut root, mut quick, mut slow] = ranks();
    now(root.broadcast(0, Some(1))).unwrap();
    drop(root);
    now(quick.broadcast::<i32>(0, None)).unwrap();
    assert_blames(now(quick.barrier()), Left, &[0]);

    assert_eq!(now(slow.broadcast::<i32>(0, None)).unwrap(), 1);
    assert_blames(now(slow.barrier()), Left, &[0]);
}

#[test]
fn a_bad_argument_fails_its_caller_and_those_who_wait() {
    let cases: [(Call, &str); 5] = [
        (
            |comm| now(comm.gather(2, 0_u8)).unwrap_err(),
            "gather::<u8>(root 2) with a root out of range for a group of 2",
        ),
        (
            |comm| now(comm.broadcast::<u8>(1, None)).unwrap_err(),
            "broadcast::<u8>(root 1) with None, though it is the root",
        ),
        (
            |comm| now(comm.scatter::<u8>(1, None)).unwrap_err(),
            "scatter::<u8>(root 1) with None, though it is the root",
        ),
        (
            |comm| now(comm.scatter(1, Some(vec![0_u8; 3]))).unwrap_err(),
            "scatter::<u8>(root 1) with a list of length 3 for a group of 2",
        ),
        (
            |comm| now(comm.all_to_all(vec![0_u8])).unwrap_err(),
            "all_to_all::<u8> with a list of length 1 for a group of 2",
        ),
    ];
    for (misuse, shown) in cases {
        let [mut a, mut b] = ranks();
        let part = waiting(a.scatter::<u8>(1, None));
        let own = misuse(&mut b);
        assert_eq!(own.to_string(), format!("rank 1 called {shown}"));
        assert!(!own.is_echo());
        assert!(assert_blames(part.woken(), InvalidArgument, &[1]).is_echo());
    }
}

#[test]
fn an_abort_ends_every_wait_with_its_reason() {
    let [mut a, mut b, mut quitter] = ranks();
    let (earlier, message) = (waiting(a.barrier()), waiting(b.recv::<u8>()));
    let own = waiting(quitter.barrier());
    quitter.abort("bad input");

    let error = assert_blames(earlier.woken(), Aborted, &[2]);
    assert_eq!(error.to_string(), "rank 2 aborted: bad input");
    assert_eq!((error.reason(), error.is_echo()), (Some("bad input"), true));
    assert!(!assert_blames(own.woken(), Aborted, &[2]).is_echo());
    assert_blames(message.woken(), Aborted, &[2]);
    assert_blames(a.send(1, ()), Aborted, &[2]);

    a.abort("me too");
    assert_blames(now(b.barrier()), Aborted, &[2]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_names_the_ranks_that_had_not_arrived() {
    let [mut a, mut late, mut patient, _stuck] = ranks();
    a.set_timeout(Some(Duration::from_secs(5)));
    let (gives_up, waits_on) = (a.barrier(), waiting(patient.barrier()));
    let began = Instant::now();

    let error = assert_blames(timeout(HUNG, gives_up).await.unwrap(), TimedOut, &[1, 3]);
    assert_eq!(began.elapsed(), Duration::from_secs(5));
    assert_eq!(
        error.to_string(),
        "rank 0 timed out after 5s waiting for ranks 1 and 3 to join operation 0, barrier"
    );
    assert!(!error.is_echo());
    assert!(assert_blames(waits_on.woken(), TimedOut, &[1, 3]).is_echo());
    assert_blames(now(late.barrier()), TimedOut, &[1, 3]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_timeout_is_like_none() {
    let [mut a, mut b] = ranks();
    a.set_timeout(Some(Duration::MAX));
    let barrier = waiting(a.barrier());
    b.barrier().await.unwrap();
    barrier.woken().unwrap();
}

#[test]
fn a_fold_that_panics_fails_the_group_though_its_rank_lives_on() {
    let [mut a, mut b] = ranks();
    let fold = |_: u8, _| resume_unwind(Box::new("overflow"));
    let total = waiting(a.all_reduce(1, fold));
    catch_unwind(AssertUnwindSafe(|| b.all_reduce(2, fold))).unwrap_err();
    assert!(assert_blames(total.woken(), Panicked, &[1]).is_echo());
    assert!(!assert_blames(now(b.barrier()), Panicked, &[1]).is_echo());
}

#[test]
fn a_value_that_holds_a_communicator_can_be_dropped_by_its_own_group() {
    let [mut a, b, c, d] = ranks();
    let gathered = a.gather(1, c);
    a.send(1, d).unwrap();
    drop((gathered, b));
    assert_blames(now(a.barrier()), Left, &[1]);
}

#[test]
fn a_long_list_of_ranks_is_cut_short_only_in_the_text() {
    let mut last = group(1000).swap_remove(0);
    let error = assert_blames(now(last.barrier()), Left, &(1..1000).collect::<Vec<_>>());
    assert!(error.to_string().contains("63, 64 and 935 more left"), "{error}");
}

#[test]
fn a_monitor_tells_echoes_through_subgroups_until_its_rank_recovers() {
    let [mut a, mut b] = ranks();
    let (heard, cause) = (a.monitor(), b.monitor());
    let (sub_a, sub_b) = (a.split(0), b.split(0));
    let (mut sub_a, mut sub_b) = (now(sub_a).unwrap(), now(sub_b).unwrap());
    sub_b.abort("broken");
    assert!(heard.echo().is_none());

    now(sub_a.barrier()).unwrap_err();
    now(sub_b.barrier()).unwrap_err();
    assert_eq!(heard.echo().unwrap().reason(), Some("broken"));
    assert!(cause.echo().is_none());
    assert_eq!((heard.caused_echo(), cause.caused_echo()), (false, true));

    now(sub_a.shrink()).unwrap();
    assert!(heard.echo().is_none());
}

#[test]
fn a_clone_that_panics_in_an_all_gather_of_two_fails_the_group() {
    #[derive(Debug)]
    struct Fragile(bool);

    impl Clone for Fragile {
        fn clone(&self) -> Self {
            assert!(!self.0, "it cannot be cloned");
            Self(false)
        }
    }

    let [mut a, mut b] = ranks();
    let gathered = waiting(a.all_gather(Fragile(false)));
    let call = AssertUnwindSafe(|| drop(b.all_gather(Fragile(true))));
    catch_unwind(call).unwrap_err();
    assert_blames(gathered.woken(), Panicked, &[1]);
}
