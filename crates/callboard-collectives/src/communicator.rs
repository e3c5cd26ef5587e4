//! A rank's place in its group, and its settings.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::abort_handle::Followers;
use crate::error::CollectiveError;
use crate::hub::Hub;
use crate::message::Reader;
use crate::monitor::Monitor;
use crate::transport::{Local, Transport};
use crate::wait::Waiter;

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
    let hub = Arc::new(Hub::new((0..size).collect(), (0..size).map(|_| Monitor::new()).collect()));
    let readers = (0..size).map(|rank| Reader::new(Arc::clone(&hub), rank));
    readers.map(|r| Communicator::new(r, Settings::default(), Followers::default())).collect()
}

/// One rank's end of a [`group`].
///
/// Every rank must make the same collective operations in the same order, with the same root, tag
/// and type. Messages between two ranks are apart from that order. Each operation contributes when
/// it is called, and returns an [`Operation`](crate::Operation) for the result.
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
    pub(crate) hub: Arc<Hub>,
    pub(crate) own: Arc<OwnHub>,
    pub(crate) rank: usize,
    pub(crate) reader: Arc<Reader>,
    pub(crate) settings: Settings,
    /// The tag of the next collective operation.
    pub(crate) tag: Option<Box<str>>,
    /// How many times this rank has finished sending.
    pub(crate) phase: u64,
    pub(crate) followers: Mutex<Followers>,
    transport: PhantomData<fn() -> X>,
}

/// The hub, behind a reference count that no other rank's operations write to.
#[repr(align(64))]
pub(crate) struct OwnHub(pub(crate) Arc<Hub>);

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    timeout: Option<Duration>,
    pub(crate) window: usize,
    pub(crate) send_limit: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { timeout: None, window: 1024, send_limit: 1 << 22 }
    }
}

impl<X: Transport> Communicator<X> {
    pub(crate) fn new(reader: Reader, settings: Settings, followers: Followers) -> Self {
        Self {
            hub: Arc::clone(&reader.hub),
            own: Arc::new(OwnHub(Arc::clone(&reader.hub))),
            rank: reader.rank,
            reader: Arc::new(reader),
            settings,
            tag: None,
            phase: 0,
            followers: Mutex::new(followers),
            transport: PhantomData,
        }
    }

    /// This rank's number, from 0 to one less than the [`size`](Self::size).
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// How many ranks the group began with.
    pub fn size(&self) -> usize {
        self.hub.parent_ranks.len()
    }

    /// For each rank, its number in the group that this one was [split](Self::split) or
    /// [shrunk](Self::shrink) from. In any other group, that is its own number.
    pub fn parent_ranks(&self) -> &[usize] {
        &self.hub.parent_ranks
    }

    /// Limits how long each operation made from now on may wait, counted from when it begins to.
    /// By default there is no limit: only a rank that lives on and never arrives calls for one.
    ///
    /// A collective operation that times out fails the group, naming the ranks that had not
    /// arrived. A [`recv`](Self::recv) or [`send_paced`](Self::send_paced) fails alone.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.settings.timeout = timeout;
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
        self.settings.window = window;
    }

    /// Sets how many unread messages a rank may have, from all senders together, before this
    /// rank's sends to it are refused. The default is 4,194,304.
    pub fn set_send_limit(&mut self, limit: usize) {
        self.settings.send_limit = limit;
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
        self.hub.abort(self.rank, reason.into());
    }

    /// A waiter under this rank's timeout. See [`Waiter::with_timeout`] for `expire`.
    pub(crate) fn waiter(
        &self,
        expire: impl FnOnce(&Hub, Duration) -> Option<CollectiveError> + Send + 'static,
    ) -> Waiter {
        self.settings.timeout.map_or_else(Waiter::default, |timeout| {
            let hub = Arc::clone(&self.hub);
            Waiter::with_timeout(timeout, move |after| expire(&hub, after))
        })
    }
}

impl<X> Drop for Communicator<X> {
    fn drop(&mut self) {
        self.hub.leave(self.rank);
    }
}

impl<X> fmt::Debug for Communicator<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank)
            .field("size", &self.hub.parent_ranks.len())
            .finish_non_exhaustive()
    }
}
