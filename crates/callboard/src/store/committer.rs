//! The one task that writes a store's commits, and then sends their replies.
//!
//! Whatever is queued during one write goes into the next, so many calls share a sync. The commits of
//! one state in a batch become one transaction, since each rests on the one before.

use std::collections::HashMap;
use std::sync::Arc;

use callboard_core::__private::stored::Reply;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::backend::{Address, Row, Transaction};
use super::cell::Cell;
use super::format::MAX_COMMIT;
use super::ownership::superseded;
use super::shared::Shared;
use super::{Result, StoreError, StoreErrorKind};

/// What a queued call is taken to cost, beside its bytes. It bounds a batch to 16,384 calls.
const OVERHEAD: usize = 4 << 10;

pub(super) struct Committer {
    queue: mpsc::UnboundedSender<Entry>,
    /// In bytes. With a slow disk, calls wait for this inside their actors.
    room: Arc<Semaphore>,
}

pub(super) enum Entry {
    Call(Box<Commit>),
    /// Told when all that was queued before it is over.
    Barrier(oneshot::Sender<()>),
}

/// One call's part in a batch.
pub(super) struct Commit {
    pub(super) cell: Arc<Cell>,
    /// `None` for a call that has only read what earlier ones wrote.
    pub(super) change: Option<Change>,
    pub(super) reply: Reply,
    #[cfg(feature = "dashboard")]
    pub(super) queued: tokio::time::Instant,
    pub(super) _room: OwnedSemaphorePermit,
}

pub(super) struct Change {
    pub(super) expected: (Address, Option<u64>),
    /// The write to the state's row, if there is one.
    pub(super) state: Option<(Address, Option<Row>)>,
    /// The reply, the outbox, and the letter that the call delivers.
    pub(super) rest: Transaction,
    pub(super) idempotency_key: Option<String>,
}

impl Committer {
    pub(super) fn new() -> (Self, mpsc::UnboundedReceiver<Entry>) {
        let (queue, queued) = mpsc::unbounded_channel();
        (Self { queue, room: Arc::new(Semaphore::new(MAX_COMMIT + OVERHEAD)) }, queued)
    }

    /// Waits until a commit of up to [`MAX_COMMIT`] `bytes` can be queued.
    pub(super) async fn room(&self, bytes: usize) -> OwnedSemaphorePermit {
        let cost = u32::try_from(bytes + OVERHEAD).expect("a commit has a limit");
        self.room.clone().acquire_many_owned(cost).await.expect("it is never closed")
    }

    pub(super) fn queue(&self, commit: Commit) {
        commit.cell.kind.note_queued(&commit.cell.key);
        if let Err(mpsc::error::SendError(Entry::Call(commit))) =
            self.queue.send(Entry::Call(Box::new(commit)))
        {
            commit.end(Err(StoreError::closed()));
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }

    pub(super) async fn flush(&self) {
        let (barrier, passed) = oneshot::channel();
        let _ = self.queue.send(Entry::Barrier(barrier));
        let _ = passed.await;
    }
}

pub(super) async fn run(store: &Shared, queued: &mut mpsc::UnboundedReceiver<Entry>) {
    let mut entries = Vec::new();
    while queued.recv_many(&mut entries, usize::MAX).await > 0 {
        let (mut batch, mut barriers) = (Batch::default(), Vec::new());
        for entry in entries.drain(..) {
            match entry {
                Entry::Call(commit) => batch.add(commit),
                Entry::Barrier(barrier) => barriers.push(barrier),
            }
        }
        batch.write(store).await;
        for barrier in barriers {
            let _ = barrier.send(());
        }
    }
}

#[derive(Default)]
struct Batch {
    groups: Vec<Group>,
    /// By the address of a cell, its group's index.
    by_cell: HashMap<usize, usize>,
}

/// The calls on one state.
struct Group {
    transaction: Transaction,
    state: Option<(Address, Option<Row>)>,
    #[expect(clippy::vec_box, reason = "they come boxed")]
    calls: Vec<Box<Commit>>,
}

impl Batch {
    fn add(&mut self, mut commit: Box<Commit>) {
        if let Some(failure) = commit.cell.failure() {
            return commit.end(Err(failure));
        }
        let cell = Arc::as_ptr(&commit.cell).addr();
        let index = match (self.by_cell.get(&cell), &commit.change) {
            (Some(&index), _) => index,
            (None, None) => return commit.end(Ok(())),
            (None, Some(first)) => {
                let fence = commit.cell.fence.map(super::ownership::Fence::expected);
                let expects = fence.into_iter().chain([first.expected.clone()]).collect();
                let transaction = Transaction { expects, writes: Vec::new() };
                self.groups.push(Group { transaction, state: None, calls: Vec::new() });
                *self.by_cell.entry(cell).or_insert(self.groups.len() - 1)
            }
        };
        let group = &mut self.groups[index];
        if let Some(Change { state, rest, .. }) = &mut commit.change {
            group.state = state.take().or(group.state.take());
            group.transaction.expects.append(&mut rest.expects);
            group.transaction.writes.append(&mut rest.writes);
        }
        group.calls.push(commit);
    }

    async fn write(self, store: &Shared) {
        if self.groups.is_empty() {
            return;
        }
        let (mut transactions, mut groups) = (Vec::new(), Vec::new());
        for Group { mut transaction, state, calls } in self.groups {
            let due = transaction
                .writes
                .iter()
                .filter_map(|(at, row)| Some((row.as_ref()?.due?, at.clone())));
            let due: Vec<_> = due.collect();
            transaction.writes.extend(state);
            transactions.push(transaction);
            groups.push((calls, due));
        }
        let applied = store.backend.commit(transactions).await;
        if let Err(error) = &applied {
            tracing::error!("the commits of {} keys have failed: {error}", groups.len());
        }
        for (index, (calls, due)) in groups.into_iter().enumerate() {
            let outcome = match &applied {
                Ok(applied) if applied.get(index) == Some(&true) => Ok(()),
                Ok(_) => Err(superseded()),
                Err(error) => Err(error.clone()),
            };
            let cell = calls[0].cell.clone();
            if let Err(error) = &outcome {
                if let Some(fence) =
                    cell.fence.filter(|it| applied.is_ok() && store.ownership.holds(*it))
                {
                    store.ownership.review(&*store.backend, fence).await;
                }
                // Before any reply, so that a caller's next call finds a state that was read anew.
                cell.fail(error);
            }
            #[cfg(feature = "dashboard")]
            store.latencies.note(calls[0].queued.elapsed());
            for call in calls {
                call.end(outcome.clone());
            }
            // Even after a failure, which may have been doubtful.
            for (due, address) in due {
                store.announce(due, address);
            }
        }
    }
}

impl Commit {
    fn end(self: Box<Self>, outcome: Result<()>) {
        let Self { cell, change, reply, .. } = *self;
        change
            .iter()
            .filter_map(|it| it.idempotency_key.as_ref())
            .for_each(|id| cell.forget_reply(id));
        cell.kind.note_settled(&cell.key);
        match outcome {
            Ok(()) => reply.send(),
            Err(error) => {
                let is_unknown = change.is_some() && error.kind() == StoreErrorKind::Doubtful;
                reply.fail(error.into(), is_unknown);
            }
        }
    }
}
