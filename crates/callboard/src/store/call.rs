//! What `#[actor(stored)]` puts around each method: [`Call::begin`] before it, and [`Step::finish`] after.

#![expect(
    missing_debug_implementations,
    missing_docs,
    reason = "only generated code has these types"
)]

use std::any::Any;
use std::ops::{ControlFlow, Deref, DerefMut};
use std::sync::Arc;

use bytes::Bytes;
use callboard_core::__private::InspectErr;
use callboard_core::__private::stored::{
    fail_call, hold_reply, set_outcome_unknown, take_store_terms,
};
use callboard_core::{Emitter, TaskErrorKind, context};
use serde::Serialize;

use super::backend::{Address, Row, Transaction};
use super::cell::Cell;
use super::committer::{Change, Commit};
use super::endpoint::{Storable, StoredActor};
use super::format::{self, MAIL, MAX_COMMIT, MAX_KEY, REPLY, STATE, SavedReply, SavedState, TIMER};
use super::letters::Delivery;
use super::outbox::{DRAFT, Draft, Order};
use super::{Result, StoreError, StoreErrorKind, fingerprint};

/// A stored actor's state, as the runtime holds it.
#[derive(Clone)]
pub struct Held<A> {
    state: A,
    link: Link,
}

#[derive(Clone)]
pub(super) enum Link {
    /// It was spawned as an ordinary actor.
    None,
    Home(Arc<Cell>),
    /// The key's real state is with whichever node owns it.
    #[cfg(feature = "cluster")]
    Away(Arc<super::kind::Kind>, Arc<str>),
}

impl<A> Held<A> {
    pub fn new(state: A) -> Self {
        Self::linked(state, Link::None)
    }

    pub(super) fn linked(state: A, link: Link) -> Self {
        Self { state, link }
    }

    pub fn is_away(this: &Self) -> bool {
        !matches!(this.link, Link::None | Link::Home(_))
    }
}

impl<A> Deref for Held<A> {
    type Target = A;

    fn deref(&self) -> &A {
        &self.state
    }
}

impl<A> DerefMut for Held<A> {
    fn deref_mut(&mut self) -> &mut A {
        &mut self.state
    }
}

/// A call that has its turn, and whose method has yet to run.
pub struct Call {
    link: Link,
    pub(super) method: &'static str,
    pub(super) writes: bool,
    pub(super) idempotency_key: Option<String>,
    delivery: Option<Arc<Delivery>>,
    /// Encoded only if they are needed.
    pub(super) arguments: Result<Vec<u8>>,
}

impl Call {
    pub fn new<A>(
        held: &Held<A>,
        method: &'static str,
        writes: bool,
        arguments: &impl Serialize,
    ) -> Self {
        let terms = take_store_terms().filter(|_| writes);
        let idempotency_key = terms.as_ref().and_then(|it| it.downcast_ref::<String>()).cloned();
        let is_needed = idempotency_key.is_some() || Held::is_away(held);
        let arguments =
            if is_needed { format::encode("its arguments", arguments) } else { Ok(Vec::new()) };
        let delivery = terms.and_then(|it| it.downcast().ok());
        Self { link: held.link.clone(), method, writes, idempotency_key, delivery, arguments }
    }

    /// Gives the call's value, if the method is not to run.
    pub async fn begin<R: Storable>(self) -> ControlFlow<R, Step> {
        let begun = match self.link.clone() {
            Link::None => Ok(ControlFlow::Continue(Step::default())),
            Link::Home(cell) => self.begin_at_home(cell).await,
            #[cfg(feature = "cluster")]
            Link::Away(kind, key) => self.forward(&kind, &key).await.map(ControlFlow::Break),
        };
        match begun {
            Ok(begun) => begun,
            Err(error) => {
                fail_call(TaskErrorKind::Store, error.into());
                std::future::pending().await
            }
        }
    }

    #[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
    pub async fn begin_stream<T: Storable>(self, out: &Emitter<T>) -> ControlFlow<(), Step> {
        #[cfg(feature = "cluster")]
        if let Link::Away(kind, key) = self.link.clone() {
            if let Err(error) = self.forward_stream(&kind, &key, out).await {
                fail_call(TaskErrorKind::Store, error.into());
            }
            return ControlFlow::Break(());
        }
        self.begin().await
    }

