//! Peers that have died, or cannot be reached.
//!
//! Two nodes may both keep their leases, and yet not hear each other. Once a peer has confirmed
//! nothing for four leases, which is longer than a death takes, it is *unreachable*. All that
//! waits for it is then given up, and no new call or message is queued for it. The link is kept, so
//! when the peer answers again, it gets the cancels of what was given up ahead of any new call.

use std::collections::BTreeSet;

use callboard_core::__private::remote::Fault;
use callboard_core::TaskErrorKind;

use super::Engine;
use super::asking::{Asked, Wait};
use crate::calls::outgoing::Outgoing;
use crate::types::{ClusterErrorKind, LifeId};

impl Engine {
    pub(super) fn note_death(&mut self, life: LifeId, name: Option<&str>) {
        let why = name.map_or("a node died".to_owned(), |name| format!("node {name:?} died"));
        self.forget(|gone| gone == life, &Fault::new(TaskErrorKind::ActorDied, why));
        self.with_hubs(|hubs| hubs.note_death(life));
        // Those that found it unreachable have no watch to hear this by.
        self.review_routes_to(life);
    }

    /// Ends all that is under way between this node and the lives that are `gone`.
    pub(super) fn forget(&mut self, gone: impl Fn(LifeId) -> bool, why: &Fault) {
        self.forget_served(&gone, why);
        self.advance_all(|state| state.involves(&gone), |state| state.lose(why));
        for (_, asked) in self.asked.extract_if(|_, it| gone(it.whom)).collect::<Vec<_>>() {
            self.lose(asked, why);
        }
    }

    /// Ends every wait for the `silent` lives that a user could be held up by.
    pub(super) fn give_up_waiting(&mut self, silent: impl Fn(LifeId) -> bool, why: &Fault) {
        self.advance_all(|state| state.is_live() && silent(state.whom()), |it| it.give_up(why));
        let is_due = |it: &Asked| silent(it.whom) && !matches!(it.wait, Wait::Watch(_));
        for (_, asked) in self.asked.extract_if(|_, it| is_due(it)).collect::<Vec<_>>() {
            if let Wait::Rank(rank) = asked.wait {
                let why = why.detail.as_deref().unwrap_or_default();
                self.break_off(*rank, ClusterErrorKind::Unavailable, why);
            } else {
                self.lose(asked, why);
            }
        }
        for routed in self.routes.values() {
            if silent(routed.route.home()) && (self.paused || routed.route.depends_on_home()) {
                routed.fail_waiting(why);
            }
        }
    }

    /// Lets a beat pass for the links, and gives up on the peers that have been silent for too long.
    pub(super) fn review_peers(&mut self, ends_lease: bool) {
        for life in self.links.beat() {
            let why = self.links.cannot_reach(life);
            self.give_up_waiting(|silent| silent == life, &why);
            self.give_up_served(life, &why);
            self.with_hubs(|hubs| hubs.expel_all(life, why.detail.as_deref().unwrap_or_default()));
        }
        // Only a peer that has something to confirm can be found silent.
        for life in self.needed_peers(ends_lease) {
            self.links.ping(life);
        }
    }

    /// The lives that this node waits for, or works for. A watch lasts for as long as any reference,
    /// so it counts only when a beat `ends_lease`.
    fn needed_peers(&self, ends_lease: bool) -> BTreeSet<LifeId> {
        let tasks = self.awaited.values().map(|it| &it.state).filter(|state| state.is_live());
        let asked =
            self.asked.values().filter(|it| ends_lease || !matches!(it.wait, Wait::Watch(_)));
        let routes = self.routes.values().filter(|routed| !routed.proxy.is_idle());
        let served = self.served.iter().filter(|(_, served)| served.state.is_live());
        tasks
            .map(Outgoing::whom)
            .chain(asked.map(|asked| asked.whom))
            .chain(routes.map(|routed| routed.route.home()))
            .chain(served.map(|((caller, _), _)| *caller))
            .chain(self.hubs.lives())
            .collect()
    }

    /// Catches up on what was held back from a peer while it was unreachable.
    pub(super) fn note_recovery(&mut self, life: LifeId) {
        self.review_routes_to(life);
        self.with_owned(|owned| owned.report_to(life));
        self.placer.reopen();
    }

    fn review_routes_to(&mut self, home: LifeId) {
        let routes = self.routes.iter().filter(|(_, routed)| routed.route.home() == home);
        self.due.extend(routes.map(|(key, _)| key));
    }
}
