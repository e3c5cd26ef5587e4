//! The engine's end of a proxy: it finds the actor, and passes on calls and orders.
//!
//! Calls go only to a node that has said that the actor is there. They take another way only when
//! every earlier one has been answered or lost, which keeps them in order through a move.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use callboard_core::__private::remote::{Failed, Fault, Proxy, Sent, Wire, Wish, cause, fresh_id};
use callboard_core::{ActorState, ExitReason, TaskErrorKind, TaskId};

use super::address::ProxyHandle;
use super::asking::{Asked, Wait};
use super::endpoint::{Outbound, bad_message, without_type};
use super::streams::Credits;
use super::{Engine, back_off};
use crate::membership::BEATS;
use crate::types::{Key, LifeId, Result, lock};
use crate::wire::{Frame, Interest, Order, Request, clip};

/// How many of a proxy's calls, and how many bytes, may wait in one lane of the actor. The rest
/// wait in the proxy, so that a slow actor holds up its callers and does not fill its own node.
const WINDOW: Window = Window { calls: 1024, bytes: 16 << 20 };

pub(super) struct Route {
    proxy: Proxy,
    handle: Arc<ProxyHandle>,
    location: Location,
    /// How many calls have been sent and not answered.
    in_flight: usize,
    /// Those of them that are not known to have started.
    windows: Windows,
    /// How often in a row the actor was not where it should be.
    misses: u32,
    /// For how many beats no node has answered for the actor.
    beats_lost: u32,
    /// The restarts that its node has yet to confirm.
    restarts: Option<Restarts>,
    /// What became of the node that last ran it, if that died.
    death: Option<String>,
}

struct Restarts {
    unconfirmed: u32,
    /// How often the actor had restarted when the last was sent.
    earlier: u32,
}

#[derive(Clone, Copy, Default)]
struct Window {
    calls: usize,
    bytes: usize,
}

/// One for the calls that run alone, and then one for each lane up to the highest asked about.
#[derive(Default)]
struct Windows(Vec<Window>);

impl Windows {
    fn of(&mut self, lane: Option<usize>) -> &mut Window {
        let index = lane.map_or(0, |lane| lane + 1);
        if index >= self.0.len() {
            self.0.resize(index + 1, Window::default());
        }
        &mut self.0[index]
    }
}

enum Location {
    /// The actor may be at the home in its address.
    Known,
    /// It is not there.
    Lost,
    /// Its record is being read.
    Locating,
    Watching(Watch),
    Ended,
}

struct Watch {
    home: LifeId,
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

/// A call that has been sent.
pub(super) struct SentCall {
    pub(super) sent: Sent,
    /// Only a stream uses them.
    pub(super) credits: Credits,
    actor: Key,
    /// Its size, while it counts in a window.
    weight: Option<usize>,
}

impl Route {
    pub(super) fn ring(&self) {
        self.handle.ring();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.proxy.is_idle() && !self.has_order()
    }

    /// An order that met a stale address, an offer or a move is given again where the actor turns up.
    pub(super) fn may_repeat_order(&self) -> bool {
        let is_obeyed = matches!(self.location, Location::Watching(Watch { is_obeyed: true, .. }));
        self.has_order() && !is_obeyed || self.restarts.is_some()
    }

    fn has_order(&self) -> bool {
        matches!(self.proxy.wish(), Some(Wish::Stop | Wish::Kill))
            && !matches!(self.location, Location::Ended)
    }

    pub(super) fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn interest(&self, holds: bool) -> Interest {
        match (holds, self.handle.passed_on.load(SeqCst)) {
            (true, _) => Interest::Holds,
            (false, true) => Interest::PassedOn,
            (false, false) => Interest::None,
        }
    }

