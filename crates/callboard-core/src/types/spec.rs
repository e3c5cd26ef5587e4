//! What `#[actor]` tells the runtime about an actor.
//!
//! The actor's type is erased here and recovered in each generated method, so the mailbox and the
//! driver are compiled once rather than for every actor.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use super::ExitReason;
use crate::util::{BoxError, BoxFuture};

/// An actor type.
#[derive(Debug)]
pub struct Spec {
    /// The type's name, without path or generics.
    pub name: &'static str,
    /// The default lane and then one for each group, or none if no two calls can overlap.
    pub lanes: &'static [Lane],
    /// The names of the groups, even if they have no lanes.
    pub groups: &'static [&'static str],
    /// The `#[on_start]` method.
    pub on_start: Option<for<'a> fn(Access<'a>) -> Hook<'a>>,
    /// The `#[on_stop]` method.
    pub on_stop: Option<for<'a> fn(Access<'a>, &'a ExitReason) -> Hook<'a>>,
}

/// `&self` calls that share a limit and a queue.
#[derive(Debug)]
pub struct Lane {
    /// The group's name, which is empty for the default lane.
    pub name: &'static str,
    /// How many may run at once.
    pub limit: usize,
}

/// A method of an actor.
#[derive(Debug)]
pub struct Method {
    /// Such as `Counter.add`.
    pub name: &'static str,
    /// Where its body runs.
    pub kind: Kind,
    /// `#[call(cooperative)]`.
    pub cooperative: bool,
    /// `#[call(shielded)]`.
    pub shielded: bool,
    /// `#[call(retry)]`.
    pub retry: bool,
    /// An index into [`Spec::lanes`], or none if it runs alone.
    pub lane: Option<usize>,
    /// Copies the state, for `#[call(atomic)]`.
    pub save: Option<fn(Access<'_>) -> State>,
    /// Set if it returns a `Result`.
    pub inspect_err: Option<InspectErr>,
}

/// Given a method's value, shows the callback its error, if it is an `Err`.
pub type InspectErr = fn(&dyn Any, &mut dyn FnMut(&dyn Display));

/// Where a method's body runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// In one piece, on a worker.
    Plain,
    /// As a future.
    Async,
    /// On the blocking pool.
    Blocking,
}

/// An actor's state.
#[derive(Debug)]
pub struct State(Held);

#[derive(Debug)]
enum Held {
    Local(Box<dyn Any + Send>),
    /// Several calls may have it at once.
    Sync(Arc<dyn Any + Send + Sync>),
}

impl State {
    /// The state of an actor without lanes.
    pub fn local<A: Send + 'static>(actor: A) -> Self {
        Self(Held::Local(Box::new(actor)))
    }

    /// The state of an actor with lanes.
    pub fn sync<A: Send + Sync + 'static>(actor: A) -> Self {
        Self(Held::Sync(Arc::new(actor)))
    }

    pub(crate) fn share(&self) -> Self {
        match &self.0 {
            Held::Sync(actor) => Self(Held::Sync(actor.clone())),
            Held::Local(_) => unreachable!("an actor with lanes has a `Sync` state"),
        }
    }

    #[inline]
    pub(crate) fn access(&mut self) -> Access<'_> {
        Access(&mut self.0)
    }
}

/// The state, as one method or hook borrows it.
#[derive(Debug)]
pub struct Access<'a>(&'a mut Held);

impl<'a> Access<'a> {
    /// The state, for a call that runs alone.
    #[inline]
    #[expect(clippy::missing_panics_doc, reason = "the macro passes the actor's own type")]
    pub fn exclusive<A: 'static>(self) -> &'a mut A {
        let actor: &mut dyn Any = match self.0 {
            Held::Local(actor) => &mut **actor,
            Held::Sync(actor) => Arc::get_mut(actor).expect("no call runs beside this one"),
        };
        actor.downcast_mut().expect("a method is called on its own actor")
    }

    /// The state, for any call.
    #[inline]
    #[expect(clippy::missing_panics_doc, reason = "the macro passes the actor's own type")]
    pub fn shared<A: 'static>(self) -> &'a A {
        let actor: &dyn Any = match self.0 {
            Held::Local(actor) => &**actor,
            Held::Sync(actor) => &**actor,
        };
        actor.downcast_ref().expect("a method is called on its own actor")
    }
}

/// A running hook.
pub type Hook<'a> = BoxFuture<'a, Result<(), BoxError>>;

/// Boxes a hook.
pub fn hook<'a>(future: impl Future<Output: HookResult> + Send + 'a) -> Hook<'a> {
    Box::pin(async move { future.await.into_result() })
}

/// What a hook may return.
#[diagnostic::on_unimplemented(
    message = "a hook cannot return `{Self}`",
    note = "return nothing, or `Result<(), E>` with an error type that is `Send + Sync`"
)]
pub trait HookResult {
    /// Erases the error's type.
    ///
    /// # Errors
    ///
    /// If the hook failed.
    fn into_result(self) -> Result<(), BoxError>;
}

impl HookResult for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<E: Into<BoxError>> HookResult for Result<(), E> {
    fn into_result(self) -> Result<(), BoxError> {
        self.map_err(Into::into)
    }
}
