//! The engine's end of a proxy: it finds the actor, and passes on calls and orders.
//!
//! Calls go only to a node that has said that the actor is there. They take another way only when
//! every earlier one has been answered or lost, which keeps them in order through a move.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use callboard_core::__private::remote::{Fault, Proxy, Sent, Wire, Wish, cause, fresh_id};
use callboard_core::{ActorState, ExitReason, TaskErrorKind, TaskId};

use super::Engine;
use super::asking::{Asked, Wait};
use crate::address::{Key, Line};
use crate::endpoint::Outbound;
use crate::error::Result;
use crate::frame::{Frame, Interest, Order, Request, clip};
use crate::membership::LifeId;
use crate::shared::{back_off, lock};

/// How many of a proxy's calls, and how many bytes, may wait in one lane of the actor. The rest
/// wait in the proxy, so that a slow actor holds up its callers and does not fill its own node.
const WINDOW: Window = Window { calls: 1024, bytes: 16 << 20 };

pub(super) struct Outpost {
    proxy: Proxy,
    line: Arc<Line>,
    route: Route,
    /// How many calls have been sent and not answered.
    in_flight: usize,
    /// Those of them that are not known to have started.
    windows: Windows,
    /// How often in a row the actor was not where it should be.
    misses: u32,
    /// Since when no node has answered for the actor.
    adrift: Option<Instant>,
    /// What became of the node that last ran it, if that died.
    obituary: Option<String>,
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

enum Route {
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
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Waiting,
    Open,
    /// A call has come back, and so must all that follow it.
    Paused,
}

/// A call that has been sent.
pub(super) struct Flight {
    sent: Sent,
    actor: Key,
    /// Its size, while it counts in a window.
    weight: Option<usize>,
}

impl Outpost {
    pub(super) fn ring(&self) {
        self.line.ring();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.proxy.is_idle() && !self.has_order()
    }

    /// An order that met a stale address, or an offer, is given again where the actor turns up.
    pub(super) fn may_repeat_order(&self) -> bool {
        self.has_order() && !matches!(self.route, Route::Watching(Watch { flow: Flow::Open, .. }))
    }

    fn has_order(&self) -> bool {
        matches!(self.proxy.wish(), Some(Wish::Stop | Wish::Kill))
            && !matches!(self.route, Route::Ended)
    }

    pub(super) fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn interest(&self, holds: bool) -> Interest {
        match (holds, self.line.passed_on.load(SeqCst)) {
            (true, _) => Interest::Holds,
            (false, true) => Interest::PassedOn,
            (false, false) => Interest::None,
        }
    }

    fn reroute(&mut self, route: Route) {
        if !matches!(self.route, Route::Ended) {
            self.route = route;
            self.adrift.get_or_insert_with(Instant::now);
            *lock(&self.line.host) = None;
            self.ring();
        }
    }
}

impl Engine {
    pub(crate) fn adopt_proxy(&mut self, proxy: Proxy, line: Arc<Line>) {
        let key = line.key;
        let outpost = Outpost {
            proxy,
            line,
            route: Route::Known,
            in_flight: 0,
            windows: Windows::default(),
            misses: 0,
            adrift: Some(Instant::now()),
            obituary: None,
        };
        self.outposts.insert(key, outpost);
        self.tend(key);
    }

    /// Does whatever the proxy needs now.
    pub(super) fn tend(&mut self, key: Key) {
        let Some(outpost) = self.outposts.get_mut(&key) else { return };
        outpost.line.rung.store(false, SeqCst);
        let holds = outpost.proxy.wish() != Some(Wish::Leave);
        match &outpost.route {
            Route::Ended if outpost.in_flight == 0 => {
                let listed = lock(&self.node.registry).proxies.remove(&key);
                drop((listed, self.outposts.remove(&key)));
            }
            Route::Ended => {}
            _ if !holds && self.node.closed.is_cancelled() => {
                self.release_proxy(key, ExitReason::Shutdown);
            }
            Route::Watching(_) => self.pass_on(key),
            _ if outpost.in_flight > 0 || self.lapsed => {}
            Route::Known => {
                let (home, id) = (lock(&outpost.line.address).home, fresh_id());
                let (interest, flow) = (outpost.interest(holds), Flow::Waiting);
                outpost.route = Route::Watching(Watch { home, id, flow, interest, order: None });
                self.post.request(home, id, Request::Watch(key, interest));
                self.asked.insert(id, Asked { whom: home, wait: Wait::Watch(key) });
                self.pass_on(key);
            }
            Route::Lost => self.locate(key),
            Route::Locating => {}
        }
    }

