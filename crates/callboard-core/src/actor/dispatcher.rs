//! The task behind a pool.
//!
//! A pool is a mailbox with no state of its own. Its calls wait there, where they can be cancelled
//! and counted like any others, until a member can start one at once. The pool and its members ring
//! one bell at every change, and the dispatcher then looks at what there is to do.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::task::coop;

use super::life::{Phase, Request};
use super::mailbox::Inner;
use super::queue::LaneId;
use super::reference::Anchor;
use super::resident::Resident;
use super::turn::Turn;
use super::worker::Worker;
use super::{ExitReason, Mailbox, Stop};
use crate::task::state::{ENDED, FAILING};
use crate::task::{Eviction, Record, Task};
use crate::util::unless;

pub(super) struct Dispatcher {
    pool: Arc<Mailbox>,
    members: Vec<Anchor>,
    /// Where the search for an idle member begins, so that they take turns.
    cursor: usize,
    /// A member that was alive at the last look.
    survivor: usize,
    /// The calls that were given to members, among them all that a crash could still send back.
    placed: Vec<Record>,
}

impl Dispatcher {
    /// Stands in for the `resident` of a pool's mailbox.
    pub(super) fn spawn(mut resident: Resident, members: Vec<Anchor>, bell: Arc<Notify>) {
        let pool = resident.mailbox().clone();
        let mut this =
            Self { pool: pool.clone(), members, cursor: 0, survivor: 0, placed: Vec::new() };
        pool.host.chore(async move {
            while this.follow_members() {
                while let Some((member, turn)) = this.place() {
                    Worker::helper(&member, Some(turn)).spawn();
                    coop::consume_budget().await;
                }
                coop::cooperative(bell.notified()).await;
            }
            this.end_members().await;
            resident.leave();
        });
    }

    /// Brings the pool's life into line with its members'. Returns whether it goes on.
    fn follow_members(&mut self) -> bool {
        pass_on_restart(&self.pool, self.members.iter().map(|member| &member.0));
        if let Some(reason) = self.last_exit() {
            self.pool.give_up(reason);
        }

        // Each call is passed over once, however long the pool takes to drain.
        while self.placed.pop_if(|call| is_settled(call)).is_some() {}

        let pool = &self.pool;
        let has_started = |inner: &Inner| {
            inner.life.phase() == Phase::Starting
                && self.members.iter().all(|member| {
                    let life = &member.0.lock().life;
                    life.phase() == Phase::Running || life.exit().is_some()
                })
        };
        let is_drained = |inner: &Inner| self.placed.is_empty() && pool.is_unwanted(inner);
        // A change rings the bell, so none is made without a reason.
        if has_started(&pool.lock()) {
            pool.change(|inner| has_started(inner).then(|| inner.life.started()));
        }
        if is_drained(&pool.lock()) {
            pool.change(|inner| is_drained(inner).then(|| inner.life.drained()));
        }
        pool.lock().life.exit().is_none()
    }

    /// Why the last member ended, if they all have.
    fn last_exit(&mut self) -> Option<ExitReason> {
        let exit = |member: &Anchor| member.0.lock().life.exit().cloned();
        let reason = exit(&self.members[self.survivor])?;
        let Some(next) = self.members.iter().position(|member| exit(member).is_none()) else {
            return Some(reason);
        };
        self.survivor = next;
        None
    }

    /// Gives the oldest call that some member has room for a turn there.
    fn place(&mut self) -> Option<(Arc<Mailbox>, Turn)> {
        if self.placed.len() == self.placed.capacity() {
            self.placed.retain(|call| !is_settled(call));
            self.placed.reserve(self.placed.len());
        }
        let mut inner = self.pool.lock();
        if inner.life.is_restart_requested() {
            return None;
        }
        loop {
            let (_, lane) = inner.queue.next_where(|lane| self.least_busy(lane).is_some())?;
            let Some(index) = self.least_busy(lane) else { continue };
            let member = &self.members[index].0;
            let mut theirs = member.lock();
            // A call made to the member itself may have come in between.
            if load(&theirs, lane).is_some() {
                let call = inner.queue.pop(lane);
                self.placed.push(call.clone());
                let turn = theirs.lend(lane, call);
                theirs.watch.note(turn.kind);
                drop(theirs);
                self.pool.host.note_activity();
                self.pool.unlock(inner);
                self.cursor = index + 1;
                return Some((member.clone(), turn));
            }
        }
    }

    fn least_busy(&self, lane: LaneId) -> Option<usize> {
        let mut best = None;
        for index in (self.cursor..self.members.len()).chain(0..self.cursor) {
            match load(&self.members[index].0.lock(), lane) {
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
    async fn end_members(self) {
        let Self { pool, members: mut anchors, placed, .. } = self;
        let members: Vec<_> = anchors.iter().map(|member| member.0.clone()).collect();
        let exit = || pool.lock().life.exit().cloned().expect("the pool is ending");
        // Those that are left wait for a blocking body to return, and then for a retry.
        let fail_placed = |how: Eviction| {
            let left = placed.iter().filter(|call| !is_settled(call));
            Task::evict_all(left.map(|call| (call.clone(), how)), &pool.failure(&exit()));
        };
        let ended = || join_all(members.iter().map(|member| member.join()));

        let in_good_order = async {
            fail_placed(Eviction { run_cleanups: true, ..Eviction::FINAL });
            let told_to_stop = pool.until(|inner| inner.life.is_stopping().then_some(()));
            // Members that the user still refers to outlive a pool that was merely dropped.
            let let_go = async {
                anchors.clear();
                ended().await
            };
            if unless(told_to_stop, let_go).await.is_none() {
                let stop = pool.lock().life.stop_request().unwrap_or(Stop::User);
                for member in members.iter().rev() {
                    member.stop(stop);
                    // One at a time, so that each stop hook can call the older ones.
                    if stop == Stop::Shutdown {
                        member.join().await;
                    }
                }
            }
            ended().await
        };
        let Some(reasons) = unless(pool.killed(), in_good_order).await else {
            for member in &members {
                member.kill(exit());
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

/// If `pool` has been asked to restart, asks its members instead.
///
/// The request moves under the pool's lock, so that it is passed on once, and whoever finds it gone
/// finds no member with its old state open to calls.
pub(super) fn pass_on_restart<'a>(
    pool: &Arc<Mailbox>,
    members: impl Iterator<Item = &'a Arc<Mailbox>>,
) {
    let mut inner = pool.lock();
    if !(inner.life.is_restart_requested() && inner.life.retired()) {
        return;
    }
    inner.life.begin();
    let request = |member: &&Arc<Mailbox>| {
        let life = &mut member.lock().life;
        life.is_open() && life.request(Request::Restart)
    };
    let running: Vec<_> = members.filter(request).collect();
    pool.unlock(inner);
    for member in running {
        member.end_state(None, |inner| inner.life.phase() == Phase::Retiring);
    }
}

/// Whether a call will never need another turn.
fn is_settled(call: &Record) -> bool {
    call.state.load().any(ENDED | FAILING)
}

/// How many calls a member is running, if it could start one more in `lane` at once, and without
/// overtaking a call of its own.
fn load(member: &Inner, lane: LaneId) -> Option<usize> {
    let Inner { life, queue, .. } = member;
    let is_clear = |lane| queue.first_in(lane).is_none();
    let is_next = queue.waiting() == 0 || lane.is_some() && is_clear(lane) && is_clear(None);
    let is_ready = life.phase() == Phase::Running && life.is_open();
    (is_ready && is_next && queue.has_room(lane)).then(|| queue.turns())
}
