//! Where a method's types are known: the two ends of a call, as `#[actor(remote)]` joins them.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use callboard_core::__private::Method;
use callboard_core::__private::remote::{
    self, AnyActor, Fault, Guest, Parcel, Sent, Wire, contain, relayed_stream, stream_parts,
};
use callboard_core::{Actor, ActorRef, TaskHandle, TaskOptions, TaskStream};

use super::Shared;
use super::address::ProxyHandle;
use super::portable::{Portable, Returned};
use super::streams::{self, Sink, Source};
use super::values::Encoded;
use crate::calls::bad_message;
use crate::codec;
use crate::types::ActorType;

/// An actor that other nodes can call. Only `#[callboard::actor(remote)]` implements it.
///
/// Nodes know the type by its name without a path, or by the one in `#[actor(remote, name = "..")]`,
/// and each method by its own.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be called from other nodes",
    note = "write `#[callboard::actor(remote)]` on its `impl` block"
)]
pub trait RemoteActor: Actor {
    #[doc(hidden)]
    fn __endpoints() -> &'static [Endpoint];

    #[doc(hidden)]
    const __NAME: Option<&'static str> = None;
}

pub(crate) fn type_of<A: RemoteActor>() -> ActorType {
    let methods = A::__endpoints().iter().map(|it| without_type(it.name).to_owned()).collect();
    ActorType { methods, ..type_without_methods::<A>() }
}

pub(super) fn type_without_methods<A: RemoteActor>() -> ActorType {
    let name = A::__NAME.unwrap_or(A::__SPEC.name).to_owned();
    let path = A::__NAME.is_none().then(|| std::any::type_name::<A>().to_owned());
    ActorType { name, path, ..ActorType::default() }
}

/// The `add` of `Counter.add`, which stays the same when the type is renamed.
pub(super) fn without_type(method: &str) -> &str {
    method.rsplit_once('.').map_or(method, |(_, name)| name)
}

/// A call's arguments, while it waits on its caller's node.
pub(super) struct Outbound {
    pub(super) arguments: Encoded,
    pub(super) read_result: fn(&Arc<Shared>, &[u8]) -> Result<Parcel, String>,
    pub(super) items: Option<Box<dyn Sink>>,
}

impl Outbound {
    pub(super) fn of(call: &Sent) -> &Self {
        call.arguments().downcast_ref().expect("only a node makes remote calls")
    }
}

/// Submits a call to a proxy.
pub fn call<A, R: Returned<How>, How>(
    actor: &ActorRef<A>,
    wire: &Arc<dyn Wire>,
    method: &'static Method,
    arguments: &impl Portable,
) -> TaskHandle<R> {
    remote::call(actor, method, outbound::<R, How>(wire, arguments, None))
}

/// Submits a streaming call to a proxy.
pub fn call_stream<A, T: Returned<How>, How: 'static>(
    actor: &ActorRef<A>,
    wire: &Arc<dyn Wire>,
    method: &'static Method,
    arguments: &impl Portable,
) -> TaskStream<T> {
    relayed_stream(streams::ROOM, |sender| {
        remote::call(actor, method, outbound::<(), _>(wire, arguments, Some(streams::sink(sender))))
    })
}

fn outbound<R: Returned<How>, How>(
    wire: &Arc<dyn Wire>,
    arguments: &impl Portable,
    items: Option<Box<dyn Sink>>,
) -> Result<Parcel, Fault> {
    match ProxyHandle::of(wire).node.encode(arguments) {
        Ok(arguments) => Ok(Box::new(Outbound {
            arguments,
            read_result: |node, bytes| Ok(Box::new(node.decode_returned::<R, How>(bytes)?)),
            items,
        })),
        Err(why) => Err(bad_message(format_args!("its arguments cannot be sent: {why}"))),
    }
}

/// Fails a call that was made through a proxy to a method that is local only.
pub fn refuse_call<A, R: Send + 'static>(
    actor: &ActorRef<A>,
    method: &'static Method,
) -> TaskHandle<R> {
    let why =
        "it is `#[call(local)]`, so it cannot be called through a reference that a cluster gave";
    remote::call(actor, method, Err(bad_message(why)))
}

/// The same for a streaming method.
pub fn refuse_stream<A, T>(actor: &ActorRef<A>, method: &'static Method) -> TaskStream<T> {
    relayed_stream(1, |_| refuse_call(actor, method))
}

/// One method, for the node that runs the actor.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Such as `Counter.add`.
    pub name: &'static str,
    /// Submits a call that has arrived.
    pub serve: fn(Inbound<'_>) -> Result<Accepted, String>,
}

impl Endpoint {
    /// Whether `method` is its name [without the type](without_type). This searches for no dot.
    pub(super) fn is_for(&self, method: &str) -> bool {
        self.name.strip_suffix(method).is_some_and(|rest| rest.ends_with('.'))
    }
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
    pub(super) node: &'a Arc<Shared>,
    pub(super) actor: &'a AnyActor,
    pub(super) options: TaskOptions,
    pub(super) arguments: &'a [u8],
}

/// Encodes the value of a call that has ended, if it has one.
pub(super) type EncodeResult = fn(&Arc<Shared>, &mut Guest) -> Option<Result<Encoded, String>>;

/// A call that has been submitted.
pub struct Accepted {
    pub(super) guest: Guest,
    pub(super) encode_result: EncodeResult,
    pub(super) items: Option<Box<dyn Source>>,
}

impl Accepted {
    fn new<R: Returned<How>, How>(handle: TaskHandle<R>, items: Option<Box<dyn Source>>) -> Self {
        let encode_result: EncodeResult =
            |node, guest| Some(node.encode_returned::<R, How>(guest.take_value()?));
        Self { guest: Guest::own(handle), encode_result, items }
    }
}

impl fmt::Debug for Accepted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Accepted").field(&self.guest).finish()
    }
}

impl Inbound<'_> {
    /// Reads the arguments, and passes them to `submit`.
    ///
    /// # Errors
    ///
    /// If they are not what the method takes.
    pub fn accept<A: Actor, Args: Portable, R: Returned<How>, How>(
        self,
        submit: fn(&A::Ref, Args) -> TaskHandle<R>,
    ) -> Result<Accepted, String> {
        Ok(Accepted::new(self.submit::<A, _, _>(submit)?, None))
    }

    /// The same for a streaming method.
    ///
    /// # Errors
    ///
    /// If the arguments are not what the method takes.
    pub fn accept_stream<A: Actor, Args: Portable, T: Returned<How>, How: 'static>(
        self,
        submit: fn(&A::Ref, Args) -> TaskStream<T>,
    ) -> Result<Accepted, String> {
        let (handle, items) = stream_parts(self.submit::<A, _, _>(submit)?);
        Ok(Accepted::new(handle, Some(streams::source(items))))
    }

    fn submit<A: Actor, Args: Portable, H>(
        self,
        submit: fn(&A::Ref, Args) -> H,
    ) -> Result<H, String> {
        let arguments = self.node.read(|| codec::arguments_from_bytes(self.arguments))?;
        let actor = self.actor.reference::<A>(Some(self.options));
        let actor = actor.expect("an actor is served by its own type's endpoints");
        // As a hook would, so that a system that is shutting down still takes its own calls.
        contain(|| submit(&actor, arguments))
    }
}