    /// Sends what the proxy has for its actor, in the order that it was asked for.
    fn pass_on(&mut self, key: Key) {
        let Some(outpost) = self.outposts.get_mut(&key) else { return };
        let Route::Watching(Watch { home, id: watch, flow, .. }) = outpost.route else { return };
        if flow == Flow::Open && outpost.proxy.take_restart() {
            self.post.request(home, watch, Request::Order(key, Order::Restart));
        }
        let has_room = |it: &Window| it.calls < WINDOW.calls && it.bytes < WINDOW.bytes;
        while flow == Flow::Open
            && let Some(sent) = outpost.proxy.next(|it| has_room(outpost.windows.of(it)))
        {
            let (arguments, mut terms) = (&Outbound::of(&sent).arguments, sent.terms());
            terms.name = terms.name.map(clip);
            let request = Request::Call { actor: key, watch, method: sent.method().name, terms };
            self.post.send(home, &Frame::Request(sent.id(), request), &arguments.bytes);
            for (id, offer) in arguments.tasks().iter().map(|task| self.node.offer(task)) {
                self.offered.insert(id, offer);
            }

            let window = outpost.windows.of(sent.method().lane);
            window.calls += 1;
            window.bytes += arguments.bytes.len();
            outpost.in_flight += 1;
            let flight = Flight { actor: key, weight: Some(arguments.bytes.len()), sent };
            self.asked.insert(flight.sent.id(), Asked { whom: home, wait: Wait::Call(flight) });
        }

        let wish = outpost.proxy.wish();
        let interest = outpost.interest(wish != Some(Wish::Leave));
        let order = match wish {
            Some(Wish::Stop) => Some(Order::Stop),
            Some(Wish::Kill) => Some(Order::Kill),
            Some(Wish::Leave) | None => None,
        };
        let Route::Watching(told) = &mut outpost.route else { return };
        if std::mem::replace(&mut told.interest, interest) != interest {
            self.post.request(home, watch, Request::Order(key, Order::Note(interest)));
        }
        if let Some(order) = order.filter(|&order| told.order.replace(order) != Some(order)) {
            self.post.request(home, watch, Request::Order(key, order));
        }
    }

    pub(super) fn note_start(&mut self, flight: &mut Flight) {
        self.lighten(flight);
        flight.sent.begin();
    }

    /// Takes a call out of its window.
    fn lighten(&mut self, flight: &mut Flight) -> Option<&mut Outpost> {
        let outpost = self.outposts.get_mut(&flight.actor)?;
        if let Some(weight) = flight.weight.take() {
            let window = outpost.windows.of(flight.sent.method().lane);
            window.calls -= 1;
            window.bytes -= weight;
        }
        // Ringing would wake the engine from within, and with it another of Tokio's workers.
        if outpost.line.mark_rung() {
            self.due.push(flight.actor);
        }
        Some(outpost)
    }

    /// Notes that nothing more will be heard of a call.
    pub(super) fn land(&mut self, mut flight: Flight) -> Sent {
        if let Some(outpost) = self.lighten(&mut flight) {
            outpost.in_flight -= 1;
        }
        flight.sent
    }

    /// As [`Self::land`], for a call that its node has turned away. No later one goes there.
    pub(super) fn turn_back(&mut self, flight: Flight) -> Sent {
        if let Some(Outpost { route: Route::Watching(watch), .. }) =
            self.outposts.get_mut(&flight.actor)
        {
            watch.flow = Flow::Paused;
        }
        self.land(flight)
    }

    /// The actor runs at the node that is watched, or with no `status`, waits there for a place.
    pub(super) fn note_status(&mut self, key: Key, status: Option<(ActorState, u32)>) {
        let Some(outpost) = self.outposts.get_mut(&key) else { return };
        let Route::Watching(watch) = &mut outpost.route else { return };
        (outpost.misses, outpost.adrift, outpost.obituary) = (0, None, None);
        if status.is_some() && watch.flow == Flow::Waiting {
            watch.flow = Flow::Open;
            let roster = self.life.roster();
            *lock(&outpost.line.host) = roster.members.get(&watch.home).map(|it| it.name.clone());
        }
        let (_, restarts) = outpost.proxy.actor().status();
        let (state, restarts) = status.unwrap_or((ActorState::WaitingForResources, restarts));
        outpost.proxy.mirror(state, restarts);
        outpost.ring();
    }

