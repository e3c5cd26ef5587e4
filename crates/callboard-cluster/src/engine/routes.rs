//! The engine's end of each proxy, which does as its [`Route`] says.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use callboard_core::__private::remote::{
    Failed, Fault, Proxy, Sent, Terms, Wire, Wish, cause, fresh_id,
};
use callboard_core::{ActorState, ExitReason, TaskErrorKind};

use super::address::ProxyHandle;
use super::asking::{Asked, Wait};
use super::awaiting::{Awaited, SentCall};
use super::endpoint::{Outbound, without_type};
use super::{Engine, back_off};
use crate::calls::bad_message;
use crate::calls::route::{Command, Route, Wants};
use crate::types::{Key, LifeId, Result, lock};
use crate::wire::{Frame, Interest, Order, Request, clip};

pub(super) struct Routed {
    pub(super) proxy: Proxy,
    pub(super) handle: Arc<ProxyHandle>,
    pub(super) route: Route,
}

impl Routed {
    pub(super) fn is_idle(&self) -> bool {
        self.proxy.is_idle() && (self.wants().order.is_none() || self.route.has_ended())
    }

    /// Fails the calls that have not been sent, and whoever waits for the actor to be ready.
    pub(super) fn fail_waiting(&self, why: &Fault) {
        self.proxy.fail_waiting(why);
        self.handle.note_give_up(why);
    }

    pub(super) fn may_repeat_order(&self) -> bool {
        self.route.may_repeat(self.wants().order)
    }

    fn wants(&self) -> Wants {
        let (holds, order) = match self.proxy.wish() {
            Some(Wish::Stop) => (true, Some(Order::Stop)),
            Some(Wish::Kill) => (true, Some(Order::Kill)),
            Some(Wish::Leave) => (false, None),
            None => (true, None),
        };
        Wants { interest: self.interest(holds), order }
    }

    fn interest(&self, holds: bool) -> Interest {
        match (holds, self.handle.passed_on.load(SeqCst)) {
            (true, _) => Interest::Holds,
            (false, true) => Interest::PassedOn,
            (false, false) => Interest::None,
        }
    }

    fn restarts(&self) -> u32 {
        self.proxy.actor().status().1
    }
}

impl Engine {
    pub(crate) fn adopt_proxy(&mut self, proxy: Proxy, handle: Arc<ProxyHandle>) {
        let (key, address) = (handle.key, lock(&handle.address).clone());
        let route = Route::new(address.home, address.placed);
        self.routes.insert(key, Routed { proxy, handle, route });
        self.update_route(key);
    }

    /// Does whatever the proxy needs now.
    pub(super) fn update_route(&mut self, key: Key) {
        let Some(routed @ Routed { proxy, handle, route }) = self.routes.get(&key) else { return };
        handle.rung.store(false, SeqCst);
        if route.has_ended() {
            self.poll_route(key);
        } else if proxy.wish() == Some(Wish::Leave) && self.node.closed.is_cancelled() {
            self.release_proxy(key, ExitReason::Shutdown);
        } else if self.paused {
            // What has not been sent is known not to have run.
        } else if route.depends_on_home() && self.links.is_unreachable(route.home()) {
            routed.fail_waiting(&self.links.cannot_reach(route.home()));
        } else {
            // A restart goes ahead of the calls that wait, and a stop behind them.
            self.poll_route(key);
            if self.send_calls(key) {
                self.poll_route(key);
            }
        }
    }

    fn poll_route(&mut self, key: Key) {
        while let Some(routed) = self.routes.get_mut(&key) {
            if routed.route.open_watch().is_some() && routed.proxy.take_restart() {
                routed.route.restart(routed.restarts());
            }
            let Some(command) = routed.route.poll(routed.wants(), fresh_id) else { return };
            self.act_for_route(key, command);
        }
    }

    fn act_for_route(&mut self, key: Key, command: Command) {
        let routed @ Routed { handle, route, .. } = &self.routes[&key];
        let home = route.home();
        match command {
            Command::Watch(id, interest) => {
                self.links.request(home, id, Request::Watch(key, interest));
                self.asked.insert(id, Asked { whom: home, wait: Wait::Watch(key) });
            }
            Command::Unwatch(id) => drop(self.asked.remove(&id)),
            Command::Order(id, order) => self.links.request(home, id, Request::Order(key, order)),
            Command::ClearPassedOn => {
                handle.passed_on.store(false, SeqCst);
                self.with_owned(|owned| owned.extend_grace(key));
            }
            Command::Locate(misses) => {
                let (context, address) = (self.context(), lock(&handle.address).clone());
                self.node.spawn_task(async move {
                    let lookup = context.life.over.run_until_cancelled(async {
                        back_off(misses).await;
                        context.locate(&address).await
                    });
                    // If this life has ended, the next one begins where this did.
                    let home = lookup.await.unwrap_or(Ok(Some(home)));
                    context.node.run(move |engine| engine.note_location(key, home));
                });
            }
            Command::Close(None) => self.close_proxy(key, ExitReason::Stopped),
            Command::Close(Some(why)) => self.close_proxy(key, ExitReason::Crashed(cause(why))),
            Command::FailWaiting => {
                let why = format!("node {:?} cannot reach the actor", self.node.name);
                routed.fail_waiting(&Fault::new(TaskErrorKind::ActorDied, why));
            }
            Command::Forget => {
                let listed = lock(&self.node.registry).proxies.remove(&key);
                drop((listed, self.routes.remove(&key)));
            }
        }
    }

