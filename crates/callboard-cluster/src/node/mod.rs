//! A process's handle to its cluster.

mod access;
mod directory;
mod group;
mod leave;
mod options;
mod pool;
mod survey;
mod topic;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use callboard_core::__private::remote::{Passport, wire};
use callboard_core::{ActorOptions, ActorRef, TaskId, TaskRef};
use serde::Serialize;

use self::directory::{Clash, Spawn};
pub use self::group::Remote;
pub use self::options::NodeOptions;
pub use self::pool::Pool;
pub use self::survey::{ActorInfo, NodeInfo, TaskInfo, list_recorded, listed_as, start_recording};
pub use self::topic::Topic;
use crate::engine::{LifeContext, ProxyHandle, RemoteActor, Shared};
use crate::types::{Result, lock};
use crate::wire::{Answer, Question};

/// This process as a member of a cluster. [`NodeOptions::join`](crate::NodeOptions::join) makes it.
///
/// Clones are the same node. It stays in the cluster, even with no handle left, until it
/// [leaves](Self::leave) or its system shuts down.
///
/// Every method that can fail gives [`Unavailable`](crate::ClusterErrorKind::Unavailable) while
/// the node has no lease, and [`Shutdown`](crate::ClusterErrorKind::Shutdown) once it has left.
/// Dropping a method's future is safe: an actor that was spawned meanwhile has no reference.
#[derive(Clone)]
pub struct Node(pub(crate) Arc<Shared>);

impl Node {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Spawns an actor on a node that builds the type `A`, has the resources free, and has few
    /// other actors. That node's factory gets `arguments`.
    ///
    /// It returns once the cluster has a record of the actor. Until a node has room, calls wait
    /// and can be cancelled; [`ActorRef::ready`] waits for the start. With `max_restarts`, the
    /// actor also survives the loss of that many nodes, each time starting again on another.
    ///
    /// # Errors
    ///
    /// If a live actor of the cluster has the name, an option is invalid, the arguments do not fit
    /// in one NATS message, or the cluster builds another type under the name of `A`. A spawn that
    /// fails has no effect. So if the node is cut off just as the record is on its way, this waits
    /// until the store answers.
    pub async fn spawn<A: RemoteActor>(
        &self,
        options: &ActorOptions,
        arguments: impl Serialize,
    ) -> Result<A::Ref> {
        let spawn = Spawn::new::<A>(&self.0, options, arguments, None)?;
        self.0.spawn::<A>(spawn, Clash::Fail).await
    }

    /// As [`spawn`](Self::spawn), on the node with this name and no other. If that dies, an actor
    /// that may be restarted waits until a node has the name again.
    ///
    /// # Errors
    ///
    /// Also if no live node has the name, or it does not build the type `A`.
    pub async fn spawn_on<A: RemoteActor>(
        &self,
        node: &str,
        options: &ActorOptions,
        arguments: impl Serialize,
    ) -> Result<A::Ref> {
        let spawn = Spawn::new::<A>(&self.0, options, arguments, Some(node))?;
        self.0.spawn::<A>(spawn, Clash::Fail).await
    }

    /// The live actor with the name in `options`, or else a new one as from [`spawn`](Self::spawn).
    /// However many nodes race, one actor is made.
    ///
    /// # Errors
    ///
    /// As `spawn`, and if `options` has no name or the actor that has it is not an `A`.
    pub async fn get_or_spawn<A: RemoteActor>(
        &self,
        options: &ActorOptions,
        arguments: impl Serialize,
    ) -> Result<A::Ref> {
        let spawn = Spawn::new::<A>(&self.0, options, arguments, None)?;
        self.0.spawn::<A>(spawn, Clash::Share).await
    }

    /// The live actor that any node has spawned with this name.
    ///
    /// If its node does not answer within a second, it is taken to be there until that is declared
    /// dead. The cluster's names are apart from those of [`get_actor`](callboard_core::get_actor).
    ///
    /// # Errors
    ///
    /// If there is none, or it is not an `A`.
    pub async fn get_actor<A: RemoteActor>(&self, name: &str) -> Result<A::Ref> {
        self.0.get_actor::<A>(name).await
    }

