//! One rank's unread messages.
//!
//! A sender's *phase* is how many times it has finished sending. Each phase has its own queue, so
//! that a reader can stop at the end of one while quicker ranks are sending in the next. Phases
//! only grow and the oldest is read first, which keeps each sender's messages in order.

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::futures::OwnedNotified;
use tokio::sync::{Notify, oneshot};

use crate::failure::Failure;
use crate::sync::{Mutex, lock};
use crate::util::pop_and_trim;

pub(crate) struct Inbox {
    state: Mutex<State>,
    changed: Arc<Notify>,
    /// Every other rank has gone. Set with `Release` after their last sends, so whoever reads it
    /// with `Acquire` and then finds no message knows that none will come.
    alone: AtomicBool,
}

#[derive(Default)]
struct State {
    /// By phase. None is empty.
    queues: BTreeMap<u64, Queue>,
    unread: usize,
    closed: bool,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    read: u64,
    /// Senders that wait, by the value of `read` that lets them go on.
    paced: BTreeMap<u64, Vec<oneshot::Sender<()>>>,
}

pub(crate) struct Message {
    from: usize,
    /// Of the value that was sent, which `value` may hold in encoded form.
    type_name: Cow<'static, str>,
    value: Box<dyn Any + Send>,
}

impl Message {
    pub(crate) fn new<T: Send + 'static>(from: usize, value: T) -> Self {
        Self { from, type_name: type_name::<T>().into(), value: Box::new(value) }
    }

    /// A message that holds the encoding of a value of type `type_name`.
    #[cfg(feature = "wire")]
    pub(crate) fn encoded(from: usize, type_name: Cow<'static, str>, value: bytes::Bytes) -> Self {
        Self { from, type_name, value: Box::new(value) }
    }

    #[cfg(feature = "wire")]
    pub(crate) fn type_name(&self) -> &str {
        &self.type_name
    }

    pub(crate) fn holds<T: 'static>(&self) -> bool {
        self.value.is::<T>()
    }

    /// The sender and the value, which must be a `T`.
    pub(crate) fn open<T: 'static>(self) -> (usize, T) {
        (self.from, *self.value.downcast().expect("its type has been checked"))
    }
}

pub(crate) enum PushError {
    Closed,
    Full,
}

/// The next message is not of the type asked for.
pub(crate) struct WrongType {
    from: usize,
    type_name: Cow<'static, str>,
}

impl WrongType {
    /// The failure of `rank`, which asked for a `wanted`.
    pub(crate) fn into_failure(self, rank: usize, wanted: &str) -> Arc<Failure> {
        Failure::wrong_type(rank, wanted, self.from, &self.type_name)
    }
}

impl Inbox {
    pub(crate) fn new(alone: bool) -> Self {
        Self { state: Mutex::default(), changed: Arc::default(), alone: alone.into() }
    }

    /// Queues `message`. If that puts the reader more than `window` behind, returns a channel that
    /// fires when it has made up half of that, and closes if the wait is pointless.
    pub(crate) fn push(
        &self,
        phase: u64,
        message: Message,
        limit: usize,
        window: usize,
    ) -> Result<Option<oneshot::Receiver<()>>, PushError> {
        // A refused message is dropped after this guard, being a parameter.
        let mut state = lock(&self.state);
        if state.closed {
            return Err(PushError::Closed);
        }
        if state.unread >= limit {
            return Err(PushError::Full);
        }
        state.unread += 1;
        let queue = state.queues.entry(phase).or_default();
        queue.messages.push_back(message);
        let caught_up = (queue.messages.len() > window).then(|| {
            let (release, caught_up) = oneshot::channel();
            let at = queue.read + (queue.messages.len() - window / 2) as u64;
            queue.paced.entry(at).or_default().push(release);
            caught_up
        });
        drop(state);
        self.changed.notify_waiters();
        Ok(caught_up)
    }

    /// Takes the next message of `last_phase` or earlier, if it is of the type wanted.
    pub(crate) fn pop(
        &self,
        last_phase: u64,
        is_wanted: impl FnOnce(&Message) -> bool,
    ) -> Result<Option<Message>, WrongType> {
        let mut state = lock(&self.state);
        let Some(mut oldest) = state.queues.first_entry().filter(|q| *q.key() <= last_phase) else {
            return Ok(None);
        };
        let queue = oldest.get_mut();
        if let Some(next) = queue.messages.front().filter(|next| !is_wanted(next)) {
            return Err(WrongType { from: next.from, type_name: next.type_name.clone() });
        }
        let message = pop_and_trim(&mut queue.messages);
        queue.read += 1;
        let released = queue.paced.remove(&queue.read);
        if queue.messages.is_empty() {
            oldest.remove();
        }
        state.unread -= 1;
        drop(state);

        for sender in released.into_iter().flatten() {
            // The sender need not have waited.
            let _ = sender.send(());
        }
        Ok(message)
    }

    /// Resolves at the first change after this call, so call it before looking.
    pub(crate) fn changed(&self) -> OwnedNotified {
        Arc::clone(&self.changed).notified_owned()
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.alone.load(Ordering::Acquire)
    }

    /// Tells the readers that every other rank has gone.
    pub(crate) fn set_alone(&self) {
        self.alone.store(true, Ordering::Release);
        self.changed.notify_waiters();
    }

    /// Wakes the readers and the senders that wait, because the group has failed.
    pub(crate) fn interrupt(&self) {
        let paced: Vec<_> =
            lock(&self.state).queues.values_mut().map(|q| mem::take(&mut q.paced)).collect();
        drop(paced);
        self.changed.notify_waiters();
    }

    /// Drops what is unread and refuses more, because nothing is left that could read it.
    pub(crate) fn close(&self) {
        let closed = State { closed: true, ..State::default() };
        let unread = mem::replace(&mut *lock(&self.state), closed);
        drop(unread);
    }
}
