//! The orders of events that no test of whole nodes can arrange.

use callboard_core::__private::remote::{Failed, Fault, Progress, fresh_id};
use callboard_core::{ActorState, TaskErrorKind};

use super::incoming::{self, Incoming};
use super::outgoing::{self, Outgoing};
use super::route::{Command, Route, Wants};
use super::{Role, cancel_for};
use crate::wire::{Interest, Order, Request, Response};

const CALL: Role = Role::Call { outlives: false };

fn fault() -> Fault {
    Fault::new(TaskErrorKind::ActorDied, "why")
}

fn poll(route: &mut Route) -> Option<Command> {
    route.poll(Wants { interest: Interest::Holds, order: None }, fresh_id)
}

/// Has the home say that the actor runs, after so many `restarts`.
fn open(route: &mut Route, restarts: u32) {
    assert!(matches!(poll(route), Some(Command::Watch(..))));
    assert_eq!(route.open_watch(), None);
    route.note_status(Some((ActorState::Running, restarts)));
}

#[test]
fn a_route_follows_a_move_only_once_its_calls_have_been_settled() {
    let mut route = Route::new(1, true);
    open(&mut route, 0);
    let weight = route.note_sent(None, 16 << 20);
    assert!(!route.has_room(None) && route.has_room(Some(0)));
    route.note_move(Some(2));
    assert_eq!(poll(&mut route), None);
    route.settle(Some(weight));
    open(&mut route, 0);
    assert_eq!(route.host(), Some(2));
}

#[test]
fn an_unconfirmed_restart_is_repeated_only_for_the_state_that_it_was_meant_for() {
    for (restarts, is_repeated) in [(3, true), (4, false)] {
        let mut route = Route::new(1, true);
        open(&mut route, 3);
        route.restart(3);
        assert!(matches!(poll(&mut route), Some(Command::Order(_, Order::Restart))));
        route.note_move(Some(1));
        open(&mut route, restarts);
        assert_eq!(poll(&mut route).is_some(), is_repeated);
        assert_eq!(route.may_repeat(None), is_repeated);
    }
}

#[test]
fn a_call_that_was_given_up_resolves_once_and_lasts_until_its_subtree_has_ended() {
    let mut call = Outgoing::new(1, CALL);
    assert!(matches!(call.give_up(&fault()), Some(outgoing::Command::Abandon(_, Some(_)))));
    assert!(call.give_up(&fault()).is_none());
    assert!(call.hear(1, Response::Ended { failed: None, lingers: true }).is_none());
    assert!(call.hear(2, Response::Done).is_none() && !call.is_over());
    assert!(call.hear(1, Response::Done).is_none() && call.is_over());
}

#[test]
fn a_detached_call_that_was_given_up_is_not_cancelled_and_may_be_retried() {
    let mut call = Outgoing::new(1, Role::Call { outlives: true });
    assert!(matches!(call.give_up(&fault()), Some(outgoing::Command::Abandon(_, None))));
    let answer = call.hear(1, Response::Retrying);
    assert!(matches!(answer, Some(outgoing::Command::Send(Request::Proceed))));
}

#[test]
fn a_cancel_during_a_shortcut_is_repeated_to_the_tail() {
    let mut call = Outgoing::new(1, CALL);
    call.hear(1, Response::Ended { failed: None, lingers: true });
    assert!(matches!(
        call.hear(1, Response::Shortcut(2)),
        Some(outgoing::Command::TakeShortcut(2))
    ));
    assert_eq!(call.offer_shortcut(), None);
    call.cancel(cancel_for(&fault()), 0);
    let repeated = call.hear(2, Response::Transferred);
    assert!(matches!(repeated, Some(outgoing::Command::Send(Request::Strike(_)))));
    assert_eq!(call.offer_shortcut(), Some(2));
}

#[test]
fn an_end_waits_for_room_and_one_that_was_cut_short_leaves_nothing_to_follow() {
    let mut call = Incoming::new(CALL, 0);
    assert_eq!(call.poll(Progress::Live, false), None);
    assert_eq!(call.poll(Progress::Lingering, true), Some(incoming::Command::Postpone));
    assert_eq!(call.poll(Progress::Lingering, false), Some(incoming::Command::End));
    let response = call.end(Some(Failed::new(fault(), true)), true, true);
    assert!(matches!(response, Response::Interrupted(_)) && call.is_over());
}

#[test]
fn a_stream_that_was_closed_for_a_lost_caller_fails_though_its_method_goes_on() {
    let mut call = Incoming::new(Role::Call { outlives: true }, 16);
    assert_eq!(call.lose_caller(&fault(), true), None);
    assert_eq!(call.poll(Progress::Live, false), Some(incoming::Command::End));
    let Response::Ended { failed, lingers } = call.end(None, true, false) else { panic!() };
    assert!(failed.unwrap().outcome_unknown && lingers);
    assert_eq!(call.poll(Progress::Live, false), None);
    assert_eq!(call.poll(Progress::Done, false), Some(incoming::Command::Done));
}
