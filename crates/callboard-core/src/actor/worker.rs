//! The Tokio tasks that run an actor's calls.
//!
//! The resident worker lives as long as the actor, and parks when there is nothing to do. A helper
//! is spawned when there is work and every worker is inside an async call. It takes one call after
//! another, and when there is none, ends or joins the [`crew`](super::crew)'s spares.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::task::coop;

use super::crew::{Duty, Role, Spare};
use super::life::Phase;
use super::mailbox::Locked;
use super::reference::as_actor;
use super::relay;
use super::turn::Turn;
use super::{Kind, Mailbox};

pub(super) struct Worker {
    pub(super) mailbox: Arc<Mailbox>,
    turn: Option<Turn>,
    role: Role,
    duty: Duty,
}

impl Worker {
    pub(super) fn resident(mailbox: Arc<Mailbox>) -> Self {
        Self { mailbox, turn: None, role: Role::Resident, duty: Duty::Alert }
    }

    /// A helper that has been summoned, or else one that is handed its first turn.
    pub(super) fn helper(mailbox: &Arc<Mailbox>, turn: Option<Turn>) -> Self {
        let duty = if turn.is_some() { Duty::Busy } else { Duty::Alert };
        Self { mailbox: mailbox.clone(), turn, role: Role::Helper, duty }
    }

    pub(super) fn spawn(mut self) {
        self.mailbox.clone().spawn(async move { self.serve().await });
    }

    /// Runs calls until there is none for a helper, or until the resident must retire the state.
    pub(super) async fn serve(&mut self) {
        while self.next_async_turn().await {
            let turn = self.turn.as_mut().expect("there is a turn to run");
            turn.run_async(&self.mailbox).await;
        }
    }

    /// Runs plain and blocking calls until it has the turn of an async one, or must return.
    pub(super) fn next_async_turn(&mut self) -> impl Future<Output = bool> {
        poll_fn(|cx| self.poll_async_turn(cx))
    }

    fn poll_async_turn(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let (mut handed_off, mut batch) = (false, None);
        loop {
            if let Some(turn) = self.turn.as_mut().filter(|turn| !turn.over) {
                // A whole unit for each turn, as Tokio's channels take for each message.
                ready!(coop::poll_proceed(cx)).made_progress();
                match turn.kind {
                    Kind::Async => return Poll::Ready(true),
                    Kind::Plain => {
                        relay::observe(|| turn.run_sync(&self.mailbox));
                        if let Some(batch) = batch.as_deref() {
                            ready!(turn.run_batch(batch, &self.mailbox, cx));
                        }
                        self.clean_up_if_due();
                    }
                    Kind::Blocking => self.mailbox.spawn_blocking(self.turn.take()),
                }
            }

            let Self { mailbox, turn, role, duty } = self;
            let has_served = turn.as_ref().is_some_and(Turn::has_succeeded);
            let mut inner = match turn.take() {
                Some(turn) => turn.give_back(mailbox),
                None => mailbox.lock(),
            };
            if !inner.crew.report(duty) {
                return Poll::Pending;
            }
            let next = if inner.has_work_for_spares() { None } else { inner.admit() };
            let Some(next) = next else {
                return match role {
                    Role::Resident => mailbox.park(inner, duty, cx),
                    Role::Helper => mailbox.rest(inner, duty, has_served, cx),
                };
            };

            // An async call may keep its worker busy, and Tokio lets no other thread steal the task
            // that a busy worker spawned last. So among several, each gets a helper.
            let is_async = next.kind == Kind::Async;
            let hand_off =
                is_async && (handed_off || !inner.crew.expects_spares() && inner.next().is_some());
            if !is_async || hand_off {
                inner.crew.stay_alert(duty);
            }
            let dealt = inner.deal(&next);
            mailbox.unlock(inner);
            // Only now, so that the last batch's records are not freed under the lock.
            batch = dealt;

            if hand_off {
                handed_off = true;
                Self::helper(mailbox, Some(next)).spawn();
            } else {
                *turn = Some(next);
            }
        }
    }

    /// Hands on a turn whose body has returned, and that is not over.
    #[inline]
    fn clean_up_if_due(&mut self) {
        if self.turn.as_ref().is_some_and(|turn| !turn.over) {
            self.mailbox.spawn_clean_up(self.turn.take());
        }
    }