    async fn begin_at_home<R: Storable>(self, cell: Arc<Cell>) -> Result<ControlFlow<R, Step>> {
        let (kind, backend) = (&cell.kind, &cell.kind.store.backend);
        cell.check().await?;
        if let Some(delivery) = self.delivery.as_ref().filter(|it| it.address.space == TIMER) {
            // A call that was ahead of this one may have cancelled it.
            kind.settled(&cell.key).await;
            if backend
                .get(&delivery.address)
                .await?
                .is_none_or(|it| it.version != delivery.row.version)
            {
                return Err(StoreError::new(StoreErrorKind::Superseded, "its timer was cancelled"));
            }
            // Another key can still cancel it, and so fail its commit. No later call must rest on that.
            if delivery.is_named()
                && format::sender_of(&delivery.address.item) != Some((kind.name, &cell.key))
            {
                kind.evict(&cell.key);
            }
        }
        let mut step = Step { delivery: self.delivery, ..Step::default() };
        if let Some(id) = self.idempotency_key {
            format::check_length("an idempotency key", id.len(), MAX_KEY)?;
            let request = fingerprint::of(self.method, &self.arguments?)?;
            let (mut saved, mut version) = (cell.queued_reply(&id), None);
            if saved.is_none()
                && let Some(row) = backend.get(&cell.address(REPLY, &id)).await?
            {
                version = Some(row.version);
                let is_kept = row.due.is_some_and(|due| due > backend.now());
                saved = is_kept.then(|| format::unseal("the first reply", &row)).transpose()?;
            }
            if let Some(saved) = saved {
                if saved.request != request {
                    let message = format!(
                        "the idempotency key {id:?} was first used with another method or other arguments"
                    );
                    return Err(StoreError::new(StoreErrorKind::KeyReused, message));
                }
                let value = format::decode("the first reply", &saved.value)?;
                // If the first one's commit is still queued and fails, this call cannot say what became of it.
                set_outcome_unknown(true);
                Finished::Read(cell).queue().await;
                return Ok(ControlFlow::Break(value));
            }
            step.reply = Some(NewReply { id, request, replaces: version });
        }
        step.draft = self.writes.then(|| Arc::new(Draft::new()));
        Ok(ControlFlow::Continue(Step { cell: Some(cell), ..step }))
    }
}

/// A call whose method is to run.
#[derive(Default)]
pub struct Step {
    pub(super) cell: Option<Arc<Cell>>,
    /// Only a `&mut self` call has one.
    draft: Option<Arc<Draft>>,
    reply: Option<NewReply>,
    delivery: Option<Arc<Delivery>>,
    /// If the call deletes its key, that key's own timers.
    pub(super) deletes: Option<Vec<Address>>,
}

struct NewReply {
    id: String,
    request: [u8; 16],
    /// The version of a reply that has expired.
    replaces: Option<u64>,
}

/// What a call has to write.
struct Writes {
    state: Option<(Address, Option<Row>)>,
    rest: Transaction,
    reply: Option<(String, SavedReply)>,
    bytes: usize,
}

impl Step {
    /// Runs the method, with the call's outbox.
    pub fn run<F: Future>(&self, method: F) -> impl Future<Output = F::Output> + use<F> {
        DRAFT.scope(self.draft.clone(), method)
    }

    pub fn finish<A: StoredActor, R: Storable>(
        self,
        held: &Held<A>,
        value: &R,
        inspect_err: Option<InspectErr>,
    ) -> Finished {
        let Some(cell) = self.cell.clone() else { return Finished::Unstored };
        let mut error = None;
        if let Some(inspect) = inspect_err.filter(|_| self.draft.is_some()) {
            inspect(value as &dyn Any, &mut |it| error = Some(it.to_string()));
        }
        match self.writes(&cell, &**held, value, error.as_deref()) {
            Ok(Some(writes)) => Finished::Wrote(cell, writes),
            Ok(None) => Finished::Read(cell),
            Err(error) => Finished::Failed(error),
        }
    }

