//! The traits that `#[actor]` and `#[interface]` implement.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Deref;

use super::ActorRef;
use crate::types::{Spec, State};

/// What an [`ActorRef`] can lead to: an actor of one type, or any that implements an interface.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an actor",
    note = "put `#[callboard::actor]` on one plain `impl` block of `{Self}`, which may be empty"
)]
pub trait Callee: Sized + 'static {
    /// The reference that the macro generates, with a method for each call.
    type Ref: Clone
        + Debug
        + Eq
        + Hash
        + Deref<Target = ActorRef<Self>>
        + From<ActorRef<Self>>
        + Send
        + Sync
        + 'static;
}

/// An actor that can run on one thread, as every actor can. Only `#[callboard::actor]` implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an actor",
    note = "put `#[callboard::actor]` on one plain `impl` block of `{Self}`, which may be empty"
)]
pub trait LocalActor: Callee {
    #[doc(hidden)]
    const __SPEC: &'static Spec;

    /// What every further block must repeat: `local`, `remote`, `stored`, or nothing.
    #[doc(hidden)]
    const __REACH: u8 = 0;

    #[doc(hidden)]
    fn __into_state(self) -> State;
}

/// An actor that can run on any thread. `#[callboard::actor]` implements it, unless given `local`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an actor that can move between threads",
    note = "put `#[callboard::actor]` on one plain `impl` block of `{Self}`",
    note = "if that says `local`, start it with `spawn_local` or `spawn_on_thread`"
)]
pub trait Actor: LocalActor + Send {}
