use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use callboard_collectives::__private::Monitor;
use callboard_collectives::{CollectiveError, Communicator, Incoming, Operation, group, latest};
use futures::TryStreamExt;

use crate::support::{now, ranks, run, waiting};

#[test]
fn a_gather_then_a_broadcast_with_a_slow_rank_keep_their_own_data() {
    let [mut a, mut b, mut slow] = ranks();
    let mut gathered = waiting(a.gather(0, 10));
    assert_eq!(now(b.gather(0, 11)).unwrap(), None);
    assert_eq!(now(b.broadcast(1, Some(99))).unwrap(), 99);
    gathered.still_waits();

    assert_eq!(now(slow.gather(0, 12)).unwrap(), None);
    assert_eq!(gathered.woken().unwrap(), Some(vec![10, 11, 12]));
    assert_eq!(now(a.broadcast::<i32>(1, None)).unwrap(), 99);
    assert_eq!(now(slow.broadcast::<i32>(1, None)).unwrap(), 99);
}

#[test]
fn a_barrier_waits_for_the_last_rank() {
    let [mut a, mut b, mut c] = ranks();
    let mut first = waiting(a.barrier());
    let second = waiting(b.barrier());
    first.still_waits();
    now(c.barrier()).unwrap();
    first.woken().unwrap();
    second.woken().unwrap();
}

#[test]
fn a_broadcast_waits_only_for_its_root_and_ignores_other_values() {
    let [mut root, mut early, _absent] = ranks();
    let received = waiting(early.broadcast(0, Some("mine")));
    assert_eq!(now(root.broadcast(0, Some("root's"))).unwrap(), "root's");
    assert_eq!(received.woken().unwrap(), "root's");
}

#[test]
fn folds_go_in_rank_order_whatever_the_order_of_arrival() {
    let mut comms = group(4);
    let nest = |a, b| format!("({a} {b})");
    let results = [2, 0, 3, 1].map(|rank| {
        let comm = &mut comms[rank];
        (rank, comm.reduce(3, rank.to_string(), nest), comm.all_reduce(rank.to_string(), nest))
    });
    for (rank, at_root, everywhere) in results {
        assert_eq!(now(at_root).unwrap().as_deref(), (rank == 3).then_some("(((0 1) 2) 3)"));
        assert_eq!(now(everywhere).unwrap(), "(((0 1) 2) 3)");
    }
}

#[test]
fn an_all_reduce_folds_once_for_the_whole_group() {
    static FOLDS: AtomicUsize = AtomicUsize::new(0);
    let count = |(), ()| _ = FOLDS.fetch_add(1, Ordering::Relaxed);
    let results: Vec<_> = group(100).iter_mut().map(|comm| comm.all_reduce((), count)).collect();
    for result in results {
        now(result).unwrap();
    }
    assert_eq!(FOLDS.load(Ordering::Relaxed), 99);
}

#[test]
fn held_operations_resolve_in_any_order_and_dropped_ones_keep_the_group_in_step() {
    let [mut a, mut b] = ranks();
    let first = a.all_gather(1);
    drop(a.all_reduce(2, |x, y| x + y));
    let third = a.all_gather(3);
    drop(a);

    assert_eq!(now(b.all_gather(10)).unwrap(), [1, 10]);
    assert_eq!(now(b.all_reduce(20, |x, y| x + y)).unwrap(), 22);
    assert_eq!(now(b.all_gather(30)).unwrap(), [3, 30]);
    assert_eq!(now(third).unwrap(), [3, 30]);
    assert_eq!(now(first).unwrap(), [1, 10]);
}

#[tokio::test]
async fn values_for_one_receiver_need_be_neither_clone_nor_sync() {
    #[derive(Debug, PartialEq)]
    struct Only(std::cell::Cell<usize>);
    let only = |n: usize| Only(n.into());

    run(2, |mut comm| async move {
        let rank = comm.rank();
        let part = comm.scatter(0, Some(vec![only(5), only(6)])).await.unwrap();
        assert_eq!(part, only(5 + rank));
        let all = comm.gather(1, part).await.unwrap();
        assert_eq!(all, (rank == 1).then(|| vec![only(5), only(6)]));
        let last = comm.reduce(0, only(rank), |_, b| b).await.unwrap();
        assert_eq!(last, (rank == 0).then(|| only(1)));
        let column = comm.all_to_all(vec![only(rank * 10), only(rank * 10 + 1)]).await.unwrap();
        assert_eq!(column, [only(rank), only(10 + rank)]);
        comm.send(1 - rank, only(rank)).unwrap();
        let got: Vec<(_, Only)> = comm.recv_until_finish().try_collect().await.unwrap();
        assert_eq!(got, [(1 - rank, only(1 - rank))]);
    })
    .await;
}

#[test]
fn the_last_rank_to_receive_gets_the_original() {
    let [mut a, mut b] = ranks();
    let value = vec![7_u8; 64];
    let address = value.as_ptr();
    let copy = now(a.broadcast(0, Some(value))).unwrap();
    let original: Vec<u8> = now(b.broadcast(0, None)).unwrap();
    assert_eq!((original.as_ptr(), original), (address, copy));
}

#[test]
fn a_tag_is_compared_as_text_and_lasts_for_one_operation() {
    let [mut a, mut b] = ranks();
    drop((a.tag(7_u8).barrier(), a.tag(8).barrier(), a.barrier()));
    now(b.tag(7_usize).barrier()).unwrap();
    now(b.tag("8").barrier()).unwrap();
    now(b.barrier()).unwrap();

    drop(a.tag(9).barrier());
    assert!(now(b.barrier()).is_err());
}

#[tokio::test]
async fn a_rank_that_never_has_to_wait_lets_other_tasks_run() {
    let [mut alone] = ranks();
    let ran = Arc::new(AtomicBool::new(false));
    let other = Arc::clone(&ran);
    tokio::spawn(async move { other.store(true, Ordering::SeqCst) });
    for _ in 0..1000 {
        alone.barrier().await.unwrap();
    }
    assert!(ran.load(Ordering::SeqCst));
}

#[test]
fn a_group_of_no_ranks_is_empty() {
    assert!(group(0).is_empty());
}

#[test]
#[should_panic(expected = "a group can have at most 65536 ranks, not 65537")]
fn a_group_of_too_many_ranks_is_refused() {
    group(65_537);
}

const _: () = {
    const fn shared<T: Send + Sync + 'static>() {}
    const fn movable<T: Send + Unpin + 'static>() {}
    shared::<Communicator>();
    shared::<CollectiveError>();
    shared::<Monitor>();
    shared::<latest::Sender<std::cell::Cell<u8>>>();
    shared::<latest::Receiver<std::cell::Cell<u8>>>();
    movable::<Operation<std::marker::PhantomPinned>>();
    movable::<Incoming<std::marker::PhantomPinned>>();
};
