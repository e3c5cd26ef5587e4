//! What is known of one loaded state, beside the state itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::backend::{Address, Row};
use super::format::{self, STATE, SavedReply};
use super::kind::Kind;
use super::ownership::{Fence, superseded};
use super::{Result, StoreError, StoreErrorKind, lock};

pub(super) struct Cell {
    pub(super) kind: Arc<Kind>,
    pub(super) key: Arc<str>,
    pub(super) fence: Option<Fence>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The version that the state's row has once the queued commits are made.
    version: Option<u64>,
    /// By idempotency key, the replies in those commits.
    replies: HashMap<String, SavedReply>,
    /// Once a commit has failed, the state in memory is not the one in the store.
    failure: Option<StoreError>,
}

impl Cell {
    pub(super) fn new(
        kind: Arc<Kind>,
        key: Arc<str>,
        fence: Option<Fence>,
        version: Option<u64>,
    ) -> Self {
        let progress = Progress { version, ..Progress::default() };
        Self { kind, key, fence, progress: Mutex::new(progress) }
    }

    pub(super) fn address(&self, space: &'static str, item: &str) -> Address {
        format::address(space, self.kind.name, &self.key, item)
    }

    /// A version above all that this key has had. The time sees to that even if it was once deleted.
    pub(super) fn new_version(&self) -> u64 {
        let store = &self.kind.store;
        let floor =
            (store.backend.now() << 16).max(lock(&self.progress).version.map_or(0, |it| it + 1));
        let mut last = lock(&store.last_version);
        *last = floor.max(*last + 1);
        *last
    }

    /// Notes a commit that is being queued, and returns what it must expect of the state's row.
    pub(super) fn advance(
        &self,
        state: Option<&(Address, Option<Row>)>,
        reply: Option<(String, SavedReply)>,
    ) -> (Address, Option<u64>) {
        let mut progress = lock(&self.progress);
        let expected = progress.version;
        progress.version = state.map_or(expected, |(_, row)| row.as_ref().map(|row| row.version));
        progress.replies.extend(reply);
        drop(progress);
        (self.address(STATE, ""), expected)
    }

    pub(super) fn queued_reply(&self, id: &str) -> Option<SavedReply> {
        lock(&self.progress).replies.get(id).cloned()
    }

    pub(super) fn forget_reply(&self, id: &str) {
        lock(&self.progress).replies.remove(id);
    }

    /// Evicts the key, and fails whatever else has been done on this state.
    pub(super) fn fail(&self, cause: &StoreError) {
        let kind = Some(cause.kind()).filter(|&it| it != StoreErrorKind::Doubtful);
        let message = format!("an earlier commit of its key has failed: {cause}");
        let failure = StoreError::new(kind.unwrap_or(StoreErrorKind::Unavailable), message);
        if lock(&self.progress).failure.replace(failure).is_none() {
            self.kind.evict(&self.key);
        }
    }

    pub(super) fn failure(&self) -> Option<StoreError> {
        lock(&self.progress).failure.clone()
    }

    /// Whether a call may still use this state.
    pub(super) async fn check(&self) -> Result<()> {
        let store = &self.kind.store;
        if store.committer.is_closed() {
            return Err(StoreError::closed());
        }
        if let Some(fence) = self.fence
            && !store.ownership.confirm(&*store.backend, fence).await
        {
            self.fail(&superseded());
        }
        self.failure().map_or(Ok(()), Err)
    }
}
