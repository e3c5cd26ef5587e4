//! New groups out of old ones.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::abort_handle::Followers;
use crate::communicator::Communicator;
use crate::error::CollectiveError;
use crate::failure::Failure;
use crate::hub::Hub;
use crate::message::Reader;
use crate::monitor::Monitor;
use crate::operation::Operation;
use crate::rounds::{Rounds, Standing};
use crate::signature::Op;
use crate::transport::Transport;
use crate::util::lock;

pub(crate) const ABORTED: &str = "it has aborted";

impl<X: Transport> Communicator<X> {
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
    #[expect(clippy::missing_panics_doc, reason = "every joiner is sent its place")]
    pub fn split(&mut self, colour: usize) -> Operation<Self> {
        if self.hub.uplink.is_some() {
            return self.relay_split(colour);
        }
        let ((joiner, mut formed), settings) = (self.joiner(), self.settings);
        let form_all = |joiners: Vec<(usize, Joiner)>| {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            for (colour, joiner) in joiners {
                groups.entry(colour).or_default().push(joiner);
            }
            groups.into_values().for_each(form);
        };
        let take = move |()| {
            let (reader, followers) =
                formed.try_recv().expect("groups form before the round closes");
            Self::new(reader, settings, followers)
        };
        self.combine(Op::Split, (colour, joiner), form_all, take)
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
        if self.hub.uplink.is_some() {
            return self.relay_shrink();
        }
        let (rank, settings) = (self.rank, self.settings);
        let (joiner, formed) = self.joiner();
        let admitted =
            self.hub.change(|state| state.regrouping.join(&mut state.rounds, rank, joiner));
        if let Err(exclusion) = admitted {
            return Operation::ready(Err(self.hub.tell(rank, exclusion)));
        }

        let waiter = self.waiter(move |hub, _| {
            hub.change(|state| state.regrouping.time_out(rank));
            None
        });
        Operation::waiting(waiter, async move {
            let withdrawn = |_| CollectiveError::new(Failure::excluded(rank, ABORTED), rank);
            let (reader, followers) = formed.await.map_err(withdrawn)?;
            reader.hub.monitors[reader.rank].forget();
            Ok(Self::new(reader, settings, followers))
        })
    }

    fn joiner(&self) -> (Joiner, oneshot::Receiver<(Reader, Followers)>) {
        let (reply, formed) = oneshot::channel();
        let monitor = self.hub.monitors[self.rank].clone();
        let followers = lock(&self.followers).clone();
        (Joiner { parent_rank: self.rank, monitor, followers, reply }, formed)
    }
}

/// A rank on its way into a new group.
pub(crate) struct Joiner {
    parent_rank: usize,
    monitor: Monitor,
    followers: Followers,
    reply: oneshot::Sender<(Reader, Followers)>,
}

/// The ranks that have called `shrink`, each with a `J` by which to answer it.
pub(crate) struct Regrouping<J> {
    joiners: BTreeMap<usize, J>,
    /// One of them has timed out.
    overdue: bool,
    formed: bool,
}

impl<J> Regrouping<J> {
    pub(crate) fn new() -> Self {
        Self { joiners: BTreeMap::new(), overdue: false, formed: false }
    }

    /// Takes `rank` out of `rounds` to wait for the new group, if it has a place there.
    pub(crate) fn join(
        &mut self,
        rounds: &mut Rounds,
        rank: usize,
        joiner: J,
    ) -> Result<(), Arc<Failure>> {
        let why = match rounds.standing(rank) {
            Standing::Present if self.formed => "it came after a timeout",
            Standing::Present => {
                rounds.regroup(rank);
                self.joiners.insert(rank, joiner);
                return Ok(());
            }
            Standing::Regrouping => "it has called shrink before",
            _ => ABORTED,
        };
        Err(Failure::excluded(rank, why))
    }

    /// Takes `rank` out, if it is waiting for the new group.
    pub(crate) fn withdraw(&mut self, rank: usize) -> Option<J> {
        self.joiners.remove(&rank)
    }

    pub(crate) fn time_out(&mut self, rank: usize) {
        self.overdue |= self.joiners.contains_key(&rank);
    }

    /// The ranks of the new group, if now is the time to [`form`] it.
    pub(crate) fn take_if_due(&mut self, undecided: usize) -> Option<BTreeMap<usize, J>> {
        if self.joiners.is_empty() || (undecided > 0 && !self.overdue) {
            return None;
        }
        self.formed = true;
        Some(mem::take(&mut self.joiners))
    }
}

/// Makes one group of `joiners`, which are in rank order, and hands each its place.
pub(crate) fn form(mut joiners: Vec<Joiner>) {
    let (parent_ranks, monitors) =
        joiners.iter().map(|joiner| (joiner.parent_rank, joiner.monitor.clone())).unzip();
    let hub = Arc::new(Hub::new(parent_ranks, monitors));
    // Before any rank can use the group.
    for (rank, joiner) in joiners.iter_mut().enumerate() {
        joiner.followers.follow_into(&hub, rank);
    }
    for (rank, Joiner { followers, reply, .. }) in joiners.into_iter().enumerate() {
        // If the rank has dropped its future, it leaves, and not by any panic of this thread's.
        if let Err(_unsent) = reply.send((Reader::new(Arc::clone(&hub), rank), followers)) {
            hub.change(|state| state.rounds.leave(rank, Standing::Left));
        }
    }
}
