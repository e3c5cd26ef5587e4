//! What is particular to a group behind a relay. `model` holds it to the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use callboard_collectives::CollectiveErrorKind::{
    Aborted, BadMessage, Disconnected, Excluded, InboxFull, InvalidArgument, Left, Mismatch,
    WrongType,
};
use callboard_collectives::Communicator;
use tokio::time::timeout;

use crate::loopback::{Json, Loopback};
use crate::support::{HUNG, assert_blames, now, waiting};

fn ranks<const N: usize>() -> (Loopback, [Communicator<Json>; N]) {
    let (net, comms) = Loopback::new(N);
    (net, comms.try_into().unwrap())
}

#[test]
fn types_are_told_apart_by_name() {
    let (mut net, [mut a, mut b]) = ranks();
    b.send(0, 1_u8).unwrap();
    let (first, second) = (a.all_gather(1_u8), b.all_gather(1_u16));
    net.carry();
    assert_blames(now(first), Mismatch, &[0, 1]);
    let error = assert_blames(now(second), Mismatch, &[0, 1]).to_string();
    assert!(error.contains("all_gather::<u8>") && error.contains("all_gather::<u16>"), "{error}");

    assert_blames(now(a.recv::<u16>()), WrongType, &[1]);
    assert_eq!(now(a.recv::<u8>()).unwrap(), (1, 1));
}

#[test]
fn a_value_that_cannot_be_encoded_is_a_bad_argument() {
    let (mut net, [mut a, mut b]) = ranks();
    let no_json = BTreeMap::from([((1, 2), 3)]);
    assert_blames(a.send(1, no_json.clone()), InvalidArgument, &[0]);
    let barriers = (a.barrier(), b.barrier());
    let gathered = b.all_gather(BTreeMap::<(i32, i32), i32>::new());
    assert!(!assert_blames(now(a.all_gather(no_json)), InvalidArgument, &[0]).is_echo());
    net.carry();
    now(barriers.0).and(now(barriers.1)).unwrap();
    assert!(assert_blames(now(gathered), InvalidArgument, &[0]).is_echo());
}

#[test]
fn a_value_that_cannot_be_decoded_names_its_giver_and_fails_nothing_else() {
    let (mut net, [mut a, mut b]) = ranks();
    // JSON writes it as `null`.
    b.send(0, f32::NAN).unwrap();
    b.send(0, 1.5_f32).unwrap();
    let (gathered, _given) = (a.gather(0, 1.0_f32), b.gather(0, f32::NAN));
    let (barrier, _also) = (a.barrier(), b.barrier());
    net.carry();
    assert_blames(now(gathered), BadMessage, &[1]);
    assert_blames(now(a.recv::<f32>()), BadMessage, &[1]);
    assert_eq!(now(a.recv::<f32>()).unwrap(), (1, 1.5));
    now(barrier).unwrap();
}

#[test]
fn a_sender_is_paced_and_limited_by_what_the_receiver_has_read() {
    let (mut net, [mut a, mut b]) = ranks();
    a.set_window(1);
    a.set_send_limit(2);
    now(a.send_paced(1, 1)).unwrap();
    let mut paced = waiting(a.send_paced(1, 2));
    assert_blames(a.send(1, 3), InboxFull, &[1]);
    net.carry();
    paced.still_waits();

    assert_eq!([now(b.recv()).unwrap(), now(b.recv()).unwrap()], [(0, 1), (0, 2)]);
    net.carry();
    paced.woken().unwrap();

    a.send(1, 4).unwrap();
    let paced = waiting(a.send_paced(1, 5));
    drop(b);
    net.carry();
    assert_blames(paced.woken(), Left, &[1]);
    assert_blames(a.send(1, 6), Left, &[1]);
}

#[test]
fn a_giver_waits_only_past_its_window() {
    let (mut net, [mut root, mut slow]) = ranks();
    root.set_window(1);
    let (first, second) = (root.broadcast(0, Some(1)), root.broadcast(0, Some(2)));
    net.carry();
    assert_eq!(now(first).unwrap(), 1);
    let second = waiting(second);

    let heard = [(); 2].map(|()| slow.broadcast::<i32>(0, None));
    net.carry();
    assert_eq!(heard.map(|heard| now(heard).unwrap()), [1, 2]);
    assert_eq!(second.woken().unwrap(), 2);
}