    fn reroute(&mut self, location: Location) {
        if !matches!(self.location, Location::Ended) {
            self.location = location;
            *lock(&self.handle.host) = None;
            self.ring();
        }
    }
}

impl Engine {
    pub(crate) fn adopt_proxy(&mut self, proxy: Proxy, handle: Arc<ProxyHandle>) {
        let key = handle.key;
        let route = Route {
            proxy,
            handle,
            location: Location::Known,
            in_flight: 0,
            windows: Windows::default(),
            misses: 0,
            beats_lost: 0,
            restarts: None,
            death: None,
        };
        self.routes.insert(key, route);
        self.update_route(key);
    }

    /// Does whatever the proxy needs now.
    pub(super) fn update_route(&mut self, key: Key) {
        let Some(route) = self.routes.get_mut(&key) else { return };
        route.handle.rung.store(false, SeqCst);
        let holds = route.proxy.wish() != Some(Wish::Leave);
        match &route.location {
            Location::Ended if route.in_flight == 0 => {
                let listed = lock(&self.node.registry).proxies.remove(&key);
                drop((listed, self.routes.remove(&key)));
            }
            Location::Ended => {}
            _ if !holds && self.node.closed.is_cancelled() => {
                self.release_proxy(key, ExitReason::Shutdown);
            }
            // What has not been sent is known not to have run.
            _ if self.paused => {}
            Location::Watching(_) => self.pass_on(key),
            _ if route.in_flight > 0 => {}
            Location::Known => {
                let (home, id) = (lock(&route.handle.address).home, fresh_id());
                let (interest, flow) = (route.interest(holds), Flow::Waiting);
                let watch = Watch { home, id, flow, interest, order: None, is_obeyed: false };
                route.location = Location::Watching(watch);
                self.links.request(home, id, Request::Watch(key, interest));
                self.asked.insert(id, Asked { whom: home, wait: Wait::Watch(key) });
                self.pass_on(key);
            }
            Location::Lost => self.locate(key),
            Location::Locating => {}
        }
    }

    /// Sends what the proxy has for its actor, in the order that it was asked for.
    fn pass_on(&mut self, key: Key) {
        let grace = self.grace();
        let Some(route) = self.routes.get_mut(&key) else { return };
        let Location::Watching(Watch { home, id: watch, flow, .. }) = route.location else {
            return;
        };
        if flow == Flow::Open && route.proxy.take_restart() {
            let unconfirmed = route.restarts.as_ref().map_or(0, |it| it.unconfirmed) + 1;
            route.restarts =
                Some(Restarts { unconfirmed, earlier: route.proxy.actor().status().1 });
            self.links.request(home, watch, Request::Order(key, Order::Restart));
        }
        let has_room = |it: &Window| it.calls < WINDOW.calls && it.bytes < WINDOW.bytes;
        while flow == Flow::Open
            && let Some(sent) = route.proxy.next(|it| has_room(route.windows.of(it)))
        {
            let baggage = match self.node.propagation.pack(sent.task()) {
                Ok(baggage) => baggage,
                Err(why) => {
                    let fault = bad_message(format_args!("its context cannot be sent: {why}"));
                    sent.end(Err(Failed::new(fault, false)), false);
                    continue;
                }
            };
            let (arguments, mut terms) = (&Outbound::of(&sent).arguments, sent.terms());
            terms.name = terms.name.map(clip);
            let method = without_type(sent.method().name);
            let request = Request::Call { actor: key, watch, method, terms, baggage };
            self.links.send(home, &Frame::Request(sent.id(), request), &arguments.bytes);
            for task in arguments.tasks() {
                self.offered.insert(task.id(), (task.clone(), grace));
            }

            let window = route.windows.of(sent.method().lane);
            window.calls += 1;
            window.bytes += arguments.bytes.len();
            route.in_flight += 1;
            let weight = Some(arguments.bytes.len());
            let call = SentCall { actor: key, weight, credits: Credits::default(), sent };
            self.asked.insert(call.sent.id(), Asked { whom: home, wait: Wait::Call(call) });
        }

        let wish = route.proxy.wish();
        let interest = route.interest(wish != Some(Wish::Leave));
        let order = match wish {
            Some(Wish::Stop) => Some(Order::Stop),
            Some(Wish::Kill) => Some(Order::Kill),
            Some(Wish::Leave) | None => None,
        };
        let Location::Watching(told) = &mut route.location else { return };
        if std::mem::replace(&mut told.interest, interest) != interest {
            self.links.request(home, watch, Request::Order(key, Order::Note(interest)));
        }
        if let Some(order) = order.filter(|&order| told.order.replace(order) != Some(order)) {
            told.is_obeyed = false;
            self.links.request(home, watch, Request::Order(key, order));
        }
        // Said once, or each call of a timer would keep the actor for another lease.
        if interest == Interest::PassedOn && flow == Flow::Open {
            told.interest = Interest::None;
            route.handle.passed_on.store(false, SeqCst);
            self.extend_grace(key);
        }
    }

