//! The public face of a rank. Each method checks its arguments and hands over to the module that
//! does the work, for a group in one process or for one that spans several.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::abort_handle::{AbortHandle, AbortHandles};
use crate::endpoint::{Endpoint, Settings};
use crate::error::CollectiveError;
use crate::group::Group;
use crate::inbox::Message;
use crate::incoming::Incoming;
use crate::message::{self, CaughtUp, Next};
use crate::monitor::Monitor;
use crate::operation::Operation;
use crate::reader::Reader;
#[cfg(feature = "wire")]
use crate::remote;
use crate::signature::{Op, Signature};
use crate::transport::{Carries, Local, Transport};
use crate::util::lock;
use crate::{local, regroup};

/// The size of the largest group. A larger one is taken for a mistake, such as `0 - 1`.
pub const MAX_RANKS: usize = 65_536;

/// Makes a group of `size` ranks. The communicator at index `i` is that of rank `i`.
///
/// # Panics
///
/// If `size` is over 65,536.
#[track_caller]
pub fn group(size: usize) -> Vec<Communicator> {
    assert!(size <= MAX_RANKS, "a group can have at most {MAX_RANKS} ranks, not {size}");
    let monitors = (0..size).map(|_| Monitor::new()).collect();
    let group = Group::new((0..size).collect(), monitors, None);
    let readers = (0..size).map(|rank| Reader::new(Arc::clone(&group), rank));
    readers.map(|r| Communicator::new(r, Settings::default(), AbortHandles::default())).collect()
}

/// Makes the communicator of `rank`, with the two directions of its link.
///
/// The requests end once the rank holds no communicator and no future of one.
#[cfg(feature = "wire")]
pub fn connect<X: Transport>(
    rank: usize,
    size: usize,
) -> (Communicator<X>, tokio::sync::mpsc::UnboundedReceiver<remote::Request>, remote::Downlink) {
    let (reader, requests, downlink) = remote::open_link(rank, size);
    (Communicator::new(reader, Settings::default(), AbortHandles::default()), requests, downlink)
}

/// One rank's end of a [`group`](group()).
///
/// Every rank must make the same collective operations in the same order, with the same root, tag
/// and type. Messages between two ranks are apart from that order. Each operation contributes when
/// it is called, and returns an [`Operation`] for the result.
///
/// Dropping the communicator leaves the group. What the rank has contributed or sent stays.
///
/// # Failures
///
/// The group fails when ranks disagree on an operation, when one passes it a bad argument, or when
/// it needs a rank that has left. [`broadcast`](Self::broadcast) and [`scatter`](Self::scatter)
/// need their root; the others need every rank. That operation then fails for each rank that still
/// waits for it or comes to it later, and so does every operation after it. Earlier operations go
/// on, except after an [`abort`](Self::abort) or a [timeout](Self::set_timeout), which end every
/// wait. A failed group sends no more messages, but those that are queued can be read.
///
/// The ranks that remain can go on in a new group: see [`shrink`](Self::shrink).
///
/// # Transports
///
/// `X` is the [`Transport`], which says where the ranks may be and so what values can pass between
/// them. A plain `Communicator` is [`Local`], and takes any value.
pub struct Communicator<X = Local> {
    endpoint: Endpoint,
    reader: Arc<Reader>,
    /// The tag of the next collective operation.
    tag: Option<Box<str>>,
    /// How many times this rank has finished sending.
    phase: u64,
    abort_handles: Mutex<AbortHandles>,
    transport: PhantomData<fn() -> X>,
}

impl<X: Transport> Communicator<X> {
    fn new(reader: Reader, settings: Settings, abort_handles: AbortHandles) -> Self {
        Self {
            endpoint: Endpoint::new(Arc::clone(reader.group()), reader.rank(), settings),
            reader: Arc::new(reader),
            tag: None,
            phase: 0,
            abort_handles: Mutex::new(abort_handles),
            transport: PhantomData,
        }
    }

    /// This rank's number, from 0 to one less than the [`size`](Self::size).
    pub fn rank(&self) -> usize {
        self.endpoint.rank()
    }

    /// How many ranks the group began with.
    pub fn size(&self) -> usize {
        self.endpoint.size()
    }

    /// For each rank, its number in the group that this one was [split](Self::split) or
    /// [shrunk](Self::shrink) from. In any other group, that is its own number.
    pub fn parent_ranks(&self) -> &[usize] {
        self.endpoint.group().parent_ranks()
    }

