//! The receiving end of a rank's inbox.

use std::any::type_name;
use std::sync::Arc;

use crate::error::Result;
use crate::group::Group;
use crate::inbox::{Inbox, Message};

/// The right to read a rank's inbox, which stays open while the communicator or any future that
/// reads from it lives. A rank whose reader is dropped has left, even if it never got as far as a
/// communicator.
pub(crate) struct Reader {
    group: Arc<Group>,
    rank: usize,
}

impl Reader {
    pub(crate) fn new(group: Arc<Group>, rank: usize) -> Self {
        Self { group, rank }
    }

    pub(crate) fn group(&self) -> &Arc<Group> {
        &self.group
    }

    pub(crate) fn rank(&self) -> usize {
        self.rank
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        self.group.inbox(self.rank)
    }

    /// Takes the next message of `last_phase` or earlier. It is an error unless `is_wanted` finds
    /// it to be a `T`.
    pub(crate) fn take<T>(
        &self,
        last_phase: u64,
        is_wanted: impl FnOnce(&Message) -> bool,
    ) -> Result<Option<Message>> {
        self.inbox().pop(last_phase, is_wanted).map_err(|next| {
            self.group.error_for(self.rank, next.into_failure(self.rank, type_name::<T>()))
        })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.group.leave(self.rank);
        if let Some(observer) = self.group.observer() {
            observer.closed_inbox();
        }
        self.inbox().close();
    }
}
