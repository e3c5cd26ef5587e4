//! The way from a proxy to its actor.
//!
//! # Invariants
//!
//! 1. Calls go only to a node that has said that the actor is there.
//! 2. They take another way only when every earlier one has been answered or lost, which keeps them
//!    in order through a move.
//! 3. An order is given again on each new watch, until the actor has ended.

use callboard_core::{ActorState, TaskId};

use crate::membership::BEATS;
use crate::types::LifeId;
use crate::wire::{Interest, Order};

/// How many of a proxy's calls, and how many bytes, may wait in one lane of the actor. The rest
/// wait in the proxy, so that a slow actor holds up its callers and does not fill its own node.
const WINDOW: Window = Window { calls: 1024, bytes: 16 << 20 };

/// What the holders of a proxy want, as of now.
#[derive(Clone, Copy)]
pub(crate) struct Wants {
    pub(crate) interest: Interest,
    /// A stop or a kill.
    pub(crate) order: Option<Order>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Command {
    /// Ask the home for the actor's status, under this id.
    Watch(TaskId, Interest),
    /// Heed that watch no more.
    Unwatch(TaskId),
    Order(TaskId, Order),
    /// The home has been told that a reference was passed on.
    ClearPassedOn,
    /// Read the actor's record, which has been wrong so many times in a row.
    Locate(u32),
    /// The actor has ended, and if it crashed, for this reason.
    Close(Option<String>),
    /// Fail the calls that have not been sent, since no node answers for the actor.
    FailWaiting,
    /// Nothing is left of the route.
    Forget,
}

pub(crate) struct Route {
    /// Where the actor was last known to be.
    home: LifeId,
    /// Whether it has a record, and so can move.
    is_placed: bool,
    location: Location,
    /// How many calls have been sent and not answered.
    in_flight: usize,
    /// Those of them that are not known to have started: first the calls that run alone, and then
    /// those of each lane.
    windows: Vec<Window>,
    /// How often in a row the actor was not where it should be.
    misses: u32,
    /// For how many beats no node has answered for the actor.
    beats_lost: u32,
    /// The restarts that its node has yet to confirm.
    restarts: Option<Restarts>,
    /// What became of the node that last ran it, if that died.
    death: Option<String>,
}

enum Location {
    /// The actor may be at its home.
    Known,
    /// It is not there.
    Lost,
    /// Its record is being read.
    Locating,
    Watching(Watch),
    Ended,
}

struct Watch {
    id: TaskId,
    flow: Flow,
    /// What the home has been told.
    interest: Interest,
    order: Option<Order>,
    is_obeyed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Waiting,
    Open,
    /// A call has come back, and so must all that follow it.
    Paused,
}

struct Restarts {
    unconfirmed: u32,
    /// How many of those have yet to be sent.
    unsent: u32,
    /// How often the actor had restarted when the last was asked for.
    earlier: u32,
}

#[derive(Clone, Copy, Default)]
struct Window {
    calls: usize,
    bytes: usize,
}

/// What a call counts for in a window.
pub(crate) struct Weight {
    window: usize,
    bytes: usize,
}

fn window_of(lane: Option<usize>) -> usize {
    lane.map_or(0, |lane| lane + 1)
}

impl Route {
    pub(crate) fn new(home: LifeId, is_placed: bool) -> Self {
        let (in_flight, windows, misses, beats_lost, restarts, death) = Default::default();
        let location = Location::Known;
        Self { home, is_placed, location, in_flight, windows, misses, beats_lost, restarts, death }
    }

    pub(crate) fn home(&self) -> LifeId {
        self.home
    }

    /// The life that has said that it runs the actor.
    pub(crate) fn host(&self) -> Option<LifeId> {
        self.watch().filter(|watch| watch.flow != Flow::Waiting).map(|_| self.home)
    }

    fn watch(&self) -> Option<&Watch> {
        if let Location::Watching(watch) = &self.location { Some(watch) } else { None }
    }

    pub(crate) fn watch_id(&self) -> Option<TaskId> {
        Some(self.watch()?.id)
    }

    /// The watch on which calls may go now.
    pub(crate) fn open_watch(&self) -> Option<TaskId> {
        Some(self.watch().filter(|watch| watch.flow == Flow::Open)?.id)
    }

    /// Whether the next step is the home's, so that nothing happens while that cannot be reached.
    pub(crate) fn depends_on_home(&self) -> bool {
        matches!(self.location, Location::Known | Location::Watching(_))
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.location, Location::Ended)
    }

    /// Whether an order may have met a stale address, an offer or a move.
    pub(crate) fn may_repeat(&self, order: Option<Order>) -> bool {
        let is_obeyed = self.has_ended() || self.watch().is_some_and(|watch| watch.is_obeyed);
        order.is_some() && !is_obeyed || self.restarts.is_some()
    }

    /// The next thing to do, apart from sending calls.
    pub(crate) fn poll(&mut self, wants: Wants, new_id: fn() -> TaskId) -> Option<Command> {
        let interest = wants.interest;
        match &mut self.location {
            Location::Watching(watch) => watch.poll(wants, self.restarts.as_mut()),
            _ if self.in_flight > 0 => None,
            Location::Known => {
                let (id, flow) = (new_id(), Flow::Waiting);
                let watch = Watch { id, flow, interest, order: None, is_obeyed: false };
                self.location = Location::Watching(watch);
                Some(Command::Watch(id, interest))
            }
            Location::Lost if self.is_placed => {
                let misses = self.misses;
                (self.location, self.misses) = (Location::Locating, misses.saturating_add(1));
                Some(Command::Locate(misses))
            }
            Location::Lost => Some(self.note_no_record()),
            Location::Locating => None,
            Location::Ended => Some(Command::Forget),
        }
    }

