//! Calls that are sent if and only if the running call commits.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard_core::{TaskId, context};
use serde::Serialize;

use super::endpoint::{DELETE, StoredActor};
use super::format::{self, Letter, MAX_COMMIT, MAX_KEY, MAX_NAME};
use super::{Result, StoreError, lock};

tokio::task_local!(pub(super) static DRAFT: Option<Arc<Draft>>);

/// The outbox of one call.
pub(super) struct Draft {
    /// Another actor's call may begin inside this one's poll, and must not find this.
    task: Option<TaskId>,
    /// `None` once the call has returned.
    orders: Mutex<Option<Result<Orders>>>,
}

#[derive(Default)]
pub(super) struct Orders {
    pub(super) all: Vec<Order>,
    bytes: usize,
}

pub(super) struct Order {
    pub(super) kind: &'static str,
    pub(super) key: String,
    pub(super) name: Option<String>,
    /// In milliseconds.
    pub(super) delay: Option<u64>,
    /// `None` cancels the letter that has the name.
    pub(super) letter: Option<Letter>,
}

impl Draft {
    pub(super) fn new() -> Self {
        Self {
            task: context::current().map(|task| task.id()),
            orders: Mutex::new(Some(Ok(Orders::default()))),
        }
    }

    /// The first order that could not be made fails them all.
    pub(super) fn take(&self) -> Result<Orders> {
        lock(&self.orders).take().expect("a call returns once")
    }

    #[track_caller]
    fn add(&self, order: Result<Order>) {
        let mut guard = lock(&self.orders);
        let Some(all) = guard.take() else {
            drop(guard);
            panic!("this outbox's call has returned, so nothing more can be part of its commit");
        };
        *guard = Some(all.and_then(|mut all| {
            let order = order?;
            all.bytes +=
                order.key.len() + order.letter.as_ref().map_or(0, |it| it.arguments.len()) + 64;
            format::check_length("the call's outbox", all.bytes, MAX_COMMIT)?;
            all.all.push(order);
            Ok(all)
        }));
    }
}

/// The outbox for the stored actor of type `A` with this `key`, in the running call's own store.
///
/// It has each of `A`'s `&mut self` methods, and [options](Outbox). Such a call is part of the running
/// call's commit. It is delivered exactly once, and after earlier ones from this key to that one.
///
/// # Panics
///
/// Outside a `&mut self` method of an actor that is in a store. A task that the method has spawned is
/// outside it.
#[track_caller]
pub fn outbox<A: StoredActor>(key: &str) -> A::Outbox {
    let own = |draft: &Arc<Draft>| draft.task == context::current().map(|task| task.id());
    let draft = DRAFT.try_with(Option::clone).ok().flatten().filter(own).expect(
        "`context::outbox` works only in a `&mut self` method of an actor that is in a store",
    );
    Outbox { draft, key: key.to_owned(), name: None, delay: None, period: None, actor: PhantomData }
        .into()
}

/// The options of an outbox. The type that [`context::outbox`](crate::context::outbox) gives derefs to this.
///
/// A call with any of these is a *timer*. It wakes an evicted key and survives a restart, but keeps no
/// order with other calls.
///
/// Your methods win over these: if you have an `after`, the other is `Outbox::after(&outbox, ..)`.
pub struct Outbox<A> {
    draft: Arc<Draft>,
    key: String,
    name: Option<String>,
    delay: Option<Duration>,
    period: Option<Duration>,
    actor: PhantomData<fn() -> A>,
}

impl<A: StoredActor> Outbox<A> {
    /// Delays the call by this long, by the wall clock.
    #[must_use]
    pub fn after(&self, delay: Duration) -> A::Outbox {
        Self { delay: Some(delay), ..self.copy() }.into()
    }

    /// Repeats the call every `period`, the first time after one period or after the
    /// [delay](Self::after). Those that fall while it cannot be delivered become one. It must be
    /// [`named`](Self::named), so that it can be cancelled.
    #[must_use]
    pub fn every(&self, period: Duration) -> A::Outbox {
        Self { period: Some(period), ..self.copy() }.into()
    }

    /// Names the call, with any text of up to 255 bytes. It replaces one of that name from this key to
    /// the same target.
    #[must_use]
    pub fn named(&self, name: impl Into<String>) -> A::Outbox {
        Self { name: Some(name.into()), ..self.copy() }.into()
    }

    /// Cancels the call with this name from this key to the target, if it is still waiting.
    #[track_caller]
    pub fn cancel_named(&self, name: impl Into<String>) {
        self.draft.add(Self { name: Some(name.into()), ..self.copy() }.order(None));
    }

    /// [Deletes](super::Store::delete) the target. With a delay and a name, this gives it a time to live
    /// that each call can renew.
    #[track_caller]
    pub fn delete_key(&self) {
        self.__send(DELETE, &());
    }

    #[doc(hidden)]
    #[track_caller]
    pub fn __send(&self, method: &str, arguments: &impl Serialize) {
        let order = format::encode("an outbox call's arguments", arguments).and_then(|arguments| {
            let period = self.period.map(format::millis);
            if period == Some(0) || period.is_some() && self.name.is_none() {
                return Err(StoreError::invalid(
                    "an outbox call with `every` needs a period above zero, and `named`",
                ));
            }
            self.order(Some(Letter {
                method: method.to_owned(),
                arguments: arguments.into(),
                period,
            }))
        });
        self.draft.add(order);
    }

    fn order(&self, letter: Option<Letter>) -> Result<Order> {
        format::check_length("an outbox call's key", self.key.len(), MAX_KEY)?;
        format::check_length(
            "an outbox call's name",
            self.name.as_ref().map_or(0, String::len),
            MAX_NAME,
        )?;
        let delay = self.delay.or(self.period).map(format::millis);
        Ok(Order { kind: A::__NAME, key: self.key.clone(), name: self.name.clone(), delay, letter })
    }

    fn copy(&self) -> Self {
        Self { draft: self.draft.clone(), key: self.key.clone(), name: self.name.clone(), ..*self }
    }
}

impl<A> fmt::Debug for Outbox<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outbox").field(&self.key).finish()
    }
}
