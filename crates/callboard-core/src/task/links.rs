//! The part of a task's header that is under its lock, in three tiers. Most calls have the first
//! alone, and the others are allocated when something is put in them.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;

use super::cleanup::Cleanups;
use super::remote::Gate;
use super::trace::Trace;
use super::tree::Children;
use super::tripwire::Tripwire;
use super::waiters::{Edge, Waiter};
use super::{Failure, Record, TaskRef};
use crate::observe::Stamp;

pub(super) struct Links {
    pub(super) parent: Option<Record>,
    /// Whoever awaits the typed handle.
    pub(super) waiter: Option<Waker>,
    pub(super) more: Option<Box<More>>,
}

/// What a task needs once it has a child, a failure or extras.
#[derive(Default)]
pub(super) struct More {
    pub(super) children: Children,
    pub(super) failure: Option<Arc<Failure>>,
    pub(super) extras: Option<Box<Extras>>,
}

/// What most tasks never need.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) name: Option<Arc<str>>,
    pub(super) trace: Option<Arc<Trace>>,
    pub(super) stamp: Option<Box<Stamp>>,
    pub(super) tripwire: Tripwire,
    pub(super) gate: Option<Arc<dyn Gate>>,
    pub(super) timer: Option<Pin<Box<Sleep>>>,
    /// For a body that has no [`runner`](super::Body::runner) of its own.
    pub(super) runner: Option<Waker>,
    pub(super) retries: u32,
    pub(super) token: Option<CancellationToken>,
    pub(super) cleanups: Cleanups,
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

impl Links {
    /// The second tier, which is made if need be.
    #[inline]
    pub(super) fn more(&mut self) -> &mut More {
        self.more.get_or_insert_default()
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

    pub(super) fn failure(&self) -> Option<&Arc<Failure>> {
        self.more.as_ref()?.failure.as_ref()
    }
}
