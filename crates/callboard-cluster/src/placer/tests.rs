//! The orders of events that no test of whole nodes can arrange.

use super::*;

const WAIT: WaitId = (5, 1);

fn roster() -> Roster {
    let member = Member { builds: vec![ActorType::default()], ..Member::default() };
    Roster {
        members: [1, 2].map(|life| (life, member.clone().into())).into(),
        cursor: 2,
        deaths: 0,
    }
}

/// The commands that are due at the tick `now`.
fn commands(placer: &mut Placer, now: u64) -> Vec<String> {
    let brief = |command| match command {
        Command::AskBid { .. } => "bid".to_owned(),
        Command::Offer { to, entry, .. } => format!("offer {} to {to}", entry.revision),
        Command::Withdraw { entry, .. } => format!("withdraw {}", entry.revision),
        Command::Dismiss { by, .. } => format!("dismiss {by:?}"),
        Command::Retire { entry, exit, .. } => format!("retire {} {exit:?}", entry.revision),
    };
    std::iter::from_fn(|| placer.poll(now, &roster())).map(brief).collect()
}

/// It has offered one actor to life 2, at tick 10, and life 1 owes its bid.
fn offering() -> Placer {
    let mut placer = Placer::new(Patience { bid: 10, offer: 20 }, Rng::with_seed(0));
    let value = Record { key: WAIT.1, ..Record::default() };
    placer.add(Entry { revision: WAIT.0, value });
    assert_eq!(commands(&mut placer, 0), ["bid", "bid"]);
    placer.hear_bid(1, 2, Some(7));
    assert!(commands(&mut placer, 9).is_empty());
    assert_eq!(commands(&mut placer, 10), ["offer 5 to 2"]);
    placer
}

#[test]
fn an_offer_that_is_withdrawn_is_made_again_with_the_new_revision_and_without_the_silent() {
    let mut placer = offering();
    assert_eq!(commands(&mut placer, 30), ["withdraw 5"]);
    placer.note_withdrawal(Some(6));
    assert_eq!(commands(&mut placer, 30), ["bid"]);
    placer.hear_bid(2, 2, Some(7));
    assert_eq!(commands(&mut placer, 30), ["offer 6 to 2"]);
    placer.hear_answer(1, Answer::Declined);
    assert!(commands(&mut placer, 30).is_empty());
    placer.hear_answer(2, Answer::Taken);
    assert_eq!(commands(&mut placer, 30), ["dismiss Some(2)"]);
    assert!(placer.is_at_rest() && placer.lines.is_empty());
}

#[test]
fn an_actor_that_is_given_up_during_an_offer_is_retired_only_if_that_is_withdrawn() {
    for (revision, expected) in [(Some(6), "retire 6 Killed"), (None, "dismiss None")] {
        let mut placer = offering();
        placer.end(WAIT, Some(Exit::Killed));
        assert!(commands(&mut placer, 11).is_empty());
        placer.hear_answer(1, Answer::Declined);
        assert_eq!(commands(&mut placer, 11), ["withdraw 5"]);
        placer.note_withdrawal(revision);
        assert_eq!(commands(&mut placer, 11), [expected]);
        assert!(placer.is_at_rest() && placer.waiting.is_empty());
    }
}
