//! Deadlines and `cancel_on` tokens: what cancels a task without anybody calling `cancel`.
//!
//! Each has a watcher. The task also looks for itself before each poll, so that it never starts or
//! resumes merely because its watcher is slower to wake.

use std::sync::Arc;

use tokio::runtime;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::record::{Body, Record, Task};
use super::state::{CANCEL_BELOW, TETHERED, TIMED};
use super::{Canceller, Failure, Host, TaskRef};
use crate::util::unless;

/// How many ancestors are asked whether they already watch a token.
const NEAR: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Tripwire {
    pub(super) deadline: Option<Instant>,
    pub(super) tokens: Vec<CancellationToken>,
    /// Where the tokens are watched.
    pub(super) runtime: Option<runtime::Id>,
}

impl Tripwire {
    fn has_fired(&self) -> bool {
        self.tokens.iter().any(CancellationToken::is_cancelled)
    }
}

impl Task<dyn Body> {
    /// Starts watching for a newborn task.
    pub(super) fn arm(self: &Arc<Self>, host: &Arc<Host>) {
        let tripwire = self.tripwire();
        if tripwire.has_fired() {
            self.token_fired();
        }
        if let Some(deadline) = tripwire.deadline {
            self.watch_deadline(deadline, host);
        }
        if tripwire.tokens.is_empty() {
            return;
        }
        // A watcher keeps its task in the tree, so a chain of successors must share the first's.
        // One on another runtime will not do, since that may be dropped first.
        let runtime = Some(host.runtime.id());
        self.links.lock().extras().tripwire.runtime = runtime;
        let inherited = |token| {
            let mut above = self.lineage().take(NEAR).map(|task| task.record().tripwire());
            above.any(|it| it.runtime == runtime && it.tokens.contains(token))
        };
        for token in tripwire.tokens.iter().filter(|&token| !inherited(token)) {
            let (task, token) = (TaskRef::new(self), token.clone());
            host.chore(async move {
                if unless(task.subtree_ended(), token.cancelled()).await.is_some() {
                    task.record().token_fired();
                }
            });
        }
    }

    pub(super) fn check_tripwire(self: &Arc<Self>) {
        let tripwire = self.tripwire();
        if tripwire.has_fired() {
            self.token_fired();
        } else if tripwire.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.deadline_passed();
        }
    }

    fn token_fired(self: &Arc<Self>) {
        let failure = Failure::cancel(Canceller::Token, None);
        self.trip(
            TETHERED,
            |task| task.tripwire().has_fired(),
            |task| task.cancel(&failure, true, false),
        );
    }

    pub(super) fn deadline_passed(self: &Arc<Self>) {
        let now = Instant::now();
        self.trip(TIMED, |task| task.own_deadline().is_some_and(|at| at <= now), Self::expire);
    }

    /// Cancels from the highest task that is `tripped` too, among the ancestors that have `flag`. A
    /// parent that gave a descendant its own token or deadline must be marked first, or it and those
    /// between would see the descendant's error.
    fn trip(
        self: &Arc<Self>,
        flag: u64,
        tripped: impl Fn(&Record) -> bool,
        cancel: impl Fn(&Record),
    ) {
        let (mut highest, mut below) = (None, None);
        for held in self.lineage_with(flag) {
            let ancestor = held.record();
            if ancestor.state.load().has(CANCEL_BELOW) {
                // Its cancel may still be on the way down, on another thread.
                ancestor.pass_cancel_to(below.as_ref().map_or(self, TaskRef::record));
                break;
            }
            if tripped(ancestor) {
                highest = Some(held.clone());
            }
            below = Some(held);
        }
        if let Some(highest) = highest {
            cancel(highest.record());
        }
        cancel(self);
    }

    /// The earliest deadline that can still cancel this task.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        if !self.state.load().has(TIMED) {
            return None;
        }
        let of = |task: &Self| [task.own_deadline(), task.deadline_from_afar()];
        self.lineage_with(TIMED).flat_map(|task| of(task.record())).chain(of(self)).flatten().min()
    }

    fn lineage_with(&self, flag: u64) -> impl Iterator<Item = TaskRef> {
        self.lineage().take_while(move |task| task.record().state.load().has(flag))
    }

    pub(super) fn own_deadline(&self) -> Option<Instant> {
        self.links.lock().any_extras()?.tripwire.deadline.filter(|_| !self.has_ended())
    }

    /// A copy, since a token has a lock of its own.
    fn tripwire(&self) -> Tripwire {
        self.links.lock().any_extras().map(|extras| extras.tripwire.clone()).unwrap_or_default()
    }
}
