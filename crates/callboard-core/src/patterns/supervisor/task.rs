//! The Tokio task of one supervisor. It hands events to the policy, and takes the policy's steps.
//!
//! It never waits for one child's start alone, since that may be waiting for a sibling's restart.

use futures_util::future::{AbortHandle, Abortable, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::SupervisorError;
use super::child::Child;
use super::link::{Link, Order};
use super::policy::{Policy, Step};
use crate::actor::Event;
use crate::types::{Cause, ExitReason};
use crate::util::{BoxFuture, OneLine, unless};

pub(super) struct SupervisorTask {
    link: Link,
    policy: Policy,
    children: Vec<Child>,
    /// The next event of each child that is up.
    events: FuturesUnordered<Abortable<BoxFuture<'static, (usize, Event)>>>,
    /// For each child, what withdraws its entry in `events`.
    followed: Vec<Option<AbortHandle>>,
}

impl SupervisorTask {
    pub(super) fn new(link: Link, policy: Policy, children: Vec<Child>) -> Self {
        let followed = vec![None; children.len()];
        Self { link, policy, children, events: FuturesUnordered::new(), followed }
    }

    pub(super) async fn run(mut self) {
        let reason = loop {
            let order = match self.link.roused().await {
                Some(order) => order,
                None => self.supervise().await,
            };
            match order {
                Order::Suspend(reason) => {
                    for step in self.policy.suspend_from(0) {
                        self.take(step).await;
                    }
                    self.link.report(Event::Down(reason));
                }
                Order::Stop(reason) => break reason,
            }
        };
        // All are released first, so that no stop waits on a call to a child that is down.
        self.children.iter().for_each(|child| child.release(&reason));
        for index in (0..self.children.len()).rev() {
            self.children[index].stop(&reason).await;
        }
        self.link.report(Event::Ended(reason));
    }

    /// Starts the children and keeps them running, until it is told or decides otherwise.
    async fn supervise(&mut self) -> Order {
        let mut steps = self.policy.start();
        loop {
            for step in steps {
                // A step may take long, and no part of a restart may follow a stop.
                if let Some(order) = self.link.stop_order() {
                    return order;
                }
                if let Some(order) = self.take(step).await {
                    return order;
                }
            }
            steps = match unless(self.link.order(), self.events.select_next_some()).await {
                Some(Ok((child, event))) => self.policy.decide(child, event, Instant::now()),
                Some(Err(_withdrawn)) => Vec::new(),
                None => return self.link.order().await,
            };
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Takes one step. Some end the supervision, and say how.
    async fn take(&mut self, step: Step) -> Option<Order> {
        match step {
            Step::Start(child) => {
                self.children[child].revive();
                self.follow(child, true);
            }
            Step::Follow(child) => self.follow(child, false),
            Step::Suspend(child) => {
                self.followed[child].take().inspect(AbortHandle::abort);
                self.children[child].suspend().await;
            }
            Step::Dismiss(child) => self.children[child].release(&ExitReason::Stopped),
            Step::Ready => self.link.report(Event::Started),
            Step::GiveUp(child, reason) => {
                let (child, limit) = (&self.children[child], self.policy.limit());
                let reason = crashed(SupervisorError::gave_up(&self.link, limit, child, reason));
                let order = if self.link.has_parent() { Order::Suspend } else { Order::Stop };
                return Some(order(reason));
            }
            Step::Fail(child, reason) => {
                let error = SupervisorError::lost(&self.link, &self.children[child], reason);
                return Some(Order::Stop(crashed(error)));
            }
            Step::Finish(reason) => return Some(Order::Stop(reason)),
        }
        None
    }

    fn follow(&mut self, child: usize, starting: bool) {
        let event = self.children[child].event(starting).map(move |event| (child, event));
        let (event, handle) = abortable(event.boxed());
        self.events.push(event);
        self.followed[child] = Some(handle);
    }
}

fn crashed(error: SupervisorError) -> ExitReason {
    tracing::error!("{}", OneLine(&error));
    ExitReason::Crashed(Cause::new(error.into()))
}

impl Drop for SupervisorTask {
    /// If the task has not run its course, the runtime is being dropped.
    fn drop(&mut self) {
        self.children.iter().for_each(Child::orphan);
        self.link.report(Event::Ended(ExitReason::Shutdown));
    }
}
