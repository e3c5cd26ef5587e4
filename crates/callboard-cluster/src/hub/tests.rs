//! The orders of events that no test of whole nodes can arrange.

use callboard_collectives::__private::connect;
use callboard_core::__private::remote::fresh_id;

use super::*;
use crate::wire::Member;

/// One in which these are live, and the other lives up to 9 are dead.
fn roster(lives: &[LifeId]) -> Arc<Roster> {
    let member =
        |life: &LifeId| (*life, Arc::new(Member { name: life.to_string(), ..Member::default() }));
    Arc::new(Roster { members: lives.iter().map(member).collect(), cursor: 9, deaths: 0 })
}

fn entrant(rank: usize) -> Entrant {
    Entrant { name: "g".to_owned(), rank, size: 3 }
}

fn send(hubs: &mut Hubs, holder: Holder, frame: ToHub) {
    hubs.receive(holder, frame, || roster(&[1, 2, 3]));
}

fn join(hubs: &mut Hubs, life: LifeId, rank: usize) -> Holder {
    let holder = (life, fresh_id());
    send(hubs, holder, ToHub::Join { entrant: entrant(rank), horizon: 9 });
    holder
}

/// A group of three that has rank 0 on life 1, and rank 1 on life 2.
fn gathering() -> (Hubs, [Holder; 2]) {
    let (mut hubs, first) = (Hubs::default(), (1, fresh_id()));
    hubs.found(first, &entrant(0), 77, &roster(&[1]));
    let second = join(&mut hubs, 2, 1);
    assert_eq!([told(&mut hubs, first), told(&mut hubs, second)], ["[Group(Seated)]"; 2]);
    (hubs, [first, second])
}

fn told(hubs: &mut Hubs, holder: Holder) -> String {
    let frames = hubs.outbox.extract_if(.., |(to, _)| *to == holder);
    format!("{:?}", frames.map(|(_, frame)| frame).collect::<Vec<_>>())
}

#[test]
fn a_rank_that_goes_before_the_group_is_complete_is_reported_when_it_is() {
    for presence in ["Left", "Lost"] {
        let (mut hubs, [first, second]) = gathering();
        match presence {
            "Left" => send(&mut hubs, second, ToHub::End),
            _ => hubs.note_death(2),
        }
        join(&mut hubs, 3, 2);
        let news = told(&mut hubs, first);
        assert!(news.starts_with("[Group(Complete([0]))"), "{news}");
        assert!(news.contains(&format!("Left {{ rank: 1, presence: {presence} }}")), "{news}");
    }
}

#[test]
fn a_dead_rank_can_be_replaced_by_a_node_that_knew_of_its_death_first() {
    let (mut hubs, [first, _]) = gathering();
    for (horizon, lives) in [(10, &[1, 2, 3][..]), (9, &[1, 3])] {
        let heir = (3, fresh_id());
        hubs.receive(heir, ToHub::Join { entrant: entrant(1), horizon }, || roster(lives));
        assert_eq!(told(&mut hubs, heir), "[Group(Later)]");
    }
    hubs.note_death(2);
    join(&mut hubs, 3, 1);
    join(&mut hubs, 1, 2);
    assert_eq!(told(&mut hubs, first), "[Group(Complete([0, 2]))]");
}

#[test]
fn nothing_is_kept_of_a_group_that_all_have_given_up_or_that_has_clashed() {
    let (mut given_up, [first, _]) = gathering();
    send(&mut given_up, first, ToHub::End);
    assert!(given_up.ended.is_empty());
    given_up.note_death(2);
    let (mut clashed, _) = gathering();
    join(&mut clashed, 3, 1);
    for hubs in [given_up, clashed] {
        assert!(hubs.is_empty() && hubs.places.is_empty());
        assert_eq!(hubs.ended, [77]);
    }
}

#[test]
fn a_rank_whose_frame_is_unsound_is_refused_and_lost() {
    let (mut comm, mut requests, _downlink) = connect::<callboard::cluster::Remote>(1, 9);
    comm.send(8, ()).unwrap();
    let out_of_range = ToHub::Say(requests.try_recv().unwrap());
    for frame in [out_of_range, ToHub::Join { entrant: entrant(1), horizon: 9 }] {
        let (mut hubs, [first, second]) = gathering();
        join(&mut hubs, 3, 2);
        send(&mut hubs, second, frame);
        assert!(told(&mut hubs, second).contains("Refused"));
        assert!(told(&mut hubs, first).contains("Left { rank: 1, presence: Lost }"));
    }
    let (mut hubs, _) = gathering();
    let stray = join(&mut hubs, 3, 3);
    assert!(told(&mut hubs, stray).contains("rank 3 is out of range"));
}