    /// Runs a blocking call, and then those that are next in line, which spares each a trip to a
    /// worker and back. It stops after a few, since others may be waiting for the thread.
    fn serve_blocking(&mut self) {
        const IN_A_ROW: usize = 32;
        for left in (0..IN_A_ROW).rev() {
            if let Some(turn) = &mut self.turn {
                turn.run_sync(&self.mailbox);
            }
            self.clean_up_if_due();
            let Some(turn) = self.turn.take() else { return };
            let mut inner = turn.give_back(&self.mailbox);
            self.turn = if left > 0 { inner.admit_blocking() } else { None };
            self.mailbox.unlock(inner);
        }
    }

    /// Returns the turn. Its call fails if it has not run its course.
    pub(super) fn return_turn(&mut self) {
        if let Some(turn) = self.turn.take() {
            self.mailbox.unlock(turn.give_back(&self.mailbox));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.return_turn();
    }
}

impl Mailbox {
    /// Parks the resident, unless it is time to retire the state.
    fn park(
        self: &Arc<Self>,
        mut inner: Locked<'_>,
        duty: &mut Duty,
        cx: &Context<'_>,
    ) -> Poll<bool> {
        if inner.life.phase() == Phase::Running && self.is_unwanted(&inner) {
            inner.life.drained();
        }
        // The spares end first, and the last of them summons the resident again.
        let retire = inner.life.phase() == Phase::Retiring
            && inner.queue.turns() == 0
            && !inner.crew.has_spares()
            && !inner.crew.expects_spares();
        if retire {
            inner.crew.stay_alert(duty);
        } else {
            inner.crew.park(duty, cx.waker());
        }
        self.step_away(inner);
        if retire { Poll::Ready(false) } else { Poll::Pending }
    }

    /// Ends a helper that takes no call, unless its actor is busy and may soon need it again.
    fn rest(
        self: &Arc<Self>,
        mut inner: Locked<'_>,
        duty: &mut Duty,
        has_served: bool,
        cx: &Context<'_>,
    ) -> Poll<bool> {
        if has_served && inner.queue.turns() == 0 && inner.crew.has_spares() {
            // Its caller may have more. A task that wakes itself runs after the one that it woke.
            inner.crew.stay_alert(duty);
            self.unlock(inner);
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let is_busy = has_served && inner.queue.turns() > 0 || inner.has_work_for_spares();
        // A pool hands each of its calls to a new helper.
        let stays = is_busy
            && self.settings().pool_bell.is_none()
            && inner.crew.add_spare(duty, cx.waker());
        self.step_away(inner);
        if stays { Poll::Pending } else { Poll::Ready(false) }
    }

    /// Unlocks for a worker that takes no call, and gives back what a past burst needed.
    #[inline]
    fn step_away(self: &Arc<Self>, mut inner: Locked<'_>) {
        inner.queue.shrink();
        if inner.crew.has_spares() {
            let spares = inner.rouse_spares();
            self.unlock(inner);
            spares.into_iter().for_each(Spare::wake);
        } else {
            self.unlock(inner);
        }
    }

    /// Spawns a Tokio task in which this is the current actor.
    pub(super) fn spawn(self: Arc<Self>, future: impl Future<Output = ()> + Send + 'static) {
        self.host.runtime.spawn(AsActor { mailbox: self.clone(), future });
    }

    fn spawn_blocking(self: &Arc<Self>, turn: Option<Turn>) {
        let (mut worker, actor) = (Worker::helper(self, turn), self.clone());
        self.host.runtime.spawn_blocking(move || as_actor(&actor, || worker.serve_blocking()));
    }

    /// Runs the cleanups of a call whose own thread cannot await them.
    #[cold]
    pub(super) fn spawn_clean_up(self: &Arc<Self>, turn: Option<Turn>) {
        let mut worker = Worker::helper(self, turn);
        let future = async move {
            if let Some(turn) = &mut worker.turn {
                turn.clean_up().await;
            }
            drop(worker);
        };
        self.host.chore(AsActor { mailbox: self.clone(), future });
    }
}

pin_project_lite::pin_project! {
    struct AsActor<F> {
        mailbox: Arc<Mailbox>,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for AsActor<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        as_actor(this.mailbox, || this.future.poll(cx))
    }
}
