//! A stored actor's type, and its methods as calls that take and give bytes.

use std::any::{Any, TypeId};
use std::ops::ControlFlow;
use std::time::Duration;

use bytes::Bytes;
use callboard_core::__private::stored::fail_call;
use callboard_core::__private::{Begun, Kind, Method, call};
use callboard_core::{Actor, ActorRef, Priority, TaskError, TaskErrorKind, TaskHandle, TaskStream};
use futures_util::stream::{self, BoxStream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backend::Address;
use super::call::{Call, Held};
use super::cell::Cell;
use super::format::{self, TIMER};
use super::outbox::{Outbox, outbox};
use super::{BoxError, Result};

/// An actor that a [`Store`](super::Store) can keep. Only `#[callboard::actor(stored)]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a stored actor",
    note = "write `#[callboard::actor(stored)]` on its `impl` block"
)]
pub trait StoredActor: Actor + Sync + Clone + Default + Serialize + DeserializeOwned {
    /// What [`context::outbox`](crate::context::outbox) gives: a type that the macro generates, with a
    /// method for each `&mut self` one.
    type Outbox: From<Outbox<Self>> + std::ops::Deref<Target = Outbox<Self>>;

    #[doc(hidden)]
    const __NAME: &'static str;

    #[doc(hidden)]
    const __VERSION: u32 = 1;

    #[doc(hidden)]
    const __ENDPOINTS: &'static [Endpoint];

    #[doc(hidden)]
    fn __migrate(_old: OldState) -> Result<Self, BoxError> {
        Err("the type has no `migrate` function".into())
    }
}

/// A state that was stored by an earlier version of its type, for `#[actor(stored, migrate = ..)]`.
#[derive(Clone, Debug)]
pub struct OldState {
    version: u32,
    bytes: Bytes,
}

impl OldState {
    pub(super) fn new(version: u32, bytes: Bytes) -> Self {
        Self { version, bytes }
    }

    /// The `version` that the type had. It is 1 if that said none.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Reads it as a `T`, which has the fields that the type had.
    ///
    /// # Errors
    ///
    /// If it is no `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        format::decode("the old state", &self.bytes)
    }
}

/// What an argument or a result must be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored",
    label = "a stored actor's arguments and results must be `Serialize` and `Deserialize`",
    note = "derive both, or move this method to an `impl` block without `#[actor]`"
)]
pub trait Storable: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Storable for T {}

/// A stream's items, or a call's one value, each encoded.
pub type Items = BoxStream<'static, Result<Result<Vec<u8>>, TaskError>>;

/// One method, for a letter or another node to call.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    /// Without the type's.
    pub name: &'static str,
    /// Given the actor's reference, and the arguments.
    pub submit: fn(&dyn Any, &[u8]) -> Result<Items>,
}

