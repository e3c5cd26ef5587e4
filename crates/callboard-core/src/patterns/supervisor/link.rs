//! What a supervisor shares with those above it: they leave orders, and it reports its phase.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use crate::actor::Event;
use crate::task::Scoped;
use crate::types::ExitReason;
use crate::util::lock;

#[derive(Clone)]
pub(super) struct Link {
    name: Option<Arc<str>>,
    shared: Arc<Shared>,
}

/// Not a `watch`, which wakes in a random order that a simulation could not repeat.
struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    /// The latest thing to have happened. There is none while the children start.
    event: Option<Event>,
    order: Option<Order>,
    /// Whether anyone will start it again if it gives up.
    has_parent: bool,
}

#[derive(Clone)]
pub(super) enum Order {
    /// Take the children down, and keep their calls.
    Suspend(ExitReason),
    /// End the children. Those that are down end for this reason.
    Stop(ExitReason),
}

impl Link {
    /// The link to a supervisor that is down.
    pub(super) fn new(name: Option<Arc<str>>, has_parent: bool) -> Self {
        let event = Some(Event::Down(ExitReason::Stopped));
        let state = Mutex::new(State { event, order: None, has_parent });
        Self { name, shared: Arc::new(Shared { state, changed: Notify::new() }) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.shared.changed.notify_waiters();
    }

    pub(super) fn revive(&self) {
        self.change(|state| drop(state.event.take_if(|event| is_down(event))));
    }

    pub(super) fn suspend(&self) {
        self.change(|state| {
            if !state.event.as_ref().is_some_and(is_down) {
                state.order.get_or_insert(Order::Suspend(ExitReason::Stopped));
            }
        });
    }

    /// Takes it from its parent, so that it ends if it is down, now or later.
    pub(super) fn release(&self, reason: &ExitReason) {
        self.change(|state| {
            state.has_parent = false;
            if state.event.as_ref().is_some_and(is_down) {
                state.stop(reason.clone());
            }
        });
    }

    pub(super) fn stop(&self, reason: ExitReason) {
        self.change(|state| state.stop(reason));
    }

    /// Waits until it is down or has ended, or, if it is `starting`, has started.
    pub(super) fn event(&self, starting: bool) -> impl Future<Output = Event> + Send + use<> {
        self.until(move |state| {
            state.event.clone().filter(|event| starting || !matches!(event, Event::Started))
        })
    }

    pub(super) fn join(&self) -> impl Future<Output = ExitReason> + Send + use<> {
        self.until(|state| match &state.event {
            Some(Event::Ended(reason)) => Some(reason.clone()),
            _ => None,
        })
    }

    pub(super) fn has_parent(&self) -> bool {
        self.state().has_parent
    }

    /// The order to stop, if it has come.
    pub(super) fn stop_order(&self) -> Option<Order> {
        self.state().order.clone().filter(|order| matches!(order, Order::Stop(_)))
    }

    /// Waits until the supervisor has been revived, or has an order.
    pub(super) async fn roused(&self) -> Option<Order> {
        self.until(|state| {
            (state.event.is_none() || state.order.is_some()).then(|| state.order.clone())
        })
        .await
    }

    pub(super) async fn order(&self) -> Order {
        self.until(|state| state.order.clone()).await
    }

    /// Says what has happened. Nothing happens after the end.
    pub(super) fn report(&self, event: Event) {
        self.change(|state| {
            if let Event::Down(reason) = &event {
                state.order.take_if(|order| matches!(order, Order::Suspend(_)));
                if !state.has_parent {
                    state.stop(reason.clone());
                }
            }
            if !matches!(state.event, Some(Event::Ended(_))) {
                state.event = Some(event);
            }
        });
    }

    fn until<T, F>(&self, mut check: F) -> impl Future<Output = T> + Send + use<T, F>
    where
        T: Send,
        F: FnMut(&State) -> Option<T> + Send,
    {
        let link = self.clone();
        async move {
            loop {
                let changed = link.shared.changed.notified();
                let found = check(&link.state());
                match found {
                    Some(found) => return found,
                    None => changed.await,
                }
            }
        }
    }
}

impl Scoped for Link {
    fn is_over(&self) -> bool {
        matches!(self.state().event, Some(Event::Ended(_)))
    }

    fn end(&self, _: bool) {
        self.stop(ExitReason::Stopped);
    }
}

impl State {
    fn stop(&mut self, reason: ExitReason) {
        if !matches!(self.order, Some(Order::Stop(_))) {
            self.order = Some(Order::Stop(reason));
        }
    }
}

fn is_down(event: &Event) -> bool {
    matches!(event, Event::Down(_))
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "supervisor {name:?}"),
            None => f.write_str("a supervisor"),
        }
    }
}

/// Stops the supervisor when it is dropped.
pub(super) struct Owned(pub(super) Link);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.stop(ExitReason::Stopped);
    }
}