    fn writes<A: StoredActor>(
        self,
        cell: &Cell,
        state: &A,
        value: &impl Storable,
        error: Option<&str>,
    ) -> Result<Option<Writes>> {
        let Some(orders) = self.draft.map(|draft| draft.take()) else { return Ok(None) };
        let (version, now) = (cell.new_version(), cell.kind.store.backend.now());
        let mut writes =
            Writes { state: None, rest: Transaction::default(), reply: None, bytes: 0 };
        // First, so that a timer's own call can cancel or replace it.
        if let Some(delivery) = &self.delivery {
            writes.rest = error.map_or_else(|| delivery.done(now), |it| delivery.bury(it));
        }
        if let Some(NewReply { id, request, replaces }) = self.reply {
            let saved =
                SavedReply { request, value: format::encode_readable("its reply", value)?.into() };
            let expiry = now + cell.kind.remember_for;
            let row = Row { version: expiry, due: Some(expiry), value: format::seal(&saved) };
            // An expired one may be swept away at any moment.
            writes
                .rest
                .expects
                .extend(replaces.is_none().then(|| (cell.address(REPLY, &id), None)));
            writes.rest.writes.push((cell.address(REPLY, &id), Some(row)));
            writes.reply = Some((id, saved));
        }
        if error.is_none() {
            let (orders, sender) =
                (orders?.all.into_iter().enumerate(), format::sender(cell.kind.name, &cell.key));
            let letters =
                orders.map(|(index, order)| letter(order, &sender, (version, index), now));
            writes.rest.writes.extend(letters);
            let row = if let Some(timers) = self.deletes {
                writes.rest.writes.extend(timers.into_iter().map(|timer| (timer, None)));
                None
            } else {
                let state = Bytes::from(format::encode_readable("its actor's state", state)?);
                Some(Row {
                    version,
                    due: None,
                    value: format::seal(&SavedState(A::__VERSION, state)),
                })
            };
            writes.state = Some((cell.address(STATE, ""), row));
        }
        let rows = writes.rest.writes.iter().chain(&writes.state).filter_map(|it| it.1.as_ref());
        let items = writes.rest.writes.iter().map(|(at, _)| at.key.len() + at.item.len());
        writes.bytes = rows.map(|row| row.value.len()).chain(items).sum();
        format::check_length("its commit", writes.bytes, MAX_COMMIT)?;
        Ok(Some(writes).filter(|it| it.state.is_some() || !it.rest.writes.is_empty()))
    }
}

fn letter(
    order: Order,
    sender: &str,
    (version, index): (u64, usize),
    now: u64,
) -> (Address, Option<Row>) {
    let Order { kind, key, name, delay, letter } = order;
    let space = if name.is_some() || delay.is_some() { TIMER } else { MAIL };
    let own = name.map_or_else(|| format::number(version, index), |name| format!("={name}"));
    let row = letter.map(|it| Row {
        version,
        due: Some(now + delay.unwrap_or(0)),
        value: format::seal(&it),
    });
    (Address { space, kind: kind.to_owned(), key, item: format!("{sender}{own}") }, row)
}

/// A call whose method has returned.
#[expect(
    private_interfaces,
    clippy::large_enum_variant,
    reason = "generated code only passes it to `queue`"
)]
pub enum Finished {
    /// Its actor is in no store.
    Unstored,
    Read(Arc<Cell>),
    Wrote(Arc<Cell>, Writes),
    Failed(StoreError),
}

impl Finished {
    /// Has the commit queued, and the reply held, unless a cancel gets there first.
    pub async fn queue(self) {
        let (cell, writes) = match self {
            _ if context::is_cancelled() => return,
            Self::Unstored => return,
            Self::Read(cell) => (cell, None),
            Self::Wrote(cell, writes) => (cell, Some(writes)),
            Self::Failed(error) => return fail_call(TaskErrorKind::Store, error.into()),
        };
        // In this order, since a commit fails its cell before it stops counting as queued.
        if writes.is_none() && !cell.kind.has_queued(&cell.key) && cell.failure().is_none() {
            return;
        }
        let room = cell.kind.store.committer.room(writes.as_ref().map_or(0, |it| it.bytes)).await;
        hold_reply(move |reply| {
            let change = writes.map(|Writes { state, rest, reply, .. }| {
                let idempotency_key = reply.as_ref().map(|(id, _)| id.clone());
                Change {
                    expected: cell.advance(state.as_ref(), reply),
                    state,
                    rest,
                    idempotency_key,
                }
            });
            let store = cell.kind.store.clone();
            store.committer.queue(Commit {
                cell,
                change,
                reply,
                #[cfg(feature = "dashboard")]
                queued: tokio::time::Instant::now(),
                _room: room,
            });
        });
    }
}