/// The endpoints of a block other than an actor's primary one.
#[derive(Debug)]
pub struct Further(pub fn() -> TypeId, pub &'static [Endpoint]);

inventory::collect!(Further);

pub(super) fn all<A: StoredActor>() -> Vec<Endpoint> {
    let further = inventory::iter::<Further>().filter(|it| it.0() == TypeId::of::<A>());
    let own = [
        Endpoint {
            name: DELETE,
            submit: |actor, bytes| serve::<A, (), _>(actor, bytes, |it, ()| delete(it)),
        },
        Endpoint {
            name: EXPIRE,
            submit: |actor, bytes| serve::<A, _, _>(actor, bytes, |it, (ttl,)| expire(it, ttl)),
        },
    ];
    A::__ENDPOINTS.iter().chain(further.flat_map(|it| it.1)).chain(&own).copied().collect()
}

/// Reads the arguments, and passes them to `submit`.
///
/// # Errors
///
/// If the arguments cannot be read.
pub fn serve<A: StoredActor, Args: Storable, R: Storable>(
    actor: &dyn Any,
    arguments: &[u8],
    submit: fn(&A::Ref, Args) -> TaskHandle<R>,
) -> Result<Items> {
    Ok(encoded(stream::once(submit(typed::<A>(actor), read(arguments)?))))
}

/// The same for a streaming method.
///
/// # Errors
///
/// If the arguments cannot be read.
pub fn serve_stream<A: StoredActor, Args: Storable, T: Storable>(
    actor: &dyn Any,
    arguments: &[u8],
    submit: fn(&A::Ref, Args) -> TaskStream<T>,
) -> Result<Items> {
    Ok(encoded(submit(typed::<A>(actor), read(arguments)?)))
}

fn typed<A: StoredActor>(actor: &dyn Any) -> &A::Ref {
    actor.downcast_ref().expect("an endpoint serves its own type")
}

/// A method may have gained or lost a trailing `Option` since they were written.
fn read<Args: Storable>(arguments: &[u8]) -> Result<Args> {
    let read = std::panic::catch_unwind(|| callboard_codec::arguments_from_bytes(arguments));
    let read = read.unwrap_or_else(|_| Err("their `Deserialize` panicked".to_owned()));
    read.map_err(|why| format::unreadable("its arguments", why))
}

fn encoded<T: Storable>(
    items: impl StreamExt<Item = Result<T, TaskError>> + Send + 'static,
) -> Items {
    items.map(|item| item.map(|item| format::encode("its reply", &item))).boxed()
}

// Every stored actor has these two methods, under names that none of the user's can have.
pub(super) const DELETE: &str = "!delete";
const EXPIRE: &str = "!expire";

const fn method<A: StoredActor>(name: &'static str) -> Method {
    Method {
        name,
        kind: Kind::Async,
        cooperative: false,
        shielded: false,
        retry: false,
        priority: Priority::Normal,
        lane: None,
        share: None,
        save: Some(crate::__private::check::save::<Held<A>>),
        inspect_err: None,
    }
}

pub(super) fn delete<A: StoredActor>(actor: &ActorRef<A>) -> TaskHandle<()> {
    call(
        actor,
        || const { &method::<A>("Store.delete") },
        |state| {
            let mut state = state.into_loan();
            Begun::Later(async move {
                let held = state.access().exclusive::<Held<A>>();
                let ControlFlow::Continue(mut step) =
                    Call::new(held, DELETE, true, &()).begin::<()>().await
                else {
                    return;
                };
                let Some(cell) = step.cell.clone() else { return };
                match own_timers(&cell).await {
                    Ok(timers) => step.deletes = Some(timers),
                    Err(error) => return fail_call(TaskErrorKind::Store, error.into()),
                }
                **held = cell.kind.prepared(&cell.key, A::default());
                step.finish(held, &(), None).queue().await;
            })
        },
    )
}

pub(super) fn expire<A: StoredActor>(actor: &ActorRef<A>, ttl: Option<Duration>) -> TaskHandle<()> {
    call(
        actor,
        || const { &method::<A>("Store.expire") },
        move |state| {
            let mut state = state.into_loan();
            Begun::Later(async move {
                let held = state.access().exclusive::<Held<A>>();
                let ControlFlow::Continue(step) =
                    Call::new(held, EXPIRE, true, &(ttl,)).begin::<()>().await
                else {
                    return;
                };
                let Some(key) = step.cell.as_ref().map(|cell| cell.key.clone()) else { return };
                step.run(async {
                    let own = outbox::<A>(&key);
                    ttl.map_or_else(
                        || own.cancel_named(EXPIRE),
                        |ttl| own.after(ttl).named(EXPIRE).delete_key(),
                    );
                })
                .await;
                step.finish(held, &(), None).queue().await;
            })
        },
    )
}

async fn own_timers(cell: &Cell) -> Result<Vec<Address>> {
    cell.kind.settled(&cell.key).await;
    let first = cell.address(TIMER, &format::sender(cell.kind.name, &cell.key));
    let (mut all, mut from) = (Vec::new(), first.clone());
    loop {
        let page = super::post::letters_from(&*cell.kind.store.backend, &first, &from).await?;
        let Some(last) = page.last() else { return Ok(all) };
        from = last.successor();
        all.extend(page);
    }
}