    /// Sends the calls that may go, in the order that they were made. Returns whether there were any.
    fn send_calls(&mut self, key: Key) -> bool {
        let (grace, mut has_taken) = (self.owned.grace(), false);
        let Some(Routed { proxy, route, .. }) = self.routes.get_mut(&key) else { return false };
        let Some(watch) = route.open_watch() else { return false };
        while let Some(sent) = proxy.next(|lane| route.has_room(lane)) {
            has_taken = true;
            let baggage = match self.node.propagation.pack(sent.task()) {
                Ok(baggage) => baggage,
                Err(why) => {
                    let fault = bad_message(format_args!("its context cannot be sent: {why}"));
                    sent.end(Err(Failed::new(fault, false)), false);
                    continue;
                }
            };
            let (arguments, (method, mut terms)) = (&Outbound::of(&sent).arguments, sent.terms());
            terms.name = terms.name.map(clip);
            let (id, outlives) = (sent.id(), terms.outlives);
            let terms = Some(terms).filter(|terms| *terms != Terms::default());
            let weight = route.note_sent(method.lane, arguments.bytes.len());
            let method = without_type(method.name);
            let request = Request::Call { actor: key, watch, method, terms, baggage };
            self.links.send(route.home(), &Frame::Request(id, request), &arguments.bytes);
            for task in arguments.tasks() {
                self.offered.insert(task.id(), (task.clone(), grace));
            }
            let call = SentCall::new(sent, key, weight);
            self.awaited.insert(id, Awaited::call(route.home(), outlives, call));
        }
        has_taken
    }

    /// Changes the route of a call that has been sent, and has the engine look at it in this turn.
    pub(super) fn recount(&mut self, key: Key, change: impl FnOnce(&mut Route)) {
        if let Some(Routed { handle, route, .. }) = self.routes.get_mut(&key) {
            change(route);
            // Ringing would wake the engine from within, and with it another of Tokio's workers.
            if handle.mark_rung() {
                self.due.push(key);
            }
        }
    }

    /// Notes that nothing more will be heard of a call.
    pub(super) fn settle(&mut self, call: SentCall) -> Sent {
        self.recount(call.actor, |route| route.settle(call.weight));
        call.sent
    }

    /// Changes what is known of an actor's whereabouts, and shows that to the proxy's holders.
    fn reroute(&mut self, key: Key, change: impl FnOnce(&mut Routed)) {
        let Some(routed) = self.routes.get_mut(&key) else { return };
        change(routed);
        let (Routed { handle, route, .. }, roster) = (routed, self.life.roster());
        lock(&handle.address).home = route.home();
        *lock(&handle.host) =
            route.host().and_then(|it| Some(roster.members.get(&it)?.name.clone()));
        handle.ring();
    }

    /// The actor runs at the node that is watched, or with no `status`, waits there for a place.
    pub(super) fn note_status(&mut self, key: Key, status: Option<(ActorState, u32)>) {
        self.reroute(key, |routed| {
            if routed.route.watch_id().is_some() {
                routed.route.note_status(status);
                let waiting = || (ActorState::WaitingForResources, routed.restarts());
                let (state, restarts) = status.unwrap_or_else(waiting);
                routed.proxy.mirror(state, restarts);
            }
        });
    }

    /// The actor is between two nodes, as `change` tells its route.
    pub(super) fn note_move(&mut self, key: Key, change: impl FnOnce(&mut Route)) {
        self.reroute(key, |routed| {
            routed.proxy.mirror(ActorState::Restarting, routed.restarts());
            change(&mut routed.route);
        });
    }

    fn note_location(&mut self, key: Key, home: Result<Option<LifeId>>) {
        let Some(Routed { route, .. }) = self.routes.get_mut(&key) else { return };
        let command = match home {
            Ok(Some(home)) => return self.note_move(key, |route| route.note_move(Some(home))),
            Ok(None) => route.note_no_record(),
            Err(error) => Command::Close(Some(error.to_string())),
        };
        self.act_for_route(key, command);
    }

    pub(super) fn close_proxy(&mut self, key: Key, reason: ExitReason) {
        self.reroute(key, |routed| {
            routed.proxy.close(reason);
            routed.route.close();
        });
    }

    /// Ends a proxy, and leaves its actor to whoever else wants it.
    pub(super) fn release_proxy(&mut self, key: Key, reason: ExitReason) {
        if let Some(routed) = self.routes.get(&key)
            && let Some(watch) = routed.route.watch_id()
        {
            self.act_for_route(key, Command::Order(watch, Order::Note(routed.interest(false))));
            self.act_for_route(key, Command::Unwatch(watch));
        }
        // If the actor is here, it must not look unwanted until that note has come round.
        if self.has_passed_on(key) {
            self.with_owned(|owned| owned.extend_grace(key));
        }
        self.close_proxy(key, reason);
    }

    pub(crate) fn release_proxies(&mut self) {
        for key in self.routes.keys().copied().collect::<Vec<_>>() {
            self.release_proxy(key, ExitReason::Shutdown);
        }
    }

    /// Whether this node's reference to the actor has gone into a message or a record.
    pub(super) fn has_passed_on(&self, key: Key) -> bool {
        self.routes.get(&key).is_some_and(|routed| routed.handle.passed_on.load(SeqCst))
    }

    pub(crate) fn note_passed_on(&self, keys: &[Key]) {
        for routed in keys.iter().filter_map(|key| self.routes.get(key)) {
            routed.handle.passed_on.store(true, SeqCst);
        }
    }

    pub(super) fn beat_routes(&mut self) {
        let mut commands = Vec::new();
        for (&key, Routed { route, .. }) in &mut self.routes {
            let reaches_home = !self.links.is_unreachable(route.home());
            commands.extend(route.beat(reaches_home).map(|command| (key, command)));
            self.due.extend((!reaches_home).then_some(key));
        }
        for (key, command) in commands {
            self.act_for_route(key, command);
        }
    }
}
