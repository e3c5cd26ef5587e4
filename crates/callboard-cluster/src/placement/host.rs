//! Running an actor for the cluster.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use callboard_core::__private::remote::{AnyActor, Fault, Gate, Held, has_free, host};
use callboard_core::{ExitReason, SpawnError};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::Record;
use crate::address::Key;
use crate::endpoint::{Endpoint, RemoteActor};
use crate::engine::{Engine, Resident, lost_lease};
use crate::frame::{Answer, Holders, Response, clip};
use crate::shared::Agent;
use crate::store::Entry;

type BoxError = Box<dyn Error + Send + Sync>;
type Launch = dyn Fn(&Agent, &Record, CancellationToken) -> Result<Held, SpawnError> + Send + Sync;

/// How a node starts the actors of one type.
#[derive(Clone)]
pub(crate) struct Builder {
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
        let launch = move |agent: &Agent, record: &Record, owned: CancellationToken| {
            let (node, factory) = (&agent.node, factory.clone());
            // Before the actor opens, so that at shutdown it stops before the proxies in them.
            let arguments = node.decode::<Args>(&record.arguments).map_err(|why| {
                format!("node {:?} cannot read the spawn's arguments: {why}", node.name)
            });
            let build = move || async move {
                owned.cancelled().await;
                factory(arguments?).await.map_err(Into::<BoxError>::into)
            };
            host(&node.system, record.blueprint.clone(), Arc::new(agent.clone()), build)
        };
        Self { endpoints: A::__endpoints(), launch: Arc::new(launch) }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}

/// No call starts once the lease has lapsed, not even one that the actor made to itself.
impl Gate for Agent {
    fn admit(&self) -> Result<(), Fault> {
        if self.life.lease.is_held() { Ok(()) } else { Err(lost_lease(&self.node)) }
    }
}

/// Kills an actor that turns out not to be this node's.
struct Provisional(Option<AnyActor>);

impl Drop for Provisional {
    fn drop(&mut self) {
        self.0.take().inspect(|actor| actor.kill(ExitReason::Killed));
    }
}

impl Agent {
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
        let fits = !node.is_draining() && has_free(&node.system, &record.blueprint.resources);
        let Some(builder) = node.builders.get(&*record.type_name).filter(|_| fits) else {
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
        if record.blueprint.max_restarts > 0 {
            // Its next home will read them again.
            let keys: Vec<_> = record.references.iter().map(|address| address.key).collect();
            self.run(move |engine| engine.note_passed_on(&keys));
        }
        let (actor, home) = (held.actor(), self.life.id);
        let mut provisional = Provisional(Some(actor.clone()));
        let record = Record { owner: Some(home), running: true, ..record };
        self.clone().spawn(async move {
            let Some(revision) = self.node.store.swap(&record.slot(), revision, &record).await
            else {
                drop(provisional);
                actor.join().await;
                self.node.announce_vacancy();
                return self.run(|engine| respond(engine, Response::Answer(Answer::No)));
            };
            let (address, earlier_restarts) = (record.address(home), record.restarts);
            let (held, kept) = (Some(held), actor.clone());
            let resident = Resident { address, actor: kept, held, endpoints, earlier_restarts };
            self.run(move |engine| {
                provisional.0 = None;
                drop(provisional);
                engine.keep_resident(resident, revision, holders);
                owned.cancel();
                respond(engine, Response::Answer(Answer::Yes));
            });
            self.keep(Entry { revision, value: record }, actor).await;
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
                match self.node.store.swap(&record.slot(), entry.revision, record).await {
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
            entry.value.blueprint.max_restarts = 0;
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
        self.run(move |engine| engine.note_exit(key, 0, reason.into()));
    }

    /// Tells the watchers of the `last` status, and waits for another or for the actor's end.
    async fn next_status(
        &self,
        key: Key,
        actor: &AnyActor,
        last: Status,
    ) -> Result<Status, ExitReason> {
        self.run(move |engine| engine.report_status(key));
        tokio::select! {
            biased;
            reason = actor.join() => Err(reason),
            status = actor.changed(last) => Ok(status),
        }
    }
}

type Status = (callboard_core::ActorState, u32);
