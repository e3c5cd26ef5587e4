//! Groups of ranks on several nodes.
//!
//! The first rank to come writes a [`GroupRecord`] under the group's name, and so its node has the
//! group's *hub*. Every rank asks that hub for its seat, and then speaks only to it. `hub` makes
//! the decisions at that end, and `engine::groups` carries the frames for both.
//!
//! Only the hub's node deletes the record, when the group has ended, unless that node has died.

use callboard_collectives::__private::{Codec, Sealed, connect};
use callboard_collectives::{Carries, Communicator, Transport};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::Node;
use crate::codec::{from_bytes, to_readable_bytes};
use crate::engine::{Ends, LifeContext, Way, back_off};
use crate::io::Slot;
use crate::types::Result;
use crate::wire::{Entrant, GroupRecord};

/// The [`Transport`] of a group from [`Node::communicator`], whose ranks may be on any nodes.
///
/// It carries values that are `Serialize` and `DeserializeOwned`, of up to 64 MiB each. They can
/// hold no reference to an actor or a task.
#[derive(Debug)]
pub enum Remote {}

impl Sealed for Remote {}

impl Transport for Remote {}

impl<T: Serialize + DeserializeOwned> Carries<T> for Remote {
    const CODEC: Option<Codec<T>> = Some(Codec { encode: to_readable_bytes, decode: from_bytes });
}

impl Node {
    /// Joins the group with this `name` as `rank` of `size`, and waits until every rank has come.
    ///
    /// The group has the operations and the errors of a local one. All that passes between its
    /// ranks goes through its *hub*, on the node of the first to come. If that node dies or leaves,
    /// the group fails as [`Disconnected`](callboard_collectives::CollectiveErrorKind::Disconnected).
    ///
    /// A group ends, and frees its name, when no rank holds a communicator or an operation of it,
    /// or of a group that was formed from it. To ask before then for a rank that has gone is to
    /// wait for the next group of that name.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ClusterErrorKind::InvalidArgument) if `size` is not 1 to 1,024,
    ///   `rank` is not below it, another rank has given another size, or `name` does not have 1 to
    ///   255 bytes.
    /// - [`NameTaken`](crate::ClusterErrorKind::NameTaken) if another holds this rank.
    /// - [`Unavailable`](crate::ClusterErrorKind::Unavailable) if the hub's node dies meanwhile,
    ///   or the store is full.
    ///
    /// The ranks that are still waiting get the same error for a clash. A group that is complete
    /// goes on undisturbed.
    ///
    /// # Cancel safety
    ///
    /// Nothing limits the wait for a rank that never comes, so put a timeout around it. To drop the
    /// future is to leave the group, though until that is complete the rank can be claimed again.
    pub async fn communicator(
        &self,
        name: &str,
        rank: usize,
        size: usize,
    ) -> Result<Communicator<Remote>> {
        let entrant = Entrant { name: name.to_owned(), rank, size };
        entrant.check()?;
        let mut tries = 0_u32;
        loop {
            back_off(tries).await;
            tries = tries.saturating_add(1);
            // The communicator stays in this future, so dropping that leaves the group.
            let (comm, requests, mut downlink) = connect(rank, size);
            downlink.fold_with(callboard_core::__private::run_blocking);
            let ends = Ends { entrant: entrant.clone(), requests, downlink };
            if self.0.within_life(|context| context.enter_group(ends)).await? {
                return Ok(comm);
            }
        }
    }
}

impl LifeContext {
    /// Returns true when the group is complete, or false if the rank should try again.
    async fn enter_group(self, ends: Ends) -> Result<bool> {
        let (store, slot) = (&self.node.store, Slot::group(&ends.entrant.name));
        let horizon = self.life.fresh_roster().await.cursor;
        let way = match store.get::<GroupRecord>(&slot).await? {
            Some(entry) if !self.life.has_outlived(entry.value.hub).await => {
                Way::Visit { hub: entry.value.hub, horizon }
            }
            stale => {
                let record = GroupRecord { hub: self.life.id };
                let written = match stale {
                    Some(entry) => store.swap(&slot, entry.revision, &record).await,
                    None => store.insert(&slot, &record).await?,
                };
                let Some(revision) = written else { return Ok(false) };
                Way::Found(revision)
            }
        };
        let (verdict, heard) = oneshot::channel();
        self.run(move |engine| engine.join_group(way, ends, verdict));
        heard.await.unwrap_or_else(|_| Err(self.node.absence()))
    }
}
