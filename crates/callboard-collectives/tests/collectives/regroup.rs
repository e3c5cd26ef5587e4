use std::time::Duration;

use callboard_collectives::CollectiveErrorKind::{Aborted, Excluded, InboxFull, Left};
use callboard_collectives::Communicator;
use tokio::time::timeout;

use crate::support::{HUNG, assert_blames, now, ranks, run, waiting};

#[tokio::test]
async fn ranks_of_one_colour_form_a_group_in_their_old_order() {
    run(7, |mut comm| async move {
        let rank = comm.rank();
        let mut sub = comm.split(rank % 3).await.unwrap();
        let members: Vec<_> = (rank % 3..7).step_by(3).collect();
        assert_eq!((sub.rank(), sub.parent_ranks()), (rank / 3, &members[..]));
        assert_eq!(sub.all_gather(rank).await.unwrap(), members);
        assert_eq!(comm.all_reduce(rank, |a, b| a + b).await.unwrap(), 21);
    })
    .await;
}

#[test]
fn a_subgroup_keeps_its_settings_and_fails_on_its_own() {
    let [mut a, mut b] = ranks();
    a.set_send_limit(0);
    let (sub, unwanted) = (a.split(0), b.split(0));
    let mut sub = now(sub).unwrap();
    assert_blames(sub.send(1, ()), InboxFull, &[1]);

    let barrier = waiting(sub.barrier());
    drop(unwanted);
    assert_blames(barrier.woken(), Left, &[1]);
    drop(a.barrier());
    now(b.barrier()).unwrap();
}

#[test]
fn the_ranks_left_after_a_failure_go_on_in_a_smaller_group() {
    let [mut a, gone, mut c, dies_meanwhile] = ranks();
    drop(gone);
    assert_blames(now(c.barrier()), Left, &[1]);
    let (new_c, new_a) = (waiting(c.shrink()), waiting(a.shrink()));
    drop(dies_meanwhile);

    let (mut a, mut c) = (new_a.woken().unwrap(), new_c.woken().unwrap());
    assert_eq!((a.rank(), c.rank(), c.parent_ranks()), (0, 1, &[0, 2][..]));
    let total = a.all_reduce(1, |x, y| x + y);
    assert_eq!(now(c.all_reduce(2, |x, y| x + y)).unwrap(), 3);
    assert_eq!(now(total).unwrap(), 3);
}

#[test]
fn shrinking_wakes_the_ranks_that_have_noticed_nothing() {
    let [mut a, mut b, gone] = ranks();
    let message = waiting(b.recv::<u8>());
    drop(gone);
    let _new = waiting(a.shrink());
    assert_blames(message.woken(), Left, &[2]);

    let [mut a, mut b] = ranks();
    let barrier = waiting(b.barrier());
    let _new = waiting(a.shrink());
    assert_blames(barrier.woken(), Aborted, &[0]);
    assert_eq!(now(b.shrink()).unwrap().size(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_forms_the_new_group_without_a_stuck_rank() {
    let [mut a, mut stuck, mut c] = ranks();
    a.set_timeout(Some(Duration::from_secs(1)));
    let new_c = waiting(c.shrink());
    let new_a = timeout(HUNG, a.shrink()).await.unwrap().unwrap();
    assert_eq!(new_a.parent_ranks(), [0, 2]);
    assert_eq!(new_c.woken().unwrap().rank(), 1);
    assert_blames(now(stuck.shrink()), Excluded, &[1]);
}

#[test]
fn a_rank_that_aborted_is_neither_awaited_nor_let_in() {
    let [mut a, mut quitter] = ranks();
    quitter.abort("done for");
    assert_blames(now(quitter.shrink()), Excluded, &[1]);
    assert_eq!(now(a.shrink()).unwrap().size(), 1);
    assert_blames(now(a.shrink()), Excluded, &[0]);
}

#[test]
fn an_abort_handle_follows_its_rank_through_groups_that_are_gone() {
    let [gone, mut a, mut b] = ranks();
    let handle = b.abort_handle();
    drop(gone);
    for _ in 0..20 {
        let (new_a, new_b) = (a.shrink(), b.shrink());
        let (new_a, new_b) = (now(new_a).unwrap().split(0), now(new_b).unwrap().split(0));
        (a, b) = (now(new_a).unwrap(), now(new_b).unwrap());
    }
    let (own, other) = (waiting(b.recv::<u8>()), waiting(a.barrier()));
    handle.abort("stop");
    assert!(!assert_blames(own.woken(), Aborted, &[1]).is_echo());
    assert_eq!(assert_blames(other.woken(), Aborted, &[1]).reason(), Some("stop"));
}

#[test]
fn an_abort_handle_reaches_no_parent_and_no_group_without_its_rank() {
    let [mut a, mut b] = ranks();
    let handle = a.abort_handle();
    let [mut sub_a, mut sub_b] = [a.split(0), b.split(1)].map(|sub| now(sub).unwrap());
    sub_a.abort_handle().abort("only here");
    assert_blames(now(sub_a.barrier()), Aborted, &[0]);
    drop(a.barrier());
    now(b.barrier()).unwrap();

    handle.abort("everywhere");
    assert_blames(now(b.barrier()), Aborted, &[0]);
    now(sub_b.barrier()).unwrap();
}

#[test]
fn an_abort_ends_the_wait_for_a_smaller_group() {
    let [mut a, mut slow] = ranks();
    let handle = a.abort_handle();
    let new_a = waiting(a.shrink());
    handle.abort("stop");
    assert_blames(new_a.woken(), Excluded, &[0]);
    assert_eq!(now(slow.shrink()).unwrap().parent_ranks(), [1]);
}

#[test]
fn an_abort_is_not_missed_by_a_group_that_forms_while_it_is_under_way() {
    /// Completes a split when the abort drops it, before the abort has come to that group.
    struct Splits(Communicator);

    impl Drop for Splits {
        fn drop(&mut self) {
            drop(self.0.split(0));
        }
    }

    let [mut a, mut b] = ranks();
    let handle = a.abort_handle();
    let [mut sub_a, sub_b] = [a.split(0), b.split(0)].map(|sub| now(sub).unwrap());
    let inner = sub_a.split(0);
    drop(b.gather(0, Splits(sub_b)));
    handle.abort("stop");
    assert_blames(now(now(inner).unwrap().barrier()), Aborted, &[0]);
}

#[test]
fn a_rank_that_gave_up_on_a_shrink_is_not_blamed_for_the_panic_that_completes_it() {
    let [mut gives_up, mut stays, panics] = ranks();
    drop(gives_up.shrink());
    let smaller = waiting(stays.shrink());
    let panicked = std::thread::spawn(move || {
        let _comm = panics;
        panic!("on purpose");
    });
    panicked.join().unwrap_err();
    assert_blames(now(smaller.woken().unwrap().barrier()), Left, &[0]);
}