    pub(super) fn note_obeyed(&mut self, key: Key, order: Order) {
        let Some(route) = self.routes.get_mut(&key) else { return };
        if order == Order::Restart {
            route.restarts.iter_mut().for_each(|restarts| restarts.unconfirmed -= 1);
            route.restarts.take_if(|restarts| restarts.unconfirmed == 0);
        } else if let Location::Watching(watch) = &mut route.location {
            watch.is_obeyed = watch.order == Some(order);
        }
    }

    pub(super) fn note_start(&mut self, call: &mut SentCall) {
        self.leave_window(call);
        call.sent.begin();
    }

    /// Takes a call out of its window.
    fn leave_window(&mut self, call: &mut SentCall) -> Option<&mut Route> {
        let route = self.routes.get_mut(&call.actor)?;
        if let Some(weight) = call.weight.take() {
            let window = route.windows.of(call.sent.method().lane);
            window.calls -= 1;
            window.bytes -= weight;
        }
        // Ringing would wake the engine from within, and with it another of Tokio's workers.
        if route.handle.mark_rung() {
            self.due.push(call.actor);
        }
        Some(route)
    }

    /// Notes that nothing more will be heard of a call.
    pub(super) fn settle(&mut self, mut call: SentCall) -> Sent {
        if let Some(route) = self.leave_window(&mut call) {
            route.in_flight -= 1;
        }
        call.sent
    }

    /// As [`Self::settle`], for a call that its node has turned away. No later one goes there.
    pub(super) fn turn_back(&mut self, call: SentCall) -> Sent {
        if let Some(Route { location: Location::Watching(watch), .. }) =
            self.routes.get_mut(&call.actor)
        {
            watch.flow = Flow::Paused;
        }
        self.settle(call)
    }

    /// The actor runs at the node that is watched, or with no `status`, waits there for a place.
    pub(super) fn note_status(&mut self, key: Key, status: Option<(ActorState, u32)>) {
        let Some(route) = self.routes.get_mut(&key) else { return };
        let Location::Watching(watch) = &mut route.location else { return };
        (route.misses, route.beats_lost, route.death) = (0, 0, None);
        if let Some((state, restarts)) = status.filter(|_| watch.flow == Flow::Waiting) {
            // A restart that went by an earlier watch is repeated, unless the state is a new one.
            route.restarts.take_if(|it| it.earlier != restarts || state != ActorState::Running);
            if let Some(lost) = &mut route.restarts {
                lost.unconfirmed = 1;
                self.links.request(watch.home, watch.id, Request::Order(key, Order::Restart));
            }
            watch.flow = Flow::Open;
            let roster = self.life.roster();
            *lock(&route.handle.host) = roster.members.get(&watch.home).map(|it| it.name.clone());
        }
        let (_, restarts) = route.proxy.actor().status();
        let (state, restarts) = status.unwrap_or((ActorState::WaitingForResources, restarts));
        route.proxy.mirror(state, restarts);
        route.ring();
    }

    pub(super) fn note_move(&mut self, key: Key, to: Option<LifeId>) {
        let Some(route) = self.routes.get_mut(&key) else { return };
        let (_, restarts) = route.proxy.actor().status();
        route.proxy.mirror(ActorState::Restarting, restarts);
        if let Some(home) = to {
            lock(&route.handle.address).home = home;
        }
        route.reroute(if to.is_some() { Location::Known } else { Location::Lost });
    }