    /// Limits how long each operation made from now on may wait, counted from when it begins to.
    /// By default there is no limit: only a rank that lives on and never arrives calls for one.
    ///
    /// A collective operation that times out fails the group, naming the ranks that had not
    /// arrived. A [`recv`](Self::recv) or [`send_paced`](Self::send_paced) fails alone.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.endpoint.set_timeout(timeout);
    }

    /// Sets how far this rank may run ahead of the others. The default is 1,024.
    ///
    /// A rank that only gives (the root of a broadcast or scatter, the others in a gather or
    /// reduce) does not wait unless it is more than `window` operations ahead of the slowest rank.
    /// [`send_paced`](Self::send_paced) does not wait unless the receiver is more than `window`
    /// messages behind. Either then waits until the gap is down to half the window.
    ///
    /// Lower it when values are large. At 0, nothing runs ahead.
    pub fn set_window(&mut self, window: usize) {
        self.endpoint.set_window(window);
    }

    /// Sets how many unread messages a rank may have, from all senders together, before this
    /// rank's sends to it are refused. The default is 4,194,304.
    pub fn set_send_limit(&mut self, limit: usize) {
        self.endpoint.set_send_limit(limit);
    }

    /// Tags this rank's next collective operation. Ranks must agree on the tag's text, which
    /// catches one that has skipped a step in a loop of like operations. Messages have no tags.
    ///
    /// ```
    /// let [mut a, mut b] = callboard_collectives::group(2).try_into().unwrap();
    /// let step = a.tag(7).barrier();
    /// let _ = b.tag(8).barrier();
    /// assert_eq!(
    ///     step.blocking_get().unwrap_err().to_string(),
    ///     "ranks disagree on operation 0: \
    ///      rank 0 called barrier(tag 7), but rank 1 called barrier(tag 8)",
    /// );
    /// ```
    pub fn tag(&mut self, tag: impl fmt::Display) -> &mut Self {
        self.tag = Some(tag.to_string().into());
        self
    }

    /// Fails the group and leaves it for good. Every operation that is waiting or is made later,
    /// on any rank, gets an error with this rank and `reason`, unless the group had failed before.
    pub fn abort(&mut self, reason: impl Into<String>) {
        self.endpoint.group().abort(self.rank(), reason.into());
    }

    /// Resolves once every rank has called `barrier`.
    pub fn barrier(&mut self) -> Operation<()> {
        self.barrier_as(Op::Barrier)
    }

    /// Gives every rank the value that `root` passes. What the others pass is ignored.
    ///
    /// The others wait only for the root, and the root for nobody, within its
    /// [window](Self::set_window). A root that passes `None` fails the group.
    pub fn broadcast<T>(&mut self, root: usize, value: Option<T>) -> Operation<T>
    where
        T: Clone + Send + Sync + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::Broadcast { root }, |endpoint, signature| {
            let value = endpoint.at_root(signature, value)?;
            #[cfg(feature = "wire")]
            if let Some(codec) = X::CODEC {
                return remote::exchange(endpoint, codec, signature, value, only);
            }
            local::broadcast(endpoint, signature, value)
        })
    }

    /// Gives rank `i` the `i`th of the values that `root` passes. What the others pass is ignored.
    ///
    /// The others wait only for the root, and the root for nobody, within its
    /// [window](Self::set_window). A root that does not pass one value for each rank fails the
    /// group.
    pub fn scatter<T>(&mut self, root: usize, values: Option<Vec<T>>) -> Operation<T>
    where
        T: Send + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::Scatter { root }, |endpoint, signature| {
            let values = endpoint.at_root(signature, values)?;
            if let Some(values) = &values {
                endpoint.check_length(signature, values.len())?;
            }
            #[cfg(feature = "wire")]
            if let Some(codec) = X::CODEC {
                let values = values.into_iter().flatten();
                return remote::exchange(endpoint, codec, signature, values, only);
            }
            local::scatter(endpoint, signature, values)
        })
    }

    /// Gives `root` every rank's value, in rank order, and the others `None`.
    ///
    /// Only the root waits. The others go on at once, within their [window](Self::set_window).
    pub fn gather<T>(&mut self, root: usize, value: T) -> Operation<Option<Vec<T>>>
    where
        T: Send + 'static,
        X: Carries<T>,
    {
        self.gather_as(Op::Gather { root }, value, |values| values)
    }

    /// Gives `root` every rank's value folded into one by its `fold`, and the others `None`.
    ///
    /// The fold is `fold(fold(v0, v1), v2)` and so on, whatever order the ranks arrive in, so sums
    /// of floats are reproducible. Only the root waits, as in [`gather`](Self::gather).
    pub fn reduce<T, F>(&mut self, root: usize, value: T, fold: F) -> Operation<Option<T>>
    where
        T: Send + 'static,
        F: FnMut(T, T) -> T + Send + 'static,
        X: Carries<T>,
    {
        self.gather_as(Op::Reduce { root }, value, |values| fold_in_order(values, fold))
    }

    /// Gives every rank every rank's value, in rank order, once all have called it.
    ///
    /// In a local group of two, the call clones `value` for the other rank. If that panics, the
    /// group fails.
    pub fn all_gather<T>(&mut self, value: T) -> Operation<Vec<T>>
    where
        T: Clone + Send + Sync + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::AllGather, |endpoint, signature| {
            #[cfg(feature = "wire")]
            if let Some(codec) = X::CODEC {
                return remote::exchange(endpoint, codec, signature, [value], |values| values);
            }
            local::all_gather(endpoint, signature, value)
        })
    }

    /// Gives every rank every rank's value folded into one, in rank order as in
    /// [`reduce`](Self::reduce), once all have called it.
    ///
    /// The fold runs once, in the call of the last rank to arrive, so every rank must pass the
    /// same function. If it panics, that rank panics and the group fails. In a group that spans
    /// nodes, it runs on a blocking thread of that rank's node. If that fails, or there are fewer
    /// than four ranks, each folds for itself, as it awaits the result.
    pub fn all_reduce<T, F>(&mut self, value: T, fold: F) -> Operation<T>
    where
        T: Clone + Send + Sync + 'static,
        F: FnMut(T, T) -> T + Send + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::AllReduce, |endpoint, signature| {
            #[cfg(feature = "wire")]
            if let Some(codec) = X::CODEC {
                return remote::all_reduce(endpoint, codec, signature, value, fold);
            }
            let fold_all = |values| fold_in_order(values, fold);
            local::combine(endpoint, signature, value, fold_all, |result| result)
        })
    }

    /// Gives rank `i` the `i`th value of every rank, in rank order, once all have called it.
    ///
    /// A rank that does not pass one value for each rank fails the group.
    pub fn all_to_all<T>(&mut self, values: Vec<T>) -> Operation<Vec<T>>
    where
        T: Send + 'static,
        X: Carries<T>,
    {
        self.begin::<T, _>(Op::AllToAll, |endpoint, signature| {
            endpoint.check_length(signature, values.len())?;
            #[cfg(feature = "wire")]
            if let Some(codec) = X::CODEC {
                return remote::exchange(endpoint, codec, signature, values, |values| values);
            }
            local::all_to_all(endpoint, signature, values)
        })
    }

    /// Queues `value` for rank `to`, which may be this rank. It never waits. One rank's messages
    /// to another arrive in the order sent.
    ///
    /// # Errors
    ///
    /// If `to` is out of range, has left, or has reached the [limit](Self::set_send_limit) of
    /// unread messages, or if the group has failed. The value is then dropped. None of these fails
    /// the group.
    pub fn send<T: Send + 'static>(&mut self, to: usize, value: T) -> Result<(), CollectiveError>
    where
        X: Carries<T>,
    {
        self.enqueue(to, value, usize::MAX).map(drop)
    }

    /// Like [`send`](Self::send), but waits for a receiver that has fallen behind.
    ///
    /// The message is queued at once. If the receiver then has more unread messages than this
    /// rank's [window](Self::set_window), the future resolves when it is within half a window of
    /// this one. So a loop that awaits each send keeps memory bounded.
    ///
    /// The receiver has to be reading. Ranks that all send before any reads would wait for each
    /// other: use `send` there, or read meanwhile. A send to this rank itself never waits.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future does not take the message back, and nor does a timeout.
    pub fn send_paced<T: Send + 'static>(&mut self, to: usize, value: T) -> Operation<()>
    where
        X: Carries<T>,
    {
        let window = if to == self.rank() { usize::MAX } else { self.endpoint.window() };
        match self.enqueue(to, value, window) {
            Ok(Some(caught_up)) => message::wait_for_receiver(&self.endpoint, to, caught_up),
            done => Operation::ready(done.map(drop)),
        }
    }

    /// Takes the next message from any rank, with the rank that sent it.
    ///
    /// If that message is not a `T`, this fails and leaves it queued. With nothing queued, it fails
    /// once the group has failed or every other rank has left.
    ///
    /// # Cancel safety
    ///
    /// A message is taken only in the poll that returns it, so dropping the future loses none.
    pub fn recv<T: Send + 'static>(&mut self) -> Operation<(usize, T)>
    where
        X: Carries<T>,
    {
        self.endpoint.note_user();
        message::recv(&self.endpoint, Arc::clone(&self.reader), Self::pop::<T>)
    }

    /// Says that this rank has finished sending, and resolves once every rank has said so, here or
    /// by [`recv_until_finish`](Self::recv_until_finish). All that they sent before is then queued.
    ///
    /// It is a collective operation. What this rank sends after the call belongs to the next such
    /// exchange, and what it leaves unread stays for later reads.
    pub fn send_finish(&mut self) -> Operation<()> {
        self.phase += 1;
        self.barrier_as(Op::Finish)
    }

    /// Says that this rank has finished sending, like [`send_finish`](Self::send_finish), and
    /// yields its messages until every rank has finished and all that they sent before is read.
    ///
    /// ```
    /// use futures::TryStreamExt;
    ///
    /// # async fn rank(mut comm: callboard_collectives::Communicator, words: Vec<String>)
    /// # -> Result<(), callboard_collectives::CollectiveError> {
    /// for word in words {
    ///     comm.send(word.len() % comm.size(), word)?;
    /// }
    /// let mine: Vec<(usize, String)> = comm.recv_until_finish().try_collect().await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn recv_until_finish<T: Send + 'static>(&mut self) -> Incoming<T>
    where
        X: Carries<T>,
    {
        let phase = self.phase;
        Incoming::new(Arc::clone(&self.reader), Self::pop::<T>, phase, self.send_finish())
    }

    /// Forms a new group from the ranks that pass the same `colour`, once every rank has called it.
    ///
    /// Ranks keep their order and their settings. This group goes on beside the new ones, and each
    /// fails on its own. Dropping the future leaves the new group.
    ///
    /// ```
    /// # async fn rank(mut comm: callboard_collectives::Communicator)
    /// # -> Result<(), callboard_collectives::CollectiveError> {
    /// let mut row = comm.split(comm.rank() / 4).await?;
    /// let ranks_in_row = row.all_gather(comm.rank()).await?;
    /// assert_eq!(ranks_in_row, row.parent_ranks());
    /// # Ok(())
    /// # }
    /// ```
    pub fn split(&mut self, colour: usize) -> Operation<Self> {
        let (handles, finish) = (lock(&self.abort_handles).clone(), self.successor());
        self.begin::<(), _>(Op::Split, |endpoint, signature| {
            #[cfg(feature = "wire")]
            if remote::is_mirror(endpoint.group()) {
                let finish = |reader| finish(reader, AbortHandles::default());
                return Ok(remote::split(endpoint, signature, colour, finish));
            }
            regroup::split(endpoint, signature, colour, handles, finish)
        })
    }

    /// Gives up this group, and forms a new one from the ranks that do the same.
    ///
    /// It resolves once every rank has called `shrink`, left or aborted. If this rank's
    /// [timeout](Self::set_timeout) passes first, the new group is formed from those that have
    /// called it by then, which is how to go on without a rank that is stuck. Either way there is
    /// only one new group: a rank that comes too late, or aborts before it forms, gets
    /// [`Excluded`](crate::CollectiveErrorKind::Excluded).
    ///
    /// This group fails, if it had not already, so the other ranks learn that they should follow.
    /// Ranks keep their order and their settings, and [`parent_ranks`](Self::parent_ranks) tells
    /// who is there. Unread messages stay with the old communicator. Dropping the future leaves
    /// the new group.
    ///
    /// Ranks can be at different steps when a group fails, so agree on the step before going on.
    ///
    /// ```
    /// # async fn rank(mut comm: callboard_collectives::Communicator, share: u64)
    /// # -> Result<u64, callboard_collectives::CollectiveError> {
    /// loop {
    ///     match comm.all_reduce(share, |a, b| a + b).await {
    ///         Ok(total) => return Ok(total),
    ///         Err(error) if error.ranks().contains(&comm.rank()) => return Err(error),
    ///         Err(_) => comm = comm.shrink().await?,
    ///     }
    /// }
    /// # }
    /// ```
    pub fn shrink(&mut self) -> Operation<Self> {
        let (handles, finish) = (lock(&self.abort_handles).clone(), self.successor());
        #[cfg(feature = "wire")]
        if remote::is_mirror(self.endpoint.group()) {
            let finish = |reader| finish(reader, AbortHandles::default());
            return remote::shrink(&self.endpoint, finish);
        }
        regroup::shrink(&self.endpoint, handles, finish)
    }

    /// Uses up the tag, checks the root, and has `contribute` take part in a round of `T`s.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin<T: 'static, R>(
        &mut self,
        op: Op,
        contribute: impl FnOnce(&Endpoint, &Signature) -> Result<Operation<R>, CollectiveError>,
    ) -> Operation<R> {
        self.endpoint.note_user();
        let signature = Signature::new::<T>(op, self.tag.take());
        let begun = match self.endpoint.check_root(&signature) {
            Ok(()) => contribute(&self.endpoint, &signature),
            Err(error) => Err(error),
        };
        begun.unwrap_or_else(|error| Operation::ready(Err(error)))
    }

    /// A round with no values.
    fn barrier_as(&mut self, op: Op) -> Operation<()> {
        self.begin::<(), _>(op, |endpoint, signature| {
            #[cfg(feature = "wire")]
            if remote::is_mirror(endpoint.group()) {
                return Ok(remote::barrier(endpoint, signature));
            }
            local::barrier(endpoint, signature)
        })
    }

    /// A round whose values all go to the root, which passes them through `finish`.
    fn gather_as<T: Send + 'static, R>(
        &mut self,
        op: Op,
        value: T,
        finish: impl FnOnce(Vec<T>) -> R + Send + 'static,
    ) -> Operation<Option<R>>
    where
        X: Carries<T>,
    {
        self.begin::<T, _>(op, |endpoint, signature| {
            #[cfg(feature = "wire")]
            if let Some(codec) = X::CODEC {
                let is_root = op.root() == Some(endpoint.rank());
                let finish = move |values| is_root.then(|| finish(values));
                return remote::exchange(endpoint, codec, signature, [value], finish);
            }
            local::gather(endpoint, signature, value, finish)
        })
    }

    fn enqueue<T: Send + 'static>(
        &self,
        to: usize,
        value: T,
        window: usize,
    ) -> Result<Option<CaughtUp>, CollectiveError>
    where
        X: Carries<T>,
    {
        #[cfg(feature = "wire")]
        if let Some(codec) = X::CODEC {
            return remote::send(&self.endpoint, codec, to, self.phase, &value, window);
        }
        message::enqueue(&self.endpoint, to, self.phase, Message::new(self.rank(), value), window)
    }

    /// Takes the next message of `last_phase` or earlier, if it is a `T`.
    fn pop<T: 'static>(reader: &Reader, last_phase: u64) -> Next<T>
    where
        X: Carries<T>,
    {
        #[cfg(feature = "wire")]
        if let Some(codec) = X::CODEC {
            return remote::pop(reader, codec, last_phase);
        }
        Ok(reader.take::<T>(last_phase, Message::holds::<T>)?.map(Message::open))
    }

    /// Makes this rank's communicator in a new group, with the settings that it has now.
    fn successor(&self) -> impl FnOnce(Reader, AbortHandles) -> Self + Send + use<X> {
        let settings = self.endpoint.settings();
        move |reader, handles| Self::new(reader, settings, handles)
    }
}

impl Communicator {
    /// A handle that outlives this communicator and tells whether a failure was this rank's own.
    #[doc(hidden)]
    pub fn monitor(&self) -> Monitor {
        self.endpoint.group().monitor(self.rank()).clone()
    }

    /// A handle that can [`abort`](Self::abort) for this rank from anywhere.
    #[doc(hidden)]
    pub fn abort_handle(&self) -> AbortHandle {
        lock(&self.abort_handles).new_handle(self.endpoint.group(), self.rank())
    }

    #[cfg(test)]
    pub(crate) fn group(&self) -> &Group {
        self.endpoint.group()
    }
}

impl<X> Drop for Communicator<X> {
    fn drop(&mut self) {
        self.endpoint.group().leave(self.endpoint.rank());
    }
}

impl<X> fmt::Debug for Communicator<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.endpoint.rank())
            .field("size", &self.endpoint.size())
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "wire")]
fn only<T>(mut values: Vec<T>) -> T {
    values.pop().expect("the root gives each rank a value")
}

fn fold_in_order<T>(values: Vec<T>, fold: impl FnMut(T, T) -> T) -> T {
    values.into_iter().reduce(fold).expect("a group with a communicator has a rank")
}
