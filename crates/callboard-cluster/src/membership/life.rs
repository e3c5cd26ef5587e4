//! One life of this node.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use callboard_core::__private::remote::{Fault, Gate};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::lease::Lease;
use super::roster::{Roster, Standing};
use crate::io::Backend;
use crate::types::{LifeId, lock};

/// A request to read the roster again, with whom to tell when that is done.
pub(super) type Refresh = Option<oneshot::Sender<()>>;

/// It is *held* while its lease is, *paused* while that has lapsed, and has *ended* once the lease
/// is known to be revoked or has been given up. A pause may end in either of the others.
pub(crate) struct Life {
    pub(crate) id: LifeId,
    /// Fires soon after it has ended.
    pub(crate) over: CancellationToken,
    pub(super) lease: Lease,
    /// How many renewals the engine has yet to hear of.
    pub(super) unheard: AtomicU32,
    pub(super) roster: watch::Sender<Arc<Roster>>,
    backend: Arc<dyn Backend>,
    refreshes: mpsc::UnboundedSender<Refresh>,
    work: Mutex<Work>,
}

/// What becomes of the work of a life's actors while its lease is not held.
enum Work {
    HeldBack(Vec<Waker>),
    /// The node has left in good order, so their detached tasks go on.
    Free,
    /// Other nodes may run those actors by now, so their tasks end with this.
    Revoked(Fault),
}

impl Life {
    pub(super) fn new(
        id: LifeId,
        lease: Lease,
        roster: Arc<Roster>,
        backend: Arc<dyn Backend>,
    ) -> (Self, mpsc::UnboundedReceiver<Refresh>) {
        let (refreshes, requests) = mpsc::unbounded_channel();
        let this = Self {
            id,
            over: CancellationToken::new(),
            lease,
            unheard: AtomicU32::new(0),
            roster: watch::Sender::new(roster),
            backend,
            refreshes,
            work: Mutex::new(Work::HeldBack(Vec::new())),
        };
        (this, requests)
    }

    pub(crate) fn is_held(&self) -> bool {
        self.lease.left(self.backend.now()).is_some()
    }

    /// Waits until it is not held.
    pub(crate) async fn lapse(&self) {
        while let Some(left) = self.lease.left(self.backend.now()) {
            sleep(left).await;
        }
    }

    pub(crate) fn end(&self) {
        self.lease.end();
        self.over.cancel();
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.lease.has_ended()
    }

    /// Notes that the engine has heard of a renewal or of the end, and wakes the work that can go on.
    pub(crate) fn acknowledge(&self) {
        self.unheard.store(0, Relaxed);
        if self.is_held() {
            let wakers = match &mut *lock(&self.work) {
                Work::HeldBack(wakers) => std::mem::take(wakers),
                Work::Free | Work::Revoked(_) => return,
            };
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    /// Settles what has outlived the actors of a life that has ended, such as detached tasks. They
    /// end with the `fault` if there is one, and else go on.
    pub(crate) fn release_work(&self, fault: Option<Fault>) {
        let earlier =
            std::mem::replace(&mut *lock(&self.work), fault.map_or(Work::Free, Work::Revoked));
        if let Work::HeldBack(wakers) = earlier {
            wakers.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn roster(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    pub(crate) fn standing(&self, other: LifeId) -> Standing {
        self.roster.borrow().standing(other)
    }

    pub(crate) fn rosters(&self) -> watch::Receiver<Arc<Roster>> {
        self.roster.subscribe()
    }

    pub(crate) fn refresh_soon(&self) {
        let _ = self.refreshes.send(None);
    }

    /// A roster that was read after this was called, unless the life ends first.
    pub(crate) async fn fresh_roster(&self) -> Arc<Roster> {
        let (done, refreshed) = oneshot::channel();
        let _ = self.refreshes.send(Some(done));
        let _ = refreshed.await;
        self.roster()
    }

    /// Whether `other` has been declared dead.
    pub(crate) async fn has_outlived(&self, other: LifeId) -> bool {
        let standing = match self.standing(other) {
            Standing::Unread => self.fresh_roster().await.standing(other),
            known => known,
        };
        standing == Standing::Dead
    }
}

/// The work of the actors that the cluster has placed here is polled only while the lease is held.
impl Gate for Life {
    fn poll_pass(&self, _: bool, waker: &Waker) -> Poll<Result<(), Fault>> {
        if self.is_held() {
            return Poll::Ready(Ok(()));
        }
        match &mut *lock(&self.work) {
            // Asked again under the lock, which a renewal's wake takes.
            Work::HeldBack(wakers) if !self.is_held() => {
                wakers.push(waker.clone());
                Poll::Pending
            }
            Work::HeldBack(_) | Work::Free => Poll::Ready(Ok(())),
            Work::Revoked(fault) => Poll::Ready(Err(fault.clone())),
        }
    }

    fn for_children(self: Arc<Self>) -> Option<Arc<dyn Gate>> {
        Some(self)
    }
}

impl fmt::Debug for Life {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Life").field(&self.id).finish()
    }
}
