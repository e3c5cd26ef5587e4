//! Running an actor for the cluster.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use callboard_core::__private::remote::{AnyActor, Blueprint, Held, host};
use callboard_core::{ExitReason, SpawnError};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::codec;
use crate::engine::endpoint::{Endpoint, RemoteActor, type_of};
use crate::engine::owned::LocalActor;
use crate::engine::{Engine, LifeContext};
use crate::io::{Entry, Slot};
use crate::ownership::NO_RECORD;
use crate::types::{ActorType, Key};
use crate::wire::{Answer, Holders, Record, Response, clip};

type BoxError = Box<dyn Error + Send + Sync>;
type Launch =
    dyn Fn(&LifeContext, &Record, CancellationToken) -> Result<Held, SpawnError> + Send + Sync;

/// How a node starts the actors of one type.
#[derive(Clone)]
pub(crate) struct Builder {
    pub(crate) actor_type: ActorType,
    endpoints: &'static [Endpoint],
    /// The actor takes its resources at once, and builds its state when the token fires.
    launch: Arc<Launch>,
}

impl Builder {
    pub(crate) fn new<A, Args, E, Fut>(
        factory: impl FnOnce(Args) -> Fut + Clone + Send + Sync + 'static,
    ) -> Self
    where
        A: RemoteActor,
        Args: DeserializeOwned + Clone + Send + 'static,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        let launch = move |context: &LifeContext, record: &Record, owned: CancellationToken| {
            let (node, factory) = (&context.node, factory.clone());
            // Before the actor opens, so that at shutdown it stops before the proxies in them.
            let arguments =
                node.read(|| codec::from_stored::<Args>(&record.arguments, record.encoding));
            let arguments = arguments.map_err(|why| {
                format!("node {:?} cannot read the spawn's arguments: {why}", node.name)
            });
            let build = move || async move {
                owned.cancelled().await;
                factory(arguments?).await.map_err(Into::<BoxError>::into)
            };
            let resources = node.own_resources(&record.blueprint.resources);
            let blueprint = Blueprint { resources, ..record.blueprint.clone() };
            host(&node.system, blueprint, context.life.clone(), build)
        };
        Self { actor_type: type_of::<A>(), endpoints: A::__endpoints(), launch: Arc::new(launch) }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}

/// Kills an actor that turns out not to be this node's.
struct Provisional(Option<AnyActor>);

impl Drop for Provisional {
    fn drop(&mut self) {
        self.0.take().inspect(|actor| actor.kill(ExitReason::Killed));
    }
}

impl LifeContext {
    /// Takes an actor that is on offer, if it fits. The engine calls this, so that no other offer
    /// comes between the check and the claim on the resources. Unless this returns a response, it
    /// passes one to `respond`.
    pub(crate) fn take(
        self,
        revision: u64,
        record: Record,
        holders: Holders,
        respond: impl FnOnce(&mut Engine, Response) + Send + 'static,
    ) -> Option<Response> {
        let node = &self.node;
        let fits = |builder: &&Builder| {
            builder.actor_type.is(&record.actor_type)
                && node.has_room_for(&record.blueprint.resources)
        };
        let Some(builder) = node.builders.get(&record.actor_type.name).filter(fits) else {
            return Some(Response::Answer(Answer::No));
        };
        let (endpoints, owned) = (builder.endpoints, CancellationToken::new());
        let held = match (builder.launch)(&self, &record, owned.clone()) {
            Ok(held) => held,
            Err(error) => {
                let why = format!("node {:?} cannot start it: {error}", node.name);
                return Some(Response::Refused(clip(why)));
            }
        };
        if record.losses_left.is_some() {
            // Its next home will read them again.
            let keys: Vec<_> = record.references.iter().map(|address| address.key).collect();
            self.run(move |engine| engine.note_passed_on(&keys));
        }
        let (actor, home) = (held.actor(), self.life.id);
        let mut provisional = Provisional(Some(actor.clone()));
        let actor_type = builder.actor_type.clone();
        let record = Record { owner: Some(home), running: true, actor_type, ..record };
        self.clone().spawn(async move {
            let Some(revision) = self.node.store.swap(&Slot::of(&record), revision, &record).await
            else {
                drop(provisional);
                actor.join().await;
                self.node.announce_vacancy();
                return self.run(|engine| respond(engine, Response::Answer(Answer::No)));
            };
            let local = LocalActor::new(record.address(home), held, endpoints);
            let entry = Entry { revision, value: record };
            let first = entry.clone();
            self.run(move |engine| {
                provisional.0 = None;
                drop(provisional);
                engine.keep_resident(local, Some(first), holders);
                owned.cancel();
                respond(engine, Response::Answer(Answer::Yes));
            });
            self.keep(entry, actor).await;
        });
        None
    }

    /// Keeps the watchers and the record up with an actor that runs here, until it ends.
    async fn keep(&self, mut entry: Entry<Record>, actor: AnyActor) {
        let (generation, earlier_restarts) = (entry.revision, entry.value.restarts);
        let mut status = actor.status();
        let reason = loop {
            status = match self.next_status(entry.value.key, &actor, status).await {
                Ok(status) => status,
                Err(reason) => break reason,
            };
            let record = &mut entry.value;
            let now = (actor.restarts_left(), earlier_restarts.saturating_add(status.1));
            if now != (record.blueprint.max_restarts, record.restarts) {
                (record.blueprint.max_restarts, record.restarts) = now;
                match self.node.store.swap(&Slot::of(record), entry.revision, record).await {
                    Some(revision) => entry.revision = revision,
                    // Only the record of a node that has been declared dead is taken from it.
                    None => return self.life.end(),
                }
            }
        };
        if !entry.value.blueprint.resources.is_empty() {
            self.node.announce_vacancy();
        }
        // Even if a drain has cut the stop short, the actor must not come back elsewhere.
        if actor.was_told_to_stop() {
            entry.value.losses_left = None;
        }
        self.retire(entry, generation, reason.into()).await;
    }

    /// Does the same for an actor that has no record.
    pub(crate) async fn keep_export(self, key: Key, actor: AnyActor) {
        let mut status = actor.status();
        let reason = loop {
            match self.next_status(key, &actor, status).await {
                Ok(next) => status = next,
                Err(reason) => break reason,
            }
        };
        self.with_owned(move |owned| owned.note_exit(key, NO_RECORD, &reason.into()));
    }

    /// Tells the watchers of the `last` status, and waits for another or for the actor's end.
    async fn next_status(
        &self,
        key: Key,
        actor: &AnyActor,
        last: Status,
    ) -> Result<Status, ExitReason> {
        self.with_owned(move |owned| owned.report(key));
        tokio::select! {
            biased;
            reason = actor.join() => Err(reason),
            status = actor.changed(last) => Ok(status),
        }
    }
}

type Status = (callboard_core::ActorState, u32);
