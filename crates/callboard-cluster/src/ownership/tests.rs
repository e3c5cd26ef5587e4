//! The orders of events that no test of whole nodes can arrange.

use callboard_core::__private::remote::fresh_id;

use super::*;
use crate::wire::Interest;

const KEY: Key = 7;
const OWN: LifeId = 1;
const OTHER: LifeId = 2;

#[derive(Debug)]
struct Running;

impl Hosted for Running {
    fn status(&self) -> (ActorState, u32) {
        (ActorState::Running, 0)
    }

    fn is_held(&self) -> bool {
        true
    }

    fn is_open(&self) -> bool {
        true
    }

    fn is_idle(&self) -> bool {
        true
    }
}

fn entry(revision: u64) -> Entry<Record> {
    Entry { revision, value: Record { key: KEY, ..Record::default() } }
}

fn commands(owned: &mut Ownership<Running>) -> Vec<String> {
    let brief = |command| match command {
        Command::Search(entry) => format!("search {}", entry.revision),
        Command::EndWait((generation, _), exit) => format!("end {generation} {exit:?}"),
        Command::Report(..) => "report".to_owned(),
        Command::Respond(.., response) => format!("{response:?}"),
        other => format!("{other:?}"),
    };
    std::iter::from_fn(|| owned.poll()).map(brief).collect()
}

/// An actor waits under the revision 5, and another life watches and holds it.
fn waiting() -> (Ownership<Running>, TaskId) {
    let (mut owned, watch) = (Ownership::new(OWN), fresh_id());
    owned.keep_unplaced(entry(5), Holders { known: [OTHER].into(), unknown: false });
    owned.watch(KEY, OTHER, watch, Interest::Holds);
    assert_eq!(commands(&mut owned), ["search 5", "report"]);
    (owned, watch)
}

#[test]
fn an_actor_that_nobody_wants_ends_only_once_its_offer_is_withdrawn() {
    let (mut owned, watch) = waiting();
    owned.mark_offer((5, KEY), true);
    owned.obey(KEY, OTHER, watch, Order::Note(Interest::None));
    assert!(commands(&mut owned).is_empty());
    owned.mark_offer((5, KEY), false);
    assert_eq!(commands(&mut owned), ["end 5 Some(Stopped)"]);
}

#[test]
fn a_watch_goes_on_when_the_actor_starts_here_unless_its_kill_came_too_late() {
    let (mut owned, watch) = waiting();
    owned.keep_resident(KEY, Running, Some(entry(6)), Holders::default());
    assert_eq!(commands(&mut owned), ["end 5 None", "report"]);
    // The keeper of its wait is not heeded.
    owned.dismiss(KEY, 5, None);
    assert!(owned.callee(KEY, OTHER, watch).is_some());

    let (mut owned, watch) = waiting();
    owned.obey(KEY, OTHER, watch, Order::Kill);
    assert_eq!(commands(&mut owned), ["end 5 Some(Killed)"]);
    owned.keep_resident(
        KEY,
        Running,
        Some(entry(6)),
        Holders { unknown: true, ..Holders::default() },
    );
    assert_eq!(commands(&mut owned), ["Moved(Some(1))"]);
    assert!(owned.callee(KEY, OTHER, watch).is_none());
}

#[test]
fn a_stop_that_meets_a_draining_node_travels_in_the_record() {
    let (mut owned, watch) = waiting();
    owned.keep_resident(KEY, Running, Some(entry(6)), Holders::default());
    commands(&mut owned);
    owned.note_draining();
    owned.obey(KEY, OTHER, watch, Order::Stop);
    assert_eq!(commands(&mut owned), ["Obeyed(Stop)"]);
    assert_eq!(owned.decide_departure(entry(6).value, false).unwrap().stopped_by, Some(OTHER));
    owned.obey(KEY, OTHER, watch, Order::Kill);
    assert!(commands(&mut owned).is_empty());
}
