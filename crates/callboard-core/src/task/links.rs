//! The part of a task's header that is under its lock, in three tiers. Most calls have the first
//! alone, and the others are allocated when something is put in them.

use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;

use super::cleanup::Cleanups;
use super::effects::Effects;
use super::remote::Gate;
use super::trace::Trace;
use super::tree::Children;
use super::tripwire::Tripwire;
use super::waiters::{Edge, Waiter};
use super::{Body, Failure, Record, Scope, Task, TaskRef};
use crate::observe::Stamp;

thread_local! {
    /// An empty second tier. In a chain of calls, each needs one just after the last has done.
    static SPARE: Cell<Option<Box<More>>> = const { Cell::new(None) };
}

pub(super) struct Links {
    pub(super) parent: Option<Record>,
    /// Whoever awaits the typed handle.
    pub(super) waiter: Option<Waker>,
    pub(super) more: Option<Box<More>>,
}

/// What a task needs once it has a child, a failure, a gate or extras.
#[derive(Default)]
pub(super) struct More {
    pub(super) children: Children,
    /// For a body that has no [`reins`](Body::reins) of its own.
    pub(super) reins: Reins,
    /// Every call from another node has one, and seldom anything else.
    pub(super) gate: Option<Arc<dyn Gate>>,
    pub(super) extras: Option<Box<Extras>>,
}

/// What a cancel writes and wakes. A body that is likely to meet one has these built in, so that
/// cancelling a tree allocates nothing for each task.
#[derive(Default)]
pub(crate) struct Reins {
    pub(super) failure: Option<Arc<Failure>>,
    /// The Tokio task that polls the body.
    pub(super) runner: Option<Waker>,
}

/// What most tasks never need.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) name: Option<Arc<str>>,
    pub(super) trace: Option<Arc<Trace>>,
    pub(super) stamp: Option<Box<Stamp>>,
    pub(super) tripwire: Tripwire,
    pub(super) timer: Option<Pin<Box<Sleep>>>,
    pub(super) retries: u32,
    /// Somebody has cancelled this call from another node, even if that is not its first cause.
    pub(super) called_off: bool,
    pub(super) token: Option<CancellationToken>,
    pub(super) cleanups: Cleanups,
    pub(super) effects: Effects,
    pub(super) scope: Option<Arc<Scope>>,
    /// How many `shield` sections are open.
    pub(super) shields: usize,
    pub(super) waiters: Slab<Waiter>,
    /// The task that awaits the typed handle, if that is not the parent.
    pub(super) edge: Option<Edge>,
    /// What later children are cancelled with, if that is not the task's own failure.
    pub(super) failure_below: Option<Arc<Failure>>,
    /// A task that every cancel of this one is passed on to.
    pub(super) delegate: Option<TaskRef>,
}

fn take_spare() -> Option<Box<More>> {
    // It is out of reach only while the thread exits.
    SPARE.try_with(Cell::take).ok()?
}

impl Links {
    /// The second tier, which is made if need be.
    #[inline]
    pub(super) fn more(&mut self) -> &mut More {
        match self.more {
            Some(ref mut more) => more,
            None => self.more.insert(take_spare().unwrap_or_default()),
        }
    }

    /// Takes out the children, and gives up a second tier that held nothing else.
    #[inline]
    pub(super) fn take_children(&mut self) -> Children {
        let children = mem::take(&mut self.more().children);
        let is_empty = |more: &mut Box<More>| {
            let More { children: _, reins: Reins { failure, runner }, gate, extras } = &**more;
            failure.is_none() && runner.is_none() && gate.is_none() && extras.is_none()
        };
        if let Some(more) = self.more.take_if(is_empty) {
            let _ = SPARE.try_with(|spare| spare.set(Some(more)));
        }
        children
    }

    /// The extras, which are made if need be.
    #[inline]
    pub(super) fn extras(&mut self) -> &mut Extras {
        self.more().extras.get_or_insert_default()
    }

    #[inline]
    pub(super) fn any_extras(&self) -> Option<&Extras> {
        self.more.as_ref()?.extras.as_deref()
    }

    #[inline]
    pub(super) fn any_extras_mut(&mut self) -> Option<&mut Extras> {
        self.more.as_mut()?.extras.as_deref_mut()
    }
}

/// The reins are used only under the task's lock, wherever they are kept.
impl Task<dyn Body> {
    pub(super) fn change_reins<R>(
        &self,
        links: &mut Links,
        change: impl FnOnce(&mut Reins) -> R,
    ) -> R {
        match self.body.reins() {
            Some(reins) => change(&mut reins.lock()),
            None => change(&mut links.more().reins),
        }
    }

    pub(super) fn set_failure(&self, links: &mut Links, failure: Arc<Failure>) {
        self.change_reins(links, |reins| reins.failure = Some(failure));
    }

    pub(super) fn any_failure(&self, links: &Links) -> Option<Arc<Failure>> {
        match self.body.reins() {
            Some(reins) => reins.lock().failure.clone(),
            None => links.more.as_ref()?.reins.failure.clone(),
        }
    }

    #[inline]
    pub(super) fn take_runner(&self, links: &mut Links) -> Option<Waker> {
        match self.body.reins() {
            Some(reins) => reins.lock().runner.take(),
            None => links.more.as_mut()?.reins.runner.take(),
        }
    }
}
