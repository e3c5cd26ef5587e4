//! The rounds and the inbox under loom. A wait that is never woken is a deadlock to loom.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::TryStreamExt;
use loom::sync::Notify;
use loom::thread;

use crate::communicator::{Communicator, group};
use crate::error::CollectiveError;
use crate::failure::CollectiveErrorKind;
use crate::failure::CollectiveErrorKind::{Aborted, Left, Mismatch, TimedOut};
use crate::rounds::Goal;

/// Each model is run with every schedule that has at most this many pre-emptions. The number of
/// schedules grows exponentially with it; `LOOM_MAX_PREEMPTIONS` chooses another.
const PREEMPTIONS: usize = 2;

/// Runs `rank` on a thread for each of `N` ranks, and hands their results to `check`.
fn model<const N: usize, R: 'static>(rank: fn(&mut Communicator) -> R, check: fn([R; N])) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.check(move || {
        // Each rank leaves as soon as it has its result.
        let run = move |mut comm: Communicator| rank(&mut comm);
        let mut comms = group(N).into_iter();
        let first = comms.next().unwrap();
        let others: Vec<_> = comms.map(|comm| thread::spawn(move || run(comm))).collect();
        let mut results = vec![run(first)];
        results.extend(others.into_iter().map(|other| other.join().unwrap()));
        check(results.try_into().ok().unwrap());
    });
}

/// Loom's own `block_on` yields in its waker's `clone`, which Tokio calls under a real lock.
fn wait<T>(future: impl Future<Output = T>) -> T {
    struct Woken(Notify);

    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.notify();
        }
    }

    let woken = Arc::new(Woken(Notify::new()));
    let (mut future, waker) = (pin!(future), Waker::from(Arc::clone(&woken)));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        woken.0.wait();
    }
}

fn blame<T>(result: Result<T, CollectiveError>) -> Result<T, (CollectiveErrorKind, Vec<usize>)> {
    result.map_err(|error| (error.kind(), error.ranks().to_vec()))
}

#[test]
fn whichever_rank_is_last_folds_for_all() {
    model::<3, _>(
        |comm| wait(comm.all_reduce(comm.rank() + 1, |a, b| a * 10 + b)).unwrap(),
        |totals| assert_eq!(totals, [123; 3]),
    );
}

#[test]
fn rounds_that_overlap_keep_their_own_values() {
    model::<2, _>(
        |comm| {
            let gathered = comm.gather(0, comm.rank());
            let heard = comm.broadcast(1, Some(comm.rank() + 10));
            (wait(heard).unwrap(), wait(gathered).unwrap())
        },
        |results| assert_eq!(results, [(11, Some(vec![0, 1])), (11, None)]),
    );
}

#[test]
fn a_root_that_may_not_run_ahead_is_woken_by_the_last_taker() {
    model::<3, _>(
        |comm| {
            comm.set_window(0);
            wait(comm.scatter(0, Some(vec![5, 6, 7]))).unwrap()
        },
        |parts| assert_eq!(parts, [5, 6, 7]),
    );
}

#[test]
fn a_rank_that_leaves_fails_only_the_round_that_it_missed() {
    model::<2, _>(
        |comm| {
            let first = comm.all_gather(comm.rank());
            (comm.rank() == 0).then(|| (blame(wait(comm.barrier())), wait(first).unwrap()))
        },
        |[stayed, _]| assert_eq!(stayed, Some((Err((Left, vec![1])), vec![0, 1]))),
    );
}

#[test]
fn a_mismatch_is_first_hand_at_exactly_one_rank() {
    model::<2, _>(
        |comm| {
            let rank = comm.rank();
            wait(comm.tag(rank).barrier()).unwrap_err()
        },
        |[a, b]| {
            assert_eq!((a.kind(), a.to_string()), (Mismatch, b.to_string()));
            assert_ne!(a.is_echo(), b.is_echo());
        },
    );
}

#[test]
fn an_abort_during_the_fold_gives_every_rank_the_same_outcome() {
    model::<2, _>(
        |comm| {
            let total = comm.all_reduce(1, |a, b| a + b);
            if comm.rank() == 0 {
                comm.abort("no");
            }
            blame(wait(total))
        },
        |[a, b]| {
            assert_eq!(a, b);
            assert!(a == Ok(2) || a == Err((Aborted, vec![0])), "{a:?}");
        },
    );
}

#[test]
fn a_timeout_against_the_last_arrival_gives_every_rank_the_same_outcome() {
    model::<2, _>(
        |comm| {
            let barrier = comm.barrier();
            if comm.rank() == 0 {
                comm.group().time_out(0, Goal::close_of(0), Duration::ZERO);
            }
            blame(wait(barrier))
        },
        |[a, b]| {
            assert_eq!(a, b);
            assert!(a == Ok(()) || a == Err((TimedOut, vec![1])), "{a:?}");
        },
    );
}

#[test]
fn a_shrink_against_a_departure_forms_one_group() {
    model::<3, _>(
        |comm| (comm.rank() != 1).then(|| wait(comm.shrink()).unwrap().parent_ranks().to_vec()),
        |groups| assert_eq!(groups, [Some(vec![0, 2]), None, Some(vec![0, 2])]),
    );
}

#[test]
fn the_last_message_of_a_rank_that_leaves_is_read() {
    model::<2, _>(
        |comm| match comm.rank() {
            0 => vec![blame(wait(comm.recv())), blame(wait(comm.recv()))],
            _ => comm.send(0, 'x').map(|()| vec![]).unwrap(),
        },
        |[read, _]| assert_eq!(read, [Ok((1, 'x')), Err((Left, vec![1]))]),
    );
}

#[test]
fn an_exchange_ends_only_after_its_messages() {
    model::<2, _>(
        |comm| {
            comm.send(1 - comm.rank(), comm.rank()).unwrap();
            wait(comm.recv_until_finish::<usize>().try_collect::<Vec<_>>()).unwrap()
        },
        |read| assert_eq!(read, [[(1, 1)], [(0, 0)]]),
    );
}

#[test]
fn an_abort_ends_a_paced_send() {
    model::<2, _>(
        |comm| {
            comm.set_window(0);
            // It keeps the inbox open, since closing that would end the send too.
            let reader = comm.recv::<()>();
            if comm.rank() == 0 {
                return (blame(wait(comm.send_paced(1, ()))), reader);
            }
            comm.abort("no");
            (Ok(()), reader)
        },
        |[(sent, _), _]| assert_eq!(sent, Err((Aborted, vec![1]))),
    );
}