#[test]
fn a_lost_rank_is_named_in_each_of_its_groups_and_the_rest_can_shrink() {
    let (mut net, [mut a, mut lost, mut c]) = ranks();
    let splits = [a.split(0), lost.split(1), c.split(1)];
    net.carry();
    let [_, _held, mut sub] = splits.map(|split| now(split).unwrap());
    let (barrier, message) = (waiting(a.barrier()), waiting(sub.recv::<u8>()));
    net.lose(1);
    net.carry();
    assert_eq!(
        assert_blames(barrier.woken(), Left, &[1]).to_string(),
        "rank 1 went down with its node before operation 1, barrier"
    );
    assert_blames(message.woken(), Left, &[0]);

    let shrunk = [a.shrink(), c.shrink()];
    net.carry();
    assert_eq!(shrunk.map(|comm| now(comm).unwrap().parent_ranks().to_vec()), [[0, 2]; 2]);
}

#[test]
fn a_rank_that_gives_up_a_split_leaves_the_new_group() {
    let (mut net, [mut a, mut dropped, mut lost]) = ranks();
    drop(dropped.split(0));
    let _never = lost.split(0);
    net.carry();
    net.lose(2);
    let sub = a.split(0);
    net.carry();
    assert_blames(now(now(sub).unwrap().recv::<u8>()), Left, &[2]);
}

#[test]
fn an_abort_ends_a_wait_for_the_new_group() {
    let (mut net, [mut a, _undecided]) = ranks();
    let shrunk = a.shrink();
    a.abort("no");
    assert_blames(a.send(1, ()), Aborted, &[0]);
    net.carry();
    assert_blames(now(shrunk), Excluded, &[0]);
}

#[tokio::test(start_paused = true)]
async fn a_shrink_that_times_out_goes_on_without_the_stuck_rank() {
    let [mut a, mut stuck] = Loopback::spawn(2).try_into().unwrap();
    a.set_timeout(Some(Duration::from_secs(1)));
    assert_eq!(timeout(HUNG, a.shrink()).await.unwrap().unwrap().parent_ranks(), [0]);
    assert_blames(timeout(HUNG, stuck.shrink()).await.unwrap(), Excluded, &[1]);
}

#[test]
fn a_cut_link_ends_every_wait_then_and_later() {
    let (mut net, [mut a, mut b, mut c]) = ranks();
    let splits = [a.split(0), b.split(1), c.split(1)];
    b.send(2, 'x').unwrap();
    net.carry();
    let [_, _held, mut sub] = splits.map(|split| now(split).unwrap());
    let (barrier, message) = (waiting(c.barrier()), waiting(sub.recv::<u8>()));
    net.downlinks[2].cut(vec![1], "it died".into());

    assert_eq!(
        assert_blames(barrier.woken(), Disconnected, &[1]).to_string(),
        "the group has lost its hub, on the node of rank 1: it died"
    );
    assert_blames(message.woken(), Disconnected, &[0]);
    assert_eq!(now(c.recv()).unwrap(), (1, 'x'));
    assert_blames(c.send(0, ()), Disconnected, &[1]);
    assert_blames(now(c.barrier()), Disconnected, &[1]);
    assert_blames(now(c.shrink()), Disconnected, &[1]);
}

#[test]
fn the_relay_forgets_a_group_that_every_rank_has_left() {
    let (mut net, [mut a, mut b]) = ranks();
    for _ in 0..3 {
        drop((a.split(0), b.split(1)));
        net.carry();
    }
    assert_eq!(format!("{:?}", net.relay), "Relay { groups: 1, .. }");
    drop((a, b));
    net.carry();
    assert_eq!(format!("{:?}", net.relay), "Relay { groups: 0, .. }");
    assert!(net.requests.iter().all(Option::is_none));
}

#[test]
fn frames_that_belong_to_another_group_are_refused() {
    let (mut small, [_only]) = ranks();
    let (mut large, [mut a, _b]) = ranks();
    a.send(1, ()).unwrap();
    drop((a.gather(1, ()), a.all_to_all(vec![(), ()])));
    let requests = large.requests[0].as_mut().unwrap();
    let received = std::iter::from_fn(|| requests.try_recv().ok());
    let refused = received.map(|request| small.relay.receive(0, request).is_err());
    assert_eq!(refused.collect::<Vec<_>>(), [true, false, true, true, true, false]);

    // That last one was a sound `all_to_all`, which this link's rank never made.
    let notices = small.relay.notices();
    let refused = notices.map(|(_, notice)| small.downlinks[0].deliver(notice).is_err());
    assert_eq!(refused.collect::<Vec<_>>(), [false, true]);
}
