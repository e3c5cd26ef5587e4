//! The task behind a pool.
//!
//! A pool is a mailbox with no state of its own. Its calls wait there, where they can be cancelled
//! and counted like any others, until a member can start one at once. The pool and its members send
//! one signal at every change, and the dispatcher then looks at what there is to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::task::coop;

use super::members::{Members, Review, is_down};
use crate::actor::call::{Ticket, method_of};
use crate::actor::life::{Life, Phase, Request};
use crate::actor::lifecycle::Lifecycle;
use crate::actor::mailbox::Inner;
use crate::actor::options::Listener;
use crate::actor::queue::LaneId;
use crate::actor::turn::Turn;
use crate::actor::{Mailbox, Stop, control};
use crate::task::{Eviction, Queued, RawTask, cancel};
use crate::types::ExitReason;
use crate::util::unless;

/// Tells the dispatcher to look again.
#[derive(Debug, Default)]
pub(super) struct Signal {
    changed: Notify,
    /// The life of the pool or of a member may have changed, and not only its queue.
    life_changed: AtomicBool,
}

impl Listener for Signal {
    fn changed(&self, life_too: bool) {
        if life_too {
            self.life_changed.store(true, SeqCst);
        }
        self.changed.notify_one();
    }
}

pub(super) struct Dispatcher {
    pool: Arc<Mailbox>,
    members: Arc<Members>,
    /// The seated members, as of the last review.
    seated: Vec<Arc<Mailbox>>,
    /// Where the search for an idle member begins, so that they take turns.
    cursor: usize,
    /// The calls that were given to members, among them all that a crash could still send back.
    placed: Vec<RawTask>,
}

impl Dispatcher {
    /// Does the work of the pool's drivers, and of its `lifecycle`.
    pub(super) fn spawn(mut lifecycle: Lifecycle, members: Arc<Members>, signal: Arc<Signal>) {
        let (pool, seated) = (lifecycle.mailbox().clone(), members.seated());
        let mut this = Self { pool: pool.clone(), members, seated, cursor: 0, placed: Vec::new() };
        signal.changed(true);
        pool.runtime().spawn(async move {
            while this.goes_on(signal.life_changed.swap(false, SeqCst)) {
                while this.place().is_some() {
                    coop::consume_budget().await;
                }
                coop::cooperative(signal.changed.notified()).await;
            }
            this.end_members().await;
            lifecycle.end();
        });
    }

    /// Returns false once the pool is ending. A change sends the signal, so none is made without a
    /// reason.
    fn goes_on(&mut self, life_changed: bool) -> bool {
        if life_changed {
            pass_on_restart(&self.pool);
            self.follow_members();
        }
        // Each call is passed over once, however long the pool takes to drain.
        while self.placed.pop_if(|call| is_settled(call)).is_some() {}

        let pool = &self.pool;
        let is_drained = |inner: &Inner| {
            let waits_for_supervisor = inner.life.is_supervised() && is_down(&inner.life);
            self.placed.is_empty() && pool.is_unwanted(inner) && !waits_for_supervisor
        };
        change_if(pool, is_drained, Life::drained);
        pool.lock().life.exit().is_none()
    }

    /// Brings the pool's life and its members' into line with each other.
    fn follow_members(&mut self) {
        let pool = &self.pool;
        let was_revived =
            |it: &Inner| it.life.phase() == Phase::Starting && it.life.verdict().is_some();
        if change_if(pool, was_revived, |life| _ = life.begin()) {
            self.members.forget_failures();
        }
        let Review { all_tried, failure } = self.members.review(pool);
        self.seated = self.members.seated();

        if is_down(&pool.lock().life) {
            return self.take_members_down();
        }
        match failure {
            Some(ExitReason::Shutdown) => control::give_up(pool, ExitReason::Shutdown),
            Some(reason) => control::fail(pool, &reason, None),
            None => {
                for member in &self.members.all() {
                    change_if(member, |it| it.life.phase() == Phase::Down, Life::revive);
                }
                let has_started = |it: &Inner| all_tried && it.life.phase() == Phase::Starting;
                change_if(pool, has_started, Life::started);
            }
        }
    }

    /// Suspends the members, and tells the pool's supervisor once none has a state.
    fn take_members_down(&self) {
        // No supervisor times a descent that the pool began itself, so that waits for no start.
        let has_failed = self.pool.lock().life.verdict().is_some_and(ExitReason::is_failure);
        let is_up = |it: &Inner| it.life.phase() != Phase::Down && it.life.exit().is_none();
        for member in &self.seated {
            let is_untold =
                |it: &Inner| is_up(it) && it.life.request_made() < Some(Request::Suspend);
            change_if(member, is_untold, |life| {
                let is_start = matches!(life.phase(), Phase::Placing | Phase::Starting);
                life.request(if has_failed && is_start {
                    Request::Interrupt
                } else {
                    Request::Suspend
                });
            });
        }
        if !self.seated.iter().any(|member| is_up(&member.lock())) {
            change_if(&self.pool, |it| is_up(it) && is_down(&it.life), |life| _ = life.retired());
        }
    }

