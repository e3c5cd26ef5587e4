//! The checks of `#[actor]` that need types, and so cannot be made by the macro itself.
//!
//! Generated code passes values through these functions, whose bounds fail with a message that
//! says what to write. The compiler quotes the line of a failed bound, comment included.

use callboard_core::__private::{Access, Begun, State};

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Send`, so a call cannot carry it to another thread",
    label = "this must be `Send`",
    note = "write `Arc` for `Rc`, or `dyn Trait + Send` for `dyn Trait`"
)]
pub trait Sendable: Send {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Clone`, so a `retry` call cannot keep a copy to run again with",
    label = "this must be `Clone`",
    note = "derive `Clone`, wrap the argument in an `Arc`, or remove `retry`"
)]
pub trait Repeatable: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> Repeatable for T {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Send`, so it cannot be an actor",
    label = "an actor moves between threads",
    note = "in its fields, write `Arc` for `Rc`, or `dyn Trait + Send` for `dyn Trait`",
    note = "or keep it on one thread: write `#[actor(local)]`"
)]
pub trait SendState: Send {}

#[diagnostic::do_not_recommend]
impl<A: Send> SendState for A {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Sync`, so its async, blocking and snapshot methods cannot take `&self`",
    label = "calls of this method share the actor between threads",
    note = "write `&mut self`, or put the field that is not `Sync` in a `Mutex`"
)]
pub trait SyncState: Sync {}

#[diagnostic::do_not_recommend]
impl<A: Sync> SyncState for A {}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Clone`, so an `atomic` call cannot keep a copy to put back",
    label = "this needs the actor to be `Clone`",
    note = "derive `Clone`, with an `Arc` around any field that need not be put back"
)]
pub trait Restorable: Clone {}

#[diagnostic::do_not_recommend]
impl<A: Clone> Restorable for A {}

#[diagnostic::on_unimplemented(
    message = "a borrowed `{Self}` cannot be copied, and a call can outlive its caller",
    label = "this must be `Clone`, or else like `str`, `[T]` or `Path`",
    note = "derive `Clone`, or take it by value or in an `Arc`"
)]
pub trait Copyable<Owned> {
    fn copy(&self) -> Owned;
}

#[diagnostic::do_not_recommend]
impl<T: ToOwned + ?Sized> Copyable<T::Owned> for T {
    #[inline]
    fn copy(&self) -> T::Owned {
        self.to_owned()
    }
}

#[inline]
pub fn copy<T: Copyable<Owned> + ?Sized, Owned>(argument: &T) -> Owned {
    argument.copy()
}

pub fn save<A: Restorable + Send + 'static>(state: Access<'_>) -> State {
    State::new(state.shared::<A>().clone())
}

pub fn argument<T: Sendable>(_: &T) {}

pub fn retry_argument<T: Sendable + Repeatable>(_: &T) {}

pub fn output<T: Sendable>() {}

/// `Begun::Now` as a function, whose `R` can be given the span of the user's return type.
#[inline]
pub fn now<R: Sendable>(value: R) -> Begun<R> {
    Begun::Now(value)
}

/// `Begun::Later` as a function, for the same reason as [`now`].
#[inline]
pub fn later<R: Sendable, F: Future<Output = R>>(future: F) -> Begun<R, F> {
    Begun::Later(future)
}

/// Keeps the compiler's own message, which shows the value and the `.await` that it crosses.
#[inline]
pub fn future<F>(future: F) -> impl Future<Output = F::Output> + Send
where
    F: Future,
    F: Send, // End the value's scope before the `.await`, or use a type that is `Send`.
{
    future
}

pub fn state<A: SendState + 'static>(actor: A) -> State {
    State::new(actor)
}

pub fn share<A: SyncState + Send + 'static>(state: State) -> State {
    state.into_shared::<A>()
}
