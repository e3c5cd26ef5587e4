//! One node's end of a network in memory.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use callboard_core::__private::steered;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep};

use super::table::Table;
use super::{Network, State, Traffic};
use crate::io::{
    Attempt, Backend, Channel, Connection, Found, Moment, Outlet, Records, Slot, Transport, Written,
};
use crate::types::Result;

#[derive(Clone)]
pub(crate) struct Port {
    network: Network,
    number: u64,
    origin: Instant,
    runtime: Handle,
}

impl Port {
    pub(crate) fn open(network: &Network, node: &str) -> Self {
        let mut state = network.lock();
        state.ports_opened += 1;
        let number = state.ports_opened;
        state.ports.insert(number, node.to_owned());
        let origin = *state.origin.get_or_insert_with(Instant::now);
        Self { network: network.clone(), number, origin, runtime: Handle::current() }
    }

    /// One way between this node and the store. It never ends if the message is lost.
    async fn travel(&self) {
        let delay = {
            let mut state = self.network.lock();
            state.connected(self.number).is_some().then(|| state.draw_delay()).flatten()
        };
        match delay {
            Some(Duration::ZERO) => consume_budget().await,
            Some(delay) => sleep(delay).await,
            None => pending().await,
        }
    }

    fn request<'a, T: Send + 'a>(
        &'a self,
        count: fn(&mut Traffic) -> &mut u64,
        operation: impl FnOnce(&mut Table) -> T + Send + 'a,
    ) -> Attempt<'a, T> {
        Box::pin(async move {
            *count(&mut self.network.lock().traffic) += 1;
            self.travel().await;
            let answer = operation(&mut self.network.lock().table);
            self.travel().await;
            Ok(answer)
        })
    }

    fn publish(&self, channel: Channel, payload: &Bytes) {
        let state = &mut *self.network.lock();
        let Some(mut subscribers) = state.subscribers.remove(&channel) else { return };
        subscribers.retain(|(_, inbox)| !inbox.is_closed());
        for (port, inbox) in &subscribers {
            state.traffic.messages += 1;
            state.traffic.bytes += payload.len() as u64;
            if state.can_pass(self.number, *port) {
                self.deliver(state, inbox, payload.clone());
                if state.rng.f64() < state.faults.repeat {
                    self.deliver(state, inbox, payload.clone());
                }
            }
        }
        state.subscribers.insert(channel, subscribers);
    }

    fn deliver(&self, state: &mut State, inbox: &mpsc::UnboundedSender<Bytes>, payload: Bytes) {
        match state.draw_delay() {
            Some(Duration::ZERO) => drop(inbox.send(payload)),
            Some(delay) => {
                // Weak, so that a crash closes the inbox at once.
                let inbox = inbox.downgrade();
                self.runtime.spawn(steered(async move {
                    sleep(delay).await;
                    inbox.upgrade().map(|inbox| inbox.send(payload));
                }));
            }
            None => {}
        }
    }
}

impl Backend for Port {
    fn connect(&self) -> BoxFuture<'_, Result<Connection>> {
        let this = Arc::new(self.clone());
        Box::pin(async { Ok(Connection { transport: this.clone(), records: this }) })
    }

    /// On the node's own runtime after all, whose clock may be paused.
    fn spawn_apart(&self, work: BoxFuture<'static, ()>) -> std::io::Result<()> {
        self.runtime.spawn(self.host(work));
        Ok(())
    }

    fn host(&self, mut work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let (network, number) = (self.network.clone(), self.number);
        Box::pin(steered(poll_fn(move |cx| {
            let is_frozen = network.lock().waits_for_thaw(number, cx.waker());
            if is_frozen { Poll::Pending } else { work.as_mut().poll(cx) }
        })))
    }

    fn now(&self) -> Moment {
        let steady = self.origin.elapsed();
        Moment { steady, wall: steady }
    }

    fn random(&self) -> u64 {
        self.network.random()
    }

    fn shares_system(&self) -> bool {
        true
    }
}

impl Transport for Port {
    fn outlet(&self, channel: Channel) -> Outlet {
        let this = self.clone();
        Box::new(move |payload| this.publish(channel, &payload))
    }

    fn subscribe(&self, channel: Channel) -> BoxFuture<'_, Result<BoxStream<'static, Bytes>>> {
        let (sender, mut inbox) = mpsc::unbounded_channel();
        let mut state = self.network.lock();
        if state.ports.contains_key(&self.number) {
            state.subscribers.entry(channel).or_default().push((self.number, sender));
        }
        Box::pin(async {
            Ok(Box::pin(stream::poll_fn(move |context| inbox.poll_recv(context))) as _)
        })
    }

    /// What NATS has by default.
    fn max_payload(&self) -> usize {
        1 << 20
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

impl Records for Port {
    fn open(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn read<'a>(&'a self, slot: &'a Slot, after: Option<u64>) -> Attempt<'a, Option<Found>> {
        self.request(|it| &mut it.reads, move |table| table.read(slot, after))
    }

    fn write<'a>(&'a self, slot: &'a Slot, expected: u64, payload: Bytes) -> Attempt<'a, Written> {
        let at = SystemTime::UNIX_EPOCH + self.now().steady;
        self.request(|it| &mut it.writes, move |table| table.write(slot, expected, payload, at))
    }

    fn delete(&self, revision: u64) -> Attempt<'_, ()> {
        self.request(|it| &mut it.writes, move |table| table.delete(revision))
    }
}