    pub(super) fn note_move(&mut self, key: Key, to: Option<LifeId>) {
        let Some(outpost) = self.outposts.get_mut(&key) else { return };
        let (_, restarts) = outpost.proxy.actor().status();
        outpost.proxy.mirror(ActorState::Restarting, restarts);
        if let Some(home) = to {
            lock(&outpost.line.address).home = home;
        }
        outpost.reroute(if to.is_some() { Route::Known } else { Route::Lost });
    }

    /// The life that was watched is over, or this node's is.
    pub(super) fn note_silence(&mut self, key: Key, why: &str) {
        let Some(outpost) = self.outposts.get_mut(&key) else { return };
        let home = lock(&outpost.line.address).home;
        if self.lapsed {
            self.note_move(key, Some(home));
        } else {
            // The wait for the death does not count against the search that begins now.
            (outpost.obituary, outpost.adrift) = (Some(why.to_owned()), None);
            self.note_move(key, None);
        }
    }

    fn locate(&mut self, key: Key) {
        let agent = self.agent();
        let Some(outpost) = self.outposts.get_mut(&key) else { return };
        let address = lock(&outpost.line.address).clone();
        if !address.placed {
            return self.note_location(key, Ok(None));
        }
        let misses = outpost.misses;
        (outpost.route, outpost.misses) = (Route::Locating, misses.saturating_add(1));
        self.node.runtime.spawn(async move {
            let lookup = agent.life.over.run_until_cancelled(async {
                back_off(misses).await;
                agent.locate(&address).await
            });
            // If this life has ended, the next one begins where this did.
            let home = lookup.await.unwrap_or(Ok(Some(address.home)));
            agent.node.run(move |engine| engine.note_location(key, home));
        });
    }

    fn note_location(&mut self, key: Key, home: Result<Option<LifeId>>) {
        let Some(outpost) = self.outposts.get_mut(&key) else { return };
        let reason = match home {
            Ok(Some(home)) => return self.note_move(key, Some(home)),
            Ok(None) => outpost.obituary.take(),
            Err(error) => Some(error.to_string()),
        };
        let reason = reason.map_or(ExitReason::Stopped, |why| ExitReason::Crashed(cause(why)));
        self.close_proxy(key, reason);
    }

    pub(super) fn close_proxy(&mut self, key: Key, reason: ExitReason) {
        if let Some(outpost) = self.outposts.get_mut(&key) {
            outpost.proxy.close(reason);
            outpost.reroute(Route::Ended);
        }
    }

    /// Ends a proxy, and leaves its actor to whoever else wants it.
    pub(super) fn release_proxy(&mut self, key: Key, reason: ExitReason) {
        if let Some(outpost @ Outpost { route: Route::Watching(watch), .. }) =
            self.outposts.get(&key)
        {
            let note = Order::Note(outpost.interest(false));
            self.post.request(watch.home, watch.id, Request::Order(key, note));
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
        self.outposts.get(&key).is_some_and(|outpost| outpost.line.passed_on.load(SeqCst))
    }

    pub(crate) fn note_passed_on(&self, keys: &[Key]) {
        for outpost in keys.iter().filter_map(|key| self.outposts.get(key)) {
            outpost.line.passed_on.store(true, SeqCst);
        }
    }

    pub(crate) fn release_proxies(&mut self) {
        for key in self.outposts.keys().copied().collect::<Vec<_>>() {
            self.release_proxy(key, ExitReason::Shutdown);
        }
    }

    /// Fails the calls to actors that nobody has answered for in a whole lease.
    pub(super) fn fail_adrift(&self, now: Instant) {
        // A watch ends by itself, with an answer or a death.
        let is_searching = |outpost: &&Outpost| !matches!(outpost.route, Route::Watching(_));
        for outpost in self.outposts.values().filter(is_searching) {
            if outpost.adrift.is_some_and(|since| now - since >= self.node.lease) {
                let why = format!("node {:?} cannot reach the actor", self.node.name);
                outpost.proxy.fail_waiting(&Fault::new(TaskErrorKind::ActorDied, why));
            }
        }
    }
}