    /// The life that was watched is over, or this node's is.
    pub(super) fn note_silence(&mut self, key: Key, why: &str) {
        let Some(route) = self.routes.get_mut(&key) else { return };
        let home = lock(&route.handle.address).home;
        if self.has_ended {
            self.note_move(key, Some(home));
        } else {
            // The wait for the death does not count against the search that begins now.
            (route.death, route.beats_lost) = (Some(why.to_owned()), 0);
            self.note_move(key, None);
        }
    }

    fn locate(&mut self, key: Key) {
        let context = self.context();
        let Some(route) = self.routes.get_mut(&key) else { return };
        let address = lock(&route.handle.address).clone();
        if !address.placed {
            return self.note_location(key, Ok(None));
        }
        let misses = route.misses;
        (route.location, route.misses) = (Location::Locating, misses.saturating_add(1));
        self.node.runtime.spawn(async move {
            let lookup = context.life.over.run_until_cancelled(async {
                back_off(misses).await;
                context.locate(&address).await
            });
            // If this life has ended, the next one begins where this did.
            let home = lookup.await.unwrap_or(Ok(Some(address.home)));
            context.node.run(move |engine| engine.note_location(key, home));
        });
    }

    fn note_location(&mut self, key: Key, home: Result<Option<LifeId>>) {
        let Some(route) = self.routes.get_mut(&key) else { return };
        let reason = match home {
            Ok(Some(home)) => return self.note_move(key, Some(home)),
            Ok(None) => route.death.take(),
            Err(error) => Some(error.to_string()),
        };
        let reason = reason.map_or(ExitReason::Stopped, |why| ExitReason::Crashed(cause(why)));
        self.close_proxy(key, reason);
    }

    pub(super) fn close_proxy(&mut self, key: Key, reason: ExitReason) {
        if let Some(route) = self.routes.get_mut(&key) {
            route.proxy.close(reason);
            route.restarts = None;
            route.reroute(Location::Ended);
        }
    }

    /// Ends a proxy, and leaves its actor to whoever else wants it.
    pub(super) fn release_proxy(&mut self, key: Key, reason: ExitReason) {
        if let Some(route @ Route { location: Location::Watching(watch), .. }) =
            self.routes.get(&key)
        {
            let note = Order::Note(route.interest(false));
            self.links.request(watch.home, watch.id, Request::Order(key, note));
            self.asked.remove(&watch.id);
        }
        // If the actor is here, it must not look unwanted until that note has come round.
        if self.has_passed_on(key) {
            self.extend_grace(key);
        }
        self.close_proxy(key, reason);
    }

    /// Whether this node's reference to the actor has gone into a message or a record.
    pub(super) fn has_passed_on(&self, key: Key) -> bool {
        self.routes.get(&key).is_some_and(|route| route.handle.passed_on.load(SeqCst))
    }

    pub(crate) fn note_passed_on(&self, keys: &[Key]) {
        for route in keys.iter().filter_map(|key| self.routes.get(key)) {
            route.handle.passed_on.store(true, SeqCst);
        }
    }

    pub(crate) fn release_proxies(&mut self) {
        for key in self.routes.keys().copied().collect::<Vec<_>>() {
            self.release_proxy(key, ExitReason::Shutdown);
        }
    }

    /// Notes a beat, and fails the calls to actors that nobody has answered for in a whole lease.
    pub(super) fn fail_unreachable(&mut self) {
        // A watch ends by itself, with an answer or a death.
        let is_searching = |it: &&mut Route| !matches!(it.location, Location::Watching(_));
        for route in self.routes.values_mut().filter(is_searching) {
            route.beats_lost = route.beats_lost.saturating_add(1);
            if route.beats_lost > BEATS {
                let why = format!("node {:?} cannot reach the actor", self.node.name);
                route.proxy.fail_waiting(&Fault::new(TaskErrorKind::ActorDied, why));
            }
        }
    }
}