    /// Gives the oldest call that some member has room for a turn there.
    fn place(&mut self) -> Option<()> {
        if self.placed.len() == self.placed.capacity() {
            self.placed.retain(|call| !is_settled(call));
            self.placed.reserve(self.placed.len());
        }
        let mut inner = self.pool.lock();
        if inner.life.is_restart_requested() || is_down(&inner.life) {
            return None;
        }
        loop {
            let fits = |lane| self.least_busy(lane).is_some();
            let next = inner.queue.next(fits, |seq| is_held_anyway(&self.pool, seq))?;
            let Some(index) = self.least_busy(next.lane) else { continue };
            let member = &self.seated[index];
            let mut theirs = member.lock();
            // A call made to the member itself may have come in between.
            if load(&theirs, next.lane).is_some() {
                let call = inner.queue.pop(next);
                self.placed.push(call.clone());
                let method = method_of(&call);
                Turn::new(&mut theirs, call, method).park_ready(&mut theirs);
                theirs.backlog.note(method);
                drop(theirs);
                self.pool.runtime().note_activity();
                self.pool.unlock(inner);
                // Only now, since nothing may be spawned under the pool's lock.
                member.unlock(member.lock());
                self.cursor = index + 1;
                return Some(());
            }
        }
    }

    fn least_busy(&self, lane: LaneId) -> Option<usize> {
        let mut best = None;
        for index in (self.cursor..self.seated.len()).chain(0..self.cursor) {
            match load(&self.seated[index].lock(), lane) {
                Some(0) => return Some(index),
                Some(turns) if best.is_none_or(|(fewest, _)| turns < fewest) => {
                    best = Some((turns, index));
                }
                _ => {}
            }
        }
        best.map(|(_, index)| index)
    }

    /// Ends the members as the pool ends, and waits for them.
    async fn end_members(&mut self) {
        let Self { pool, members, placed, .. } = self;
        let (mut strong, members) = (members.close(), members.all());
        let exit = || pool.lock().life.exit().cloned().expect("the pool is ending");
        // Those that are left wait for a blocking body to return, and then for a retry.
        let fail_placed = |how: Eviction| {
            let left = placed.iter().filter(|call| !is_settled(call));
            cancel::evict_all(left.map(|call| (call.clone(), how)), &pool.failure(&exit()));
        };
        let ended = || join_all(members.iter().map(|member| control::join(member)));

        let in_good_order = async {
            fail_placed(Eviction { run_cleanups: true, ..Eviction::FINAL });
            // Nothing would bring these back for the calls that they hold.
            for member in members.iter().filter(|member| is_suspended(&member.lock().life)) {
                control::give_up(member, exit());
            }
            let told_to_stop = pool.until(|inner| inner.life.is_stopping().then_some(()));
            // Members that the user still refers to outlive a pool that was merely dropped.
            let let_go = async {
                strong.clear();
                ended().await
            };
            if unless(told_to_stop, let_go).await.is_none() {
                // A shutdown stops them itself, in its own order.
                if pool.lock().life.stop_request() == Some(Stop::User) {
                    for member in &members {
                        control::stop(member, Stop::User);
                    }
                }
            }
            ended().await
        };
        let Some(reasons) =
            unless(pool.until(|inner| inner.life.is_killed().then_some(())), in_good_order).await
        else {
            for member in &members {
                control::kill(member, &exit());
            }
            fail_placed(Eviction::FINAL);
            ended().await;
            return;
        };
        for reason in reasons {
            if let ExitReason::StopFailed(cause) = reason {
                pool.change(|inner| inner.life.stop_failed(cause));
            }
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.members.close();
    }
}

/// Makes a change to a life if `test` holds, and returns whether it did.
fn change_if(
    actor: &Arc<Mailbox>,
    test: impl Fn(&Inner) -> bool,
    change: impl FnOnce(&mut Life),
) -> bool {
    let is_due = test(&actor.lock());
    is_due && actor.change(|inner| test(inner).then(|| change(&mut inner.life))).is_some()
}

fn is_suspended(member: &Life) -> bool {
    member.phase() == Phase::Down || member.request_made() >= Some(Request::Suspend)
}

/// If `pool` has been asked to restart, asks its members instead.
///
/// The request moves under the pool's lock, so that it is passed on once, and whoever finds it gone
/// finds no member with its old state open to calls.
pub(in crate::actor) fn pass_on_restart(pool: &Arc<Mailbox>) {
    let Some(members) = &pool.settings().members else { return };
    let mut inner = pool.lock();
    let life = &mut inner.life;
    if !(life.is_restart_requested() && !is_down(life) && life.retired()) {
        return;
    }
    inner.life.begin();
    let request = |member: &Arc<Mailbox>| {
        let life = &mut member.lock().life;
        life.is_open() && life.request(Request::Restart)
    };
    let running: Vec<_> = members.seated().into_iter().filter(request).collect();
    pool.unlock(inner);
    for member in running {
        control::end_state(&member, None, |inner| inner.life.phase() == Phase::Retiring);
    }
}

/// Whether every member of `pool` runs a call that has not passed the pool's call `seq`.
pub(in crate::actor) fn is_held_anyway(pool: &Mailbox, seq: u64) -> bool {
    let holds = |call: &RawTask| {
        let ticket = Ticket::of_call(call);
        ticket.home().id() != pool.id() || ticket.seq() < seq
    };
    pool.members().iter().all(|member| member.lock().slots.calls().any(holds))
}

/// Whether a call will never need another turn.
fn is_settled(call: &RawTask) -> bool {
    call.load().is_decided()
}

/// How many calls a member is running, if it could start one more in `lane` at once, and without
/// overtaking a call of its own.
fn load(member: &Inner, lane: LaneId) -> Option<usize> {
    let Inner { life, queue, slots, .. } = member;
    let is_clear = |lane| queue.first_in(lane).is_none();
    let is_next = queue.len() == 0 || lane.is_some() && is_clear(lane) && is_clear(None);
    (life.is_serving() && is_next && slots.has_room(lane)).then(|| slots.len())
}
