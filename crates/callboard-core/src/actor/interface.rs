//! References to an interface.
//!
//! Such a reference is an ordinary one that has forgotten its actor's type, and carries a table of
//! that type's methods instead. So options, timers and reserved places work through it as ever.

use std::any::Any;

use super::reference::{CallOptions, StrongRef};
use super::{Actor, ActorRef, Pool};

/// What converts to an interface's reference: an actor's, a pool, or a borrow of either.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reference to an actor",
    note = "spawn the actor, and convert what that returns"
)]
pub trait Reference {
    /// The actor's type.
    type Actor;

    /// The reference that it derefs to.
    fn actor_ref(&self) -> &ActorRef<Self::Actor>;
}

impl<A> Reference for ActorRef<A> {
    type Actor = A;

    fn actor_ref(&self) -> &Self {
        self
    }
}

impl<A: Actor> Reference for Pool<A> {
    type Actor = A;

    fn actor_ref(&self) -> &ActorRef<A> {
        self
    }
}

impl<R: Reference> Reference for &R {
    type Actor = R::Actor;

    fn actor_ref(&self) -> &ActorRef<R::Actor> {
        R::actor_ref(self)
    }
}

/// A reference to the same actor with the same options, as the interface `I`.
pub fn erase<A, I>(actor: &ActorRef<A>, methods: &'static (dyn Any + Send + Sync)) -> ActorRef<I> {
    let options = actor.call_options().cloned().unwrap_or_default().with_methods(methods);
    ActorRef::new(StrongRef::new(actor.mailbox()), Some(options))
}

/// The table that was given to [`erase`].
#[inline]
#[expect(clippy::missing_panics_doc, reason = "only `erase` makes a reference to an interface")]
pub fn methods<T: 'static, I>(actor: &ActorRef<I>) -> &'static T {
    let methods = actor.call_options().and_then(CallOptions::methods);
    methods.and_then(<dyn Any + Send + Sync>::downcast_ref).expect("an interface has its methods")
}
