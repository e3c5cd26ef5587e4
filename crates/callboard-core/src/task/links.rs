//! The part of a task's header that is under its lock.
//!
//! It has three tiers. Most calls have the first alone, and the others are allocated when something
//! is put in them.

use std::any::Any;
use std::cell::RefCell;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::Waker;

use slab::Slab;
use tokio::time::{Instant, Sleep};
use tokio_util::sync::CancellationToken;

use super::effects::Effects;
#[cfg(feature = "wire")]
use super::remote::Gate;
use super::reply::Holder;
use super::trace::Trace;
use super::tree::Children;
use super::values::Values;
use super::waits::Wait;
use super::waits::probe::Counted;
use super::{RawTask, Scope, TaskRef};
use crate::runtime::recorder::Stamp;
use crate::types::Failure;

/// How many empty second tiers a thread keeps. Every call that waits needs one, and glibc's own cache
/// has room for seven.
const MOST_SPARE: usize = 32;

thread_local! {
    #[expect(clippy::vec_box, reason = "the boxes are what is kept")]
    static SPARE: RefCell<Vec<Box<More>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Links {
    parent: Option<RawTask>,
    /// Whoever awaits the typed handle.
    waiter: Option<Waker>,
    more: Option<Box<More>>,
}

/// What a task needs once it has a child, a deadline, a gate, or an await to be woken from.
#[derive(Default)]
pub(super) struct More {
    children: Children,
    deadline: Option<Instant>,
    timer: Option<Pin<Box<Sleep>>>,
    /// For a body that has no [room of its own](super::Body::cancel_state).
    cancel: CancelState,
    #[cfg(feature = "wire")]
    gate: Option<Arc<dyn Gate>>,
    extras: Option<Box<Extras>>,
}

/// What a cancel writes and wakes.
#[derive(Default)]
pub(crate) struct CancelState {
    pub(super) failure: Option<Arc<Failure>>,
    /// Has the body polled again.
    pub(super) runner: Option<Waker>,
}

/// What most tasks never need. It is plain data, and each field serves the module that is named.
#[derive(Default)]
pub(super) struct Extras {
    // `create`
    pub(super) name: Option<Arc<str>>,
    pub(super) trace: Option<Arc<Trace>>,
    pub(super) stamp: Option<Stamp>,
    pub(super) scope: Option<Arc<Scope>>,
    pub(super) values: Values,
    // `limits`
    pub(super) tokens: Vec<CancellationToken>,
    // `run`
    pub(super) retries: u32,
    pub(super) cancels_children_on_exit: bool,
    pub(super) effects: Effects,
    /// How many `shield` sections are open.
    pub(super) shields: usize,
    // `reply`
    pub(super) holder: Option<Holder>,
    pub(super) store_terms: Option<Arc<dyn Any + Send + Sync>>,
    // `cancel`
    /// What `context::token` has given out.
    pub(super) token: Option<CancellationToken>,
    /// What later children are cancelled with, if that is not the task's own failure.
    pub(super) failure_below: Option<Arc<Failure>>,
    /// A task that every cancel of this one is passed on to.
    pub(super) delegate: Option<TaskRef>,
    // `waiters`
    /// All who wait but the typed handle.
    pub(super) waiters: Slab<Waker>,
    /// The typed handle's wait, unless that is the parent's.
    pub(super) wait: Wait,
    // `waits::probe`
    pub(super) counted: Weak<Counted>,
    // `remote`
    /// Somebody has cancelled this call from another node, even if that is not its first cause.
    #[cfg(feature = "wire")]
    pub(super) called_off: bool,
    /// It was sent to a node that has not said what became of it.
    pub(super) outcome_unknown: bool,
}

impl Links {
    #[inline(always)]
    pub(super) fn new(parent: Option<RawTask>, more: Option<Box<More>>) -> Self {
        Self { parent, waiter: None, more }
    }

    pub(super) fn into_more(self) -> Option<Box<More>> {
        self.more
    }

    #[inline]
    pub(super) fn parent(&self) -> Option<&RawTask> {
        self.parent.as_ref()
    }

    #[inline]
    pub(super) fn has_parent(&self, task: &RawTask) -> bool {
        self.parent.as_ref().is_some_and(|parent| Arc::ptr_eq(parent, task))
    }

    #[inline]
    pub(super) fn replace_parent(&mut self, parent: Option<RawTask>) -> Option<RawTask> {
        mem::replace(&mut self.parent, parent)
    }

    #[inline]
    pub(super) fn waiter(&mut self) -> &mut Option<Waker> {
        &mut self.waiter
    }

    #[inline]
    pub(super) fn children(&self) -> Option<&Children> {
        self.more.as_ref().map(|more| &more.children)
    }

    #[inline]
    pub(super) fn children_mut(&mut self) -> &mut Children {
        &mut self.more().children
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.more.as_ref()?.deadline
    }

    pub(super) fn set_deadline(&mut self, deadline: Instant) {
        self.more().deadline = Some(deadline);
    }

    /// The timer of the deadline, if there is a deadline.
    pub(super) fn timer(&mut self) -> Option<&mut Option<Pin<Box<Sleep>>>> {
        self.more.as_mut().map(|more| &mut more.timer)
    }

    #[cfg(feature = "wire")]
    pub(super) fn gate(&self) -> Option<&Arc<dyn Gate>> {
        self.more.as_ref()?.gate.as_ref()
    }

    #[cfg(feature = "wire")]
    pub(super) fn set_gate(&mut self, gate: Arc<dyn Gate>) {
        self.more().gate = Some(gate);
    }

    #[inline]
    pub(super) fn extras(&mut self) -> Option<&mut Extras> {
        self.more.as_mut()?.extras.as_deref_mut()
    }

    /// Only for [`Task::extras`](super::Task::extras) and for a task's birth, which set the flag.
    pub(super) fn make_extras(&mut self) -> &mut Extras {
        self.more().extras.get_or_insert_default()
    }

    /// Allocates only if `change` leaves something to keep.
    #[inline]
    pub(super) fn cancel_state<R>(&mut self, change: impl FnOnce(&mut CancelState) -> R) -> R {
        if let Some(more) = &mut self.more {
            return change(&mut more.cancel);
        }
        let mut cancel = CancelState::default();
        let result = change(&mut cancel);
        if cancel.failure.is_some() || cancel.runner.is_some() {
            self.more().cancel = cancel;
        }
        result
    }

    /// Takes the children from a task that is done.
    #[inline]
    pub(super) fn take_children(&mut self) -> Children {
        let children = mem::take(self.children_mut());
        self.shrink();
        children
    }

    /// Gives up the second tier of a task that has ended, if nothing is left in it.
    #[inline]
    pub(super) fn shrink(&mut self) {
        #[cfg(feature = "wire")]
        if self.gate().is_some() {
            return;
        }
        let is_empty = |more: &mut Box<More>| {
            let More { children, cancel: CancelState { failure, runner }, timer, extras, .. } =
                &**more;
            let has_nothing_else =
                failure.is_none() && runner.is_none() && timer.is_none() && extras.is_none();
            children.is_unused() && has_nothing_else
        };
        if let Some(mut more) = self.more.take_if(is_empty) {
            more.deadline = None;
            // It is out of reach only while the thread exits.
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MOST_SPARE {
                    spare.push(more);
                }
            });
        }
    }

    #[inline]
    fn more(&mut self) -> &mut More {
        let spare = || SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        self.more.get_or_insert_with(|| spare().unwrap_or_default())
    }
}
