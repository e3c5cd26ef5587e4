//! What `#[actor]` tells the runtime about an actor.
//!
//! The actor's type is erased here and recovered in each generated method, so the mailbox and the
//! driver are compiled once rather than for every actor.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;

use super::{ExitReason, Priority};
use crate::util::{BoxError, BoxFuture};

/// An actor type.
#[derive(Debug)]
pub struct Spec {
    /// The type's name, without path or generics.
    pub name: &'static str,
    /// How many `&self` calls outside any group may run at once, unless that is left to the runtime.
    pub limit: Option<usize>,
    /// The groups that it declares.
    pub groups: &'static [Group],
    /// Whether its primary block has calls that can overlap. Other blocks are not known here.
    pub overlaps: bool,
    /// The `#[on_start]` method.
    pub on_start: Option<for<'a> fn(Access<'a>) -> Hook<'a>>,
    /// The `#[on_stop]` method.
    pub on_stop: Option<for<'a> fn(Access<'a>, &'a ExitReason) -> Hook<'a>>,
}

impl Spec {
    /// The *lane* of the `&self` calls outside any group. A lane's calls share a limit and a line.
    pub const DEFAULT_LANE: usize = 0;
    /// The lane of `#[call(snapshot)]`.
    pub const SNAPSHOT_LANE: usize = 1;
    /// The lane of the first group. The others follow.
    pub const GROUP_LANES: usize = 2;

    /// The [`limit`](Self::limit) that is left to the runtime.
    pub const LIMIT: usize = 1000;
    /// The same, with blocking calls. Each takes a thread from a pool that the whole runtime shares.
    pub const BLOCKING_LIMIT: usize = 32;

    /// The lane of the group with this name.
    pub const fn lane_of(&self, group: &str) -> Option<usize> {
        let mut index = 0;
        while index < self.groups.len() {
            if is_same(self.groups[index].name.as_bytes(), group.as_bytes()) {
                return Some(Self::GROUP_LANES + index);
            }
            index += 1;
        }
        None
    }
}

/// `==`, which constants cannot use on text.
const fn is_same(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([a, left @ ..], [b, right @ ..]) => *a == *b && is_same(left, right),
        _ => left.len() == right.len(),
    }
}

/// `&self` calls with a limit of their own.
#[derive(Debug)]
pub struct Group {
    /// Its name.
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
    /// `#[call(priority = ..)]`.
    pub priority: Priority,
    /// Its lane, or none if it takes `&mut self`.
    pub lane: Option<usize>,
    /// Makes the state one that calls can share. A plain `&self` method may lack it, so that the
    /// state need not be `Sync`.
    pub share: Option<fn(State) -> State>,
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
    Owned(Box<dyn Any + Send>),
    /// Several calls may have it at once.
    Shared(Arc<dyn Any + Send + Sync>),
}

impl State {
    /// A state that no call has needed to share yet.
    pub fn new<A: Send + 'static>(actor: A) -> Self {
        Self(Held::Owned(Box::new(actor)))
    }

    /// The [`Method::share`] of an `A`.
    #[must_use]
    #[expect(clippy::missing_panics_doc, reason = "the macro passes the actor's own type")]
    pub fn into_shared<A: Send + Sync + 'static>(self) -> Self {
        let Held::Owned(actor) = self.0 else { return self };
        let actor = actor.downcast::<A>().expect("a method is called on its own actor");
        Self(Held::Shared(Arc::<A>::from(actor)))
    }

    /// A share of `state` for a call of `method`, unless that cannot have one.
    #[inline]
    pub(crate) fn share(state: &mut Option<Self>, method: &Method) -> Option<Self> {
        if let (Some(Self(Held::Owned(_))), Some(share)) = (&*state, method.share) {
            *state = state.take().map(share);
        }
        let Some(Self(Held::Shared(actor))) = state else { return None };
        Some(Self(Held::Shared(actor.clone())))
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
            Held::Owned(actor) => &mut **actor,
            Held::Shared(actor) => Arc::get_mut(actor).expect("no call runs beside this one"),
        };
        actor.downcast_mut().expect("a method is called on its own actor")
    }

    /// The state, for any call.
    #[inline]
    #[expect(clippy::missing_panics_doc, reason = "the macro passes the actor's own type")]
    pub fn shared<A: 'static>(self) -> &'a A {
        let actor: &dyn Any = match self.0 {
            Held::Owned(actor) => &**actor,
            Held::Shared(actor) => &**actor,
        };
        actor.downcast_ref().expect("a method is called on its own actor")
    }
}

/// A running hook.
pub type Hook<'a> = BoxFuture<'a, Result<(), BoxError>>;

/// Boxes a hook.
pub fn hook<'a>(future: impl Future<Output: Ending> + Send + 'a) -> Hook<'a> {
    Box::pin(async move { future.await.into_result() })
}

/// What a hook or a stream may return.
#[diagnostic::on_unimplemented(
    message = "a hook or a stream cannot return `{Self}`",
    note = "return nothing, or `Result<(), E>` with an error type that is `Send + Sync`"
)]
pub trait Ending {
    /// Erases the error's type.
    ///
    /// # Errors
    ///
    /// If it is one.
    fn into_result(self) -> Result<(), BoxError>;
}

impl Ending for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<E: Into<BoxError>> Ending for Result<(), E> {
    fn into_result(self) -> Result<(), BoxError> {
        self.map_err(Into::into)
    }
}