    /// Lets a beat pass, in which the home could be reached or not.
    pub(crate) fn beat(&mut self, reaches_home: bool) -> Option<Command> {
        let watch = self.watch_id();
        // A home that has not said that it runs the actor may have passed it to one within reach.
        if !reaches_home && self.is_placed && self.depends_on_home() && self.host().is_none() {
            self.location = Location::Lost;
        }
        if let Some(watch) = watch {
            return self.watch().is_none().then_some(Command::Unwatch(watch));
        }
        self.beats_lost = self.beats_lost.saturating_add(1);
        (self.beats_lost > BEATS).then_some(Command::FailWaiting)
    }

    pub(crate) fn has_room(&self, lane: Option<usize>) -> bool {
        let window = self.windows.get(window_of(lane));
        window.is_none_or(|it| it.calls < WINDOW.calls && it.bytes < WINDOW.bytes)
    }

    /// Counts a call with so many `bytes` of arguments.
    pub(crate) fn note_sent(&mut self, lane: Option<usize>, bytes: usize) -> Weight {
        debug_assert!(self.open_watch().is_some() && self.has_room(lane), "the call may go");
        let window = window_of(lane);
        if window >= self.windows.len() {
            self.windows.resize(window + 1, Window::default());
        }
        self.windows[window].calls += 1;
        self.windows[window].bytes += bytes;
        self.in_flight += 1;
        Weight { window, bytes }
    }

    /// Takes a call that has started, or is about to be settled, out of its window.
    pub(crate) fn note_start(&mut self, weight: &mut Option<Weight>) {
        if let Some(Weight { window, bytes }) = weight.take() {
            self.windows[window].calls -= 1;
            self.windows[window].bytes -= bytes;
        }
    }

    /// Notes that nothing more will be heard of a call.
    pub(crate) fn settle(&mut self, mut weight: Option<Weight>) {
        self.note_start(&mut weight);
        self.in_flight -= 1;
        debug_assert!(
            self.windows.iter().map(|window| window.calls).sum::<usize>() <= self.in_flight,
            "a call leaves its window before it is settled"
        );
    }

    /// The home has turned a call away, so no later one goes there.
    pub(crate) fn note_turned_back(&mut self) {
        if let Location::Watching(watch) = &mut self.location {
            watch.flow = Flow::Paused;
        }
    }

    /// Asks for a restart of an actor that has had so many `earlier` ones.
    pub(crate) fn restart(&mut self, earlier: u32) {
        let (unconfirmed, unsent) =
            self.restarts.as_ref().map_or((0, 0), |it| (it.unconfirmed, it.unsent));
        self.restarts =
            Some(Restarts { unconfirmed: unconfirmed + 1, unsent: unsent + 1, earlier });
    }

    pub(crate) fn note_obeyed(&mut self, order: Order) {
        if order == Order::Restart {
            self.restarts.iter_mut().for_each(|restarts| restarts.unconfirmed -= 1);
            self.restarts.take_if(|restarts| restarts.unconfirmed == 0);
        } else if let Location::Watching(watch) = &mut self.location {
            watch.is_obeyed = watch.order == Some(order);
        }
    }

    /// The actor runs at the node that is watched, or with no `status`, waits there for a place.
    pub(crate) fn note_status(&mut self, status: Option<(ActorState, u32)>) {
        let Location::Watching(watch) = &mut self.location else { return };
        (self.misses, self.beats_lost, self.death) = (0, 0, None);
        if let Some((state, restarts)) = status.filter(|_| watch.flow == Flow::Waiting) {
            watch.flow = Flow::Open;
            // A restart that went by an earlier watch is repeated, unless the state is a new one.
            self.restarts.take_if(|it| it.earlier != restarts || state != ActorState::Running);
            if let Some(lost) = &mut self.restarts {
                (lost.unconfirmed, lost.unsent) = (1, 1);
            }
        }
    }

    /// The actor is not where it was looked for, and may be at `to`.
    pub(crate) fn note_move(&mut self, to: Option<LifeId>) {
        if !self.has_ended() {
            self.home = to.unwrap_or(self.home);
            self.location = if to.is_some() { Location::Known } else { Location::Lost };
        }
    }

    pub(crate) fn note_death(&mut self, why: String) {
        // The wait for the death does not count against the search that begins now.
        (self.death, self.beats_lost) = (Some(why), 0);
        self.note_move(None);
    }

    pub(crate) fn note_no_record(&mut self) -> Command {
        Command::Close(self.death.take())
    }

    pub(crate) fn close(&mut self) {
        (self.location, self.restarts) = (Location::Ended, None);
    }
}

impl Watch {
    /// The next thing that the home has yet to be told.
    fn poll(&mut self, wants: Wants, restarts: Option<&mut Restarts>) -> Option<Command> {
        let is_open = self.flow == Flow::Open;
        let order = if let Some(restarts) = restarts.filter(|it| is_open && it.unsent > 0) {
            restarts.unsent -= 1;
            Order::Restart
        } else if self.interest != wants.interest {
            self.interest = wants.interest;
            Order::Note(wants.interest)
        } else if let Some(order) = wants.order.filter(|&order| self.order != Some(order)) {
            (self.order, self.is_obeyed) = (Some(order), false);
            order
        } else if is_open && self.interest == Interest::PassedOn {
            // Said once, or each call of a timer would keep the actor for another lease.
            self.interest = Interest::None;
            return Some(Command::ClearPassedOn);
        } else {
            return None;
        };
        Some(Command::Order(self.id, order))
    }
}