    /// The name of the node that runs `actor`, or `None` while it waits or moves, or once it has
    /// ended there. An actor that is local to this process gives this node's name.
    pub fn node_of<A>(&self, actor: &ActorRef<A>) -> Option<String> {
        match wire(actor) {
            Some(wire) => lock(&ProxyHandle::of(wire).host).clone(),
            None => Some(self.0.name.clone()),
        }
    }

    /// As [`System::add_resource`](callboard_core::System::add_resource), but actors that wait
    /// anywhere in the cluster hear of it at once, and not within a fifth of the lease.
    pub fn add_resource(&self, name: &str, amount: u64) {
        self.0.add_resource(name, amount);
        self.0.announce_vacancy();
    }

    /// The nodes that have not been declared dead, oldest first.
    ///
    /// # Errors
    ///
    /// If a node's answer cannot be read.
    pub async fn list_nodes(&self) -> Result<Vec<NodeInfo>> {
        self.0.within_life(LifeContext::list_nodes).await
    }

    /// The actors of every node, local-only ones too, and those that wait for a node.
    ///
    /// Each node answers at its own moment, so an actor that is changing nodes may be listed twice,
    /// or not at all. A node that does not answer within half a lease is left out.
    ///
    /// # Errors
    ///
    /// If a node's answer cannot be read, or has more than 64 MiB.
    pub async fn list_actors(&self) -> Result<Vec<ActorInfo>> {
        self.0.within_life(LifeContext::list_actors).await
    }

    /// The live tasks of every node. A call between nodes is listed once, with its parent.
    ///
    /// Each node answers at its own moment. One that does not within half a lease is left out.
    ///
    /// # Errors
    ///
    /// If a node's answer cannot be read, or has more than 64 MiB.
    pub async fn list_tasks(&self) -> Result<Vec<TaskInfo>> {
        self.0.within_life(LifeContext::list_tasks).await
    }

    /// A reference that can cancel or await the task with this `id` on `node`, if there is one.
    ///
    /// # Errors
    ///
    /// If no live node has that name, or it dies before it answers.
    pub async fn find_task(&self, node: &str, id: TaskId) -> Result<Option<TaskRef>> {
        let node = node.to_owned();
        let find = move |context: LifeContext| async move {
            let (home, _) = context.find_node(&node).await?;
            Ok(match context.ask(home, Question::Find(id)).await?.answer {
                Answer::Task { forcible } => {
                    Some(context.node.follow(Passport { home, task: id, forcible }))
                }
                _ => None,
            })
        };
        self.0.within_life(find).await
    }

    /// Drains the node and takes it out of the cluster. The program's own actors and tasks go on.
    ///
    /// 1. It takes no new actor, and new calls from other nodes wait there. Placements that are
    ///    under way have a fifth of a lease to settle, whatever the `grace`. An actor that
    ///    another node can take over is handed over as soon as it is idle.
    /// 2. Calls to and from it have `grace` to finish, as have the groups whose hub it has, and its
    ///    ranks, so drop their communicators first. Calls that it still serves are then cut short,
    ///    and go to the actor's next home if they have not started or are `retry`.
    /// 3. Its actors have another `grace` to stop, newest first, and are then killed. Those with
    ///    `max_restarts` start again on another node, without using one.
    /// 4. Results have a fifth of a lease to arrive, and large ones the rest of the first `grace`.
    /// 5. It tells the others, so that none waits for its lease to run out. If NATS cannot be
    ///    reached, this takes up to half a lease.
    ///
    /// Once the future has been polled, the node leaves even if it is dropped. If this is called
    /// again, the shortest `grace` counts, from the first call.
    /// [`System::shutdown`](callboard_core::System::shutdown) gives calls and actors its own grace,
    /// and then leaves with none.
    pub async fn leave(&self, grace: Duration) {
        self.0.ask_to_leave(grace);
        self.0.left.cancelled().await;
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
