//! What stands between a call from another node and its actor.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker, ready};

use callboard_core::__private::remote::{Fault, Gate};
use callboard_core::{TaskErrorKind, TaskId};
use futures_util::task::AtomicWaker;
use tokio::time::Instant;

use super::{Event, LifeContext, lost_lease};
use crate::membership::Standing;
use crate::types::{LifeId, lock};
use crate::wire::Response;

/// Only the engine opens and closes it.
#[derive(Debug, Default)]
pub(super) struct Latch {
    is_closed: AtomicBool,
    waiting: Mutex<Vec<Waker>>,
}

impl Latch {
    pub(super) fn set_open(&self, is_open: bool) {
        if self.is_closed.load(SeqCst) == is_open {
            self.is_closed.store(!is_open, SeqCst);
            if is_open {
                let wakers = std::mem::take(&mut *lock(&self.waiting));
                wakers.into_iter().for_each(Waker::wake);
            }
        }
    }

    fn is_open(&self, waker: &Waker) -> bool {
        !self.is_closed.load(SeqCst) || {
            let mut waiting = lock(&self.waiting);
            // Asked again under the lock, which opening takes.
            let is_closed = self.is_closed.load(SeqCst);
            waiting.extend(is_closed.then(|| waker.clone()));
            !is_closed
        }
    }
}

/// Lets a call run again only once its caller has counted that, so that the count survives this node.
#[derive(Debug, Default)]
pub(super) struct Attempts {
    state: AtomicU8,
    waker: AtomicWaker,
}

impl Attempts {
    /// The next attempt is one that the caller knows of.
    const COUNTED: u8 = 0;
    const SPENT: u8 = 1;
    /// The caller has been asked to count another.
    const ASKED: u8 = 2;
    /// Nobody counts any more.
    const FREE: u8 = 3;

    fn change(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }

    fn may_begin(&self) -> bool {
        matches!(self.state.load(SeqCst), Self::COUNTED | Self::FREE)
    }

    pub(super) fn note_counted(&self) {
        self.change(Self::ASKED, Self::COUNTED);
        self.waker.wake();
    }

    pub(super) fn stop_counting(&self) {
        self.state.store(Self::FREE, SeqCst);
        self.waker.wake();
    }
}

/// A life whose calls this one serves, as the gates of all those calls see it.
#[derive(Debug)]
pub(super) struct Caller {
    pub(super) context: LifeContext,
    pub(super) life: LifeId,
    /// Closed while its results could not be sent.
    pub(super) room: Latch,
}

/// The gate of one guest. As a waker, it tells the engine of the guest's progress.
#[derive(Debug)]
pub(super) struct GuestGate {
    pub(super) caller: Arc<Caller>,
    pub(super) id: TaskId,
    /// Whether the cluster has placed its actor, which must then pause with the lease.
    pub(super) is_placed: bool,
    pub(super) outlives: bool,
    pub(super) inherited: Option<Instant>,
    pub(super) earlier_retries: u32,
    pub(super) attempts: Attempts,
}

impl GuestGate {
    /// For a task that is only reported on.
    pub(super) fn plain(caller: Arc<Caller>, id: TaskId) -> Self {
        let (is_placed, inherited, earlier_retries, attempts) = Default::default();
        Self { caller, id, is_placed, outlives: true, inherited, earlier_retries, attempts }
    }

    /// Its caller, and the id that the task has there.
    pub(super) fn key(&self) -> (LifeId, TaskId) {
        (self.caller.life, self.id)
    }

    fn note_progress(&self) {
        self.caller.context.node.tell(Event::Progress(self.caller.life, self.id));
    }

    fn is_counted(&self, waker: &Waker) -> bool {
        self.attempts.may_begin() || {
            self.attempts.waker.register(waker);
            if self.attempts.change(Attempts::SPENT, Attempts::ASKED) {
                let ((caller, id), context) = (self.key(), &self.caller.context);
                context.run(move |engine| engine.links.respond(caller, id, Response::Retrying));
            }
            self.attempts.may_begin()
        }
    }

    /// The last word before the body runs.
    fn admit(&self) -> Result<(), Fault> {
        let LifeContext { node, life } = &self.caller.context;
        if life.has_ended() {
            return Err(lost_lease(node));
        }
        // The engine cancels such calls one by one, and none may start in between.
        if !self.outlives && life.standing(self.caller.life) == Standing::Dead {
            return Err(Fault::new(TaskErrorKind::Cancelled, "its caller's node died"));
        }
        self.attempts.change(Attempts::COUNTED, Attempts::SPENT);
        lock(&node.begun).push(self.key());
        Ok(())
    }
}

impl Wake for GuestGate {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.note_progress();
    }
}

impl Gate for GuestGate {
    fn poll_pass(&self, has_begun: bool, waker: &Waker) -> Poll<Result<(), Fault>> {
        if !(has_begun || self.caller.room.is_open(waker) && self.is_counted(waker)) {
            return Poll::Pending;
        }
        if self.is_placed {
            ready!(self.caller.context.life.poll_pass(has_begun, waker))?;
        }
        Poll::Ready(if has_begun { Ok(()) } else { self.admit() })
    }

    fn for_children(self: Arc<Self>) -> Option<Arc<dyn Gate>> {
        self.is_placed.then(|| self.caller.context.life.clone() as _)
    }

    fn note_end(&self) {
        self.note_progress();
    }

    fn inherited_deadline(&self) -> Option<Instant> {
        self.inherited
    }

    fn earlier_retries(&self) -> u32 {
        self.earlier_retries
    }
}
