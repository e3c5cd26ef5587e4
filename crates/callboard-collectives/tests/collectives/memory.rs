use std::sync::Arc;

use callboard_collectives::CollectiveErrorKind::{Aborted, InboxFull, Left};

use crate::support::{assert_blames, now, ranks, run, waiting};

#[test]
fn a_held_future_keeps_only_its_own_operations_values() {
    let (value, [mut a, mut b]) = (Arc::new(()), ranks());
    let held = a.all_gather(Arc::clone(&value));
    drop(b.all_gather(Arc::clone(&value)));
    for _ in 0..100 {
        for comm in [&mut a, &mut b] {
            drop(comm.all_gather(Arc::clone(&value)));
            drop(comm.broadcast(0, Some(Arc::clone(&value))));
            drop(comm.gather(0, Arc::clone(&value)));
        }
    }
    assert_eq!(Arc::strong_count(&value), 3);
    drop(held);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn values_that_nobody_can_receive_are_dropped() {
    let (value, [mut a, mut b, c]) = (Arc::new(()), ranks());
    a.send(2, Arc::clone(&value)).unwrap();
    now(b.gather(0, Arc::clone(&value))).unwrap();
    assert_eq!(Arc::strong_count(&value), 3);
    drop(c);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn a_root_waits_once_it_is_a_window_ahead() {
    let [mut root, mut slow] = ranks();
    for n in 0..1024 {
        now(root.broadcast(0, Some(n))).unwrap();
    }
    let mut ahead = waiting(root.broadcast(0, Some(1024)));
    for n in 0..=512 {
        ahead.still_waits();
        assert_eq!(now(slow.broadcast::<i32>(0, None)).unwrap(), n);
    }
    assert_eq!(ahead.woken().unwrap(), 1024);
}

#[test]
fn a_root_that_is_ahead_goes_on_when_the_slow_rank_leaves() {
    let [mut root, slow] = ranks();
    root.set_window(0);
    let ahead = waiting(root.broadcast(0, Some(1)));
    drop(slow);
    assert_eq!(ahead.woken().unwrap(), 1);
}

#[test]
fn a_paced_send_waits_until_the_receiver_has_made_up_half_the_window() {
    let [mut a, mut b] = ranks();
    a.set_window(4);
    (0..4).try_for_each(|n| now(a.send_paced(1, n))).unwrap();
    let mut fifth = waiting(a.send_paced(1, 4));
    for n in 0..3 {
        fifth.still_waits();
        assert_eq!(now(b.recv()).unwrap(), (0, n));
    }
    fifth.woken().unwrap();
    (0..10).try_for_each(|n| now(a.send_paced(0, n))).unwrap();
}

#[test]
fn a_paced_send_ends_when_its_receiver_leaves_or_the_group_fails() {
    let [mut a, b, _c, mut d] = ranks();
    a.set_window(0);
    let (to_b, mut to_c) = (waiting(a.send_paced(1, ())), waiting(a.send_paced(2, ())));
    drop(b);
    assert_blames(to_b.woken(), Left, &[1]);
    to_c.still_waits();
    d.abort("stop");
    assert_blames(to_c.woken(), Aborted, &[3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn paced_senders_never_reach_a_limit_just_above_their_window() {
    const EACH: usize = 5000;
    run(4, |mut comm| async move {
        comm.set_window(8);
        comm.set_send_limit(8 + 3);
        if comm.rank() > 0 {
            for n in 0..EACH {
                comm.send_paced(0, n).await.unwrap();
            }
            return;
        }
        let mut next = [0; 4];
        while let Ok((from, n)) = comm.recv::<usize>().await {
            assert_eq!(n, next[from]);
            next[from] += 1;
        }
        assert_eq!(next, [0, EACH, EACH, EACH]);
    })
    .await;
}

#[test]
fn a_send_past_the_limit_is_refused_until_there_is_room() {
    let [mut a, mut b] = ranks();
    a.set_send_limit(2);
    (0..2).try_for_each(|n| a.send(1, n)).unwrap();
    let error = assert_blames(a.send(1, 2), InboxFull, &[1]);
    assert!(error.to_string().contains("limit of 2 unread messages"), "{error}");
    assert_blames(now(a.send_paced(1, 2)), InboxFull, &[1]);

    assert_eq!(now(b.recv()).unwrap(), (0, 0));
    a.send(1, 3).unwrap();
    assert_eq!([now(b.recv()).unwrap(), now(b.recv()).unwrap()], [(0, 1), (0, 3)]);
}

#[test]
fn each_of_two_ranks_gets_its_own_buffer_back_from_all_gather() {
    let ([mut a, mut b], [x, y]) = (ranks(), [vec![1], vec![2]]);
    let buffers = (x.as_ptr(), y.as_ptr());
    let (at_a, at_b) = (a.all_gather(x), b.all_gather(y));
    let (at_a, at_b) = (now(at_a).unwrap(), now(at_b).unwrap());
    assert_eq!([&at_a, &at_b], [&[[1], [2]]; 2]);
    assert_eq!((at_a[0].as_ptr(), at_b[1].as_ptr()), buffers);
}
