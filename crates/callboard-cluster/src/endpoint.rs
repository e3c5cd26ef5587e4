//! Where a method's types are known: the two ends of a call, as `#[actor(remote)]` joins them.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use callboard_core::__private::Method;
use callboard_core::__private::remote::{
    self, AnyActor, Fault, Parcel, Sent, Wire, contain, take_value,
};
use callboard_core::{Actor, ActorRef, TaskErrorKind, TaskHandle, TaskOptions, TaskRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::address::Line;
use crate::shared::Shared;
use crate::value::Encoded;

/// An actor that other nodes can call. Only `#[callboard::actor(remote)]` implements it.
///
/// Nodes know the type by its name without a path, and each method by its own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be called from other nodes",
    note = "write `#[callboard::actor(remote)]` on its `impl` block"
)]
pub trait RemoteActor: Actor {
    #[doc(hidden)]
    fn __endpoints() -> &'static [Endpoint];
}

/// What an argument or a result of a remote actor must be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to another node",
    label = "a remote actor's arguments and results must be `Serialize` and `Deserialize`",
    note = "derive both, or move this method to an `impl` block without `#[actor]`"
)]
pub trait Portable: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Portable for T {}

/// A call's arguments, while it waits on its caller's node.
pub(crate) struct Outbound {
    pub(crate) arguments: Encoded,
    pub(crate) read_result: fn(&Arc<Shared>, &[u8]) -> Result<Parcel, String>,
}

impl Outbound {
    pub(crate) fn of(call: &Sent) -> &Self {
        call.arguments().downcast_ref().expect("only a node makes remote calls")
    }
}

/// Submits a call to a proxy.
pub fn call<A, R: Portable>(
    actor: &ActorRef<A>,
    wire: &Arc<dyn Wire>,
    method: &'static Method,
    arguments: &impl Portable,
) -> TaskHandle<R> {
    let outbound = match Line::of(wire).node.encode(arguments) {
        Ok(arguments) => Ok(Box::new(Outbound {
            arguments,
            read_result: |node, bytes| Ok(Box::new(node.decode::<R>(bytes)?)),
        }) as Parcel),
        Err(why) => Err(bad_message(format_args!("its arguments cannot be sent: {why}"))),
    };
    remote::call(actor, method, outbound)
}

pub(crate) fn bad_message(why: impl fmt::Display) -> Fault {
    Fault::new(TaskErrorKind::BadMessage, why.to_string())
}

/// One method, for the node that runs the actor.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Such as `Counter.add`.
    pub name: &'static str,
    /// Submits a call that has arrived.
    pub serve: fn(Inbound<'_>) -> Result<Accepted, String>,
}

/// The endpoints of a block other than an actor's primary one, which cannot see it.
#[derive(Debug)]
pub struct Further {
    /// The actor's type.
    pub actor: fn() -> TypeId,
    /// The block's.
    pub endpoints: &'static [Endpoint],
}

inventory::collect!(Further);

impl Further {
    /// All of `A`'s, given those of its `primary` block.
    pub fn after<A: 'static>(primary: &[Endpoint]) -> Vec<Endpoint> {
        let own = inventory::iter::<Self>().filter(|it| (it.actor)() == TypeId::of::<A>());
        primary.iter().chain(own.flat_map(|it| it.endpoints)).cloned().collect()
    }
}

/// A call that has arrived.
#[derive(Debug)]
pub struct Inbound<'a> {
    pub(crate) node: &'a Arc<Shared>,
    pub(crate) actor: &'a AnyActor,
    pub(crate) options: TaskOptions,
    pub(crate) arguments: &'a [u8],
}

/// Encodes the value of a call that has ended, if it has one.
pub(crate) type Harvest = Box<dyn FnOnce(&Arc<Shared>) -> Option<Result<Encoded, String>> + Send>;

/// A call that has been submitted.
pub struct Accepted {
    pub(crate) task: TaskRef,
    pub(crate) harvest: Harvest,
}

impl fmt::Debug for Accepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Accepted").field(&self.task).finish()
    }
}

impl Inbound<'_> {
    /// Reads the arguments, and passes them to `submit`.
    ///
    /// # Errors
    ///
    /// If they are not what the method takes.
    pub fn accept<A: Actor, Args: Portable, R: Portable>(
        self,
        submit: fn(&A::Ref, Args) -> TaskHandle<R>,
    ) -> Result<Accepted, String> {
        let arguments = self.node.decode(self.arguments)?;
        let actor = self.actor.reference::<A>(Some(self.options));
        let actor = actor.expect("an actor is served by its own type's endpoints");
        // As a hook would, so that a system that is shutting down still takes its own calls.
        let handle = contain(|| submit(&actor, arguments))?;
        let task = handle.task_ref();
        let harvest = move |node: &Arc<Shared>| {
            let value = take_value(handle)?;
            let encoded = node.encode(&value);
            let _ = contain(|| drop(value));
            Some(encoded)
        };
        Ok(Accepted { task, harvest: Box::new(harvest) })
    }
}
