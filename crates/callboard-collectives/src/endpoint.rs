//! What every operation needs to know about its caller: the group, the rank and its settings.

use std::sync::Arc;
use std::time::Duration;

use crate::awaited::Awaited;
use crate::error::{CollectiveError, Result};
use crate::failure::Failure;
use crate::group::Group;
use crate::report::{self, Foreign, ForeignWait, WeakTask};
use crate::signature::Signature;
use crate::wait::Waiter;

pub(crate) struct Endpoint {
    group: Arc<GroupRef>,
    rank: usize,
    /// A copy, because the group's may share a cache line with its lock.
    size: usize,
    settings: Settings,
    /// What the rank's monitor was last told, so that most operations need not take its lock.
    user: Option<WeakTask>,
}

/// The group, behind a reference count that no other rank's operations write to.
#[repr(align(64))]
pub(crate) struct GroupRef(Arc<Group>);

impl GroupRef {
    #[inline]
    pub(crate) fn get(&self) -> &Arc<Group> {
        &self.0
    }
}

struct GroupWait(Arc<GroupRef>, Awaited);

impl Foreign for GroupWait {
    fn key(&self) -> (usize, u64, usize) {
        self.1.key(self.0.get())
    }

    fn awaited(&self) -> Option<report::Awaited> {
        self.1.describe(self.0.get())
    }
}

/// What a communicator passes on to those that `split` and `shrink` make from it.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    timeout: Option<Duration>,
    window: usize,
    send_limit: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { timeout: None, window: 1024, send_limit: 1 << 22 }
    }
}

impl Endpoint {
    pub(crate) fn new(group: Arc<Group>, rank: usize, settings: Settings) -> Self {
        Self { size: group.size(), group: Arc::new(GroupRef(group)), rank, settings, user: None }
    }

    #[inline]
    pub(crate) fn group(&self) -> &Arc<Group> {
        self.group.get()
    }

    /// The group, for a future to keep.
    #[inline]
    pub(crate) fn group_ref(&self) -> Arc<GroupRef> {
        Arc::clone(&self.group)
    }

    #[inline]
    pub(crate) fn rank(&self) -> usize {
        self.rank
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn settings(&self) -> Settings {
        self.settings
    }

    #[inline]
    pub(crate) fn window(&self) -> usize {
        self.settings.window
    }

    pub(crate) fn send_limit(&self) -> usize {
        self.settings.send_limit
    }

    pub(crate) fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.settings.timeout = timeout;
    }

    pub(crate) fn set_window(&mut self, window: usize) {
        self.settings.window = window;
    }

    pub(crate) fn set_send_limit(&mut self, limit: usize) {
        self.settings.send_limit = limit;
    }

    /// Notes that the running task, if there is one, acts for this rank.
    #[inline]
    pub(crate) fn note_user(&mut self) {
        if let Some(task) = WeakTask::current_unless(self.user.as_ref()) {
            self.user = Some(task.clone());
            self.group().set_user(self.rank, task);
        }
    }

    /// A waiter under this rank's timeout. See [`Waiter::set_timeout`] for `expire`.
    #[inline]
    pub(crate) fn waiter_for(
        &self,
        awaited: Awaited,
        expire: impl FnOnce(&Group, Duration) -> Option<CollectiveError> + Send + 'static,
    ) -> Waiter {
        let mut waiter = Waiter::new(ForeignWait::new(|| GroupWait(self.group_ref(), awaited)));
        if let Some(timeout) = self.settings.timeout {
            let group = self.group_ref();
            waiter.set_timeout(timeout, move |after| expire(group.get(), after));
        }
        waiter
    }

    /// Likewise, where only another process knows who is awaited.
    #[cfg(feature = "wire")]
    pub(crate) fn waiter(
        &self,
        expire: impl FnOnce(&Group, Duration) -> Option<CollectiveError> + Send + 'static,
    ) -> Waiter {
        self.waiter_for(Awaited::Relay, expire)
    }

    #[inline]
    pub(crate) fn check_root(&self, signature: &Signature) -> Result<()> {
        if signature.op().root().is_none_or(|root| root < self.size()) {
            return Ok(());
        }
        let problem = format!("with a root out of range for a group of {}", self.size());
        Err(self.bad_argument(signature, &problem))
    }

    /// `value` if this is the root, which must have one, and otherwise `None`.
    pub(crate) fn at_root<V>(&self, signature: &Signature, value: Option<V>) -> Result<Option<V>> {
        if signature.op().root() != Some(self.rank) {
            return Ok(None);
        }
        value
            .map(Some)
            .ok_or_else(|| self.bad_argument(signature, "with None, though it is the root"))
    }

    pub(crate) fn check_length(&self, signature: &Signature, length: usize) -> Result<()> {
        if length == self.size() {
            return Ok(());
        }
        let problem = format!("with a list of length {length} for a group of {}", self.size());
        Err(self.bad_argument(signature, &problem))
    }

    /// Fails the group over a bad argument, since the others would wait for this rank in vain.
    #[cold]
    pub(crate) fn bad_argument(&self, signature: &Signature, problem: &str) -> CollectiveError {
        let (group, rank) = (self.group(), self.rank);
        if let Some(observer) = group.observer() {
            observer.passed_bad_argument(signature, problem);
        }
        let failure = Failure::invalid(rank, signature, problem);
        group.error_for(rank, group.fail_next_round(rank, failure))
    }
}
