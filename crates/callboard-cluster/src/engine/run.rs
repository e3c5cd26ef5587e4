//! The engine's loop, which gathers events, packets and ticks for its turns.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::runtime::RuntimeFlavor;
use tokio::sync::mpsc;
use tokio::task::coop;
use tokio::time::{Interval, MissedTickBehavior, interval};

use super::{Engine, Event, TICK};

/// How many packets one turn reads before it answers.
const BATCH: usize = 64;
/// How many units Tokio gives a task for each poll.
const BUDGET: usize = 128;

impl Engine {
    /// Returns if the connection has closed for good. It should be the last that its task polls.
    pub(crate) async fn run(
        &mut self,
        events: &mut mpsc::UnboundedReceiver<Event>,
        inbox: &mut BoxStream<'static, Bytes>,
    ) {
        let (mut ticks, mut beats) = (every(TICK), every(self.node.beat()));
        let (mut event, mut packets) = (None, Vec::new());
        let has_workers = self.node.runtime.runtime_flavor() == RuntimeFlavor::MultiThread;
        // Not `select!`, which would ask every source twice for each turn.
        poll_fn(|cx| {
            loop {
                // Timers come first, since the rest may spend the budget that they need to fire.
                let is_ticking = self.needs_ticks();
                let mut is_due = true;
                if beats.poll_tick(cx).is_ready() {
                    self.beat();
                } else if is_ticking && ticks.poll_tick(cx).is_ready() {
                    self.tick();
                } else {
                    is_due = false;
                }
                let is_open = gather(inbox, &mut packets, cx);
                let (received, waiting) = (packets.len(), events.len());
                let queued = std::iter::from_fn(|| events.try_recv().ok()).take(waiting);
                self.turn(event.take().into_iter().chain(queued), &mut packets);

                if !is_open {
                    return Poll::Ready(());
                } else if is_due || !is_ticking && self.needs_ticks() {
                    // A timer wakes this task only if it has been polled.
                } else if let Poll::Ready(next) = events.poll_recv(cx) {
                    event = next;
                } else if received == BATCH || !self.paused && self.links.has_more() {
                    ready!(coop::poll_proceed(cx)).made_progress();
                } else {
                    if received > 0 && has_workers {
                        spend_budget(cx);
                    }
                    return Poll::Pending;
                }
            }
        })
        .await;
    }
}

/// Takes the packets that have come, up to a batch. Returns false if the inbox has ended.
fn gather(
    inbox: &mut BoxStream<'static, Bytes>,
    packets: &mut Vec<Bytes>,
    cx: &mut Context<'_>,
) -> bool {
    while packets.len() < BATCH
        && let Poll::Ready(packet) = inbox.poll_next_unpin(cx)
    {
        let Some(packet) = packet else { return false };
        packets.push(packet);
    }
    true
}

/// Keeps the answer to a packet on this thread. Only speed depends on this.
///
/// A worker runs three tasks in a row that have woken each other, and wakes a second worker for a
/// fourth. A packet takes four: the engine, the callee or caller, the engine again, and the NATS
/// client. After a task that has spent its budget, the worker counts afresh.
fn spend_budget(cx: &mut Context<'_>) {
    for _ in (0..BUDGET).take_while(|_| coop::has_budget_remaining()) {
        let _ = coop::poll_proceed(cx).map(|unit| unit.made_progress());
    }
}

fn every(period: Duration) -> Interval {
    let mut interval = interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}
